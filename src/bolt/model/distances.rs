//! Which distances within a function survive llvm-bolt.
//!
//! In a simple function none does. It keeps the order of any other, but with relocations still
//! assembles it anew: on x86-64 without its padding and in the shortest forms, and on AArch64 with
//! its data moved to an aligned place at the end.

use std::ops::Range;

use super::{Bolt, Listing};
use crate::analysis::functions::FunctionId;
use crate::arch::{Instruction, InstructionKind};
use crate::binary::elf::Architecture;

const SHORT_BRANCH_BYTES: u8 = 2;

impl Bolt<'_> {
    /// Whether the ends of `span`, which starts in the function, stay as far apart as they are.
    pub fn keeps_distance(&self, id: FunctionId, span: Range<u64>) -> bool {
        if !self.emits(id) {
            return true;
        } else if self.is_simple(id) || span.end > self.functions[id].end() {
            return false;
        } else if self.architecture() == Architecture::AArch64 {
            return !self.program.scanner.has_data(span.start..span.end + 1);
        }
        let listing = Listing::of(self.program, id);
        let keeps_nops = self.options.is_on("keep-nops") || listing.calls_label();
        let is_dropped = |it: &Instruction| it.is_nop && !keeps_nops;
        let changes_size = |it: &Instruction| match (it.kind, it.reference) {
            (Some(InstructionKind::Branch | InstructionKind::Jump), Some(target)) => {
                let fits_a_byte = self.functions[id].contains(target)
                    && is_near(&listing, it, target, is_dropped);
                fits_a_byte != (it.size == SHORT_BRANCH_BYTES)
            }
            _ if it.is_nop => is_dropped(it),
            _ => (self.program.decoder()).has_shorter_form(self.image.bytes(it.address, 16)),
        };
        !listing.within(span).iter().any(changes_size)
    }
}

/// Whether a branch would reach with one byte, once the dropped instructions are gone.
fn is_near(
    listing: &Listing,
    branch: &Instruction,
    target: u64,
    is_dropped: impl Fn(&Instruction) -> bool,
) -> bool {
    let (between, reach) = match target > branch.address {
        true => (branch.address + 1..target, 127),
        false => (target..branch.address, 128 - u64::from(SHORT_BRANCH_BYTES)),
    };
    let kept = listing.within(between).iter().filter(|it| !is_dropped(it));
    let mut distance = 0;
    kept.into_iter().all(|it| {
        distance += u64::from(it.size);
        distance <= reach
    })
}
