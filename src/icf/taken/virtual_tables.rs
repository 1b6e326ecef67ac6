//! C++ gives a program no way to read a virtual table, so an address there is not significant.

use crate::binary::elf::Image;
use crate::support::sorted::{distinct, is_in_span};

/// The start and end of each table that a symbol names, in order.
pub(super) struct VirtualTables(Vec<(u64, u64)>);

impl VirtualTables {
    pub fn of(image: &Image<'_>) -> Self {
        let symbols = image.symbols.iter().chain(&image.exports);
        let tables = symbols.filter(|it| matches!(it.name, [b'_', b'Z', b'T', b'V' | b'C', ..]));
        Self(distinct(
            tables.map(|it| (it.address, it.address.saturating_add(it.size))),
        ))
    }

    pub fn contains(&self, slot: u64) -> bool {
        is_in_span(&self.0, slot)
    }
}
