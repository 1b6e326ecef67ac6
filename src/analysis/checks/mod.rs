//! The checks. Each file finds one kind of fault, and words its findings.

mod branch_into_instruction;
mod escaping_table;
mod finding;
mod landing_pads;
mod missing_parent;
mod notes;
mod unread;
mod unrelated_reference;

pub use finding::{Code, Explanation, Finding, Severity, Site};

use crate::analysis::cfg::{AnalysisInputs, Reference};
use crate::analysis::families::{FamilyInfo, FamilyResults};
use crate::analysis::fragments::OrphanKind;
use crate::analysis::functions::{FunctionId, Origin};
use crate::analysis::scan::Program;
use crate::support::sorted::distinct;

/// What the checks read.
#[derive(Clone, Copy)]
pub(crate) struct Checker<'c> {
    pub inputs: AnalysisInputs<'c>,
    pub families: &'c FamilyResults,
}

impl<'c> Checker<'c> {
    /// Every finding, in address order.
    pub fn run(self) -> Vec<Finding> {
        let checks = [
            unrelated_reference::find,
            escaping_table::find,
            landing_pads::find,
            branch_into_instruction::find,
            missing_parent::find,
            unread::find,
            notes::find,
        ];
        let mut findings: Vec<Finding> = checks.into_iter().flat_map(|find| find(self)).collect();
        findings.sort();
        findings
    }

    pub fn explain(self, finding: &Finding) -> Explanation {
        match finding.code {
            Code::UnrelatedFragmentReference | Code::PossibleEmptyFragment => {
                unrelated_reference::explain(self, finding)
            }
            Code::JumpTableEscapesFamily => escaping_table::explain(self, finding),
            Code::LandingPadOutsideFamily | Code::LandingPadNotInstruction => {
                landing_pads::explain(self, finding)
            }
            Code::BranchIntoInstruction => branch_into_instruction::explain(self, finding),
            Code::OrphanFragment | Code::AmbiguousParent => missing_parent::explain(self, finding),
            Code::UnanalyzedCode | Code::UnreadRelocations => unread::explain(self, finding),
            Code::UnresolvedIndirectJump
            | Code::UndecodableInstruction
            | Code::DamagedUnwindData
            | Code::FoldedFragment => notes::explain(self, finding),
        }
    }

    fn program(self) -> &'c Program<'c> {
        self.inputs.program
    }

    /// The references that `list` picks from each family.
    fn references(self, list: fn(&FamilyInfo) -> &[Reference]) -> impl Iterator<Item = Reference> {
        self.families
            .infos()
            .flat_map(move |(_, info)| list(info))
            .copied()
    }

    /// One finding for each code and pair of functions.
    fn group(self, references: impl Iterator<Item = (Code, Reference)>) -> Vec<Finding> {
        let at = |address| self.program().functions.containing(address);
        // Code that is only a guess proves no fault.
        let is_guessed = |address| {
            at(address).is_some_and(|id| self.program().functions[id].origin == Origin::Guessed)
        };
        let references =
            references.filter(|(_, it)| !is_guessed(it.site) && !is_guessed(it.target));
        let keyed = references.map(|(code, it)| {
            (
                (code, at(it.site), at(it.target)),
                Site {
                    from: it.site,
                    to: it.target,
                },
            )
        });
        let keyed = distinct(keyed);
        let finding = |run: &[(_, Site)]| {
            let ((code, function, other), first) = run[0];
            Finding {
                address: first.from,
                code,
                function,
                other,
                sites: run.iter().map(|entry| entry.1).collect(),
            }
        };
        keyed.chunk_by(|a, b| a.0 == b.0).map(finding).collect()
    }

    /// Whether a reference that involves this function is already explained by its lack of a parent.
    fn lacks_parent(self, address: u64) -> bool {
        let id = self.program().functions.containing(address);
        let status = id.and_then(|id| self.inputs.relations.adoptable.get(&id));
        status.is_some_and(|status| !matches!(status, OrphanKind::After { .. }))
    }

    fn name(self, id: Option<FunctionId>) -> String {
        id.map_or_else(
            || "no function".to_owned(),
            |id| format!("`{}`", self.program().functions.display_name(id)),
        )
    }

    /// Says whose fragment a function is, and why. `None` if it is no fragment.
    fn lineage(self, id: FunctionId) -> Option<String> {
        let name = self.name(Some(id));
        match self.inputs.relations.parents_of(id).first() {
            Some(link) => Some(format!(
                "{name} is a fragment of {} ({})",
                self.name(Some(link.parent)),
                link.evidence.describe()
            )),
            None => (self.inputs.relations.kind(id).is_fragment())
                .then(|| format!("{name} is a fragment with no known parent")),
        }
    }

    /// Says why the finding's two functions are unrelated.
    fn lineages(self, finding: &Finding) -> Vec<String> {
        let Some((source, target)) = finding.function.zip(finding.other) else {
            return Vec::new();
        };
        let name = |id| self.name(Some(id));
        let separate = |id| format!("{} is a separate function, outside that family", name(id));
        match (self.lineage(target), self.lineage(source)) {
            (Some(first), Some(second)) => vec![first, second],
            (Some(first), None) => vec![first, separate(source)],
            (None, Some(second)) => vec![second, separate(target)],
            (None, None) => vec![format!(
                "{} and {} are separate functions: neither is a fragment",
                name(source),
                name(target)
            )],
        }
    }

    /// Says which instruction the first site's target falls into.
    fn overlap(self, finding: &Finding) -> Option<String> {
        let (target, id) = (finding.sites.first()?.to, finding.other?);
        let start = (self.program().functions[id].address..target)
            .rev()
            .find(|&at| self.program().is_boundary(id, at))?;
        Some(format!(
            "{target:#x} is at offset {} of `{}`, which starts at {start:#x} and also runs",
            target - start,
            self.program().instruction_text(start)
        ))
    }
}
