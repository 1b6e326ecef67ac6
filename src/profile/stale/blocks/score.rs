//! How well an old and a new block stand for each other, by what they hold and where they sit.

use super::Matcher;
use super::view::View;
use crate::profile::stale::graph::NodeId;
use crate::profile::stale::model::End;
use crate::support::graph::csr::Csr;

/// Beyond this many neighbours, as at a switch, they are not compared each with each.
pub(super) const MAX_PAIRWISE_DEGREE: usize = 4;

// Parts of two blocks' likeness.
/// That of equal blocks with no weight; it grows by half a point at `TELLING_WEIGHT`.
const SHORT_LIKENESS: f32 = 0.6;
const TELLING_WEIGHT: f32 = 20.0;
const STRICT_BONUS: f32 = 0.2;
const OPCODE_BONUS: f32 = 0.1;
const SAME_TEST_BONUS: f32 = 0.5;
const OTHER_END_PENALTY: f32 = 0.25;
/// For a pair of which only one runs after an exception.
const CLEAN_UP_PENALTY: f32 = 1.0;

// What two neighbours add to a pair's support, where two that are a pair add 1.
const BOTH_END_LINK: f32 = 0.5;
const FREE_LINK: f32 = 0.7;
const TAKEN_LINK: f32 = 0.4;
const NEAR_LINK: f32 = 0.3;
const FAR_PENALTY: f32 = 0.1;
const LOOKAHEAD: f32 = 0.4;

/// What a pair loses for each side on which it lies outside the region of the pair above it.
const DOMINANCE_PENALTY: f32 = 0.5;
/// How far up that pair is looked for.
const DOMINATOR_STEPS: usize = 32;

/// Confidence rises from nothing to 1 between these scores.
const WORTHLESS_SCORE: f32 = 0.5;
const SURE_SCORE: f32 = 3.3;

impl Matcher<'_> {
    /// About 1 for equal blocks, and 1 more for each direction in which all neighbours agree.
    pub(super) fn score(&self, old: NodeId, new: NodeId) -> f32 {
        self.likeness(old, new) + self.support(old, new) - self.dominance_penalty(old, new)
    }

    /// Whether the [score](Self::score) is at least `least`. The penalty is dear, and seldom decides that.
    pub(super) fn scores(&self, old: NodeId, new: NodeId, least: f32) -> bool {
        let most = self.likeness(old, new) + self.support(old, new);
        most >= least
            && (most - 2.0 * DOMINANCE_PENALTY >= least
                || most - self.dominance_penalty(old, new) >= least)
    }

    /// The score of two blocks of this likeness, if it is at least `least`.
    pub(super) fn score_from(
        &self,
        old: NodeId,
        new: NodeId,
        likeness: f32,
        least: f32,
    ) -> Option<f32> {
        let most = Some(likeness + self.support(old, new)).filter(|&most| most >= least)?;
        Some(most - self.dominance_penalty(old, new)).filter(|&score| score >= least)
    }

    fn dominance_penalty(&self, old: NodeId, new: NodeId) -> f32 {
        let (ours, theirs) = (&self.views.old, &self.views.new);
        let sides = [
            violates_dominance((ours, old), (theirs, new), &self.new_of),
            violates_dominance((theirs, new), (ours, old), &self.old_of),
        ];
        DOMINANCE_PENALTY * (f32::from(sides[0]) + f32::from(sides[1]))
    }

    pub(super) fn confidence(&self, old: NodeId, new: NodeId) -> f32 {
        ((self.score(old, new) - WORTHLESS_SCORE) / (SURE_SCORE - WORTHLESS_SCORE))
            .clamp(0.05, 1.0)
            .powi(2)
    }

    pub(super) fn likeness(&self, old: NodeId, new: NodeId) -> f32 {
        self.likeness_from(old, new, self.views.overlap(old, new))
    }

    #[inline]
    pub(super) fn likeness_from(
        &self,
        old: NodeId,
        new: NodeId,
        (shared, share): (f32, f32),
    ) -> f32 {
        let Some((a, b)) = self.blocks(old, new) else {
            return 1.0;
        };
        let hashes = if a.strict == b.strict {
            STRICT_BONUS
        } else {
            OPCODE_BONUS * f32::from(a.opcode == b.opcode)
        };
        let ways = [self.views.old.next.of(old), self.views.new.next.of(new)]
            .map(|next| next.len().min(3));
        let end = if ways[0] != ways[1] {
            -OTHER_END_PENALTY
        } else if a.test == b.test && a.test != 0 {
            SAME_TEST_BONUS
        } else {
            0.0
        };
        let crosses = self.views.old.is_exceptional[old] != self.views.new.is_exceptional[new];
        share * (SHORT_LIKENESS + shared / (shared + TELLING_WEIGHT)) + hashes + end
            - CLEAN_UP_PENALTY * f32::from(crosses)
    }

    fn support(&self, old: NodeId, new: NodeId) -> f32 {
        let (ours, theirs) = (&self.views.old, &self.views.new);
        self.agreement(ours.next.of(old), theirs.next.of(new))
            + self.agreement(ours.previous.of(old), theirs.previous.of(new))
    }

    fn agreement(&self, ours: &[NodeId], theirs: &[NodeId]) -> f32 {
        match (ours, theirs) {
            ([], []) => BOTH_END_LINK,
            ([], _) | (_, []) => 0.0,
            (&[a], &[x]) => self.link(a, x),
            (&[a, b], &[x, y]) if self.are_paired(a, x) || self.are_paired(b, y) => {
                (self.link(a, x) + self.link(b, y)) / 2.0
            }
            (&[a, b], &[x, y]) => {
                (self.link(a, x) + self.link(b, y)).max(self.link(a, y) + self.link(b, x)) / 2.0
            }
            _ if ours.len().max(theirs.len()) <= MAX_PAIRWISE_DEGREE => {
                let best = |&new: &NodeId| {
                    if ours.iter().any(|&old| self.are_paired(old, new)) {
                        return 1.0;
                    }
                    ours.iter()
                        .map(|&old| self.link(old, new))
                        .fold(f32::MIN, f32::max)
                };
                theirs.iter().map(best).sum::<f32>()
                    / (theirs.len() as f32 * theirs.len().max(ours.len()) as f32).sqrt()
            }
            _ => {
                let (ours, theirs) = (&ours[..ours.len().min(64)], &theirs[..theirs.len().min(64)]);
                let paired = theirs
                    .iter()
                    .filter(|&&new| self.old_of[new].is_some_and(|old| ours.contains(&old)));
                (paired.count() as f32 / theirs.len().max(ours.len()) as f32).sqrt()
            }
        }
    }

    /// How well two nodes stand for each other, given the pairs so far.
    #[inline]
    fn link(&self, old: NodeId, new: NodeId) -> f32 {
        if self.are_paired(old, new) {
            1.0
        } else {
            self.link_of_unpaired(old, new)
        }
    }

    fn link_of_unpaired(&self, old: NodeId, new: NodeId) -> f32 {
        let is_idle = self.is_idle[new] && self.views.old.graph.nodes[old].count == 0.0;
        if is_idle && self.are_free(old, new) {
            return FREE_LINK;
        }
        let share = self.views.overlap(old, new).1;
        if self.are_free(old, new) {
            return FREE_LINK * share;
        }
        // One side may have gained a block in between.
        let touches = |lists: [&Csr<NodeId>; 2], node: NodeId, other: Option<NodeId>| {
            other.is_some_and(|other| {
                lists.iter().any(|list| {
                    list.of(node).len() <= MAX_PAIRWISE_DEGREE && list.of(node).contains(&other)
                })
            })
        };
        let is_near = touches(self.views.old.neighbours(), old, self.old_of[new])
            || touches(self.views.new.neighbours(), new, self.new_of[old]);
        TAKEN_LINK * share + if is_near { NEAR_LINK } else { -FAR_PENALTY }
    }

    /// Like [`link`](Self::link), but looking one step further, to tell a branch's sides apart.
    pub(super) fn lead(&self, old: NodeId, new: NodeId) -> f32 {
        self.link(old, new)
            + LOOKAHEAD * self.agreement(self.views.old.next.of(old), self.views.new.next.of(new))
    }
}

/// Whether `other` lies outside the region that stands for the one `node` is in: that of the nearest
/// pair above it, and the same side of that pair's branch.
fn violates_dominance(
    (ours, node): (&View, NodeId),
    (theirs, other): (&View, NodeId),
    partners: &[Option<NodeId>],
) -> bool {
    let mut below = node;
    for above in ours.dominators.of(node).take(DOMINATOR_STEPS) {
        let Some(anchor) = partners[above] else {
            below = above;
            continue;
        };
        let test = |view: &View, node: NodeId| {
            Some(
                view.graph.nodes[node]
                    .block
                    .filter(|block| block.end == End::Oriented)?
                    .test,
            )
        };
        let crosses = match (ours.next.of(above), theirs.next.of(anchor)) {
            (&[a, b], &[x, y])
                if a != b
                    && x != y
                    && test(ours, above).is_some_and(|it| test(theirs, anchor) == Some(it)) =>
            {
                let is_behind = |side| {
                    side != anchor
                        && theirs.dominators.of(side).next() == Some(anchor)
                        && theirs.dominators.dominates(side, other)
                };
                below == a && is_behind(y) || below == b && is_behind(x)
            }
            _ => false,
        };
        return crosses || !theirs.dominators.dominates(anchor, other);
    }
    false
}
