//! The binaries in a directory.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use walkdir::WalkDir;

use crate::binary::elf::{LoadError, LoadFailure};

/// The files below `folder` in the order of their paths, each once however many links it has.
/// Links to directories are not followed. What cannot be listed is given with the cause.
pub(super) fn files_below(folder: &Path) -> Vec<(PathBuf, Option<anyhow::Error>)> {
    let (mut files, mut found) = (Vec::new(), Vec::new());
    for entry in WalkDir::new(folder).sort_by_file_name() {
        match entry {
            Ok(entry) => files.push(entry),
            Err(error) => {
                let path = error.path().unwrap_or(folder).to_owned();
                let cause = error
                    .io_error()
                    .map_or(error.to_string(), ToString::to_string);
                let error = anyhow!("{}: {cause}", path.display());
                found.push((path, Some(error)));
            }
        }
    }
    // A file goes by its own name rather than by a link's.
    files.sort_by_key(walkdir::DirEntry::path_is_symlink);
    let mut seen = HashSet::new();
    for entry in files {
        let is_wanted = match entry.path().metadata() {
            Ok(it) => !it.is_dir() && seen.insert((it.dev(), it.ino())),
            // Opening it will say what is wrong, unless it is only a dangling link.
            Err(_) => !entry.path_is_symlink(),
        };
        found.extend(is_wanted.then(|| (entry.into_path(), None)));
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    found
}

/// Whether the file holds no linked code. A binary that is damaged, or for another processor, does.
pub(super) fn is_no_binary(error: &anyhow::Error) -> bool {
    error.downcast_ref::<LoadError>().is_some_and(|error| {
        matches!(
            error.failure,
            LoadFailure::NotRegular
                | LoadFailure::Empty
                | LoadFailure::LinkerScript
                | LoadFailure::Archive
                | LoadFailure::NotElf
                | LoadFailure::ObjectFile
                | LoadFailure::NotLinked(_)
                | LoadFailure::DebugOnly
        )
    })
}
