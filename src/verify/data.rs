//! Data must stay as it is, but for pointers to code.

use std::ops::Range;

use goblin::elf::section_header as sh;

use super::files::{Files, is_unwind_section};
use super::finding::{Code, Pair};
use super::roots::{Claim, Roots, Usage};
use crate::binary::elf::{RelocationKind, Section};
use crate::symbols::names::printable;

/// Equal stretches of this size are passed over with one comparison.
const STRIDE: usize = 256;

impl Roots<'_> {
    pub(super) fn compare_data(&mut self) {
        let Files { original, .. } = self.files;
        let explained = self.explained();
        for section in original.image.loaded_sections() {
            let is_table =
                (original.image.relocation_tables().iter()).any(|it| section.contains(it.address));
            let is_compared_elsewhere = section.is_code() && !section.is_plt()
                || is_table
                || is_unwind_section(section)
                || matches!(section.kind, sh::SHT_DYNAMIC | sh::SHT_DYNSYM)
                || original
                    .image
                    .build_id
                    .is_some_and(|id| section.bytes.as_ptr_range().contains(&id.as_ptr()));
            if section.bytes.is_empty() {
                self.compare_zeros(section);
            } else if !is_compared_elsewhere {
                for range in outside(section.address..section.end(), &explained) {
                    self.compare_range(section, range.clone());
                    if !section.is_code()
                        && matches!(
                            section.kind,
                            sh::SHT_PROGBITS | sh::SHT_INIT_ARRAY..=sh::SHT_PREINIT_ARRAY
                        )
                    {
                        self.find_unchanged_pointers(section, range);
                    }
                }
            }
        }
    }

    /// Jump tables, which the walk compares, and slots that the loader overwrites; in order.
    fn explained(&self) -> Vec<Range<u64>> {
        let tables = self
            .files
            .tables
            .iter()
            .map(|table| table.address..table.end());
        let relocations = self.files.original.relocations.iter();
        let slots = relocations
            .filter(|it| {
                matches!(
                    it.kind,
                    RelocationKind::Relative | RelocationKind::Resolver | RelocationKind::Symbol
                )
            })
            .map(|it| it.slot..it.slot.saturating_add(8));
        let mut ranges: Vec<_> = tables.chain(slots).collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            last.end = if touches {
                last.end.max(next.end)
            } else {
                last.end
            };
            touches
        });
        ranges
    }

    fn compare_zeros(&mut self, section: &Section<'_>) {
        let stored = self.files.optimised.bytes(section.address, section.size);
        if let Some(offset) = stored.iter().position(|&byte| byte != 0) {
            self.data_differs(section, section.address + offset as u64);
        }
    }

    /// Reports the first change in `range` that is not that of a pointer.
    fn compare_range(&mut self, section: &Section<'_>, range: Range<u64>) {
        let Files {
            original,
            optimised,
            ..
        } = self.files;
        let a = original.image.bytes(range.start, range.end - range.start);
        let b = optimised.bytes(range.start, a.len() as u64);
        let mut offset = 0;
        while offset < b.len() {
            let end = b.len().min(offset + STRIDE);
            if a[offset..end] == b[offset..end] {
                offset = end;
                continue;
            }
            offset += (offset..end).take_while(|&at| a[at] == b[at]).count();
            let address = range.start + offset as u64;
            let Some(end) = self.changed_pointer(section, address, &range) else {
                return self.data_differs(section, address);
            };
            offset = (end - range.start) as usize;
        }
        if b.len() < a.len() {
            self.data_differs(section, range.start + b.len() as u64);
        }
    }

    /// Finds the pointer to code that the changed byte at `address` is part of, and gives its end.
    fn changed_pointer(
        &mut self,
        section: &Section<'_>,
        address: u64,
        range: &Range<u64>,
    ) -> Option<u64> {
        let Files {
            original,
            optimised,
            program,
            ..
        } = self.files;
        let is_got = original.image.got.contains(&address);
        let values = |slot: u64, size: u8| {
            let fits =
                range.start <= slot && slot + u64::from(size) <= range.end && !section.is_code();
            let pair = Pair::new(
                original.image.integer(slot, size)?,
                optimised.image.integer(slot, size)?,
            );
            fits.then_some(pair)
        };
        let is_target = |it: &Pair| {
            original.image.is_code(it.original) && optimised.image.is_code(it.optimised)
        };
        let is_start = |it: &Pair| program.functions.starting_at(it.original).is_some();
        let absolute = |(slot, size): (u64, u8)| {
            let target = values(slot, size)
                .filter(|it| is_target(it) || self.files.is_layout_symbol(*it))?;
            let is_plausible = slot.is_multiple_of(8) || is_start(&target);
            (is_plausible && (is_got || !original.image.is_position_independent))
                .then_some((slot, size, target))
        };
        // A distance from the field, or from the start of the object that holds it.
        let slot = address & !3;
        let relative = |base: u64| {
            let signed = |value: u64| base.wrapping_add(value as i32 as u64);
            let target =
                values(slot, 4).map(|it| Pair::new(signed(it.original), signed(it.optimised)))?;
            (is_target(&target) && is_start(&target)).then_some((slot, 4, target))
        };
        let unaligned = (0..4).map(|back| (address.wrapping_sub(back), 8));
        let (slot, size, target) = ([(address & !7, 8)]
            .into_iter()
            .chain(unaligned)
            .chain([(slot, 4)]))
        .find_map(absolute)
        .or_else(|| {
            (0..=slot - section.address.min(slot))
                .step_by(4)
                .take(MAX_OBJECT_WORDS)
                .find_map(|back| relative(slot - back))
        })?;
        self.address(Usage::Pointer, target, Pair::same(slot), &|| {
            "a pointer".into()
        });
        Some(slot + u64::from(size))
    }

    /// A pointer that was not updated leads to the old copy of its function, if that is still there.
    fn find_unchanged_pointers(&mut self, section: &Section<'_>, range: Range<u64>) {
        let Files {
            original,
            optimised,
            program,
            ..
        } = self.files;
        let code = &program.scanner.ranges.code;
        let is_unchanged = |slot, size| original.bytes(slot, size) == optimised.bytes(slot, size);
        let mut add = |slot: u64, size: u64, target: u64, is_likely: bool| {
            let usage = match self.files.was_relocated(slot, size) {
                Some(true) => Usage::Pointer,
                None if is_likely => Usage::Lookalike,
                _ => return,
            };
            if original.image.is_code(target) && is_unchanged(slot, size) {
                self.claims.push(Claim {
                    usage,
                    target: Pair::same(target),
                    from: Pair::same(slot),
                });
            }
        };
        let from = |alignment: u64| {
            let first = range.start.next_multiple_of(alignment);
            (
                (first..).step_by(alignment as usize),
                original.image.bytes(first, range.end.saturating_sub(first)),
            )
        };
        if !original.image.is_position_independent {
            let (slots, bytes) = from(8);
            let values = bytes
                .as_chunks()
                .0
                .iter()
                .map(|&word| u64::from_le_bytes(word));
            for (slot, value) in slots.zip(values).filter(|(_, value)| code.contains(value)) {
                add(slot, 8, value, true);
            }
        }
        // Distances are too often numbers to count unless the linker says so.
        if self.files.was_relocated(section.address, section.size) == Some(true) {
            let (slots, bytes) = from(4);
            for (slot, &word) in slots.zip(bytes.as_chunks().0) {
                let target = slot.wrapping_add(i32::from_le_bytes(word) as u64);
                if code.contains(&target) && program.functions.starting_at(target).is_some() {
                    add(slot, 4, target, false);
                }
            }
        }
    }

    fn data_differs(&mut self, section: &Section<'_>, address: u64) {
        let shown = (address & !3).max(section.address);
        let texts = [&self.files.original, &self.files.optimised].map(|file| {
            let bytes = file
                .bytes(shown, 8)
                .iter()
                .map(|byte| format!("{byte:02x}"));
            Some(bytes.collect::<Vec<_>>().join(" "))
                .filter(|it| !it.is_empty())
                .unwrap_or("not in the file".into())
        });
        let cause = format!("the contents of `{}` changed", printable(section.name));
        self.differs(Code::DataDiffers, Pair::same(shown), cause, texts);
    }
}

/// How far back the start of a table of distances is looked for.
const MAX_OBJECT_WORDS: usize = 1 << 10;

/// The parts of `range` that none of the sorted, disjoint `holes` covers.
pub(super) fn outside(range: Range<u64>, holes: &[Range<u64>]) -> impl Iterator<Item = Range<u64>> {
    let Range { start, end } = range;
    let holes = holes[holes.partition_point(|hole| hole.end <= start)..]
        .iter()
        .cloned();
    let holes = holes
        .take_while(move |hole| hole.start < end)
        .chain(std::iter::once(end..end));
    let parts = holes.scan(start, |at, hole| {
        Some(std::mem::replace(at, hole.end)..hole.start)
    });
    parts.filter(|part| !part.is_empty())
}
