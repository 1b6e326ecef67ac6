//! Steps over what only lays code out: no-ops, direct jumps, and branches that decide nothing.

use super::{Node, Pending, Walk, is_own_code, tables};
use crate::arch::Relation;
use crate::arch::equivalence::{Side, Step, Successor};
use crate::verify::finding::{Code, Pair};
use crate::verify::roots::Usage;

/// After this many jumps in a row, code is taken to do nothing else.
const MAX_JUMPS: usize = 64;

/// How control comes to a pair.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    /// From another function, or from the unwinder.
    Entry,
    /// From the instruction before.
    Sequence,
    /// The same, where that is a call, which need not return.
    Return,
    NotTaken,
    /// By a branch or through a table.
    Taken,
}

/// Where one side comes to rest.
struct Run {
    step: Step,
    /// Whether it jumps to and fro for ever.
    spins: bool,
    has_thunk: bool,
    /// Whether it ran past the end of a function of the family.
    ran_on: bool,
}

impl Walk<'_> {
    /// The next instructions to compare; none if this path is done with.
    #[inline]
    pub(super) fn skip(&mut self, pending: Pending) -> Option<(Step, Step)> {
        let (original, optimised) = (pending.at.original, pending.at.optimised);
        let does_something = |step: &Step| {
            !matches!(
                step.successor,
                Successor::Nop | Successor::Jump(_) | Successor::Thunk(_)
            )
        };
        let is_inside = self
            .member_at(original)
            .is_some_and(|it| it.range.start != original);
        if is_inside
            && let Some(a) = Some(self.step(Side::Original, original)).filter(does_something)
            && let Some(b) = Some(self.step(Side::Optimised, optimised)).filter(does_something)
        {
            return Some((a, b));
        }
        self.skip_slowly(pending)
    }

    fn skip_slowly(&mut self, pending: Pending) -> Option<(Step, Step)> {
        let a = self.skip_side(Side::Original, pending.at.original, pending.arrival)?;
        let b = self.skip_side(Side::Optimised, pending.at.optimised, pending.arrival)?;
        let at = Pair::new(a.step.address, b.step.address);
        let from = pending.after.map(|node| self.nodes[node as usize]);
        let from = from.filter(tables::is_instruction);
        let is_inside = self.member_at(at.original).is_some();
        let function = self.functions.containing(at.original);
        if a.ran_on
            && function.is_none()
            && self.program.is_padding(at.original, a.step.size.into())
        {
            // The original stops in the filler, so no compiler meant this path to run.
            return None;
        }
        let keeps_frame = matches!(
            pending.arrival,
            Arrival::Return | Arrival::NotTaken | Arrival::Taken
        );
        self.compare_skipped_rows(at, from.filter(|_| keeps_frame));
        if a.spins || b.spins {
            return (a.spins != b.spins).then(|| self.mismatch(at)).and(None);
        }
        if is_inside {
            if b.has_thunk && !a.has_thunk && pending.arrival != Arrival::Entry {
                self.pages.overwrite_before(at);
            }
            return Some((a.step, b.step));
        }
        if function.is_some_and(|id| is_own_code(self.files, id)) {
            let usage = if a.ran_on {
                Usage::RunOn
            } else {
                Usage::Transfer
            };
            let last_jump = self.frames.skipped.each_ref().map(|it| it.last().copied());
            let from = match (last_jump, from) {
                ([Some(a), Some(b)], _) => Pair::new(a, b),
                (_, from) => from.unwrap_or(pending.at),
            };
            self.claim(usage, at, from);
            return None;
        }
        // The PLT is compared as data.
        let is_jump = |it: Step| it.successor == Successor::Elsewhere;
        let is_same_stub = self.is_in_plt(at.original)
            && (at.is_same() || self.same_slot(at).is_some_and(is_jump));
        // A weak function that is missing has the address zero.
        let is_missing = at.is_same() && !self.files.original.image.is_code(at.original);
        (!is_same_stub && !is_missing).then_some((a.step, b.step))
    }

    /// `None` where the original cannot run: after a last call, and at the label of an impossible case.
    fn skip_side(&mut self, side: Side, mut address: u64, mut arrival: Arrival) -> Option<Run> {
        let (mut jumps, mut has_thunk, mut ran_on) = (0, false, false);
        self.frames.skipped[side as usize].clear();
        loop {
            if side == Side::Original && self.is_end(address) {
                match arrival {
                    Arrival::Return => return None,
                    Arrival::Taken if self.is_nowhere(address) => return None,
                    Arrival::Sequence | Arrival::NotTaken => ran_on = true,
                    Arrival::Taken | Arrival::Entry => {}
                }
            }
            let step = self.step(side, address);
            let skipped = &mut self.frames.skipped[side as usize];
            (address, arrival) = match step.successor {
                Successor::Nop if arrival == Arrival::Return => (step.end(), arrival),
                Successor::Nop => (step.end(), Arrival::Sequence),
                Successor::Jump(to) | Successor::Thunk(to) if jumps < MAX_JUMPS => {
                    (to, Arrival::Taken)
                }
                _ => {
                    let spins = skipped.contains(&step.address);
                    return Some(Run {
                        step,
                        spins,
                        has_thunk,
                        ran_on,
                    });
                }
            };
            jumps += usize::from(step.successor != Successor::Nop);
            has_thunk |= matches!(step.successor, Successor::Thunk(_));
            skipped.push(step.address);
        }
    }

    /// Whether a function of the family ends at `address`.
    pub(super) fn is_end(&mut self, address: u64) -> bool {
        self.member_at(address.wrapping_sub(1))
            .is_some_and(|it| it.range.end == address)
    }

    /// Whether `address` is where compilers aim the cases that cannot happen, and lld a last call
    /// to a missing weak function: just past a function, in filler.
    pub(super) fn is_nowhere(&mut self, address: u64) -> bool {
        self.is_end(address)
            && match self.functions.containing(address) {
                // The analysis takes whatever is called for a function.
                Some(id) => {
                    !self.functions.is_declared_at(address)
                        && self
                            .program
                            .is_padding(address, self.functions[id].end() - address)
                }
                None => self.program.is_filler(address),
            }
    }

    /// Only one side has this branch. That is right if it decides nothing.
    pub(super) fn lone_branch(&mut self, a: Step, b: Step, node: Node) -> Option<Pending> {
        let at = Pair::new(a.address, b.address);

        if let Successor::Branch(predicate, target) = a.successor
            && predicate.relation != Relation::Other
            && (self.is_nowhere(target) || self.meet(a, target))
        {
            let next = Pair::new(a.end(), b.address);
            return Some(Pending::after(node, next, Arrival::Sequence));
        }
        let (Successor::Branch(..), Successor::Branch(..)) = (a.successor, b.successor) else {
            return self.mismatch(at);
        };
        let cause = "the branches test different things";
        self.fail(Code::InstructionDiffers, at, cause);
        None
    }

    /// Whether both ways out of a branch of the original lead straight to one instruction. Back to
    /// a branch does not count, or a loop of such branches would match anything.
    fn meet(&mut self, branch: Step, target: u64) -> bool {
        let [taken, not_taken] = [target, branch.end()].map(|address| {
            let mut step = self.step(Side::Original, address);
            for _ in 0..MAX_JUMPS {
                step = match step.successor {
                    Successor::Nop => self.step(Side::Original, step.end()),
                    Successor::Jump(to) => self.step(Side::Original, to),
                    _ => break,
                };
            }
            step
        });
        taken.address == not_taken.address
            && (taken.address > branch.address
                || matches!(
                    taken.successor,
                    Successor::Next | Successor::Call(_) | Successor::Elsewhere
                ))
    }
}
