//! Calls, and whatever else hands a pair to another family.

use super::skip::Arrival;
use super::{Node, Pending, Walk};
use crate::arch::equivalence::{Step, Successor};
use crate::binary::elf::Pointer;

use crate::verify::files::File;
use crate::verify::finding::Pair;
use crate::verify::roots::{Claim, Usage};

impl Walk<'_> {
    pub(super) fn call(&mut self, at: Pair, target: Pair) {
        match self.member_at(target.original) {
            // The callee may look at its return address.
            Some(member) if member.range.start != target.original => {
                self.layout.pin(at.original, "it calls a label of its own");
                self.push(target, None, Arrival::Entry);
            }
            _ => self.claim(Usage::Transfer, target, at),
        }
    }

    /// The original calls a stub of the PLT, and the optimised file may go through its slot.
    pub(super) fn call_past_stub(
        &mut self,
        stub: u64,
        a: Step,
        b: Step,
        node: Node,
    ) -> Option<Pending> {
        let at = Pair::new(a.address, b.address);
        let call = self.same_slot(Pair::new(stub, b.address));
        let Some(call) = call.filter(|it| it.successor == Successor::Call(None)) else {
            return self.mismatch(at);
        };
        self.compare_rows(Pair::new(a.address, call.address), a.successor);
        self.compare_handlers(a, call, node);
        let next = Pair::new(a.end(), call.end());
        Some(Pending::after(node, next, Arrival::Return))
    }

    /// The optimised instruction that transfers, if it uses the slot which the original stub does.
    pub(super) fn same_slot(&self, at: Pair) -> Option<Step> {
        let [original, optimised] = self.files.both();
        let transfer = |file: &File<'_>, at| self.comparer.slot_transfer(file.text(at), at);
        let a = transfer(original, at.original)?;
        let b = transfer(optimised, at.optimised)?;
        let is_stub = a.step.successor == Successor::Elsewhere;
        // lld gives each name of an IFUNC a slot, and BOLT takes one for all.
        let [x, y] = [a.slot, b.slot].map(|slot| original.image.pointer(slot));
        let is_same = a.slot == b.slot || matches!(x, Some(Pointer::Resolved(_))) && x == y;
        (is_stub && is_same && optimised.binds_now()).then_some(b.step)
    }

    pub(super) fn claim(&mut self, usage: Usage, target: Pair, from: Pair) {
        let usage = match usage {
            Usage::Transfer | Usage::RunOn if self.layout.is_guessing => Usage::Guess,
            _ => usage,
        };
        let is_seed = || {
            let id = self.functions.starting_at(target.original);
            id.is_some_and(|id| self.seeds[id.index()] == Some(target.optimised))
        };
        if usage == Usage::Pointer || !is_seed() {
            self.outcome.claims.push(Claim::new(usage, target, from));
        }
    }
}
