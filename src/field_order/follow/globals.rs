//! The global objects, from symbols and DWARF, and which of them other code can reach.

use std::ops::Range;

use crate::arch::Got;
use crate::binary::dwarf::{DebugInfo, MemberKind, Object, Records};
use crate::binary::elf::{Image, Section, SymbolKind};

const ORDINARY_SECTIONS: [&str; 6] = [".data", ".bss", ".rodata", ".ldata", ".lbss", ".lrodata"];

#[derive(Debug, Clone)]
pub(in crate::field_order) struct Global<'a> {
    pub name: Option<&'a [u8]>,
    pub address: u64,
    pub size: u64,
    pub object: Option<Object>,
    /// Whether code that was not followed may reach it.
    pub is_exposed: bool,
    /// Whether it may end in an array, so that code may name it by its end.
    has_named_end: bool,
}

impl Global<'_> {
    /// An object without a size still answers to its own address.
    fn end(&self) -> u64 {
        self.address.saturating_add(self.size.max(1))
    }
}

/// Disjoint, and in the order of their addresses.
pub(in crate::field_order) struct Globals<'a> {
    all: Vec<Global<'a>>,
    /// Apart from `all`, so that a search stays in the cache.
    ends: Vec<u64>,
}

impl<'a> Globals<'a> {
    pub(super) fn of(image: &Image<'a>, got: &Got, debug: &DebugInfo<'_>) -> Self {
        let symbols = image
            .symbols
            .iter()
            .chain(&image.exports)
            .filter(|symbol| symbol.kind == SymbolKind::Object)
            // The start-up files mark places with such symbols.
            .filter(|symbol| symbol.size > 0 || !symbol.name.starts_with(b"__"));
        let named = symbols.map(|symbol| (Some(symbol.name), symbol.address, symbol.size, None));
        let described = debug
            .globals
            .iter()
            .map(|&(address, object)| (None, address, object.size.into(), Some(object)));
        let global = |(name, address, size, object)| {
            let section = image
                .section_at(address)
                .filter(|section| address != 0 && !section.is_code())?;
            // What is put in a section of its own is found through that section's bounds.
            let is_exposed = !ORDINARY_SECTIONS
                .iter()
                .any(|ordinary| section.name.starts_with(ordinary.as_bytes()));
            Some(Global {
                name,
                address,
                size,
                object,
                is_exposed,
                has_named_end: true,
            })
        };
        let mut all: Vec<_> = named.chain(described).filter_map(global).collect();
        all.sort_by_key(|global| (global.address, std::cmp::Reverse(global.size)));
        all.dedup_by(|inner, outer| {
            if (inner.address, inner.size) == (outer.address, outer.size) {
                outer.object = outer.object.or(inner.object);
            }
            inner.address < outer.end()
        });
        for global in &mut all {
            let record = global
                .object
                .filter(|object| !object.is_array)
                .and_then(|object| object.shape?.by_value());
            let last = record.and_then(|record| debug.records[record].members.last());
            global.has_named_end = last.is_none_or(|last| {
                matches!(last.kind, MemberKind::Array(_)) || last.embedded().is_some()
            });
        }
        let mut globals = Self {
            ends: all.iter().map(Global::end).collect(),
            all,
        };
        let span = globals.span();
        let exported = image
            .exports
            .iter()
            .filter(|symbol| symbol.kind == SymbolKind::Object);
        let exported = exported.map(|symbol| globals.within(symbol.address, 1));
        let stored = stored_addresses(image, got, span.start..span.end.saturating_add(1));
        let exposed: Vec<_> = exported
            .chain(
                stored
                    .into_iter()
                    .map(|address| globals.pointed_to(address)),
            )
            .collect();
        globals.expose(&exposed);
        globals
    }

    pub fn get(&self, position: u32) -> &Global<'a> {
        &self.all[position as usize]
    }

    /// From the first byte of the first to the end of the last.
    pub(super) fn span(&self) -> Range<u64> {
        self.all
            .first()
            .zip(self.ends.last())
            .map_or(0..0, |(first, &end)| first.address..end)
    }

    pub(super) fn at(&self, address: u64) -> Option<&Global<'a>> {
        self.within(address, 1)
            .next()
            .map(|position| self.get(position))
    }

    /// The positions of the objects that have a byte among the `size` at `address`.
    pub(super) fn within(&self, address: u64, size: u64) -> Range<u32> {
        let (first, end) = (
            self.ends.partition_point(|&end| end <= address),
            address.saturating_add(size),
        );
        let near = &self.all[first..self.all.len().min(first + size as usize)];
        first as u32..(first + near.partition_point(|global| global.address < end)) as u32
    }

    /// The object that holds `address`, and the one that ends there unless the other is surely meant.
    pub(super) fn pointed_to(&self, address: u64) -> Range<u32> {
        let holders = self.within(address, 1);
        let before = holders.start.checked_sub(1).filter(|&before| {
            self.get(before).end() == address
                && (holders.is_empty() || self.get(before).has_named_end)
        });
        before.unwrap_or(holders.start)..holders.end
    }

    /// Whether `address` is where an index would plainly count from.
    pub(super) fn starts_array(&self, address: u64, records: &Records<'_>) -> bool {
        let Some(global) = self.at(address) else {
            return false;
        };
        let offset = address - global.address;
        let typed = global
            .object
            .and_then(|object| Some((object.is_array, &records[object.shape?.by_value()?])));
        match typed {
            Some((true, element)) => offset < element.size.into(),
            Some((false, record)) => record
                .member_at(offset as u32)
                .is_some_and(|(_, within)| within == 0),
            None => offset == 0,
        }
    }

    pub(super) fn expose(&mut self, positions: &[Range<u32>]) {
        for position in positions.iter().cloned().flatten() {
            self.all[position as usize].is_exposed = true;
        }
    }
}

/// The addresses among `wanted` that data holds. Loads from the GOT are followed, so it is left out.
fn stored_addresses(image: &Image<'_>, got: &Got, wanted: Range<u64>) -> Vec<u64> {
    if wanted.start == 0 {
        return Vec::new();
    }
    let is_wanted = |address: &u64| wanted.contains(address);
    if image.is_position_independent {
        let stored = image
            .relocated_pointers()
            .filter(|(slot, _)| !got.contains(slot));
        return stored
            .filter_map(|(_, pointer)| pointer.address())
            .filter(is_wanted)
            .collect();
    }
    let is_data = |section: &&Section<'_>| {
        !section.is_code()
            && !got.contains(&section.address)
            && !section.name.starts_with(b".eh_frame")
    };
    let words = image
        .loaded_sections()
        .iter()
        .filter(is_data)
        .flat_map(|section| {
            let aligned = section
                .bytes
                .get(section.address.wrapping_neg() as usize % 8..);
            aligned.unwrap_or_default().as_chunks().0
        });
    words
        .map(|&word| u64::from_le_bytes(word))
        .filter(is_wanted)
        .collect()
}
