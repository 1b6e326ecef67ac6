//! The dynamic section: what the loader reads in place of section headers.

use goblin::elf::dynamic::DT_NULL;
use goblin::elf::program_header::PT_DYNAMIC;

use super::Segment;

/// One entry of the dynamic section.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct DynamicEntry {
    /// A `DT_` constant.
    pub tag: u64,
    /// A number or an address, as the tag says.
    pub value: u64,
    /// Where the file stores `value`.
    pub value_offset: u64,
}

/// The entries before the first `DT_NULL`.
pub(super) fn entries(segments: &[Segment<'_>]) -> Vec<DynamicEntry> {
    let Some(segment) = segments.iter().find(|s| s.kind == PT_DYNAMIC) else {
        return Vec::new();
    };
    let pairs = segment.bytes.as_chunks::<8>().0.as_chunks::<2>().0.iter();
    let entry = |(index, &[tag, value]): (usize, &[[u8; 8]; 2])| DynamicEntry {
        tag: u64::from_le_bytes(tag),
        value: u64::from_le_bytes(value),
        value_offset: segment.offset + 16 * index as u64 + 8,
    };
    let entries = pairs.enumerate().map(entry);
    entries.take_while(|entry| entry.tag != DT_NULL).collect()
}

/// Of several entries with one tag, the loader takes the last.
pub(super) fn value(entries: &[DynamicEntry], tag: u64) -> Option<u64> {
    Some(entries.iter().rfind(|entry| entry.tag == tag)?.value)
}
