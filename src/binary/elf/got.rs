//! The global offset table.

use std::ops::Range;

use super::{Image, Pointer};

/// The two parts of the global offset table, between which lld puts ordinary data.
#[derive(Debug, Clone, Default)]
pub(crate) struct Got([Range<u64>; 2]);

impl Got {
    pub(super) fn of(image: &Image<'_>) -> Self {
        let stored = |name: &str| {
            image.span(|section| section.name == name.as_bytes() && !section.bytes.is_empty())
        };
        Self([".got", ".got.plt"].map(stored))
    }

    #[inline]
    pub fn contains(&self, address: &u64) -> bool {
        // Without a branch, since the scan asks of every call.
        let holds = |part: &Range<u64>| address.wrapping_sub(part.start) < part.end - part.start;
        holds(&self.0[0]) | holds(&self.0[1])
    }

    /// `.got` and `.got.plt`; either may be empty.
    pub fn parts(&self) -> &[Range<u64>; 2] {
        &self.0
    }
}

impl<'a> Image<'a> {
    /// What the loader leaves in `slot`, if that is in the GOT.
    pub fn got_slot(&self, slot: u64) -> Option<Pointer<'a>> {
        self.got.contains(&slot).then(|| self.pointer(slot))?
    }

    /// Each slot of the GOT, with what the loader leaves in it. A symbol of this file is given as its address.
    pub fn got_slots(&self) -> impl Iterator<Item = (u64, Pointer<'a>)> {
        let sections = self.loaded_sections().iter();
        sections
            .filter(|section| self.got.contains(&section.address))
            .flat_map(|table| {
                self.pointers_in(table.address..table.address + table.bytes.len() as u64)
            })
    }
}
