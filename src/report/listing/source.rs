//! The source lines between the instructions.

use std::fs;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use rustc_hash::FxHashMap;

use crate::analysis::context::BinaryContext;
use crate::binary::dwarf::SourceLine;
use crate::report::diagnostic::lines_or_warning;
use crate::report::text::{self, shortened};
use crate::symbols::names::printable;

const STYLE: Style = AnsiColor::Cyan.on_default();
/// SQLite's amalgamation has 9 MiB.
const MAX_FILE_BYTES: u64 = 64 << 20;

pub(super) struct Source {
    lines: FxHashMap<u64, SourceLine>,
    /// The lines of each file that was needed; none if it cannot be read.
    files: FxHashMap<String, Vec<Box<[u8]>>>,
    /// The address whose line was written last.
    last: Option<u64>,
}

impl Source {
    pub fn new(context: &BinaryContext<'_>, addresses: impl Iterator<Item = u64>) -> Self {
        let lines = lines_or_warning(context, addresses);
        if lines.is_empty() {
            let file = text::path(context.binary().path());
            log::warn!(
                "{file}: this code has no source lines; build with -g, or give --debug-file"
            );
        }
        Self {
            lines,
            files: FxHashMap::default(),
            last: None,
        }
    }

    /// Writes the line of `address`, unless it was the last one written.
    pub fn write(&mut self, out: &mut impl Write, address: u64) -> io::Result<()> {
        let Some(SourceLine { file, line, .. }) = self.lines.get(&address) else {
            return Ok(());
        };
        let last = self.last.replace(address).map(|it| &self.lines[&it]);
        let is_same_file = last.is_some_and(|last| last.file == *file);
        if is_same_file && last.is_some_and(|last| last.line == *line) {
            return Ok(());
        }
        let lines = self.files.entry(file.clone()).or_insert_with(|| read(file));
        let code = lines.get((*line as usize).wrapping_sub(1));
        let code = code.map(|it| format!("  {}", shortened(&printable(it))));
        // The folder is given when the file changes.
        let name = file.rsplit('/').next().filter(|_| is_same_file);
        let name = printable(name.unwrap_or(file).as_bytes());
        let code = code.unwrap_or_default();
        writeln!(out, "  {STYLE}{name}:{line}{code}{STYLE:#}")
    }
}

/// The path comes from the binary, and may name a device or a pipe.
fn read(path: &str) -> Vec<Box<[u8]>> {
    let is_fit = |it: fs::Metadata| it.is_file() && (1..=MAX_FILE_BYTES).contains(&it.len());
    let text = fs::metadata(path).is_ok_and(is_fit).then(|| fs::read(path));
    let text = text.and_then(Result::ok).unwrap_or_default();
    let spaced = |line: &[u8]| {
        let bytes = line.trim_ascii().iter();
        bytes
            .map(|&it| if it == b'\t' { b' ' } else { it })
            .collect()
    };
    text.split_inclusive(|&it| it == b'\n')
        .map(spaced)
        .collect()
}
