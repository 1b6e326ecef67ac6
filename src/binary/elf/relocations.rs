//! Dynamic relocations: what the loader writes into the pointers of the image.

use goblin::elf::reloc::{self, Reloc, RelocSection};
use goblin::elf::section_header as sh;
use goblin::elf::sym::STT_GNU_IFUNC;

use super::headers::{ELF64, Headers};
use super::symbols::SymbolTable;

pub(super) const SHT_RELR: u32 = 19;
pub(super) const DT_RELRSZ: u64 = 35;
pub(super) const DT_RELR: u64 = 36;

/// The value of a pointer once the file is loaded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pointer<'a> {
    /// An address in this file.
    Address(u64),
    /// A symbol that the loader looks up, and its address if this file defines it.
    Symbol {
        name: &'a [u8],
        definition: Option<u64>,
    },
    /// What the resolver at this address returns.
    Resolved(u64),
    /// Thread-local offsets and the like.
    Other,
}

impl Pointer<'_> {
    /// Where it points, if that is in this file.
    pub fn address(self) -> Option<u64> {
        match self {
            Self::Address(address) => Some(address),
            Self::Symbol { definition, .. } => definition,
            Self::Resolved(_) | Self::Other => None,
        }
    }
}

#[derive(Clone, Copy)]
struct Entry {
    slot: u64,
    addend: u64,
    kind: u32,
    symbol: u32,
}

pub(super) struct Relocations<'a> {
    /// In order of their slots.
    explicit: Vec<Entry>,
    /// RELR tables. Their slots already hold the right link-time address.
    packed: Vec<&'a [u8]>,
    symbols: SymbolTable<'a>,
}

impl<'a> Relocations<'a> {
    pub fn read(headers: &Headers<'a>) -> Self {
        let (mut explicit, mut packed) = (Vec::new(), Vec::new());
        // The tables that `--emit-relocs` leaves have no address.
        for section in headers
            .sections
            .iter()
            .filter(|section| section.address != 0)
        {
            let size = section.bytes.len();
            if section.kind == SHT_RELR {
                packed.push(section.bytes);
            } else if section.kind == sh::SHT_RELA
                && let Ok(table) = RelocSection::parse(section.bytes, 0, size, true, ELF64)
            {
                explicit.reserve(table.len());
                explicit.extend(
                    (0..table.len())
                        .map_while(|index| table.get(index))
                        .map(entry),
                );
            }
        }
        explicit.sort_by_key(|entry| entry.slot);
        let symbols = SymbolTable::find(headers, sh::SHT_DYNSYM).unwrap_or_default();
        Self {
            explicit,
            packed,
            symbols,
        }
    }

    pub fn at(&self, slot: u64) -> Option<Pointer<'a>> {
        let index = self
            .explicit
            .binary_search_by_key(&slot, |entry| entry.slot)
            .ok()?;
        Some(self.value(&self.explicit[index]))
    }

    pub fn explicit(&self) -> impl Iterator<Item = (u64, Pointer<'a>)> {
        self.explicit
            .iter()
            .map(|entry| (entry.slot, self.value(entry)))
    }

    /// The slots that RELR names: an even word is a slot, an odd one a bitmap of the next 63.
    pub fn packed_slots(&self) -> impl Iterator<Item = u64> {
        let words = self.packed.iter().flat_map(|table| table.as_chunks().0);
        let runs = words.scan(0u64, |next, &word| {
            let word = u64::from_le_bytes(word);
            let (first, bits, count) = if word & 1 == 0 {
                (word, 1, 1)
            } else {
                (*next, word >> 1, 63)
            };
            *next = first.wrapping_add(8 * count);
            let set = (0..count).filter(move |bit| bits >> bit & 1 != 0);
            Some(set.map(move |bit| first.wrapping_add(8 * bit)))
        });
        runs.flatten()
    }

    fn value(&self, entry: &Entry) -> Pointer<'a> {
        match entry.kind {
            reloc::R_X86_64_RELATIVE | reloc::R_AARCH64_RELATIVE => Pointer::Address(entry.addend),
            reloc::R_X86_64_IRELATIVE | reloc::R_AARCH64_IRELATIVE => {
                Pointer::Resolved(entry.addend)
            }
            reloc::R_X86_64_64
            | reloc::R_X86_64_GLOB_DAT
            | reloc::R_X86_64_JUMP_SLOT
            | reloc::R_AARCH64_ABS64
            | reloc::R_AARCH64_GLOB_DAT
            | reloc::R_AARCH64_JUMP_SLOT => {
                let Some(symbol) = self.symbols.get(entry.symbol as usize) else {
                    return Pointer::Other;
                };
                let is_here = symbol.st_shndx != 0 && symbol.st_type() != STT_GNU_IFUNC;
                let definition = is_here.then(|| symbol.st_value.wrapping_add(entry.addend));
                Pointer::Symbol {
                    name: self.symbols.name(&symbol),
                    definition,
                }
            }
            _ => Pointer::Other,
        }
    }
}

fn entry(raw: Reloc) -> Entry {
    let addend = raw.r_addend.unwrap_or(0) as u64;
    Entry {
        slot: raw.r_offset,
        addend,
        kind: raw.r_type,
        symbol: raw.r_sym as u32,
    }
}
