//! What must hold of the addresses that two instructions name.

use super::skip::Arrival;
use super::{Node, Walk};
use crate::analysis::cfg::Exit;
use crate::arch::equivalence::Operand;

use crate::verify::finding::{Code, Finding, Pair};
use crate::verify::relocations::{self, Remainder};
use crate::verify::roots::{Claim, Usage};

/// The longest no-op, within which a change in trailing padding can begin.
const MAX_NOP_BYTES: u64 = 15;

impl Walk<'_> {
    /// Compares two instructions with no direct target, which end at `ends`. Gives what follows.
    #[inline]
    pub(super) fn compare(&mut self, at: Pair, ends: Pair, node: Node) -> Option<Pair> {
        self.agreement.operands.clear();
        (self.agreement.extra, self.agreement.loses_notrack) = ([0; 2], false);
        if !self.comparer.compare(&mut self.agreement) {
            self.mismatch(at);
            return None;
        }
        if self.agreement.loses_notrack {
            self.fail(Code::LostNotrack, at, "a jump lost its `notrack`");
        }
        let [a, b] = self.agreement.extra.map(u64::from);
        let ends = Pair::new(ends.original + a, ends.optimised + b);
        for index in 0..self.agreement.operands.len() {
            let (operand, original, optimised) = self.agreement.operands[index];
            let target = Pair::new(original, optimised);
            match operand {
                Operand::Page(register) => self.note_page(node, register, target),
                Operand::Piece if self.files.was_relocated(at.original, 1) == Some(true) => {
                    self.fail(
                        Code::UnprovedCode,
                        at,
                        "an address is built from pieces in several blocks",
                    );
                }
                Operand::Piece => _ = self.mismatch(at),
                Operand::PageOffset => self.pages.note_offset(node),
                Operand::Constant => self.constant(at, ends.original - at.original, target),
                Operand::WideConstant => self.distances.constants.push((at, target)),
                Operand::Address | Operand::Access(_) => self.refer(at, operand, target),
            }
        }
        Some(ends)
    }

    pub(super) fn constant(&mut self, at: Pair, size: u64, value: Pair) {
        let image = self.files.original.image;
        if image.is_position_independent && value.is_same() {
            return;
        }
        let ranges = &self.program.scanner.ranges;
        let is_address = ranges.is_absolute && ranges.image.contains(&value.original);
        if !value.is_same() && !is_address && !self.files.is_layout_symbol(value) {
            self.mismatch(at);
        } else if !value.is_same()
            || !image.is_code(value.original)
            || self.tables.names(value.original)
        {
            self.refer(at, Operand::Address, value);
        } else {
            match self.files.was_relocated(at.original, size) {
                Some(true) => self.refer(at, Operand::Address, value),
                Some(false) => {}
                None => self.claim(Usage::Lookalike, value, at),
            }
        }
    }

    /// The instructions `at` compute the addresses `target`, or access memory there.
    pub(super) fn refer(&mut self, at: Pair, operand: Operand, target: Pair) {
        let program = self.program;
        if self.note_table(at, target) {
            return;
        }
        if !(program.scanner.ranges.code.contains(&target.original)
            && program.image.is_code(target.original))
        {
            if !self.files.is_same_data(target) {
                self.fail(Code::TargetDiffers, at, "an operand names other data");
            }
        } else if let Operand::Access(size @ 1..) = operand {
            self.compare_literals(at, target, size.into());
        } else if target.is_same() || !self.files.is_layout_symbol(target) {
            match self.member_at(target.original) {
                Some(_) => self.distances.labels.push((at, target)),
                None => self.claim(Usage::Pointer, target, at),
            }
        }
    }

    /// Starts to follow an entry, in the way that its use calls for.
    pub(super) fn enter(&mut self, claim: Claim) {
        let (usage, target, from) = (claim.usage, claim.target, claim.from);
        if !matches!(usage, Usage::Pointer | Usage::Lookalike)
            || self.functions.starting_at(target.original).is_some()
            || self.is_in_plt(target.original)
        {
            self.push(target, None, Arrival::Entry);
        } else if self.members.is_empty() {
            if usage == Usage::Pointer {
                let end = self.functions.next_start(target.original);
                self.compare_pool(from, target, end.unwrap_or(u64::MAX));
            }
        } else if self.is_stale_key(claim) {
            let cause = "a table names an instruction that has moved";
            self.fail(Code::UnprovedMetadata, target, cause);
        } else if usage == Usage::Pointer || self.may_jump_to(target.original) {
            self.label(from, target);
        }
    }

    pub(super) fn is_in_plt(&self, address: u64) -> bool {
        let section = self.program.image.section_at(address);
        section.is_some_and(|it| it.is_plt())
    }

    /// Whether data still has the old address of an instruction that it cannot be meant to jump to.
    /// Garbage collectors and fault handlers look up such tables by the program counter.
    fn is_stale_key(&mut self, claim: Claim) -> bool {
        let (program, address) = (self.program, claim.target.original);
        let follows_call = |id| {
            let (records, offset) = (
                program.scan_of(id).records,
                address - program.functions[id].address,
            );
            let before = &records[..records.partition_point(|it| u64::from(it.offset) < offset)];
            (before.last()).is_some_and(|it| it.kind.is_call() && u64::from(it.end()) == offset)
        };
        claim.target.is_same()
            && !program.image.is_code(claim.from.original)
            && (self.first_counterpart(address)).is_some_and(|it| it != address)
            && (claim.usage == Usage::Pointer
                || program
                    .functions
                    .containing(address)
                    .is_some_and(follows_call))
            && !self.tables.leads_to(address)
            && !self.may_jump_to(address)
    }

    /// Whether a number that looks like an address inside the family could be used as one.
    fn may_jump_to(&mut self, address: u64) -> bool {
        self.cfg()
            .is_some_and(|cfg| cfg.block_at(address).is_some())
            && self.has_open_jump()
    }

    /// Whether the family has an indirect jump through no known table.
    fn has_open_jump(&mut self) -> bool {
        if self.layout.has_open_jump.is_none() {
            self.layout.has_open_jump = self.cfg().map(|cfg| {
                let is_open =
                    |id| cfg[id].exit == Exit::Indirect && cfg.tables_of(id).next().is_none();
                cfg.block_ids().any(is_open)
            });
        }
        self.layout.has_open_jump == Some(true)
    }

    /// An address inside the family is held as a value. It is a label, or that of constants.
    pub(super) fn label(&mut self, from: Pair, target: Pair) {
        let Some(cfg) = self.cfg() else { return };
        let Some(block) = cfg.block_containing(target.original) else {
            return;
        };
        let (is_live, is_data) = (cfg[block].is_reachable, cfg[block].exit == Exit::Data);
        let function = cfg[block].function;
        let dead = cfg.blocks()[block.index()..].iter();
        let end = dead
            .take_while(|it| !it.is_reachable && it.function == function)
            .last()
            .map(|it| it.end());
        let [original, optimised] = self.files.both();
        let size = end.map_or(0, |end| end - target.original);
        let is_untouched = target.is_same()
            && original.bytes(target.original, size) == optimised.bytes(target.optimised, size);
        if !is_live && (is_data || is_untouched) {
            return self.compare_pool(from, target, target.original + size);
        }
        if !self.tables.leads_to(target.original) && self.has_open_jump() {
            self.layout.pin(
                from.original,
                "it may compute a jump from the address of a label",
            );
        }
        self.push(target, None, Arrival::Entry);
    }

    /// Compares constants among the code, which run up to `end` at most.
    fn compare_pool(&mut self, from: Pair, start: Pair, end: u64) {
        let ([original, optimised], program) = (self.files.both(), self.program);
        let a = original.image.bytes(start.original, end - start.original);
        let b = optimised.bytes(start.optimised, a.len() as u64);
        let same = a.iter().zip(b).take_while(|(x, y)| x == y).count() as u64;
        let mut size = a.len() as u64;
        // The padding that follows them may have been put to use.
        if same < size {
            let is_padding = |&at: &u64| program.is_padding(start.original + at, size - at);
            size = (same.saturating_sub(MAX_NOP_BYTES)..=same)
                .rfind(is_padding)
                .unwrap_or(size);
        }
        self.compare_literals(from, start, size);
    }

    /// Compares bytes among the code. Some may be pointers, or a jump table.
    fn compare_literals(&mut self, from: Pair, start: Pair, size: u64) {
        let [original, optimised] = self.files.both();
        let mut offset = 0;
        while offset < size {
            let at = start.plus(offset);
            let width = (8 - at.original % 8).min(size - offset);
            let a = original.bytes(at.original, width);
            let b = optimised.bytes(at.optimised, width);
            offset += width;
            let old = original.relocations_at(at.original);
            let new = optimised.relocations_at(at.optimised);
            let [x, y] = [a, b].map(|it| it.try_into().ok().map(u64::from_le_bytes));
            let remainder = match (old, new, x, y) {
                ([old], [new], ..) => relocations::compare(old, new),
                ([], [], Some(x), Some(y))
                    if !original.image.is_position_independent && original.image.is_code(x) =>
                {
                    let usage = if x == y {
                        Usage::Lookalike
                    } else {
                        Usage::Pointer
                    };
                    Remainder::Addresses(usage, Pair::new(x, y))
                }
                ([], [], ..) if a == b || self.tables.hold(at.original..at.original + width) => {
                    Remainder::Nothing
                }
                _ => Remainder::Differ,
            };
            match remainder {
                Remainder::Nothing => {}
                Remainder::Addresses(usage, target) if original.image.is_code(target.original) => {
                    self.claim(usage, target, from)
                }
                Remainder::Addresses(_, target) if self.files.is_same_data(target) => {}
                _ => {
                    let (code, cause) = (Code::DataDiffers, "constants among the code differ");
                    let texts = [a, b].map(|bytes| format!("{bytes:02x?}"));
                    return self.report(code, at, || Finding::new(code, at, cause, texts));
                }
            }
        }
    }
}
