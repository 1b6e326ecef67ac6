//! Dynamic relocations: the loader must write the same into the same slots.

use goblin::elf::dynamic as dt;

use super::files::{File, is_unwind_section};
use super::finding::Code::{LoadingDiffers, UnprovedMetadata};
use super::finding::Pair;
use super::roots::{Roots, Usage};
use crate::binary::elf::{DynamicRelocation, RelocationKind};
use crate::support::sorted::run_within;
use crate::symbols::names::printable;

/// What is left to prove of two relocations.
pub(super) enum Remainder {
    Nothing,
    /// They hold these addresses.
    Addresses(Usage, Pair),
    Differ,
}

pub(super) fn compare(a: &DynamicRelocation<'_>, b: &DynamicRelocation<'_>) -> Remainder {
    let symbol = |it: &DynamicRelocation<'_>| it.symbol.map(|symbol| symbol.index);
    if (a.r_type, symbol(a)) != (b.r_type, symbol(b)) {
        return Remainder::Differ;
    }
    let addends = Pair::new(a.addend, b.addend);
    let definitions = [a, b].map(|it| it.symbol?.address);
    match (a.kind, definitions) {
        (RelocationKind::Relative, _) => Remainder::Addresses(Usage::Pointer, addends),
        (RelocationKind::Resolver, _) => Remainder::Addresses(Usage::Transfer, addends),
        _ if !addends.is_same() => Remainder::Differ,
        (RelocationKind::Symbol, [Some(x), Some(y)]) if a.addend != 0 => {
            Remainder::Addresses(Usage::Pointer, Pair::new(x, y).plus(a.addend))
        }
        _ => Remainder::Nothing,
    }
}

fn describe(relocations: &[DynamicRelocation<'_>]) -> String {
    let one = |it: &DynamicRelocation<'_>| {
        let name = it.symbol.map(|it| format!("{} + ", printable(it.name)));
        let name = name.unwrap_or_default();
        format!("type {}: {name}{:#x}", it.r_type, it.addend)
    };
    match relocations {
        [] => "no relocation".to_owned(),
        _ => relocations.iter().map(one).collect::<Vec<_>>().join(", "),
    }
}

impl Roots<'_> {
    pub(super) fn compare_relocations(&mut self) {
        let [original, optimised] = self.files.both();
        self.check_readable();
        // Those in literal pools move with the code, and are compared where it reads them.
        let in_code = |file: &File<'_>| -> usize {
            let code = file
                .image
                .loaded_sections()
                .iter()
                .filter(|it| it.is_code());
            code.map(|it| {
                run_within(&file.relocations, |it| it.slot, &(it.address..it.end())).len()
            })
            .sum()
        };
        let has_same_pools = in_code(optimised) <= in_code(original);
        let is_compared_elsewhere = |file: &File<'_>, slot| {
            let section = file.image.section_at(slot);
            section.is_some_and(|it| is_unwind_section(it) || has_same_pools && it.is_code())
        };
        let is_writable = |slot| {
            let mut segments = optimised.image.segments.iter();
            segments.any(|it| it.is_loaded() && it.is_writable() && it.contains(slot))
                || optimised.image.dynamic_value(dt::DT_TEXTREL).is_some()
        };
        let mut rest = [&original.relocations[..], &optimised.relocations];
        while let Some(slot) = rest.iter().filter_map(|it| Some(it.first()?.slot)).min() {
            let [a, b] = rest.map(|it| &it[..it.iter().take_while(|it| it.slot == slot).count()]);
            rest = [&rest[0][a.len()..], &rest[1][b.len()..]];
            if a.is_empty() && !(is_compared_elsewhere(optimised, slot) && is_writable(slot)) {
                let cause = "the loader writes where it did not";
                self.differs(LoadingDiffers, slot, cause, [a, b].map(describe));
            } else if !a.is_empty() && !is_compared_elsewhere(original, slot) {
                self.compare_slot(slot, a, b);
            }
        }
    }

    fn check_readable(&mut self) {
        let both @ [original, optimised] = self.files.both();
        let unread = both.map(|file| file.image.unread_relocations().first());
        if let Some(damage) = unread[0].or(unread[1]) {
            let code = unread[0].map_or(LoadingDiffers, |_| UnprovedMetadata);
            let texts = unread.map(|it| it.map_or("read", |it| &it.cause));
            self.differs(code, damage.address, "relocations cannot be read", texts);
        }
        // The loader takes that many entries for relative ones, whatever their types.
        let count = optimised.image.dynamic_value(dt::DT_RELACOUNT).unwrap_or(0);
        let is_miscounted = |it: &&DynamicRelocation<'_>| {
            it.kind != RelocationKind::Relative
                && it.table.tag == Some(dt::DT_RELA)
                && (it.index as u64) < count
        };
        if let Some(&b) = optimised.relocations.iter().find(is_miscounted) {
            let cause = "DT_RELACOUNT counts a relocation that is not relative";
            let texts = [original.relocations_at(b.slot), &[b]].map(describe);
            self.differs(LoadingDiffers, b.slot, cause, texts);
        }
    }

    fn compare_slot(
        &mut self,
        slot: u64,
        a: &[DynamicRelocation<'_>],
        b: &[DynamicRelocation<'_>],
    ) {
        let texts = || [a, b].map(describe);
        if a.len() != b.len() {
            let cause = "a relocation is missing or repeated";
            return self.differs(LoadingDiffers, slot, cause, texts());
        }
        for (x, y) in a.iter().zip(b) {
            match compare(x, y) {
                Remainder::Nothing => {}
                Remainder::Addresses(usage, target) => {
                    self.address(usage, target, slot, || "a relocation")
                }
                Remainder::Differ => {
                    self.differs(LoadingDiffers, slot, "a relocation differs", texts())
                }
            }
            // A stub names its relocation by position, when it is first called.
            if x.kind == RelocationKind::JumpSlot
                && (x.table.tag, x.index) != (y.table.tag, y.index)
                && !self.files.optimised.binds_now()
            {
                let texts = [x, y].map(|it| format!("entry {}, {}", it.index, describe(&[*it])));
                let cause = "a lazy stub of the PLT would bind another import";
                self.differs(LoadingDiffers, slot, cause, texts);
            }
        }
    }
}
