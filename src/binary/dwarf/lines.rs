//! The source line of an address.

use std::fmt;

use rustc_hash::FxHashMap;

use super::{Reader, Sections};
use crate::binary::elf::Image;
use crate::symbols::names;

#[derive(Debug, Clone, PartialEq, serde::Serialize)]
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
    let mut dwarf = sections.dwarf();
    // Every unit is opened twice, and its abbreviations are most of the work.
    dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::All);
    let shadow_end = end_of_discarded_code(&dwarf, image);
    let (units, shadow_end) = (addr2line::Context::from_dwarf(dwarf)?, shadow_end?);
    let mut lines = FxHashMap::default();
    for address in addresses.filter(|&address| address >= shadow_end) {
        if let Some(found) = units.find_location(address)?
            && let Some((file, line)) = found.file.zip(found.line)
        {
            let (file, column) = (file.to_owned(), found.column.filter(|&column| column > 0));
            lines.insert(address, SourceLine { file, line, column });
        }
    }
    Ok(lines)
}

/// A linker leaves the DWARF of a discarded function at address zero. If the function is large,
/// its lines lie over real code, and a look-up could give either.
fn end_of_discarded_code(
    dwarf: &gimli::Dwarf<Reader<'_>>,
    image: &Image<'_>,
) -> gimli::Result<u64> {
    let code_start = image.span(|section| section.is_code()).start;
    let (mut headers, mut end) = (dwarf.units(), 0);
    while let Some(header) = headers.next()? {
        // Look-ups skip a unit that cannot be read, too.
        let Ok(unit) = dwarf.unit(header) else {
            continue;
        };
        let mut ranges = dwarf.unit_ranges(&unit)?;
        while let Some(range) = ranges.next()? {
            if range.begin < code_start {
                end = end.max(range.end);
            }
        }
    }
    Ok(end)
}
