//! Data must stay as it is, but for pointers to code.

use std::ops::Range;

use goblin::elf::section_header as sh;

use super::files::{Files, is_unwind_section};
use super::finding::{Code, Pair};
use super::roots::{Claim, Roots, Usage};
use crate::binary::elf::{RelocationKind, Section};
use crate::code::{Encoding, Reference, stored};
use crate::support::sorted::merged;
use crate::symbols::names::printable;

/// Equal stretches of this size are passed over with one comparison.
const STRIDE: usize = 256;

impl Roots<'_> {
    pub(super) fn compare_data(&mut self) {
        let image = self.files.original.image;
        let pointers = self.compare_pointers();
        let explained = self.explained(pointers);
        for section in image.loaded_sections() {
            let holds = |part: &[u8]| section.bytes.as_ptr_range().contains(&part.as_ptr());
            let is_compared_elsewhere = section.is_code() && !section.is_plt()
                || (image.relocation_tables().iter()).any(|it| section.contains(it.address))
                || is_unwind_section(section)
                || matches!(section.kind, sh::SHT_DYNAMIC | sh::SHT_DYNSYM)
                || image.build_id.is_some_and(holds);
            if section.bytes.is_empty() {
                self.compare_zeros(section);
            } else if !is_compared_elsewhere {
                for range in outside(section.address..section.end(), &explained) {
                    self.compare_range(section, range);
                }
            }
        }
    }

    /// Pairs the pointers to code that no dynamic relocation marks, and gives the fields that changed.
    /// One that was not updated leads to the old copy of its function, if that is still there.
    fn compare_pointers(&mut self) -> Vec<Range<u64>> {
        let both @ [original, _] = self.files.both();
        let mut pointers = Vec::new();
        let is_code = |_, target| original.image.is_code(target);
        stored::add_pointers(self.files.context, is_code, &mut pointers);
        pointers.retain(|it| original.relocations_at(it.from).is_empty());
        pointers.sort_by_key(|it| (it.from, !it.is_certain));
        let mut changed: Vec<Range<u64>> = Vec::new();
        for (position, pointer) in pointers.iter().enumerate() {
            let (slot, size) = (pointer.from, pointer.field.size() as u8);
            let [Some(a), Some(b)] = both.map(|file| file.image.integer(slot, size)) else {
                continue;
            };
            let is_absolute = pointer.encoding == Encoding::Absolute;
            let step = if is_absolute {
                b.wrapping_sub(a)
            } else {
                b.wrapping_sub(a) as i32 as u64
            };
            let target = Pair::new(pointer.target, pointer.target.wrapping_add(step));
            let usage = match self.files.was_relocated(slot, size.into()) {
                Some(false) => continue,
                // Of several readings of a changed field, the likeliest comes first.
                _ if a != b && changed.last().is_some_and(|last| last.contains(&slot)) => continue,
                Some(true) if is_absolute => Usage::Pointer,
                _ if pointer.is_certain || a != b => Usage::Pointer,
                None if !is_plausible(self.files, &pointers, position) => continue,
                _ => Usage::Lookalike,
            };
            changed.extend((a != b).then_some(slot..slot + u64::from(size)));
            self.claims
                .push(Claim::new(usage, target, Pair::same(slot)));
        }
        changed
    }

    /// Adds jump tables, which the walk compares, and slots that the loader overwrites; in order.
    fn explained(&self, mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
        use RelocationKind::{Relative, Resolver, Symbol};
        let relocations = self.files.original.relocations.iter();
        let whole = relocations.filter(|it| matches!(it.kind, Relative | Resolver | Symbol));
        ranges.extend(whole.map(|it| it.slot..it.slot.saturating_add(8)));
        ranges.extend(self.files.tables.iter().map(|it| it.address..it.end()));
        merged(ranges)
    }

    fn compare_zeros(&mut self, section: &Section<'_>) {
        let stored = self.files.optimised.bytes(section.address, section.size);
        if let Some(offset) = stored.iter().position(|&byte| byte != 0) {
            self.data_differs(section, section.address + offset as u64);
        }
    }

    /// Reports the first change in `range` that is not that of a pointer.
    fn compare_range(&mut self, section: &Section<'_>, range: Range<u64>) {
        let [original, optimised] = self.files.both();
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

    /// Finds the pointer that the changed byte at `address` is part of, and gives its end. This is
    /// for those that a search misses: in packed structures, and in unrelocated slots of the GOT.
    fn changed_pointer(
        &mut self,
        section: &Section<'_>,
        address: u64,
        range: &Range<u64>,
    ) -> Option<u64> {
        let [original, optimised] = self.files.both();
        if section.is_code()
            || original.image.is_position_independent && !original.image.got.contains(&address)
        {
            return None;
        }
        let pointer = |(slot, size): (u64, u8)| {
            let end = Some(slot.checked_add(size.into())?)
                .filter(|&end| range.start <= slot && end <= range.end)?;
            let target = Pair::new(
                original.image.integer(slot, size)?,
                optimised.image.integer(slot, size)?,
            );
            let is_code = original.image.is_code(target.original)
                && optimised.image.is_code(target.optimised);
            (is_code || self.files.is_layout_symbol(target)).then_some((slot, end, target))
        };
        let unaligned = (0..4).map(|back| (address.wrapping_sub(back), 8));
        let long = std::iter::once((address & !7, 8)).chain(unaligned);
        let (slot, end, target) = long.chain([(address & !3, 4)]).find_map(pointer)?;
        self.address(Usage::Pointer, target, slot, || "a pointer");
        Some(end)
    }

    fn data_differs(&mut self, section: &Section<'_>, address: u64) {
        let shown = (address & !3).max(section.address);
        let texts = self.files.both().map(|file| match file.bytes(shown, 8) {
            [] => "not in the file".to_owned(),
            bytes => Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).join(" "),
        });
        let cause = format!("the contents of `{}` changed", printable(section.name));
        self.differs(Code::DataDiffers, shown, &cause, texts);
    }
}

/// Whether a number that lies within the code is worth taking for an address. One that names the
/// inside of a function is, if a neighbour does too: labels come in tables.
fn is_plausible(files: &Files<'_>, pointers: &[Reference], position: usize) -> bool {
    const MAX_STRIDE: u64 = 64;
    let (functions, own) = (&files.program.functions, &pointers[position]);
    let family = |it: &Reference| Some(files.context.function_containing(it.target)?.leader().id());
    let is_sibling = |it: &Reference| {
        it.from.abs_diff(own.from) <= MAX_STRIDE
            && it.target != own.target
            && family(it) == family(own)
    };
    functions.starting_at(own.target).is_some()
        || pointers[position.saturating_sub(2)..]
            .iter()
            .take(5)
            .any(is_sibling)
}

/// The parts of `range` that none of the sorted, disjoint `holes` covers.
fn outside(range: Range<u64>, holes: &[Range<u64>]) -> impl Iterator<Item = Range<u64>> {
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
