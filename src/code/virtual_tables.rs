//! C++ gives a program no way to read a virtual table, so an address there is not significant.

use crate::binary::elf::Symbol;
use crate::support::sorted::{distinct, is_in_span};

/// The start and end of each table that a symbol names, in order.
pub(crate) struct VirtualTables(Vec<(u64, u64)>);

impl VirtualTables {
    pub fn among<'s>(symbols: impl Iterator<Item = &'s Symbol<'s>>) -> Self {
        let tables = symbols.filter(|it| matches!(it.name, [b'_', b'Z', b'T', b'V' | b'C', ..]));
        let spans = tables.map(|it| (it.address, it.address.saturating_add(it.size)));
        Self(distinct(spans))
    }

    pub fn contains(&self, slot: u64) -> bool {
        is_in_span(&self.0, slot)
    }
}
