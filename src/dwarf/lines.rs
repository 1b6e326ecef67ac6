//! The source line of an address.

use std::fmt;

use rustc_hash::FxHashMap;

use super::Sections;
use crate::elf::Image;
use crate::names;

#[derive(Debug, Clone)]
pub(crate) struct SourceLine {
    pub file: String,
    pub line: u32,
    pub column: Option<u32>,
}

/// `file:line:column`, safe to print.
impl fmt::Display for SourceLine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = names::printable(self.file.as_bytes());
        write!(out, "{file}:{}", self.line)?;
        self.column
            .map_or(Ok(()), |column| write!(out, ":{column}"))
    }
}

/// The lines of those `addresses` that have one.
pub(crate) fn source_lines(
    image: &Image<'_>,
    addresses: impl Iterator<Item = u64>,
) -> anyhow::Result<FxHashMap<u64, SourceLine>> {
    let sections = Sections::of(image)?;
    let units = addr2line::Context::from_dwarf(sections.dwarf())?;
    let mut lines = FxHashMap::default();
    for address in addresses {
        if let Some(addr2line::Location {
            file: Some(file),
            line: Some(line),
            column,
        }) = units.find_location(address)?
        {
            let (file, column) = (file.to_owned(), column.filter(|&column| column > 0));
            lines.insert(address, SourceLine { file, line, column });
        }
    }
    Ok(lines)
}
