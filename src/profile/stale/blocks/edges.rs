//! Decides which edge of an old block each edge of its counterpart stands for.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::{Matcher, OldEdges};
use crate::profile::stale::graph::NodeId;
use crate::profile::stale::model::End;

/// How sure it is that a switch's edges stand for those to the paired blocks.
const SWITCH_CONFIDENCE: f32 = 0.5;
/// How much it says about two branches' edges that they make the same test, that both have a
/// fixed orientation, or that they merely come in this order.
const SAME_TEST_LEAD: f32 = 1.0;
const ORIENTED_LEAD: f32 = 0.3;
const ORDER_LEAD: f32 = 0.1;
/// How sure a branch's odds are if its test changed, and if its kind did too.
const OTHER_TEST_CONFIDENCE: f32 = 0.6;
const OTHER_BRANCH_CONFIDENCE: f32 = 0.2;

impl Matcher<'_> {
    /// Which old edge each of `new`'s edges stands for, and how sure that is.
    pub(super) fn align_edges(&self, old: NodeId, new: NodeId) -> (OldEdges, f32) {
        let (ours, theirs) = (self.views.old.next.of(old), self.views.new.next.of(new));
        let edges = self.views.old.graph.edges_from(old);
        match (ours, theirs) {
            ([_], [_]) => (smallvec![Some(edges[0])], 1.0),
            (&[a, b], &[x, y]) => {
                let polarity = self.polarity(old, new);
                let is_plain =
                    polarity == SAME_TEST_LEAD && (self.are_paired(a, x) || self.are_paired(b, y));
                let lead = if is_plain {
                    polarity
                } else {
                    self.lead(a, x) + self.lead(b, y) - self.lead(a, y) - self.lead(b, x) + polarity
                };
                let order = if lead >= 0.0 { [0, 1] } else { [1, 0] };
                (
                    order.map(|slot| Some(edges[slot])).into(),
                    lead.abs().min(1.0) * self.test_agreement(old, new),
                )
            }
            _ => {
                let mut by_target: FxHashMap<_, _> = ours
                    .iter()
                    .zip(edges)
                    .filter_map(|(&to, &edge)| Some((self.new_of[to]?, edge)))
                    .collect();
                (
                    theirs.iter().map(|to| by_target.remove(to)).collect(),
                    SWITCH_CONFIDENCE,
                )
            }
        }
    }

    /// A block may keep its code but end in a new branch, whose odds are not the old one's.
    fn test_agreement(&self, old: NodeId, new: NodeId) -> f32 {
        match self.blocks(old, new) {
            Some((a, b)) if a.test == b.test => 1.0,
            Some((a, b)) if a.end == b.end => OTHER_TEST_CONFIDENCE,
            _ => OTHER_BRANCH_CONFIDENCE,
        }
    }

    /// How far the conditions of two branches suggest that their edges come in the same order.
    fn polarity(&self, old: NodeId, new: NodeId) -> f32 {
        match self.blocks(old, new) {
            Some((a, b)) if a.test == b.test && a.end == End::Oriented => SAME_TEST_LEAD,
            Some((a, b)) if a.end == b.end && a.end == End::Oriented => ORIENTED_LEAD,
            _ => ORDER_LEAD,
        }
    }
}
