//! Pairs the blocks that no hash singles out.
//!
//! The best pair is taken first, and offers its neighbours as candidates with their raised scores.
//! A block with several equally good candidates, as in each copy of an inlined function, waits for
//! that to reach it. If it does not, such blocks are settled from the entry down, so that the
//! branches which lead to a copy say which one it is.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::Matcher;
use super::score::MAX_PAIRWISE_DEGREE;
use crate::profile::stale::around;
use crate::profile::stale::graph::NodeId;
use crate::support::graph::csr::Csr;

/// How many old blocks a new one is compared with, and how many of those with their neighbours.
const CANDIDATES: usize = 32;
const FINALISTS: usize = 3;
/// How much less alike than the best a finalist may be.
const FINALIST_MARGIN: f32 = 0.4;

// The least score of a pair, by how it was found.
const OBVIOUS_SCORE: f32 = 1.9;
const FINALIST_SCORE: f32 = 1.2;
const NEIGHBOUR_SCORE: f32 = 1.0;
const LOOKALIKE_SCORE: f32 = 1.1;
/// A candidate must beat the next best by this much to be taken out of turn.
const CLEAR_LEAD: f32 = 0.2;
/// Candidates rank lower if they have a good rival, or are paired already.
const RIVAL_PENALTY: f32 = 0.4;
const TAKEN_PENALTY: f32 = 0.15;
/// So do those far from where they are expected, by half of this at that many blocks.
const DISTANCE_PENALTY: f32 = 0.05;
const FAR_DISTANCE: u32 = 50;
/// How many unpaired blocks before or after a pair are offered.
const REACH: usize = 4;
const WIDE_FAN_OUT: usize = 16;
/// Among more offers than this, the unlike ones are not scored.
const FEW_OFFERS: usize = 4;
const MIN_LIKENESS: f32 = 0.15;

pub(super) type Nodes = SmallVec<[NodeId; REACH + 1]>;

/// Returns, for each new node that was searched for, the old ones that it most resembles.
pub(super) fn pair_the_rest(matcher: &mut Matcher) -> Vec<Nodes> {
    // Searching is dear, so the obvious neighbours go first.
    let mut queue = Queue::default();
    for (old, new) in matcher.pairs() {
        queue.offer_neighbours(matcher, old, new);
    }
    queue.drain(matcher, OBVIOUS_SCORE);
    matcher.mark_idle();
    let finalists = finalists(matcher);
    let mut waiting = Vec::new();
    for &new in &matcher.views.new.dominators.order {
        let best = best(matcher, &finalists[new], new).filter(|best| best.score >= FINALIST_SCORE);
        let Some(Best { old, score, rival }) = best else {
            continue;
        };
        if score - rival >= CLEAR_LEAD {
            queue.push(score - RIVAL_PENALTY * rival, old, new);
        }
        waiting.push(new);
    }
    queue.drain(matcher, 0.0);
    for least in [OBVIOUS_SCORE, FINALIST_SCORE] {
        for &new in &waiting {
            if let Some(best) =
                best(matcher, &finalists[new], new).filter(|best| best.score >= least)
            {
                queue.push(best.score, best.old, new);
                queue.drain(matcher, 0.0);
            }
        }
    }
    finalists
}

/// The best of an unpaired node's finalists that ran, if it is good enough to lend its odds.
pub(super) fn lookalike(matcher: &Matcher, finalists: &[NodeId], new: NodeId) -> Option<NodeId> {
    let ran = finalists
        .iter()
        .filter(|&&old| matcher.views.old.graph.nodes[old].count > 0.0);
    let score = |old| matcher.score_from(old, new, matcher.likeness(old, new), LOOKALIKE_SCORE);
    let alike = ran.filter_map(|&old| Some((score(old)?, old)));
    alike.max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}

struct Best {
    old: NodeId,
    score: f32,
    /// The next best score.
    rival: f32,
}

/// The best of the free candidates for `new`; the earlier of equals.
fn best(matcher: &Matcher, candidates: &[NodeId], new: NodeId) -> Option<Best> {
    let free = candidates.iter().filter(|&&old| matcher.are_free(old, new));
    free.map(|&old| Best {
        old,
        score: matcher.score(old, new),
        rival: 0.0,
    })
    .reduce(|a, b| {
        let (better, worse) = if b.score > a.score { (b, a) } else { (a, b) };
        Best {
            rival: better.rival.max(worse.score),
            ..better
        }
    })
}

/// For each unpaired new node, the most alike of the old nodes that share its rarest features.
fn finalists(matcher: &Matcher) -> Vec<Nodes> {
    let (old, new) = (&matcher.views.old, &matcher.views.new);
    let mut finalists = vec![Nodes::new(); new.graph.nodes.len()];
    if !new.non_forwarding().any(|node| matcher.is_wanting(node)) {
        return finalists;
    }
    let (mut owners, mut starts) = (Vec::with_capacity(old.features.all().len()), Vec::new());
    for node in old.graph.ids() {
        starts.push(owners.len() as u32);
        owners.extend(old.features.of(node).iter().map(|_| node));
    }
    let index: Csr = Csr::positions(
        matcher.views.weights.len(),
        old.features.all().iter().copied(),
    );
    // Code mostly keeps its order, so the last pair tells where to look among many lookalikes.
    let mut anchor = (0, 0);
    let (mut rarest, mut candidates, mut ranked) = (Vec::new(), Vec::new(), Vec::new());
    let mut last_considered_for = vec![None; old.graph.nodes.len()];
    for node in new.non_forwarding() {
        if let Some(old) = matcher.old_of[node] {
            anchor = (old.0, node.0);
            continue;
        }
        if !matcher.is_wanting(node) {
            continue;
        }
        let expected = anchor.0 + (node.0 - anchor.1);
        let position = starts
            .get(expected as usize)
            .map_or(owners.len() as u32, |&start| start);
        rarest.clear();
        rarest.extend(
            new.features
                .of(node)
                .iter()
                .map(|&feature| (index.of(feature).len() as u64) << 32 | u64::from(feature)),
        );
        rarest.dedup();
        rarest.sort_unstable();
        candidates.clear();
        let mut considered = 0;
        for &feature in &rarest {
            if considered >= CANDIDATES {
                break;
            }
            let nearby = around(index.of(feature as u32), position, CANDIDATES / 2);
            considered += nearby.len();
            candidates.extend(nearby.iter().map(|&at| owners[at as usize]).filter(|&old| {
                (last_considered_for[old].replace(node) != Some(node))
                    & matcher.views.are_comparable(old, node)
            }));
        }
        ranked.clear();
        ranked.extend(candidates.iter().map(|&old| {
            let likeness = matcher.likeness_from(old, node, matcher.views.overlap_once(old, node));
            let taken = TAKEN_PENALTY * f32::from(matcher.new_of[old].is_some());
            let distance = old.0.abs_diff(expected);
            (
                likeness
                    - taken
                    - DISTANCE_PENALTY * distance as f32 / (distance + FAR_DISTANCE) as f32,
                old,
            )
        }));
        let best = ranked.iter().fold(f32::MIN, |best, it| best.max(it.0));
        ranked.retain(|candidate| candidate.0 >= best - FINALIST_MARGIN);
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        finalists[node] = ranked
            .iter()
            .take(FINALISTS)
            .map(|candidate| candidate.1)
            .collect();
    }
    finalists
}

#[derive(Default)]
struct Queue {
    /// Candidate pairs: the best score first, then the earliest blocks.
    offers: BinaryHeap<(i32, Reverse<(NodeId, NodeId)>)>,
    /// The new nodes that were offered as one of a crowd, by direction. Once is enough: each
    /// handler of a threaded interpreter is a neighbour of all the others.
    crowded: [FxHashSet<NodeId>; 2],
}

impl Queue {
    fn push(&mut self, score: f32, old: NodeId, new: NodeId) {
        self.offers
            .push(((score * 1000.0) as i32, Reverse((new, old))));
    }

    /// Makes the pairs that score at least this much, and those that they lead to.
    fn drain(&mut self, matcher: &mut Matcher, least: f32) {
        while let Some(&(_, Reverse((new, old)))) = self
            .offers
            .peek()
            .filter(|best| best.0 as f32 >= least * 1000.0)
        {
            self.offers.pop();
            if matcher.are_free(old, new) {
                matcher.pair(old, new);
                self.offer_neighbours(matcher, old, new);
            }
        }
    }

    fn offer_neighbours(&mut self, matcher: &Matcher, old: NodeId, new: NodeId) {
        let (old_lists, new_lists) = (
            matcher.views.old.neighbours(),
            matcher.views.new.neighbours(),
        );
        for (direction, (ours, theirs)) in old_lists.into_iter().zip(new_lists).enumerate() {
            let theirs = free_nearby(theirs, new, |node| matcher.is_wanting(node));
            if theirs.is_empty() {
                continue;
            }
            let ours = free_nearby(ours, old, |node| matcher.new_of[node].is_none());
            for (position, &new) in theirs.iter().enumerate() {
                if theirs.len() > WIDE_FAN_OUT && !self.crowded[direction].insert(new) {
                    continue;
                }
                let middle = position * ours.len() / theirs.len();
                for &old in &ours[middle.saturating_sub(2 * MAX_PAIRWISE_DEGREE)
                    ..ours.len().min(middle + 2 * MAX_PAIRWISE_DEGREE)]
                {
                    let likeness = matcher.likeness(old, new);
                    if likeness < MIN_LIKENESS && ours.len() * theirs.len() > FEW_OFFERS {
                        continue;
                    }
                    if let Some(score) = matcher.score_from(old, new, likeness, NEIGHBOUR_SCORE) {
                        self.push(score, old, new);
                    }
                }
            }
        }
    }
}

/// The unpaired neighbours of `node`, and if those are few, the unpaired nodes behind them.
fn free_nearby(neighbours: &Csr<NodeId>, node: NodeId, is_free: impl Fn(NodeId) -> bool) -> Nodes {
    let free = |node: NodeId| neighbours.of(node).iter().copied().filter(|&n| is_free(n));
    let mut nearby = Nodes::new();
    free(node).for_each(|next| nearby.push(next));
    let mut passed = 0;
    while passed < nearby.len() && nearby.len() < REACH {
        if neighbours.of(nearby[passed]).len() <= 2 {
            for next in free(nearby[passed]) {
                if !nearby.contains(&next) {
                    nearby.push(next);
                }
            }
        }
        passed += 1;
    }
    nearby
}
