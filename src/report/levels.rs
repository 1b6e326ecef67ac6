//! Which findings the user allows or denies.

use std::fmt;

use super::diagnostic::{Diagnostic, diagnostics};
use super::text::counted;
use crate::analysis::checks::{Code, Finding, Severity};
use crate::analysis::context::BinaryContext;

#[derive(Debug, Default)]
pub(crate) struct Levels {
    pub allowed: Vec<Code>,
    pub denied: Vec<Code>,
    pub denies_warnings: bool,
    /// Otherwise notes are only counted.
    pub lists_notes: bool,
}

impl Levels {
    /// `None` if the code is allowed. Naming a code beats `--deny warnings`, and denying beats allowing.
    fn severity(&self, code: Code) -> Option<Severity> {
        match code.severity() {
            _ if self.denied.contains(&code) => Some(Severity::Error),
            _ if self.allowed.contains(&code) => None,
            Severity::Warning if self.denies_warnings => Some(Severity::Error),
            severity => Some(severity),
        }
    }

    /// The lowest severity that is listed.
    pub fn least(&self) -> Severity {
        match self.lists_notes {
            true => Severity::Note,
            false => Severity::Warning,
        }
    }

    /// The findings to list, with their source lines.
    pub fn diagnostics(&self, context: &BinaryContext<'_>) -> Vec<Diagnostic> {
        let listed = self.apply(context).filter(|it| it.1 >= self.least());
        diagnostics(context, listed, self.least())
    }

    pub fn count(&self, context: &BinaryContext<'_>) -> FindingCounts {
        let of = |wanted| self.apply(context).filter(|it| it.1 == wanted).count() as u64;
        FindingCounts {
            errors: of(Severity::Error),
            warnings: of(Severity::Warning),
            notes: of(Severity::Note),
        }
    }

    /// The findings to report, each with its severity.
    pub fn apply<'c>(
        &self,
        context: &'c BinaryContext<'_>,
    ) -> impl Iterator<Item = (&'c Finding, Severity)> {
        let findings = context.findings().iter();
        findings.filter_map(|finding| Some((finding, self.severity(finding.code)?)))
    }
}

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct FindingCounts {
    pub errors: u64,
    pub warnings: u64,
    pub notes: u64,
}

impl std::ops::AddAssign for FindingCounts {
    fn add_assign(&mut self, other: Self) {
        self.errors += other.errors;
        self.warnings += other.warnings;
        self.notes += other.notes;
    }
}

impl fmt::Display for FindingCounts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errors = counted(self.errors, "error");
        let warnings = counted(self.warnings, "warning");
        write!(out, "{errors}, {warnings}, {}", counted(self.notes, "note"))
    }
}
