//! Opening the binary, and finding the function that the user means.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::Args;

use crate::context::BinaryContext;
use crate::elf::{Binary, DebugFile, LoadError};
use crate::functions::FunctionId;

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

/// The functions that `query`, a name or a `0x` address, stands for. There is at least one.
pub(super) fn select(context: &BinaryContext<'_>, query: &str) -> anyhow::Result<Vec<FunctionId>> {
    let file = context.binary.path().display();
    let address = ["0x", "fn_"]
        .iter()
        .find_map(|prefix| u64::from_str_radix(query.strip_prefix(prefix)?, 16).ok());
    let named = if query.starts_with("0x") {
        Vec::new()
    } else {
        context.functions_named(query)
    };
    match address {
        _ if !named.is_empty() => Ok(named.into_iter().map(|function| function.id()).collect()),
        Some(address) => Ok(vec![
            context
                .function_containing(address)
                .with_context(|| format!("{file}: no function is at {address:#x}"))?
                .id(),
        ]),
        None => bail!("{file}: no function is named `{query}`"),
    }
}
