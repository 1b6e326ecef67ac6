//! The binaries in a directory.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use walkdir::WalkDir;

use crate::binary::elf::{LoadError, LoadFailure};

/// A file to analyse, or what could not be listed, with the cause.
pub(super) struct Input {
    pub path: PathBuf,
    pub failure: Option<anyhow::Error>,
}

/// The files below `folder` in the order of their paths, each once however many links it has; or
/// itself, if it is no folder. Links to directories are not followed.
pub(super) fn inputs_at(folder: &Path) -> Vec<Input> {
    let input = |path, failure| Input { path, failure };
    if !folder.is_dir() {
        return vec![input(folder.to_owned(), None)];
    }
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
                found.push(input(path, Some(error)));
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
        found.extend(is_wanted.then(|| input(entry.into_path(), None)));
    }
    found.sort_by(|a, b| a.path.cmp(&b.path));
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
