//! Landing pads that are in the wrong place. The unwinder enters a pad with the frame of the
//! function that made the call, which means nothing to another function or inside an instruction.

use super::{Checker, Code, Explanation, Finding};
use crate::cfg::Reference;
use crate::fragments::LinkKind;

pub(super) fn find(checker: Checker<'_>) -> Vec<Finding> {
    let at = |address| checker.program().functions.containing(address);
    let is_pad = |it: &Reference| it.kind == LinkKind::Pad;
    let is_explained =
        |it: &Reference| checker.lacks_parent(it.site) || checker.lacks_parent(it.target);
    let is_own = |it: &Reference| {
        at(it.site)
            .zip(at(it.target))
            .is_some_and(|(a, b)| checker.facts.relations.are_related(a, b))
    };
    let outside = checker
        .references(|details| &details.outward)
        .filter(|it| is_pad(it) && !is_explained(it));
    let inside = checker
        .references(|details| &details.overlaps)
        .filter(|it| is_pad(it) && is_own(it));
    checker.group(
        outside
            .map(|it| (Code::LandingPadOutsideFamily, it))
            .chain(inside.map(|it| (Code::LandingPadNotInstruction, it))),
    )
}

pub(super) fn explain(checker: Checker<'_>, finding: &Finding) -> Explanation {
    let (source, holder) = (checker.name(finding.function), checker.name(finding.other));
    let (message, notes) = match finding.code {
        Code::LandingPadOutsideFamily => (
            format!("a landing pad of {source} lies outside its family, in {holder}"),
            checker.lineages(finding),
        ),
        _ => (
            format!("a landing pad of {source} is inside an instruction of {holder}"),
            checker.overlap(finding).into_iter().collect(),
        ),
    };
    let help = "correct LPStart or the pad's offset in the call-site table: an exception thrown here resumes in the wrong place";
    Explanation {
        message,
        notes,
        help: help.to_owned(),
    }
}
