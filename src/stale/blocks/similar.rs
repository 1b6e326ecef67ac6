//! Pairs the blocks that no hash singles out.
//!
//! The best pair is taken first, and offers its neighbours as candidates with their raised scores.
//! A block with several equally good candidates, as in each copy of an inlined function, waits for
//! that to reach it. If it does not, such blocks are settled from the entry down, so that the
//! branches which lead to a copy say which one it is.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Matcher;
use super::score::FEW;
use super::view::Lists;
use crate::profile::flow::Adjacency;
use crate::stale::around;

/// How many old blocks a new one is compared with, and how many of those with their neighbours.
const CANDIDATES: usize = 48;
const FINALISTS: usize = 6;
/// The second round redoes the pairs that their neighbours have not borne out.
const ROUNDS: usize = 2;

// The least score of a pair, by how it was found.
const GOOD_SCORE: f32 = 1.8;
const FINALIST_SCORE: f32 = 1.2;
const NEIGHBOUR_SCORE: f32 = 1.0;
const LOOKALIKE_SCORE: f32 = 1.1;
/// A pair with less support is made again in the next round.
const SETTLED_SUPPORT: f32 = 1.2;
/// A candidate must beat the next best by this much to be taken out of turn.
const CLEAR_LEAD: f32 = 0.2;
/// Candidates rank lower if they have a good rival, or are paired already.
const RIVAL_PENALTY: f32 = 0.4;
const TAKEN_PENALTY: f32 = 0.15;
/// How many unpaired blocks before or after a pair are offered.
const REACH: usize = 4;

/// Returns, for each new node left unpaired, the old one that it most resembles.
pub(super) fn pair_the_rest(matcher: &mut Matcher) -> Vec<Option<u32>> {
    let finalists = finalists(matcher);
    let mut queue = Queue::default();
    for _ in 0..ROUNDS {
        release_doubtful(matcher, &finalists);
        for (new, candidates) in (0..).zip(&finalists) {
            let clear = best(matcher, candidates, new).filter(|best| {
                best.score >= FINALIST_SCORE && best.score - best.rival >= CLEAR_LEAD
            });
            if let Some(Best { old, score, rival }) = clear {
                queue.push(score - RIVAL_PENALTY * rival, old, new);
            }
        }
        for (old, new) in matcher.pairs() {
            queue.offer_neighbours(matcher, old, new);
        }
        queue.drain(matcher);
        for least in [GOOD_SCORE, FINALIST_SCORE] {
            for &new in &matcher.views.new.dominators.order {
                if let Some(best) =
                    best(matcher, &finalists[new as usize], new).filter(|best| best.score >= least)
                {
                    queue.push(best.score, best.old, new);
                    queue.drain(matcher);
                }
            }
        }
    }
    let lookalike = |(new, candidates): (u32, &Vec<u32>)| {
        let ran = candidates.iter().filter(|&&old| {
            matcher.old_of[new as usize].is_none()
                && matcher.views.old.graph.nodes[old as usize].count > 0.0
        });
        let best = ran
            .map(|&old| (matcher.score(old, new), old))
            .max_by(|a, b| a.0.total_cmp(&b.0))?;
        (best.0 >= LOOKALIKE_SCORE).then_some(best.1)
    };
    (0..).zip(&finalists).map(lookalike).collect()
}

struct Best {
    old: u32,
    score: f32,
    /// The next best score.
    rival: f32,
}

/// The best of the free candidates for `new`; the earlier of equals.
fn best(matcher: &Matcher, candidates: &[u32], new: u32) -> Option<Best> {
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

/// Undoes the early guesses that the pairs made since have not borne out.
fn release_doubtful(matcher: &mut Matcher, finalists: &[Vec<u32>]) {
    let mut pairs = matcher.pairs();
    pairs.retain(|&(old, new)| {
        new != 0
            && !finalists[new as usize].is_empty()
            && matcher.support(old, new) < SETTLED_SUPPORT
    });
    for (old, new) in pairs {
        matcher.new_of[old as usize] = None;
        matcher.old_of[new as usize] = None;
    }
}

/// For each unpaired new node, the most alike of the old nodes that share its rarest features.
fn finalists(matcher: &Matcher) -> Vec<Vec<u32>> {
    let (old, new) = (&matcher.views.old, &matcher.views.new);
    let (owners, features): (Vec<u32>, Vec<u32>) = old
        .solid()
        .flat_map(|node| old.features.of(node).iter().map(move |&f| (node, f)))
        .unzip();
    let index = Adjacency::new(matcher.views.weights.len(), features.iter().copied());
    let mut finalists = vec![Vec::new(); new.graph.nodes.len()];
    // Code mostly keeps its order, so the last pair tells where to look among many lookalikes.
    let mut anchor = (0, 0);
    for node in new.solid() {
        if let Some(old) = matcher.old_of[node as usize] {
            anchor = (old, node);
            continue;
        }
        let expected = anchor.0 + (node - anchor.1);
        let position = owners.partition_point(|&owner| owner < expected) as u32;
        let mut rarest = new.features.of(node).to_vec();
        rarest.dedup();
        rarest.sort_by_key(|&feature| index.of(feature).len());
        let mut candidates = Vec::new();
        for feature in rarest {
            if candidates.len() < CANDIDATES {
                candidates.extend(
                    around(index.of(feature), position, CANDIDATES / 2)
                        .iter()
                        .map(|&at| owners[at as usize]),
                );
            }
        }
        candidates.sort_unstable();
        candidates.dedup();
        let rank = |old: u32| {
            let taken = if matcher.new_of[old as usize].is_some() {
                TAKEN_PENALTY
            } else {
                0.0
            };
            matcher.likeness(old, node)
                - taken
                - 0.05 * old.abs_diff(expected) as f32 / (old.abs_diff(expected) + 50) as f32
        };
        let mut ranked: Vec<_> = candidates.into_iter().map(|old| (rank(old), old)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        finalists[node as usize] = ranked
            .into_iter()
            .take(FINALISTS)
            .map(|(_, old)| old)
            .collect();
    }
    finalists
}

/// Candidate pairs: the best score first, then the earliest blocks.
#[derive(Default)]
struct Queue(BinaryHeap<(i32, Reverse<(u32, u32)>)>);

impl Queue {
    fn push(&mut self, score: f32, old: u32, new: u32) {
        self.0.push(((score * 1000.0) as i32, Reverse((new, old))));
    }

    fn drain(&mut self, matcher: &mut Matcher) {
        while let Some((_, Reverse((new, old)))) = self.0.pop() {
            if matcher.are_free(old, new) {
                matcher.pair(old, new);
                self.offer_neighbours(matcher, old, new);
            }
        }
    }

    fn offer_neighbours(&mut self, matcher: &Matcher, old: u32, new: u32) {
        for (ours, theirs) in matcher
            .views
            .old
            .neighbours()
            .into_iter()
            .zip(matcher.views.new.neighbours())
        {
            let theirs = free_nearby(theirs, new, &matcher.old_of);
            if theirs.is_empty() {
                continue;
            }
            let ours = free_nearby(ours, old, &matcher.new_of);
            for (position, &new) in theirs.iter().enumerate() {
                let middle = position * ours.len() / theirs.len();
                for &old in &ours[middle.saturating_sub(2 * FEW)..ours.len().min(middle + 2 * FEW)]
                {
                    let score = matcher.score(old, new);
                    if score >= NEIGHBOUR_SCORE {
                        self.push(score, old, new);
                    }
                }
            }
        }
    }
}

/// The unpaired neighbours of `node`, and if those are few, the unpaired nodes behind them.
fn free_nearby(neighbours: &Lists, node: u32, partners: &[Option<u32>]) -> Vec<u32> {
    let free = |node: u32| {
        neighbours
            .of(node)
            .iter()
            .copied()
            .filter(|&n| partners[n as usize].is_none())
    };
    let mut nearby: Vec<u32> = free(node).collect();
    let mut passed = 0;
    while passed < nearby.len() && nearby.len() < REACH {
        if neighbours.of(nearby[passed]).len() <= 2 {
            for next in free(nearby[passed]) {
                nearby.extend((!nearby.contains(&next)).then_some(next));
            }
        }
        passed += 1;
    }
    nearby
}
