//! Decodes from one start, piece by piece, until control can go no further.
//!
//! A piece ends with an instruction that does not fall through. The next piece belongs to the
//! same function if a branch leads to it or beyond, or a switch does, and if it is plausible.

use std::collections::BTreeSet;
use std::ops::Range;

use super::addresses::{self, Switch};
use super::{FUNCTION_ALIGNMENT, Lead, LooseEnd, Search, Stretch};
use crate::analysis::functions::Origin;
use crate::analysis::scan::Scan;
use crate::arch::{InstructionKind, Record};
use crate::support::bits;

const FIRST_WINDOW: u64 = 128;
/// Near a window's edge, the last instruction may have been cut.
const WINDOW_MARGIN: u64 = 16;
/// A jump that goes further forward is taken for a tail call.
const MAX_LOCAL_JUMP: u64 = 4096;
/// Shorter code that nothing names is as likely to be data, unless it names a function or is
/// aligned and padded like one.
const MIN_UNNAMED_INSTRUCTIONS: usize = 4;

/// One attempt, within the bytes that have been decoded.
struct Walk<'w> {
    search: &'w Search<'w, 'w>,
    lead: Lead,
    scan: &'w Scan<'w>,
    window: Range<u64>,
    /// Where the next known code starts.
    limit: u64,
    /// The targets of branches that the walk has not come to yet.
    ahead: BTreeSet<u64>,
    cases: BTreeSet<u64>,
    is_in_switch: bool,
}

impl Search<'_, '_> {
    /// The code at `start` and its ways out, unless it is no code.
    pub(super) fn walk(&mut self, lead: Lead, start: u64) -> Option<(Stretch, Vec<LooseEnd>)> {
        let operand = self.operands.get(&start);
        if lead == Lead::Guess
            && operand.is_some_and(|it| addresses::is_read(self.image, self.scanner.decoder, it))
        {
            return None;
        }
        let is_named = lead != Lead::Guess || self.is_named(start);
        let next = [
            self.functions.next_start(start),
            self.starts.range(start + 1..).next().map(|(&next, _)| next),
        ];
        let limit = (next.into_iter().flatten())
            .fold(start + self.image.bytes_from(start).len() as u64, u64::min);
        let mut size = FIRST_WINDOW;
        let (end, scan) = loop {
            let window = start..limit.min(start.saturating_add(size));
            self.bytes_left = self.bytes_left.checked_sub(window.end - start)?;
            let scan = (self.scanner).scan_alone(self.image, self.functions, window.clone(), &[]);
            let ahead = self
                .overruns
                .range((start, 0)..=(start, limit))
                .map(|it| it.1)
                .collect();
            let walk = Walk {
                search: self,
                lead,
                scan: &scan,
                window,
                limit,
                ahead,
                cases: BTreeSet::new(),
                is_in_switch: false,
            };
            match walk.end() {
                Some(end) => break (end, scan),
                None => size *= 4,
            }
        };
        let records = scan
            .records
            .iter()
            .take_while(|it| start + u64::from(it.offset) < end);
        let leaves = |it: &&Record| {
            self.scanner.ranges.code.contains(&it.target)
                && it.kind != InstructionKind::Data
                && (it.kind == InstructionKind::Call || !(start..end).contains(&it.target))
        };
        let exits: Vec<LooseEnd> = (records.filter(leaves))
            .map(|it| LooseEnd {
                site: start + u64::from(it.offset),
                target: it.target,
                kind: Some(it.kind),
            })
            .collect();
        let mut boundaries = scan.boundaries.into_owned();
        boundaries.truncate(bits::words_for((end - start) as usize));
        let instructions = || (0..(end - start) as usize).filter(|&at| bits::get(&boundaries, at));
        let is_set_apart =
            || start.is_multiple_of(FUNCTION_ALIGNMENT) && self.skip_filler(end..limit) > end;
        let is_long = || {
            instructions().nth(MIN_UNNAMED_INSTRUCTIONS - 1).is_some()
                || instructions().nth(1).is_some() && is_set_apart()
        };
        let is_function =
            |at| self.functions.starting_at(at).is_some() || self.starts.contains_key(&at);
        let is_code = is_named || is_long() || exits.iter().any(|exit| is_function(exit.target));
        (end > start && is_code).then_some((Stretch { end, boundaries }, exits))
    }

    fn is_named(&self, address: u64) -> bool {
        self.operands.contains_key(&address) || self.pointers.binary_search(&address).is_ok()
    }

    /// Where the no-ops, traps or zeros that `range` starts with end.
    pub(super) fn skip_filler(&self, range: Range<u64>) -> u64 {
        let code = self.image.bytes(range.start, range.end - range.start);
        let padding = self.scanner.decoder.padding(code);
        let zeros = code[padding..]
            .iter()
            .take_while(|&&byte| byte == 0)
            .count();
        let end = range.start + (padding + zeros) as u64;
        // What follows zeros is aligned, and may start with a zero of its own.
        if end == range.end {
            end
        } else {
            (end & !3).max(range.start + padding as u64)
        }
    }
}

impl Walk<'_> {
    /// Where the function ends; its start if there is none. `None` if the window is too small.
    fn end(mut self) -> Option<u64> {
        let (base, is_whole) = (self.window.start, self.window.end == self.limit);
        let mut start = base;
        let mut rest = &self.scan.records[..];
        loop {
            let last = rest.iter().position(|record| !record.kind.falls_through());
            let (records, later) = rest.split_at(last.map_or(rest.len(), |last| last + 1));
            let end = last.map_or(self.window.end, |last| self.end_of(&rest[last]));
            if !is_whole && end + WINDOW_MARGIN >= self.window.end {
                return None;
            }
            let is_certain =
                self.lead <= Lead::RunOn && (start == base || self.ahead.contains(&start));
            if !is_certain && !self.is_plausible(start..end, records) {
                return Some(start);
            }
            self.note_targets(start..end, records);
            if end == self.limit || !self.goes_on(end, records.last()?) {
                return Some(end);
            }
            (start, rest) = (end, later);
        }
    }

    fn end_of(&self, record: &Record) -> u64 {
        match record.kind {
            InstructionKind::Data => record.target,
            _ => self.window.start + u64::from(record.end()),
        }
    }

    fn note_targets(&mut self, piece: Range<u64>, records: &[Record]) {
        for record in records {
            let reach = match record.kind {
                InstructionKind::Branch => self.limit,
                InstructionKind::Jump => self.limit.min(piece.end + MAX_LOCAL_JUMP),
                _ => continue,
            };
            self.ahead
                .extend(Some(record.target).filter(|it| (piece.end..reach).contains(it)));
        }
        self.ahead = self.ahead.split_off(&piece.end);
        if let [before @ .., jump] = records
            && jump.kind == InstructionKind::JumpIndirect
        {
            let guard = before
                .iter()
                .rfind(|it| it.kind == InstructionKind::Branch || it.kind.is_call());
            let block = guard.map_or(piece.start, |guard| self.end_of(guard));
            let is_near = |case| (self.window.start..self.limit).contains(&case);
            let (image, mut ops) = (self.search.image, Vec::new());
            let code = image.bytes(piece.start, piece.end - piece.start);
            self.search
                .scanner
                .decoder
                .lower(code, piece.start, &mut ops);
            let switch = Switch::of(image, &ops, block, is_near);
            self.is_in_switch |= switch.loads_offset && switch.cases.is_empty();
            self.cases.extend(switch.cases);
        }
    }

    fn goes_on(&self, end: u64, last: &Record) -> bool {
        let Search { image, scanner, .. } = self.search;
        let next = end + scanner.decoder.padding(image.bytes(end, self.limit - end)) as u64;
        // Where the table cannot be read here, its cases are what follows and has no name of its
        // own. Until pointers have been collected, only the lack of padding can tell.
        let is_unnamed = || {
            (next == end || self.search.origin == Origin::Guessed) && !self.search.is_named(next)
        };
        let is_case =
            self.cases.range(end..=next).next().is_some() || self.is_in_switch && is_unnamed();
        is_case || !self.ahead.is_empty() || last.kind == InstructionKind::Data
    }

    /// Data often decodes, but to odd instructions, and its branches go astray.
    fn is_plausible(&self, piece: Range<u64>, records: &[Record]) -> bool {
        let Search { image, scanner, .. } = self.search;
        let base = self.window.start;
        if let [only] = records
            && only.kind == InstructionKind::Data
            && scanner.is_data(piece.start)
        {
            return piece.start > base;
        }
        // Only a call that never returns can run into the next function.
        let is_closed = records
            .last()
            .is_some_and(|last| !last.kind.falls_through() || last.kind.is_call());
        let is_sound = |record: &Record| match record.kind {
            InstructionKind::Undecodable => false,
            InstructionKind::Data => scanner.is_data(base + u64::from(record.offset)),
            InstructionKind::Branch | InstructionKind::Jump | InstructionKind::Call => {
                self.may_lead_to(record, piece.end)
            }
            _ => true,
        };
        let code_end = match records.last() {
            Some(last) if last.kind == InstructionKind::Data => base + u64::from(last.offset),
            _ => piece.end,
        };
        (is_closed || self.lead < Lead::Guess || piece.start > base)
            && records.iter().all(is_sound)
            && self
                .ahead
                .range(piece.clone())
                .all(|target| self.scan.is_boundary(target - base))
            && scanner
                .decoder
                .is_plausible(image.bytes(piece.start, code_end - piece.start))
    }

    fn may_lead_to(&self, branch: &Record, walked_until: u64) -> bool {
        let (search, target) = (self.search, branch.target);
        if (self.window.start..walked_until).contains(&target) {
            return self.scan.is_boundary(target - self.window.start);
        }
        match (
            search.functions.containing(target),
            search.is_walked_boundary(target),
        ) {
            (Some(id), _) => {
                search.functions[id].address == target || search.origin == Origin::Reached
            }
            (None, Some(is_boundary)) => is_boundary,
            (None, None) => search.image.is_code(target),
        }
    }
}
