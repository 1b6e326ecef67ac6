//! Families whose jumps are not understood. Any instruction may be a target, by any arithmetic, so
//! they are proved only if each instruction keeps its offset.

use super::Walk;
use super::skip::Arrival;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::analysis::unknowns::UnknownKind;
use crate::arch::equivalence::{Side, Successor};
use crate::support::sorted::distinct;

use crate::verify::finding::{Code, Pair};

#[derive(Default)]
pub(super) struct Layout {
    /// The place in the original that needs the layout to stay, and why.
    pinned: Option<(u64, &'static str)>,
    is_checked: bool,
    /// Whether a table that nobody updated may still lead to the old copy.
    needs_old_copy: bool,
    /// Whether the walk is in bytes that may never run, or be no code.
    pub is_guessing: bool,
    pub has_open_jump: Option<bool>,
}

impl Layout {
    pub fn of(context: &BinaryContext<'_>, leader: FunctionId) -> Self {
        // The walk meets the other kinds by itself.
        use UnknownKind::*;
        let met = [
            UndecodableInstruction,
            GuessedTable,
            GuessedFunction,
            UnreadUnwindData,
            UnreadRelocations,
        ];
        let mut unknowns = context.unknowns(leader).into_iter();
        let unknown = unknowns.find(|it| !met.contains(&it.kind));
        Self {
            needs_old_copy: unknown.is_some(),
            pinned: unknown.map(|it| (it.address, it.kind.describe())),
            ..Self::default()
        }
    }

    pub fn pin(&mut self, address: u64, cause: &'static str) {
        self.pinned.get_or_insert((address, cause));
    }
}

impl Walk<'_> {
    pub(super) fn hold_layout(&mut self) {
        let Some((address, cause)) = self.layout.pinned.filter(|_| !self.layout.is_checked) else {
            return;
        };
        self.layout.is_checked = true;
        let shifts: Vec<(usize, u64)> = (0..self.nodes.len())
            .filter_map(|node| {
                let at = self.nodes[node];
                self.member_at(at.original)?;
                Some((self.member, at.optimised.wrapping_sub(at.original)))
            })
            .collect();
        let old = (0..self.members.len()).filter(|_| self.layout.needs_old_copy);
        let shifts = distinct(shifts.into_iter().chain(old.map(|member| (member, 0))));
        let is_rigid = shifts.len() <= 2 * self.members.len()
            && shifts
                .iter()
                .all(|&(member, shift)| self.keeps_offsets(member, shift));
        if is_rigid {
            self.layout.is_guessing = true;
            self.drain();
            self.layout.is_guessing = false;
        } else {
            self.pending.clear();
            let at = self.nodes.iter().find(|node| node.original == address);
            let at = *at.or(self.nodes.first()).unwrap_or(&Pair::same(address));
            let cause = format!("its layout changed, and {cause}");
            self.fail(Code::UnprovedJump, at, &cause);
        }
    }

    /// Whether a member has instructions of the same sizes `shift` bytes on. Each pair is queued.
    fn keeps_offsets(&mut self, member: usize, shift: u64) -> bool {
        let ([original, optimised], program) = (self.files.both(), self.program);
        let range = self.members[member].range.clone();
        let mut at = Pair::new(range.start, range.start.wrapping_add(shift));
        while at.original < range.end {
            let a = self.step(Side::Original, at.original);
            if a.successor == Successor::Undecodable || program.scanner.is_data(at.original) {
                let is_same = original.bytes(at.original, 1) == optimised.bytes(at.optimised, 1);
                if !is_same && !self.tables.hold(at.original..at.original + 1) {
                    return false;
                }
                at = at.plus(1);
                continue;
            }
            let b = self.step(Side::Optimised, at.optimised);
            if a.size != b.size
                || (a.successor == Successor::Nop) != (b.successor == Successor::Nop)
            {
                return false;
            }
            if a.successor != Successor::Nop {
                self.push(at, None, Arrival::Entry);
            }
            at = at.plus(a.size.into());
        }
        true
    }
}
