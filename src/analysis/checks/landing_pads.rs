//! Landing pads that are in the wrong place. The unwinder enters a pad with the frame of the
//! function that made the call, which means nothing to another function or inside an instruction.

use super::{Checker, Code, Explanation, Finding};
use crate::analysis::cfg::Reference;
use crate::analysis::fragments::LinkKind;

pub(super) fn find(checker: Checker<'_>) -> Vec<Finding> {
    let at = |address| checker.program().functions.containing(address);
    let is_pad = |it: &Reference| it.kind == LinkKind::Pad;
    let is_explained =
        |it: &Reference| checker.lacks_parent(it.site) || checker.lacks_parent(it.target);
    let is_own = |it: &Reference| {
        at(it.site)
            .zip(at(it.target))
            .is_some_and(|(a, b)| checker.inputs.relations.are_related(a, b))
    };
    let outside = checker
        .references(|info| &info.outward)
        .filter(|it| is_pad(it) && !is_explained(it));
    let inside = checker
        .references(|info| &info.overlaps)
        .filter(|it| is_pad(it) && is_own(it));
    checker.group(
        outside
            .map(|it| (Code::LandingPadOutsideFamily, it))
            .chain(inside.map(|it| (Code::LandingPadNotInstruction, it))),
    )
}

pub(super) fn explain(checker: Checker<'_>, finding: &Finding) -> Explanation {
    let (source, holder) = (checker.name(finding.function), checker.name(finding.other));
    let (message, mut notes) = match (finding.code, finding.other) {
        (Code::LandingPadOutsideFamily, Some(_)) => (
            format!("a landing pad of {source} lies in the unrelated {holder}"),
            checker.lineages(finding),
        ),
        (Code::LandingPadOutsideFamily, None) => (
            format!("a landing pad of {source} lies outside every function"),
            Vec::new(),
        ),
        _ => (
            format!("a landing pad of {source} lies inside an instruction"),
            checker.overlap(finding).into_iter().collect(),
        ),
    };
    let fde = finding.function.and_then(|id| checker.program().fde(id));
    notes.extend(
        fde.map(|fde| format!("the pad comes from the exception table at {:#x}", fde.lsda)),
    );
    let help = "correct the pad's offset or LPStart in that table; if a tool rewrote this file, check its input too";
    Explanation {
        message,
        notes,
        help: help.to_owned(),
    }
}
