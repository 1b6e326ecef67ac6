//! `.eh_frame` and `.debug_frame`: which code each FDE covers.

use goblin::elf::program_header::PT_GNU_EH_FRAME;
use rustc_hash::FxHashSet;

use super::table::{Found, SearchTable, Table};
use crate::binary::elf::{Damage, Image, debug_section};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Fde {
    pub address: u64,
    pub size: u32,
    /// Where the entry is in `.eh_frame`, or with `IN_DEBUG_FRAME` in `.debug_frame`.
    pub(super) offset: u32,
    /// The address of the exception table, or zero.
    pub lsda: u64,
}

pub(super) const IN_DEBUG_FRAME: u32 = 1 << 31;

impl Fde {
    /// Whether it is in `.eh_frame`, where the unwinder can find it.
    pub fn is_loaded(&self) -> bool {
        self.offset & IN_DEBUG_FRAME == 0
    }
}

pub(crate) struct Unwind<'a> {
    /// In the order of `.eh_frame`, which is nearly that in which compilers emitted the code; then
    /// those of `.debug_frame`, for code that has no other.
    pub fdes: Vec<Fde>,
    /// In address order.
    pub damage: Vec<Damage>,
    /// The start of each entry in `fdes` whose call frame instructions are not all known, in order.
    pub unread_rules: Vec<u64>,
    /// Whether some record could not be read at all, so that code without an FDE may have had one.
    pub has_lost_entries: bool,
    tables: [Table<'a>; 2],
}

impl<'a> Unwind<'a> {
    pub fn read(image: &Image<'a>) -> Self {
        let header = image.section(".eh_frame_hdr");
        let index = header.and_then(|header| SearchTable::parse(header.bytes, header.address));
        let (address, bytes) = match (image.section(".eh_frame"), &index) {
            (Some(section), _) => (section.address, section.bytes),
            (None, Some(index)) => {
                let address = index.header.eh_frame_ptr().pointer();
                (address, image.bytes_from(address))
            }
            (None, None) => (0, &[][..]),
        };
        let mut found = Found::default();
        let mut loaded = Table::new(image, bytes.into(), Some(address));
        loaded.read(
            index.as_ref(),
            image.section(".eh_frame").is_some(),
            &mut found,
        );

        let stored = debug_section(&image.sections, ".debug_frame")
            .or_else(|| debug_section(&image.debug_sections, ".debug_frame"));
        let stored = stored.transpose().unwrap_or_else(|cause| {
            found.lose(0, format!("cannot decompress .debug_frame: {cause}"));
            None
        });
        let mut debug = Table::new(image, stored.unwrap_or_default(), None);
        if !debug.stored.is_empty() {
            let mut more = Found::default();
            debug.read(None, true, &mut more);
            let known: FxHashSet<u64> = found.fdes.iter().map(|fde| fde.address).collect();
            // The entries of discarded functions are left behind, aimed at 0 or near it.
            let is_new = |address: &u64| !known.contains(address) && image.is_code(*address);
            found
                .fdes
                .extend(more.fdes.iter().filter(|fde| is_new(&fde.address)));
            found
                .unread_rules
                .extend(more.unread_rules.into_iter().filter(is_new));
            found.damage.append(&mut more.damage);
        }
        found.damage.sort_by_key(|damage| damage.address);
        found.damage.dedup_by_key(|damage| damage.address);
        found.unread_rules.sort_unstable();
        Self {
            fdes: found.fdes,
            damage: found.damage,
            unread_rules: found.unread_rules,
            has_lost_entries: found.has_lost_entries,
            tables: [loaded, debug],
        }
    }

    pub(super) fn locate(&self, fde: &Fde) -> (&Table<'a>, usize) {
        let table = &self.tables[usize::from(!fde.is_loaded())];
        (table, (fde.offset & !IN_DEBUG_FRAME) as usize)
    }

    /// What the unwinder searches: each start of code that `PT_GNU_EH_FRAME` lists, in its order,
    /// with the FDE that it leads to if that is one of `fdes`. `None` without such a table.
    pub fn search_table(&self, image: &Image<'_>) -> Option<Vec<(u64, Option<Fde>)>> {
        let segment = image.segments.iter().rfind(|s| s.kind == PT_GNU_EH_FRAME)?;
        let index = SearchTable::parse(image.mapped_from(segment.address), segment.address)?;
        let entry = |(start, record): (u64, u64)| {
            let offset = record.wrapping_sub(self.tables[0].address);
            let position = (self.fdes).binary_search_by_key(&offset, |fde| fde.offset.into());
            (
                start,
                position.ok().map(|at| self.fdes[at]).filter(Fde::is_loaded),
            )
        };
        let entries: Vec<_> = index.entries().map(entry).collect();
        (index.len() == Some(entries.len())).then_some(entries)
    }
}
