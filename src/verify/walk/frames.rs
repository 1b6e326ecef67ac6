//! Unwind rows must agree at each pair of instructions, whichever way they are spelt.

use super::Walk;
use super::rows::{Found, Rows, Rules};
use crate::arch::equivalence::{Side, Successor};
use crate::binary::unwind::UnwindRule;
use crate::support::sorted::distinct;
use crate::verify::files::{File, Files};
use crate::verify::finding::{Code, Finding, Pair};

#[derive(Default)]
pub(super) struct Frames<'a> {
    sides: [Rows<'a>; 2],
    /// On each side, the no-ops and jumps that were just stepped over.
    pub skipped: [Vec<u64>; 2],
    last_equal: Option<(Found, Found)>,
    /// The first row of each optimised entry in which an instruction was compared.
    used: Vec<usize>,
}

impl Frames<'_> {
    pub fn clear(&mut self) {
        self.last_equal = None;
        self.used.clear();
        self.sides.iter_mut().for_each(Rows::clear);
    }
}

impl Walk<'_> {
    #[inline]
    fn rows_at(&mut self, at: Pair) -> (Found, Found) {
        let [a, b] = &mut self.frames.sides;
        (
            a.at(&self.files.original, at.original),
            b.at(&self.files.optimised, at.optimised),
        )
    }

    #[inline]
    fn rows_agree(&mut self, at: Pair) -> bool {
        let found = self.rows_at(at);
        if self.frames.last_equal == Some(found) {
            return true;
        }
        let [a, b] = &self.frames.sides;
        let agree = match found {
            (Found::Row(x), Found::Row(y)) => a.rules(x) == b.rules(y),
            (Found::Unreadable(x), Found::Unreadable(y)) => {
                return is_copy(self.files, at, Pair::new(x, y));
            }
            // The linker's search table may hide an entry behind an empty one.
            (Found::Nothing, Found::Row(_)) => {
                let id = self.functions.containing(at.original);
                let fde = id.and_then(|id| self.program.fde(id));
                return fde.is_some_and(|fde| at.original - fde.address < fde.size.into());
            }
            (x, y) => x == y,
        };
        if agree {
            self.frames.last_equal = Some(found);
        }
        agree
    }

    #[inline]
    pub(super) fn compare_rows(&mut self, at: Pair, successor: Successor) {
        if self.is_proof && !self.rows_agree(at) {
            self.rows_differ(at, successor);
        }
        let entry = self.frames.sides[1].last_entry.start;
        if self.frames.used.last() != Some(&entry) {
            self.frames.used.push(entry);
        }
    }

    /// A signal can arrive at a jump or a no-op too. Its row must be one that the original has
    /// between `before`, if that leaves the frame alone, and `next`.
    pub(super) fn compare_skipped_rows(&mut self, next: Pair, before: Option<Pair>) {
        if !self.is_proof {
            return;
        }
        let [old, new] = std::mem::take(&mut self.frames.skipped);
        let around = before.into_iter().chain([next]).map(|it| it.original);
        let places = old.iter().copied().take(MAX_SKIPPED).chain(around);
        let is_wrong = |at: &&u64| {
            !places
                .clone()
                .any(|it| self.rows_agree(Pair::new(it, **at)))
        };
        if let Some(&wrong) = new.iter().take(MAX_SKIPPED).find(is_wrong) {
            let original = old.first().copied().unwrap_or(next.original);
            self.rows_differ(Pair::new(original, wrong), Successor::Nop);
        }
        self.frames.skipped = [old, new];
    }

    /// The bytes of arguments that the unwinder drops before a landing pad of this call.
    pub(super) fn arguments_size(&mut self, side: Side, address: u64) -> u64 {
        let rows = &mut self.frames.sides[side as usize];
        match rows.at(self.files.side(side), address) {
            Found::Row(row) => rows.rows[row].arguments_size,
            _ => 0,
        }
    }

    /// Whether this is one of the two ways in which BOLT gets a row wrong between calls.
    fn is_known_imprecision(&mut self, a: Found, b: Found, successor: Successor) -> bool {
        let (Found::Row(a), Found::Row(b)) = (a, b) else {
            return false;
        };
        for member in &self.members {
            self.frames.sides[0].search(&self.files.original, member.range.start);
        }
        let [original, optimised] = &self.frames.sides;
        let (right, wrong) = (original.rules(a), optimised.rules(b));
        // A jump has the row of the block that happens to follow, but for the signing state.
        let is_saved = |it: &&(u16, UnwindRule<'_>)| !matches!(it.1, UnwindRule::Constant(_));
        let is_lender = |row: Rules<'_, '_>| {
            let [a, b] = [row.registers, wrong.registers].map(|it| it.iter().filter(is_saved));
            (row.cfa, row.traits) == (wrong.cfa, wrong.traits) && a.eq(b)
        };
        let is_borrowed = || (0..original.rows.len()).any(|row| is_lender(original.rules(row)));
        // Where a `restore_state` led back to no frame, it writes a `def_cfa` with a frame's size.
        let is_stale = || {
            let mut entries = original.entries.values().flatten();
            let Some(rows) = entries.find(|rows| rows.contains(&a)) else {
                return false;
            };
            let start = optimised.rows[b].code.start;
            original.rows[rows.start].cfa == right.cfa
                && (wrong.registers, wrong.traits) == (right.registers, right.traits)
                && rows.clone().any(|row| original.rows[row].cfa == wrong.cfa)
                && defines_outright(&self.files.optimised, start, wrong.cfa)
        };
        match successor {
            Successor::Call(_) => false,
            Successor::Nop => is_borrowed() || is_stale(),
            _ => is_stale(),
        }
    }

    /// Notes the optimised entries whose rows were all found right.
    pub(super) fn finish_rows(&mut self) {
        let (outcome, rows) = (&mut self.outcome, &self.frames.sides[1].rows);
        let differs = |it: &Finding| it.code == Code::UnwindDiffers;
        if outcome.doubts.is_empty() && !outcome.findings.iter().any(differs) {
            let used = self.frames.used.iter().filter_map(|&row| rows.get(row));
            outcome.agreed_entries = distinct(used.map(|row| row.code.start));
        }
    }

    #[cold]
    fn rows_differ(&mut self, at: Pair, successor: Successor) {
        let (a, b) = self.rows_at(at);
        let (code, cause) = match a {
            Found::Unreadable(_) => (
                Code::UnprovedMetadata,
                "its unwind entry cannot be followed",
            ),
            _ if self.is_known_imprecision(a, b, successor) => (
                Code::ImpreciseUnwind,
                "the unwind rules are wrong between calls",
            ),
            _ => (Code::UnwindDiffers, "the unwind rules differ"),
        };
        // BOLT folds twins whose rows differ. Whether this is one shows when all walks are done.
        let is_doubt = code == Code::UnwindDiffers
            && self.entry.is_none()
            && !(matches!(successor, Successor::Call(_)) && self.files.can_catch);
        let fde = self.files.optimised.fde_at(at.optimised);
        let entry = fde.filter(|_| is_doubt).map(|fde| fde.address);
        let is_known = match entry {
            Some(entry) => self.outcome.doubts.iter().any(|it| it.0 == entry),
            None => self.is_reported(code),
        };
        if is_known {
            return;
        }
        let [original, optimised] = &self.frames.sides;
        let texts = [original.describe(a), optimised.describe(b)];
        let finding = Finding {
            function: self.culprit(at),
            ..Finding::new(code, at, cause, texts)
        };
        match entry {
            Some(entry) => self.outcome.doubts.push((entry, finding)),
            None => self.report(code, at, || finding),
        }
    }
}

/// How many skipped instructions in a row have their rows compared, each with each.
const MAX_SKIPPED: usize = 32;

/// Whether two entries that start at `starts` say the same of `at`, whatever that is.
fn is_copy(files: &Files<'_>, at: Pair, starts: Pair) -> bool {
    fn text<'a>(file: &File<'a>, start: u64) -> Option<impl PartialEq + use<'a>> {
        let it = file.unwind.describe(&file.fde_at(start)?)?;
        let factors = (it.code_alignment, it.data_alignment);
        let programs = (it.initial_instructions, it.instructions);
        Some((it.augmentation, it.return_address, factors, programs))
    }
    at.original - starts.original == at.optimised - starts.optimised
        && text(&files.original, starts.original)
            .is_some_and(|a| Some(a) == text(&files.optimised, starts.optimised))
}

/// Whether the entry that covers `address` may have a `DW_CFA_def_cfa` with this rule.
fn defines_outright(file: &File<'_>, address: u64, cfa: UnwindRule<'_>) -> bool {
    let entry = file
        .fde_at(address)
        .and_then(|fde| file.unwind.describe(&fde));
    let (Some(entry), UnwindRule::Register(register, offset)) = (entry, cfa) else {
        return false;
    };
    let low_bits = offset as u8 & 0x7f | u8::from(offset > 0x7f) << 7;
    let instruction = [gimli::DW_CFA_def_cfa.0, register as u8, low_bits];
    entry.instructions.windows(3).any(|it| it == instruction)
}
