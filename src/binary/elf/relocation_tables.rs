//! Where the tables of dynamic relocations are, and how each format is decoded.

use goblin::elf::dynamic as dt;
use goblin::elf::section_header as sh;

use super::headers::Headers;
use super::{Architecture, Damage, android, dynamic, segments};

/// How a table of dynamic relocations is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RelocationFormat {
    /// Slot, type, symbol and addend.
    Rela,
    /// The same, with the addend in the slot.
    Rel,
    /// Bitmaps of relative relocations, with the addend in the slot.
    Relr,
    /// Android's packed form of `Rela`.
    AndroidRela,
    /// Android's packed form of `Rel`.
    AndroidRel,
    /// A format that is not read.
    Unknown,
}

/// A table of dynamic relocations.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct RelocationTable<'a> {
    /// The `DT_` constant that names it; none if only a section header does, as in a static program.
    pub tag: Option<u64>,
    /// How it is stored.
    pub format: RelocationFormat,
    /// Its address.
    pub address: u64,
    /// Its offset in the file.
    pub offset: u64,
    /// Its contents.
    pub bytes: &'a [u8],
}

use RelocationFormat::*;

/// The tags of a table's address and size, and the type of its section.
const FORMATS: [(RelocationFormat, u64, u64, u32); 6] = [
    (Rela, dt::DT_RELA, dt::DT_RELASZ, sh::SHT_RELA),
    (Rel, dt::DT_REL, dt::DT_RELSZ, sh::SHT_REL),
    (Relr, 36, 35, 19),
    // DT_ANDROID_RELR, from before the tags above were given out.
    (Relr, 0x6fff_e000, 0x6fff_e001, 0x6fff_ff00),
    (AndroidRel, 0x6000_000f, 0x6000_0010, 0x6000_0001),
    (AndroidRela, 0x6000_0011, 0x6000_0012, 0x6000_0002),
];

const DT_CREL: u64 = 0x4000_0026;
const DT_AARCH64_AUTH_RELR: u64 = 0x7000_0012;

/// The tables that the dynamic section names, then those that only have a section header.
pub(super) fn find<'a>(
    headers: &Headers<'a>,
    damage: &mut Vec<Damage>,
) -> Vec<RelocationTable<'a>> {
    let value = |tag| dynamic::value(&headers.dynamic, tag);
    let plt_format = match value(dt::DT_PLTREL) {
        Some(dt::DT_RELA) => Rela,
        Some(dt::DT_REL) => Rel,
        _ => Unknown,
    };
    let plt = (plt_format, dt::DT_JMPREL, dt::DT_PLTRELSZ, 0);
    let mut tables = Vec::new();
    for (format, tag, size_tag, _) in FORMATS.into_iter().chain([plt]) {
        let Some(address) = value(tag) else { continue };
        let (offset, rest) = segments::mapped(&headers.segments, address).unwrap_or_default();
        let bytes = value(size_tag).and_then(|size| rest.get(..size as usize));
        if bytes.is_none() {
            let cause = "the relocation table has no size, or runs past its segment";
            damage.push(Damage::new(address, cause));
        }
        let (tag, bytes) = (Some(tag), bytes.unwrap_or_default());
        tables.push(RelocationTable {
            tag,
            format,
            address,
            offset,
            bytes,
        });
    }
    // Some linkers count the PLT's entries in both tables, and the loader allows for that.
    if let [others @ .., plt] = &mut tables[..]
        && plt.tag == Some(dt::DT_JMPREL)
    {
        for table in others
            .iter_mut()
            .filter(|table| table.address <= plt.address)
        {
            if table.bytes.as_ptr_range().end == plt.bytes.as_ptr_range().end {
                table.bytes = &table.bytes[..table.bytes.len().saturating_sub(plt.bytes.len())];
            }
        }
    }
    let is_arm = headers.architecture == Architecture::AArch64;
    let signed = value(DT_AARCH64_AUTH_RELR).filter(|_| is_arm);
    let unknown = value(DT_CREL).into_iter().chain(signed);
    damage.extend(unknown.map(|address| Damage::new(address, UNKNOWN_FORMAT)));
    let tagged = tables.len();
    // The tables that `--emit-relocs` leaves have no address.
    for section in (headers.sections.iter()).filter(|s| s.address != 0 && !s.bytes.is_empty()) {
        let format = match FORMATS.iter().find(|format| format.3 == section.kind) {
            Some(format) => format.0,
            None if section.is_loaded() && is_named_as_table(section.name) => Unknown,
            None => continue,
        };
        let overlaps = |table: &RelocationTable<'_>| {
            table.address < section.end()
                && section.address < table.address.saturating_add(table.bytes.len() as u64)
        };
        if !tables[..tagged].iter().any(overlaps) && tables.len() < MAX_TABLES {
            let (address, offset, bytes) = (section.address, section.offset, section.bytes);
            tables.push(RelocationTable {
                tag: None,
                format,
                address,
                offset,
                bytes,
            });
        }
    }
    tables.retain(|table| !table.bytes.is_empty());
    tables
}

/// Linkers write up to four. The limit keeps headers that share their bytes from costing much.
const MAX_TABLES: usize = 64;

const UNKNOWN_FORMAT: &str = "the relocation table is in an unknown format";

fn is_named_as_table(name: &[u8]) -> bool {
    let names: [&[u8]; 5] = [
        b".rela.dyn",
        b".rel.dyn",
        b".relr.dyn",
        b".crel.dyn",
        b".rela.plt",
    ];
    names.contains(&name)
}

impl RelocationTable<'_> {
    /// The size of an entry, where all have the same.
    pub(super) fn entry_size(&self) -> Option<usize> {
        match self.format {
            Rela => Some(24),
            Rel => Some(16),
            Relr => Some(8),
            AndroidRela | AndroidRel | Unknown => None,
        }
    }

    pub(super) fn has_addends(&self) -> bool {
        matches!(self.format, Rela | AndroidRela)
    }

    /// Hands `add` the slot, `r_info` and stored addend of each entry, in the table's order.
    /// RELR, whose entries have only a slot, is checked and left to `packed_slots`.
    pub(super) fn decode(
        &self,
        limit: u64,
        mut add: impl FnMut(u64, u64, u64),
    ) -> Result<(), String> {
        let words = self.bytes.as_chunks::<8>().0;
        let number = u64::from_le_bytes;
        match self.format {
            Rela => (words.as_chunks().0.iter())
                .for_each(|&[slot, info, addend]| add(number(slot), number(info), number(addend))),
            Rel => (words.as_chunks().0.iter())
                .for_each(|&[slot, info]| add(number(slot), number(info), 0)),
            Relr if words.contains(&[0; 8]) => return Err("the RELR table has zeroed words".into()),
            Relr => {}
            AndroidRela | AndroidRel => android::unpack(self.bytes, limit, add)
                .map_err(|cause| format!("the packed relocation table is unreadable: {cause}"))?,
            Unknown => return Err(UNKNOWN_FORMAT.into()),
        }
        match self.entry_size() {
            Some(size) if !self.bytes.len().is_multiple_of(size) => {
                Err("the relocation table ends inside an entry".into())
            }
            // GNU ld leaves a spare entry here and there, as zeros.
            Some(size) if self.bytes.len() > size && self.bytes.iter().all(|&byte| byte == 0) => {
                Err("the relocation table is zeroed".into())
            }
            _ => Ok(()),
        }
    }

    /// The slots that RELR names: an even word is a slot, an odd one a bitmap of the next 63.
    pub(super) fn packed_slots(&self) -> impl Iterator<Item = u64> {
        let table = if self.format == Relr { self.bytes } else { &[] };
        let runs = table.as_chunks().0.iter().scan(0u64, |next, &word| {
            let word = u64::from_le_bytes(word);
            let (first, bits, count) = match word & 1 {
                0 => (word, u64::from(word != 0), 1),
                _ => (*next, word >> 1, 63),
            };
            *next = first.wrapping_add(8 * count);
            let set = (0..count).filter(move |bit| bits >> bit & 1 != 0);
            Some(set.map(move |bit| first.wrapping_add(8 * bit)))
        });
        runs.flatten()
    }
}
