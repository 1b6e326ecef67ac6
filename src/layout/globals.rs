//! The global objects, from symbols and DWARF, and which of them other code can reach.

use std::ops::Range;

use crate::dwarf::{DebugInfo, Object};
use crate::elf::{Image, SymbolKind};

#[derive(Debug, Clone)]
pub(super) struct Global<'a> {
    pub name: Option<&'a [u8]>,
    pub address: u64,
    pub size: u64,
    pub object: Option<Object>,
    /// Whether it is exported, or its address is stored in data.
    pub is_exposed: bool,
}

impl Global<'_> {
    /// An object without a size still answers to its own address.
    fn end(&self) -> u64 {
        self.address.saturating_add(self.size.max(1))
    }
}

/// Disjoint, and in the order of their addresses.
pub(super) struct Globals<'a>(Vec<Global<'a>>);

impl<'a> Globals<'a> {
    pub fn of(image: &Image<'a>, debug: &DebugInfo<'_>) -> Self {
        let symbols = image
            .symbols
            .iter()
            .chain(&image.exports)
            .filter(|symbol| symbol.kind == SymbolKind::Object)
            // The start-up files mark places with such symbols.
            .filter(|symbol| symbol.size > 0 || !symbol.name.starts_with(b"__"));
        let named = symbols.map(|symbol| (Some(symbol.name), symbol.address, symbol.size, None));
        let described = debug
            .globals()
            .iter()
            .map(|&(address, object)| (None, address, object.size.into(), Some(object)));
        let mut all: Vec<_> = named
            .chain(described)
            .filter(|&(_, address, ..)| {
                address != 0
                    && image
                        .section_at(address)
                        .is_some_and(|section| !section.is_code())
            })
            .map(|(name, address, size, object)| Global {
                name,
                address,
                size,
                object,
                is_exposed: false,
            })
            .collect();
        all.sort_by_key(|global| (global.address, std::cmp::Reverse(global.size)));
        all.dedup_by(|inner, outer| {
            if (inner.address, inner.size) == (outer.address, outer.size) {
                outer.object = outer.object.or(inner.object);
            }
            inner.address < outer.end()
        });
        let mut globals = Self(all);
        let exported = image
            .exports
            .iter()
            .filter(|symbol| symbol.kind == SymbolKind::Object);
        exported.for_each(|symbol| globals.expose(symbol.address));
        if image.is_position_independent {
            let stored = image
                .relocated_pointers()
                .filter(|&(slot, _)| !is_in_got(image, slot));
            stored
                .filter_map(|(_, pointer)| pointer.address())
                .for_each(|address| globals.expose(address));
        } else {
            let is_data =
                |name: &[u8]| !name.starts_with(b".got") && !name.starts_with(b".eh_frame");
            for section in image
                .loaded_sections()
                .iter()
                .filter(|section| !section.is_code() && is_data(section.name))
            {
                let aligned = section
                    .bytes
                    .get(section.address.wrapping_neg() as usize % 8..)
                    .unwrap_or_default();
                aligned
                    .as_chunks()
                    .0
                    .iter()
                    .for_each(|&word| globals.expose(u64::from_le_bytes(word)));
            }
        }
        globals
    }

    /// From the first byte of the first to the end of the last.
    pub fn span(&self) -> Range<u64> {
        self.0
            .first()
            .zip(self.0.last())
            .map_or(0..0, |(first, last)| first.address..last.end())
    }

    pub fn get(&self, position: u32) -> &Global<'a> {
        &self.0[position as usize]
    }

    pub fn at(&self, address: u64) -> Option<(u32, &Global<'a>)> {
        self.within(address, 1).next()
    }

    /// The objects that have a byte among the `size` at `address`, with their positions.
    pub fn within(&self, address: u64, size: u64) -> impl Iterator<Item = (u32, &Global<'a>)> {
        let first = self.0.partition_point(|global| global.end() <= address);
        (first as u32..)
            .zip(&self.0[first..])
            .take_while(move |(_, global)| global.address < address.saturating_add(size))
    }

    fn expose(&mut self, address: u64) {
        if self.span().contains(&address)
            && let Some((position, _)) = self.at(address)
        {
            self.0[position as usize].is_exposed = true;
        }
    }
}

/// Some linkers put data between `.got` and `.got.plt`, so the two are no one range.
pub(super) fn is_in_got(image: &Image<'_>, address: u64) -> bool {
    image
        .section_at(address)
        .is_some_and(|section| section.name.starts_with(b".got"))
}
