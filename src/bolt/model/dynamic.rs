//! How llvm-bolt rewrites the loader's relocations.
//!
//! It reads `DT_RELA`, `DT_JMPREL` and `DT_RELR`, forgets where each entry was, and writes them all
//! back in the order of their slots, into the old tables. An entry's type alone picks its table.

use goblin::elf::dynamic::{DT_JMPREL, DT_RELA};
use goblin::elf::program_header::PT_DYNAMIC;
use goblin::elf::reloc::reloc64::SIZEOF_RELA;
use rustc_hash::FxHashSet;

use crate::binary::elf::{DynamicRelocation, Image, RelocationKind, RelocationTable};

const DT_RELR: u64 = 36;
/// The bytes that one word of RELR's bitmap stands for.
const BITMAP_SPAN: u64 = 63 * 8;

pub(crate) struct DynamicTables<'c> {
    /// The entries that llvm-bolt reads, in the order of their slots.
    pub read: Vec<DynamicRelocation<'c>>,
    /// Those of other tables, which stay as they are.
    pub unread: Vec<DynamicRelocation<'c>>,
    /// The types that `DT_JMPREL` has.
    plt_types: FxHashSet<u32>,
    image: &'c Image<'c>,
}

pub(crate) fn is_static(image: &Image<'_>) -> bool {
    image.segments.iter().all(|it| it.kind != PT_DYNAMIC)
}

impl<'c> DynamicTables<'c> {
    pub(super) fn of(image: &'c Image<'c>) -> Self {
        let in_static_file = image.section(".rela.dyn").filter(|_| is_static(image));
        let is_unread = |it: &mut DynamicRelocation<'_>| {
            !matches!(it.table.tag, Some(DT_RELA | DT_JMPREL | DT_RELR))
                && in_static_file.is_none_or(|section| section.address != it.table.address)
        };
        let mut read = image.dynamic_relocations();
        read.retain(|it| it.kind != RelocationKind::None);
        let unread = read.extract_if(.., is_unread).collect();
        read.sort_by_cached_key(|it| it.slot);
        let in_plt = read.iter().filter(|it| it.table.tag == Some(DT_JMPREL));
        Self {
            plt_types: in_plt.map(|it| it.r_type).collect(),
            read,
            unread,
            image,
        }
    }

    fn table(&self, tag: u64) -> Option<&RelocationTable<'c>> {
        (self.image.relocation_tables().iter()).find(|it| it.tag == Some(tag))
    }

    /// The entries that were not packed.
    pub fn explicit(&self) -> impl Iterator<Item = &DynamicRelocation<'c>> {
        self.read.iter().filter(|it| it.table.tag != Some(DT_RELR))
    }

    /// The relative entries, if they are written as RELR. Their addends are then in the slots.
    pub fn packed(&self) -> impl Iterator<Item = &DynamicRelocation<'c>> {
        let all = self.table(DT_RELR).map_or(&[][..], |_| &self.read);
        all.iter().filter(|it| it.kind == RelocationKind::Relative)
    }

    /// The new contents of `DT_JMPREL`.
    pub fn plt_entries(&self) -> impl Iterator<Item = &DynamicRelocation<'c>> {
        (self.read.iter()).filter(|it| self.plt_types.contains(&it.r_type))
    }

    /// The first entry for which `DT_JMPREL` has no room.
    pub fn beyond_plt_table(&self) -> Option<&DynamicRelocation<'c>> {
        let room = self.table(DT_JMPREL)?.bytes.len() / SIZEOF_RELA;
        let last = self.plt_entries().nth(room)?;
        let mut moved = self
            .plt_entries()
            .filter(|it| it.table.tag != Some(DT_JMPREL));
        Some(moved.next().unwrap_or(last))
    }

    /// An entry that RELR cannot hold, and whether the table overflows for it.
    pub fn beyond_packed_table(&self) -> Option<(&DynamicRelocation<'c>, bool)> {
        let room = self.table(DT_RELR)?.bytes.len() / 8;
        let overflows = packed_words(self.packed().map(|it| it.slot)) > room;
        let mut moved = self.packed().filter(|it| it.table.tag != Some(DT_RELR));
        let culprit = moved.find(|it| overflows || it.slot % 2 == 1)?;
        Some((culprit, overflows))
    }
}

/// The length of the RELR table for these slots, which are in order.
fn packed_words(slots: impl Iterator<Item = u64>) -> usize {
    let (mut slots, mut words) = (slots.peekable(), 0);
    while let Some(first) = slots.next() {
        let mut base = first.wrapping_add(8);
        loop {
            words += 1;
            let fits = |slot: &u64| {
                let distance = slot.wrapping_sub(base);
                distance < BITMAP_SPAN && distance % 8 == 0
            };
            if std::iter::from_fn(|| slots.next_if(fits)).count() == 0 {
                break;
            }
            base = base.wrapping_add(BITMAP_SPAN);
        }
    }
    words
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_bitmap_covers_63_aligned_slots() {
        let words = |slots: &[u64]| super::packed_words(slots.iter().copied());
        assert_eq!([words(&[]), words(&[8]), words(&[8, 16, 512])], [0, 1, 2]);
        assert_eq!(
            [words(&[8, 16, 520]), words(&[8, 520]), words(&[8, 18, 26])],
            [3, 2, 3]
        );
    }
}
