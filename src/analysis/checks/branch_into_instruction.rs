//! Two reachable decodings that overlap. A rewriter can move or re-encode only one of them.

use super::{Checker, Code, Explanation, Finding};
use crate::analysis::fragments::LinkKind;

pub(super) fn find(checker: Checker<'_>) -> Vec<Finding> {
    let at = |address| checker.program().functions.containing(address);
    let branches = checker
        .references(|info| &info.overlaps)
        .filter(|it| match it.kind {
            LinkKind::Pad => false,
            // An entry that leaves its family is reported as that.
            LinkKind::Table => at(it.site)
                .zip(at(it.target))
                .is_some_and(|(a, b)| checker.inputs.relations.are_related(a, b)),
            _ => true,
        });
    checker.group(branches.map(|it| (Code::BranchIntoInstruction, it)))
}

pub(super) fn explain(checker: Checker<'_>, finding: &Finding) -> Explanation {
    Explanation {
        message: format!("a branch in {} lands inside an instruction of {}", checker.name(finding.function), checker.name(finding.other)),
        notes: checker.overlap(finding).into_iter().collect(),
        help: "aim the branch at a label; if the overlap is meant, have the rewriter skip this function".to_owned(),
    }
}
