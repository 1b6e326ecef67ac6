//! Dynamic relocations: the loader must write the same into the same slots.

use goblin::elf::dynamic as dt;

use super::files::{File, Files};
use super::finding::{Code, Pair};
use super::roots::{Roots, Usage};
use crate::binary::elf::{DynamicRelocation, RelocationKind};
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
    let definitions = a
        .symbol
        .and_then(|it| it.address)
        .zip(b.symbol.and_then(|it| it.address));
    match (a.kind, definitions) {
        (RelocationKind::Relative, _) => Remainder::Addresses(Usage::Pointer, addends),
        (RelocationKind::Resolver, _) => Remainder::Addresses(Usage::Transfer, addends),
        _ if !addends.is_same() => Remainder::Differ,
        (RelocationKind::Symbol, Some((x, y))) if a.addend != 0 => {
            Remainder::Addresses(Usage::Pointer, Pair::new(x, y).plus(a.addend))
        }
        _ => Remainder::Nothing,
    }
}

pub(super) fn describe(relocations: &[DynamicRelocation<'_>]) -> String {
    let one = |it: &DynamicRelocation<'_>| {
        let name = it
            .symbol
            .map(|symbol| format!("{} + ", printable(symbol.name)));
        format!(
            "type {}: {}{:#x}",
            it.r_type,
            name.unwrap_or_default(),
            it.addend
        )
    };
    match relocations {
        [] => "no relocation".to_owned(),
        _ => relocations.iter().map(one).collect::<Vec<_>>().join(", "),
    }
}

impl Roots<'_> {
    pub(super) fn compare_relocations(&mut self) {
        let Files {
            original,
            optimised,
            ..
        } = self.files;
        self.check_readable();
        // Those in literal pools move with the code, and are compared where it reads them.
        let in_code = |file: &File<'_>| {
            (file.relocations.iter())
                .filter(|it| file.image.is_code(it.slot))
                .count()
        };
        let has_same_pools = in_code(optimised) <= in_code(original);
        let is_compared_elsewhere = |file: &File<'_>, slot| {
            file.is_unwind_data(slot) || has_same_pools && file.image.is_code(slot)
        };
        for a in original.relocations.chunk_by(|a, b| a.slot == b.slot) {
            if !is_compared_elsewhere(original, a[0].slot) {
                self.compare_slot(a, optimised.relocations_at(a[0].slot));
            }
        }
        for b in optimised.relocations.chunk_by(|a, b| a.slot == b.slot) {
            let slot = b[0].slot;
            let is_writable = || {
                let mut segments = optimised.image.segments.iter();
                segments.any(|it| it.is_loaded() && it.is_writable() && it.contains(slot))
                    || optimised.image.dynamic_value(dt::DT_TEXTREL).is_some()
            };
            if original.relocations_at(slot).is_empty()
                && !(is_compared_elsewhere(optimised, slot) && is_writable())
            {
                self.slot_differs(slot, "the loader writes where it did not", &[], b);
            }
        }
    }

    fn check_readable(&mut self) {
        let Files {
            original,
            optimised,
            ..
        } = self.files;
        let sides = [
            (original, Code::UnprovedMetadata),
            (optimised, Code::LoadingDiffers),
        ];
        let unread =
            sides.map(|(file, code)| Some((file.image.unread_relocations().first()?, code)));
        if let Some((damage, code)) = unread[0].or(unread[1]) {
            let texts = unread.map(|it| it.map_or("read".into(), |it| it.0.cause.clone()));
            self.differs(
                code,
                Pair::same(damage.address),
                "relocations cannot be read",
                texts,
            );
        }
        // The loader takes that many entries for relative ones, whatever their types.
        let count = optimised.image.dynamic_value(dt::DT_RELACOUNT).unwrap_or(0);
        let is_miscounted = |it: &&DynamicRelocation<'_>| {
            it.table.tag == Some(dt::DT_RELA)
                && (it.index as u64) < count
                && it.kind != RelocationKind::Relative
        };
        if let Some(&b) = optimised.relocations.iter().find(is_miscounted) {
            let cause = "DT_RELACOUNT counts a relocation that is not relative";
            self.slot_differs(b.slot, cause, original.relocations_at(b.slot), &[b]);
        }
    }

    fn compare_slot(&mut self, a: &[DynamicRelocation<'_>], b: &[DynamicRelocation<'_>]) {
        let slot = a[0].slot;
        if a.len() != b.len() {
            return self.slot_differs(slot, "a relocation is missing or repeated", a, b);
        }
        for (x, y) in a.iter().zip(b) {
            match compare(x, y) {
                Remainder::Nothing => {}
                Remainder::Addresses(usage, target) => {
                    self.address(usage, target, Pair::same(slot), &|| "a relocation".into());
                }
                Remainder::Differ => self.slot_differs(slot, "a relocation differs", a, b),
            }
            // A stub names its relocation by position, when it is first called.
            if x.kind == RelocationKind::JumpSlot
                && (x.table.tag, x.index) != (y.table.tag, y.index)
                && !self.files.optimised.binds_now()
            {
                let texts = [x, y].map(|it| format!("entry {}, {}", it.index, describe(&[*it])));
                let cause = "a lazy stub of the PLT would bind another import";
                self.differs(Code::LoadingDiffers, Pair::same(slot), cause, texts);
            }
        }
    }

    fn slot_differs(
        &mut self,
        slot: u64,
        cause: &str,
        a: &[DynamicRelocation<'_>],
        b: &[DynamicRelocation<'_>],
    ) {
        self.differs(
            Code::LoadingDiffers,
            Pair::same(slot),
            cause,
            [a, b].map(describe),
        );
    }
}
