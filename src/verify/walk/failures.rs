//! What a walk keeps of its failures. One that follows a claimed entry counts against the claim.

use super::{Pending, Walk};
use crate::analysis::functions::FunctionId;

use crate::verify::finding::{Code, Finding, Pair, Verdict};
use crate::verify::roots::Claim;

impl Walk<'_> {
    /// Dead bytes after a call that never returns need not be instructions.
    pub(super) fn undecodable(&mut self, at: Pair) -> Option<Pending> {
        if !self.is_dead(at.original) {
            self.fail(
                Code::UnprovedCode,
                at,
                "the original has bytes that are no known instruction",
            );
        }
        None
    }

    fn is_dead(&mut self, address: u64) -> bool {
        self.entry.is_none()
            && self.member_at(address).is_some()
            && self.cfg().is_some_and(|cfg| !cfg.is_reachable(address))
    }

    pub(super) fn mismatch(&mut self, at: Pair) -> Option<Pending> {
        self.fail(Code::InstructionDiffers, at, "the instructions differ");
        None
    }

    #[cold]
    pub(super) fn fail(&mut self, code: Code, at: Pair, cause: &str) {
        let files = self.files;
        self.report(code, at, || files.at_instructions(code, at, cause));
    }

    pub(super) fn culprit(&self, at: Pair) -> Option<FunctionId> {
        let member = (self.members.iter()).find(|it| it.range.contains(&at.original));
        member.or(self.members.first()).map(|it| it.id)
    }

    /// The entry that a failure refutes. A warning refutes none.
    fn refuted_by(&self, code: Code) -> Option<Claim> {
        self.entry.filter(|_| code.verdict() != Verdict::Proved)
    }

    /// Only the first finding of each code is kept, or the first against the entry.
    pub(super) fn is_reported(&self, code: Code) -> bool {
        match self.refuted_by(code) {
            Some(entry) => self.outcome.refuted.last().is_some_and(|it| it.0 == entry),
            None => self.outcome.findings.iter().any(|it| it.code == code),
        }
    }

    #[cold]
    pub(super) fn report(&mut self, code: Code, at: Pair, finding: impl FnOnce() -> Finding) {
        let is_guess = self.layout.is_guessing && code.verdict() != Verdict::Proved;
        let code = if is_guess { Code::UnprovedJump } else { code };
        if self.is_reported(code) {
            return;
        }
        match self.refuted_by(code) {
            Some(entry) => self.outcome.refuted.push((entry, finding())),
            None => self.outcome.findings.push(Finding {
                function: self.culprit(at),
                code,
                ..finding()
            }),
        }
    }
}
