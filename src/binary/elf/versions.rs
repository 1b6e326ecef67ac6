//! Symbol versions, such as the `GLIBC_2.2.5` of `err@GLIBC_2.2.5`.

use goblin::elf::section_header as sh;
use rustc_hash::FxHashMap;

use super::headers::{Headers, string_at, word};

/// The version that a dynamic symbol has or asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct SymbolVersion<'a> {
    /// Such as `GLIBC_2.2.5`.
    pub name: &'a [u8],
    /// For an import, the library that had it at link time, such as `libc.so.6`.
    pub library: Option<&'a [u8]>,
}

/// Marks a definition that is not the default one of its name.
const HIDDEN: u16 = 0x8000;

#[derive(Default)]
pub(super) struct Versions<'a> {
    /// Parallel to `.dynsym`.
    indices: &'a [[u8; 2]],
    by_index: FxHashMap<u16, SymbolVersion<'a>>,
}

impl<'a> Versions<'a> {
    pub fn read(headers: &Headers<'a>) -> Self {
        let bytes = |kind| headers.of_kind(kind).map_or(&[][..], |table| table.bytes);
        let strings = (headers.of_kind(sh::SHT_DYNSYM))
            .and_then(|symbols| headers.sections.get(symbols.link as usize))
            .map_or(&[][..], |strings| strings.bytes);
        let name = |record, at| word(record, at).map(|offset| string_at(strings, offset as usize));
        let part = |record: &'a [u8], at| record.get(word(record, at)? as usize..);
        // The offsets are those of `Elf64_Verneed`, `Elf64_Vernaux` and `Elf64_Verdef`.
        let needed = chain(bytes(sh::SHT_GNU_VERNEED), 12).flat_map(|file| {
            chain(part(file, 8).unwrap_or_default(), 12).filter_map(move |version| {
                let (library, name) = (name(file, 4), name(version, 8)?);
                Some((
                    (word(version, 4)? >> 16) as u16,
                    SymbolVersion { name, library },
                ))
            })
        });
        let defined = chain(bytes(sh::SHT_GNU_VERDEF), 16).filter_map(|version| {
            let (library, name) = (None, name(part(version, 12)?, 0)?);
            Some((word(version, 4)? as u16, SymbolVersion { name, library }))
        });
        Self {
            indices: bytes(sh::SHT_GNU_VERSYM).as_chunks().0,
            by_index: needed.chain(defined).take(HIDDEN.into()).collect(),
        }
    }

    pub fn of(&self, symbol: usize) -> Option<SymbolVersion<'a>> {
        let index = u16::from_le_bytes(*self.indices.get(symbol)?) & !HIDDEN;
        // 0 and 1 stand for local and global.
        self.by_index.get(&index).copied().filter(|_| index > 1)
    }
}

/// Records that each hold, at `link`, the distance to the next.
fn chain(first: &[u8], link: usize) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(first), move |record| {
        record.get(word(record, link).filter(|&step| step != 0)? as usize..)
    })
}
