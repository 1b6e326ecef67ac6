//! Merges profiles whose counts are on different scales.
//!
//! Each is scaled to agree with the first on the families that both have. A family then gets the
//! weighted mean of the profiles that have it, so one that lacks it does not make it colder.

use super::counts::{Families, absorb};
use super::{FamilyCounts, ProfileKind};
use crate::analysis::functions::FunctionId;
use crate::support::sorted::distinct;

/// The sum of the profiles of one kind, each times its weight.
pub(super) struct Part {
    pub kind: ProfileKind,
    pub families: Families,
    /// The mean of their weights.
    pub weight: f64,
    /// Whether any weight was given.
    pub is_weighted: bool,
}

/// `parts` has the most exact kind first.
pub(super) fn merge(mut parts: Vec<Part>) -> Families {
    if parts.len() <= 1 {
        return parts.pop().map(|part| part.families).unwrap_or_default();
    }
    // Inferred counts would only blur measured ones, so unless a weight asks for more they just fill gaps.
    let is_measured = parts[0].kind != ProfileKind::Samples;
    let only_fills =
        |part: &Part| is_measured && part.kind == ProfileKind::Samples && !part.is_weighted;
    let scales = Vec::from_iter(parts.iter().map(|part| scale_to(&parts[0], part)));
    let whole: f64 = parts
        .iter()
        .filter(|part| !only_fills(part))
        .map(|part| part.weight)
        .sum();
    let mut merged = Families::default();
    for leader in distinct(parts.iter().flat_map(|part| part.families.keys().copied())) {
        let rank = |part: &Part| {
            part.families
                .get(&leader)
                .map(|counts| (has_body(counts), !only_fills(part)))
        };
        let best = parts.iter().filter_map(rank).max();
        let chosen = Vec::from_iter((0..parts.len()).filter(|&part| rank(&parts[part]) == best));
        let present: f64 = chosen.iter().map(|&part| parts[part].weight).sum();
        for part in chosen {
            let mut counts = parts[part].families.remove(&leader).unwrap_or_default();
            counts.scale(scales[part] * whole / present);
            absorb(&mut merged, leader, counts);
        }
    }
    merged
}

/// BOLT's instrumentation counts the calls of a function that it cannot read, but none of its edges.
fn has_body(counts: &FamilyCounts) -> bool {
    !counts.edges.is_empty()
}

/// The factor that brings `part` to the scale of `reference`, their weights aside.
fn scale_to(reference: &Part, part: &Part) -> f64 {
    let with_body =
        |part: &Part, leader: &FunctionId| part.families.get(leader).is_some_and(has_body);
    let shared = distinct(
        part.families
            .keys()
            .copied()
            .filter(|leader| with_body(reference, leader) && with_body(part, leader)),
    );
    let total = |part: &Part| {
        let all = shared
            .is_empty()
            .then(|| distinct(part.families.keys().copied()));
        let leaders = all.as_ref().unwrap_or(&shared).iter();
        leaders
            .map(|leader| part.families[leader].total())
            .sum::<f64>()
            .max(1.0)
            / part.weight
    };
    total(reference) / total(part)
}
