//! Opening the binary and its debug file.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::binary::elf::{Binary, DebugFile, LoadError};

#[derive(Args)]
pub(super) struct DebugOptions {
    /// Take symbols and DWARF from this file [default: found by build id or .gnu_debuglink]
    #[arg(long, value_name = "FILE")]
    pub debug_file: Option<PathBuf>,
    /// Use no separate debug file, even if one is installed
    #[arg(long, conflicts_with = "debug_file")]
    no_debug_file: bool,
}

impl DebugOptions {
    pub fn open(&self, path: &Path) -> Result<Binary, LoadError> {
        let debug = match &self.debug_file {
            Some(file) => DebugFile::At(file.clone()),
            None if self.no_debug_file => DebugFile::Ignore,
            None => DebugFile::Search,
        };
        Binary::open_with(path, &debug)
    }
}

/// The files that `binary` is read from, which no output may replace.
pub(super) fn files_of(binary: &Binary) -> Vec<&Path> {
    [Some(binary.path()), binary.debug_path()]
        .into_iter()
        .flatten()
        .collect()
}
