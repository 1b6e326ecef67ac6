//! Pairs the arms of two switches by their cases. Arms often look alike, as an interpreter's do.
//!
//! A compiler starts a table at whichever case suits it, so the tables are slid past each other
//! until their arms agree best.

use rustc_hash::FxHashMap;

use super::Matcher;
use super::view::View;
use crate::profile::stale::graph::NodeId;
use crate::support::sorted::distinct;

/// How many of the old tables a new one is tried against.
const MAX_TABLES: usize = 8;
/// How far tables are slid beyond the difference of their lengths, and at most.
const SPARE_SHIFT: isize = 2;
const MAX_SHIFT: isize = 32;
/// What two arms are worth for their cases alone, where equal code adds 1.
const SAME_CASE: f32 = 0.4;
/// What two arms lose if one is paired with another: the cases were numbered anew.
const CONFLICT: f32 = 3.0;
/// The least worth of the arms, on average.
const MIN_AGREEMENT: f32 = 0.5;
/// By how much that must beat any other table or shift.
const MIN_LEAD: f32 = 0.1;

impl Matcher<'_> {
    pub(super) fn pair_cases(&mut self) {
        let (old, new) = (tables(&self.views.old), tables(&self.views.new));
        for (position, (switch, theirs)) in new.iter().enumerate() {
            if !theirs.iter().any(|&arm| self.is_wanting(arm)) {
                continue;
            }
            let first = (position * old.len() / new.len()).saturating_sub(MAX_TABLES / 2);
            let is_candidate = |(it, _): &&(NodeId, _)| {
                self.are_paired(*it, *switch) || self.are_free(*it, *switch)
            };
            let candidates = old.iter().skip(first).take(MAX_TABLES).filter(is_candidate);
            let tried = candidates.flat_map(|(old_switch, ours)| {
                let longer = ours.len() as isize - theirs.len() as isize;
                let shifts = (longer.min(0) - SPARE_SHIFT).max(-MAX_SHIFT)
                    ..=(longer.max(0) + SPARE_SHIFT).min(MAX_SHIFT);
                shifts.map(move |shift| (*old_switch, ours, shift))
            });
            let mut scored: Vec<_> = tried
                .map(|(switch, ours, shift)| (self.arms(ours, theirs, shift), switch))
                .collect();
            scored.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
            let Some(((agreement, arms), old_switch)) = scored.pop() else {
                continue;
            };
            // Copies of one switch are told apart by the ways to them, which comes later.
            let rival = scored.last().map_or(0.0, |rival| rival.0.0);
            if agreement < MIN_AGREEMENT.max(rival + MIN_LEAD) {
                continue;
            }
            for (old, new) in [(old_switch, *switch)].into_iter().chain(arms) {
                if self.are_free(old, new) {
                    self.pair(old, new);
                    self.is_certain[new] = true;
                }
            }
        }
    }

    /// The mean worth of the arms if `theirs` starts at case `shift` of `ours`, and those that have only each other.
    fn arms(
        &self,
        ours: &[NodeId],
        theirs: &[NodeId],
        shift: isize,
    ) -> (f32, Vec<(NodeId, NodeId)>) {
        let old_arms = ours.iter().copied().skip(shift.max(0) as usize);
        let mut pairs =
            distinct(old_arms.zip(theirs.iter().copied().skip((-shift).max(0) as usize)));
        let mut partners: [FxHashMap<NodeId, f32>; 2] = Default::default();
        for &(old, new) in &pairs {
            *partners[0].entry(old).or_default() += 1.0;
            *partners[1].entry(new).or_default() += 1.0;
        }
        let rivals = |&(old, new): &(NodeId, NodeId)| partners[0][&old].max(partners[1][&new]);
        let worth = |pair @ &(old, new): &(NodeId, NodeId)| {
            let code = if self.are_paired(old, new) {
                1.0
            } else if self.are_free(old, new) {
                self.views.overlap_once(old, new).1
            } else {
                -CONFLICT
            };
            (SAME_CASE + code) / rivals(pair)
        };
        let arms = [ours, theirs].map(|arms| distinct(arms.iter().copied()).len());
        let agreement = pairs.iter().map(worth).sum::<f32>() / arms[0].max(arms[1]).max(1) as f32;
        pairs.retain(|pair| rivals(pair) == 1.0);
        (agreement, pairs)
    }
}

/// Each node that jumps through a table, with the node for each case.
fn tables(view: &View) -> Vec<(NodeId, Vec<NodeId>)> {
    let instances = view.graph.instances.iter().zip(&view.graph.bases);
    let tables = instances.flat_map(|(instance, base)| {
        instance.body.tables.iter().map(move |table| {
            let switch = base.node(table.block);
            let arm = |&block: &u32| view.through[view.graph.head(base.node(block))];
            (switch, table.cases.iter().map(arm).collect())
        })
    });
    tables.collect()
}
