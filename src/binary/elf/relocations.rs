//! Dynamic relocations: what the loader writes into the pointers of the image.

use std::iter::Peekable;
use std::ops::Range;

use goblin::elf::dynamic::{DT_RELACOUNT, DT_RELCOUNT};
use goblin::elf::reloc as r;
use goblin::elf::section_header::SHT_DYNSYM;
use goblin::elf::sym::STT_GNU_IFUNC;
use goblin::elf::sym::sym64::SIZEOF_SYM;

use super::headers::Headers;
use super::symbols::SymbolTable;
use super::{
    Architecture, Damage, DynamicSymbol, Image, RelocationFormat, RelocationTable, SymbolVersion,
    dynamic, relocation_tables, segments,
};
use crate::support::sorted::run_within;

/// The value of a pointer once the file is loaded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pointer<'a> {
    /// An address in this file.
    Address(u64),
    /// A symbol that the loader looks up.
    Symbol {
        /// Its name, without a version.
        name: &'a [u8],
        /// Its address plus the addend, if this file defines it.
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

/// What a type of dynamic relocation means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum RelocationKind {
    /// Nothing: a spare entry.
    None,
    /// The addend is an address in this file.
    Relative,
    /// The addend is the address of a resolver, whose result fills the slot.
    Resolver,
    /// The symbol's address plus the addend: `ABS64` and `GLOB_DAT`.
    Symbol,
    /// The same, for a stub of the PLT, and perhaps bound at the first call.
    JumpSlot,
    /// The symbol's bytes are copied here from a library.
    Copy,
    /// A module number, an offset or a descriptor for thread-local storage.
    ThreadLocal,
    /// The symbol's size.
    Size,
    /// A type that is not read. Signed pointers and relocations of instructions are among them.
    Unknown,
}

const R_AARCH64_TLS_DTPMOD: u32 = 1028;
const R_AARCH64_TLSDESC: u32 = 1031;

impl RelocationKind {
    fn of(architecture: Architecture, r_type: u32) -> Self {
        match architecture {
            Architecture::X86_64 => match r_type {
                r::R_X86_64_NONE => Self::None,
                r::R_X86_64_RELATIVE => Self::Relative,
                r::R_X86_64_IRELATIVE => Self::Resolver,
                r::R_X86_64_64 | r::R_X86_64_GLOB_DAT => Self::Symbol,
                r::R_X86_64_JUMP_SLOT => Self::JumpSlot,
                r::R_X86_64_COPY => Self::Copy,
                r::R_X86_64_DTPMOD64..=r::R_X86_64_TPOFF64 | r::R_X86_64_TLSDESC => {
                    Self::ThreadLocal
                }
                r::R_X86_64_SIZE32 | r::R_X86_64_SIZE64 => Self::Size,
                _ => Self::Unknown,
            },
            Architecture::AArch64 => match r_type {
                r::R_AARCH64_NONE => Self::None,
                r::R_AARCH64_RELATIVE => Self::Relative,
                r::R_AARCH64_IRELATIVE => Self::Resolver,
                r::R_AARCH64_ABS64 | r::R_AARCH64_GLOB_DAT => Self::Symbol,
                r::R_AARCH64_JUMP_SLOT => Self::JumpSlot,
                r::R_AARCH64_COPY => Self::Copy,
                R_AARCH64_TLS_DTPMOD..=R_AARCH64_TLSDESC => Self::ThreadLocal,
                _ => Self::Unknown,
            },
        }
    }
}

/// One thing that the loader writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct DynamicRelocation<'a> {
    /// The address that is written to.
    pub slot: u64,
    /// An `R_` constant of the architecture.
    pub r_type: u32,
    /// What that type means.
    pub kind: RelocationKind,
    /// The symbol that it names.
    pub symbol: Option<DynamicSymbol<'a>>,
    /// From the entry or from the slot, as the format has it.
    pub addend: u64,
    /// Where the file stores the addend in eight bytes; none in a packed `AndroidRela` table.
    pub addend_offset: Option<u64>,
    /// The table that it is in.
    pub table: RelocationTable<'a>,
    /// Its position in that table, by which a lazy stub of the PLT names it.
    pub index: usize,
}

#[derive(Clone, Copy)]
struct Entry {
    slot: u64,
    /// With the address of the symbol added, if `is_defined`.
    addend: u64,
    kind: RelocationKind,
    symbol: u32,
    /// Whether it names a symbol of this file. Looked up while the entries are in the symbols' order.
    is_defined: bool,
}

/// The slot, type and addend of a RELA entry.
type RawEntry = [[u8; 8]; 3];

fn leading_entry(&[slot, _, addend]: &RawEntry) -> Entry {
    let [slot, addend] = [slot, addend].map(u64::from_le_bytes);
    Entry {
        slot,
        addend,
        kind: RelocationKind::Relative,
        symbol: 0,
        is_defined: false,
    }
}

fn leading<'a>(table: &RelocationTable<'a>, architecture: Architecture) -> &'a [RawEntry] {
    let bytes = if table.format == RelocationFormat::Rela {
        table.bytes
    } else {
        &[]
    };
    let (entries, mut last) = (bytes.as_chunks().0.as_chunks().0, 0);
    let is_next = |entry: &&RawEntry| {
        let [slot, info, _] = entry.map(u64::from_le_bytes);
        RelocationKind::of(architecture, info as u32) == RelocationKind::Relative
            && std::mem::replace(&mut last, slot) < slot
    };
    &entries[..entries.iter().take_while(is_next).count()]
}

pub(super) struct Relocations<'a> {
    /// The relative entries in slot order that linkers put first, which are searched in place.
    leading: &'a [RawEntry],
    /// The others, in order of their slots. RELR is left out: its slots hold the right link-time address.
    explicit: Vec<Entry>,
    pub tables: Vec<RelocationTable<'a>>,
    pub damage: Vec<Damage>,
    /// The most entries that a table can have.
    limit: u64,
}

/// Where the addend of an entry is, in a format that has none. Lazy binding keeps an address of
/// its own in the slot, and a descriptor has two words.
fn implicit_addend(slot: u64, r_type: u32, kind: RelocationKind) -> Option<u64> {
    match (kind, r_type) {
        (RelocationKind::None | RelocationKind::JumpSlot | RelocationKind::Copy, _) => None,
        (_, r::R_X86_64_TLSDESC | R_AARCH64_TLSDESC) => Some(slot.wrapping_add(8)),
        _ => Some(slot),
    }
}

impl<'a> Relocations<'a> {
    pub fn read(headers: &Headers<'a>, dynsym: &SymbolTable<'a>) -> Self {
        let (mut explicit, mut damage) = (Vec::new(), Vec::new());
        let tables = relocation_tables::find(headers, &mut damage);
        let limit = headers.file.len() as u64 / 8;
        let leading = tables
            .first()
            .map_or(&[][..], |table| leading(table, headers.architecture));
        let entries: usize = tables.iter().map(|table| table.bytes.len() / 24).sum();
        explicit.reserve(entries - leading.len());
        let mut to_skip = leading.len();
        for table in &tables {
            let mut unknown = None;
            let decoded = table.decode(limit, |slot, info, mut addend| {
                if to_skip > 0 {
                    return to_skip -= 1;
                }
                let kind = RelocationKind::of(headers.architecture, info as u32);
                match kind {
                    RelocationKind::None => return,
                    RelocationKind::Unknown => _ = unknown.get_or_insert((slot, info as u32)),
                    _ => {}
                }
                if !table.has_addends() {
                    let place = implicit_addend(slot, info as u32, kind);
                    addend = place.map_or(0, |place| stored(&headers.segments, place).1);
                }
                let symbol = (info >> 32) as u32;
                let is_symbol = matches!(kind, RelocationKind::Symbol | RelocationKind::JumpSlot);
                let definition = (dynsym.get(symbol as usize))
                    .filter(|it| is_symbol && it.st_shndx != 0 && it.st_type() != STT_GNU_IFUNC);
                explicit.push(Entry {
                    slot,
                    addend: addend.wrapping_add(definition.map_or(0, |it| it.st_value)),
                    is_defined: definition.is_some(),
                    kind,
                    symbol,
                });
            });
            damage.extend(decoded.err().map(|cause| Damage::new(table.address, cause)));
            damage.extend(unknown.map(|(slot, r_type)| {
                Damage::new(
                    slot,
                    format!("dynamic relocations of type {r_type} are not read"),
                )
            }));
        }
        let symbols = headers
            .of_kind(SHT_DYNSYM)
            .map_or(0, |table| table.bytes.len() / SIZEOF_SYM);
        let stray = explicit
            .iter()
            .find(|it| it.symbol != 0 && it.symbol as usize >= symbols);
        damage.extend(stray.map(|it| {
            Damage::new(
                it.slot,
                "a relocation names a symbol that is not in the table",
            )
        }));
        let is_relative = |it: &&Entry| it.kind == RelocationKind::Relative;
        let promised = [DT_RELACOUNT, DT_RELCOUNT].map(|tag| dynamic::value(&headers.dynamic, tag));
        if let Some(promised) = promised[0].or(promised[1])
            && promised > (leading.len() + explicit.iter().filter(is_relative).count()) as u64
            && damage.is_empty()
        {
            let cause = format!("the relocation table has fewer than its {promised} entries");
            damage.push(Damage::new(tables.first().map_or(0, |t| t.address), cause));
        }
        damage.sort_by_key(|damage| damage.address);
        damage.dedup_by_key(|damage| damage.address);
        explicit.sort_unstable_by_key(|entry| entry.slot);
        Self {
            leading,
            explicit,
            tables,
            damage,
            limit,
        }
    }

    fn at(&self, slot: u64) -> Option<Entry> {
        match self
            .explicit
            .binary_search_by_key(&slot, |entry| entry.slot)
        {
            Ok(found) => Some(self.explicit[found]),
            Err(_) => {
                let found = self
                    .leading
                    .binary_search_by_key(&slot, |it| leading_entry(it).slot);
                Some(leading_entry(&self.leading[found.ok()?]))
            }
        }
    }

    fn entries(&self) -> impl Iterator<Item = Entry> {
        (self.leading.iter().map(leading_entry)).chain(self.explicit.iter().copied())
    }
}

/// The file offset of the word at `address`, and its value; zero where the file stores none.
fn stored(segments: &[super::Segment<'_>], address: u64) -> (Option<u64>, u64) {
    let word = segments::mapped(segments, address)
        .and_then(|(offset, rest)| Some((Some(offset), u64::from_le_bytes(*rest.first_chunk()?))));
    word.unwrap_or_default()
}

/// Passes the sorted entries up to `slot`, and gives the last one for it.
fn take_slot(entries: &mut Peekable<impl Iterator<Item = Entry>>, slot: u64) -> Option<Entry> {
    let passed = std::iter::from_fn(|| entries.next_if(|it| it.slot <= slot));
    passed.last().filter(|it| it.slot == slot)
}

impl Entry {
    /// Where it points, if that is in this file.
    fn address(self) -> Option<u64> {
        (self.is_defined || self.kind == RelocationKind::Relative).then_some(self.addend)
    }

    fn value<'a>(self, symbols: &SymbolTable<'a>) -> Pointer<'a> {
        match self.kind {
            RelocationKind::Relative => Pointer::Address(self.addend),
            RelocationKind::Resolver => Pointer::Resolved(self.addend),
            RelocationKind::Symbol | RelocationKind::JumpSlot => (symbols
                .get(self.symbol as usize))
            .map_or(Pointer::Other, |symbol| Pointer::Symbol {
                name: symbols.name(&symbol),
                definition: self.address(),
            }),
            _ => Pointer::Other,
        }
    }
}

impl<'a> Image<'a> {
    /// The pointer in `slot` after relocation.
    pub fn pointer(&self, slot: u64) -> Option<Pointer<'a>> {
        match self.relocations.at(slot) {
            Some(entry) => Some(entry.value(&self.dynsym)),
            None => self.integer(slot, 8).map(Pointer::Address),
        }
    }

    /// As `pointer`, for every word of a table. A symbol of this file is given as its address.
    pub(super) fn pointers_in(
        &self,
        table: Range<u64>,
    ) -> impl Iterator<Item = (u64, Pointer<'a>)> {
        let Relocations {
            leading, explicit, ..
        } = &self.relocations;
        let mut leading = run_within(leading, |it| leading_entry(it).slot, &table)
            .iter()
            .map(leading_entry)
            .peekable();
        let mut explicit = run_within(explicit, |it| it.slot, &table)
            .iter()
            .copied()
            .peekable();
        table.step_by(8).filter_map(move |slot| {
            let entry = take_slot(&mut explicit, slot).or_else(|| take_slot(&mut leading, slot));
            let relocated = entry.map(|it| {
                it.address()
                    .map_or_else(|| it.value(&self.dynsym), Pointer::Address)
            });
            Some((
                slot,
                relocated.or_else(|| self.integer(slot, 8).map(Pointer::Address))?,
            ))
        })
    }

    /// The version of the symbol that the loader puts into `slot`.
    pub fn version_in_slot(&self, slot: u64) -> Option<SymbolVersion<'a>> {
        self.versions.of(self.relocations.at(slot)?.symbol as usize)
    }

    /// Every slot that the loader relocates, with its value.
    pub fn relocated_pointers(&self) -> impl Iterator<Item = (u64, Pointer<'a>)> {
        let explicit = self.relocations.entries();
        let packed = self
            .packed_pointers()
            .map(|(slot, to)| (slot, Pointer::Address(to)));
        explicit
            .map(|it| (it.slot, it.value(&self.dynsym)))
            .chain(packed)
    }

    /// Where those of `relocated_pointers` lead that stay in this file. It reads no symbols.
    pub fn relocated_addresses(&self) -> impl Iterator<Item = u64> {
        let explicit = self.relocations.entries().filter_map(Entry::address);
        explicit.chain(self.packed_pointers().map(|(_, to)| to))
    }

    fn packed_pointers(&self) -> impl Iterator<Item = (u64, u64)> {
        let slots = (self.relocations.tables.iter()).flat_map(RelocationTable::packed_slots);
        slots.filter_map(|slot| Some((slot, self.integer(slot, 8)?)))
    }

    pub fn relocation_tables(&self) -> &[RelocationTable<'a>] {
        &self.relocations.tables
    }

    /// Tables and types of dynamic relocation that were not read, in address order. With any,
    /// there may be pointers that `relocated_pointers` does not give.
    pub fn unread_relocations(&self) -> &[Damage] {
        &self.relocations.damage
    }

    /// Every dynamic relocation, table by table, each in its own order.
    pub fn dynamic_relocations(&self) -> Vec<DynamicRelocation<'a>> {
        let relative = match self.architecture {
            Architecture::X86_64 => r::R_X86_64_RELATIVE,
            Architecture::AArch64 => r::R_AARCH64_RELATIVE,
        };
        let mut all =
            Vec::with_capacity(self.relocations.leading.len() + self.relocations.explicit.len());
        for &table in &self.relocations.tables {
            let first = all.len();
            let mut add = |slot, info: u64, addend| {
                let (index, r_type) = (all.len() - first, info as u32);
                let kind = RelocationKind::of(self.architecture, r_type);
                let (addend_offset, addend) = match table.format {
                    RelocationFormat::Rela => (Some(table.offset + 24 * index as u64 + 16), addend),
                    RelocationFormat::AndroidRela => (None, addend),
                    _ => implicit_addend(slot, r_type, kind)
                        .map_or((None, 0), |place| stored(&self.segments, place)),
                };
                let symbol = Some((info >> 32) as usize).filter(|&symbol| symbol != 0);
                let symbol = symbol.and_then(|symbol| self.dynamic_symbol(symbol));
                all.push(DynamicRelocation {
                    slot,
                    r_type,
                    kind,
                    symbol,
                    addend,
                    addend_offset,
                    table,
                    index,
                });
            };
            // What is wrong with a table was noted when it was first read.
            _ = table.decode(self.relocations.limit, &mut add);
            table
                .packed_slots()
                .for_each(|slot| add(slot, relative.into(), 0));
        }
        all
    }
}
