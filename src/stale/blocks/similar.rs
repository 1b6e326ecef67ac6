//! Pairs the blocks that no hash singles out, by what they hold and where they sit.
//!
//! A pair's score adds the likeness of the two blocks to the support of their neighbours. The best
//! pair is taken first, and offers its neighbours as candidates with their raised scores, so that
//! the copies of an inlined function are told apart by the code around them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::view::Lists;
use super::{Level, Matcher};
use crate::profile::flow::Adjacency;
use crate::stale::around;

/// Beyond this many neighbours, as at a switch, they are not compared each with each.
const FEW: usize = 5;
/// How many old blocks a new one is compared with, and how many of those with their neighbours.
const CANDIDATES: usize = 48;
const FINALISTS: usize = 6;
/// The second round redoes the pairs that their neighbours have not borne out.
const ROUNDS: usize = 2;

// Parts of two blocks' likeness.
/// That of equal blocks with no weight; it grows by half a point at `TELLING_WEIGHT`.
const SHORT_LIKENESS: f32 = 0.6;
const TELLING_WEIGHT: f32 = 20.0;
const STRICT_BONUS: f32 = 0.2;
const OPCODE_BONUS: f32 = 0.1;
const SAME_TEST_BONUS: f32 = 0.25;
const OTHER_END_PENALTY: f32 = 0.5;

// What two neighbours add to a pair's support, where two that are a pair add 1.
const BOTH_END_LINK: f32 = 0.5;
const FREE_LINK: f32 = 0.7;
const TAKEN_LINK: f32 = 0.4;
const NEAR_LINK: f32 = 0.3;
const FAR_PENALTY: f32 = 0.1;
const LOOKAHEAD: f32 = 0.4;

// The least score of a pair, by how it was found.
const FINALIST_SCORE: f32 = 1.2;
const NEIGHBOUR_SCORE: f32 = 1.0;
const LOOKALIKE_SCORE: f32 = 1.1;
/// Confidence rises from nothing to 1 between these scores.
const WORTHLESS_SCORE: f32 = 0.5;
const SURE_SCORE: f32 = 3.3;
/// A pair with less support is made again in the next round.
const SETTLED_SUPPORT: f32 = 1.2;
/// Candidates rank lower if they have a good rival, or are paired already.
const RIVAL_PENALTY: f32 = 0.4;
const TAKEN_PENALTY: f32 = 0.15;

impl Matcher<'_> {
    /// About 1 for equal blocks, and 1 more for each direction in which all neighbours agree.
    pub(super) fn score(&self, old: u32, new: u32) -> f32 {
        self.likeness(old, new) + self.support(old, new)
    }

    pub(super) fn confidence(&self, old: u32, new: u32) -> f32 {
        ((self.score(old, new) - WORTHLESS_SCORE) / (SURE_SCORE - WORTHLESS_SCORE))
            .clamp(0.05, 1.0)
            .powi(2)
    }

    fn likeness(&self, old: u32, new: u32) -> f32 {
        let Some((a, b)) = self.blocks(old, new) else {
            return 1.0;
        };
        let (shared, share) = self.views.overlap(old, new);
        let hashes = match Level::between(a, b) {
            Level::Strict => STRICT_BONUS,
            Level::Opcode => OPCODE_BONUS,
            _ => 0.0,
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
        share * (SHORT_LIKENESS + shared / (shared + TELLING_WEIGHT)) + hashes + end
    }

    fn support(&self, old: u32, new: u32) -> f32 {
        let directions = self
            .views
            .old
            .neighbours()
            .into_iter()
            .zip(self.views.new.neighbours());
        directions
            .map(|(ours, theirs)| self.agreement(ours.of(old), theirs.of(new)))
            .sum()
    }

    fn agreement(&self, ours: &[u32], theirs: &[u32]) -> f32 {
        match (ours, theirs) {
            ([], []) => BOTH_END_LINK,
            ([], _) | (_, []) => 0.0,
            (&[a, b], &[x, y]) => {
                (self.link(a, x) + self.link(b, y)).max(self.link(a, y) + self.link(b, x)) / 2.0
            }
            _ if ours.len().max(theirs.len()) <= FEW => {
                let best = |&new: &u32| {
                    ours.iter()
                        .map(|&old| self.link(old, new))
                        .fold(f32::MIN, f32::max)
                };
                theirs.iter().map(best).sum::<f32>()
                    / (theirs.len() as f32 * theirs.len().max(ours.len()) as f32).sqrt()
            }
            _ => {
                let (ours, theirs) = (&ours[..ours.len().min(64)], &theirs[..theirs.len().min(64)]);
                let paired = theirs.iter().filter(|&&new| {
                    self.old_of[new as usize].is_some_and(|old| ours.contains(&old))
                });
                (paired.count() as f32 / theirs.len().max(ours.len()) as f32).sqrt()
            }
        }
    }

    /// How well two nodes stand for each other, given the pairs so far.
    fn link(&self, old: u32, new: u32) -> f32 {
        if self.old_of[new as usize] == Some(old) {
            return 1.0;
        }
        let share = self.views.overlap(old, new).1;
        if self.are_free(old, new) {
            return FREE_LINK * share;
        }
        // One side may have gained a block in between.
        let touches = |lists: [&Lists; 2], node: u32, other: Option<u32>| {
            other.is_some_and(|other| {
                lists
                    .iter()
                    .any(|list| list.of(node).len() <= FEW && list.of(node).contains(&other))
            })
        };
        let is_near = touches(self.views.old.neighbours(), old, self.old_of[new as usize])
            || touches(self.views.new.neighbours(), new, self.new_of[old as usize]);
        TAKEN_LINK * share + if is_near { NEAR_LINK } else { -FAR_PENALTY }
    }

    /// Like [`link`](Self::link), but looking one step further, to tell a branch's sides apart.
    pub(super) fn lead(&self, old: u32, new: u32) -> f32 {
        self.link(old, new)
            + LOOKAHEAD * self.agreement(self.views.old.next.of(old), self.views.new.next.of(new))
    }
}

/// Returns, for each new node left unpaired, the old one that it most resembles.
pub(super) fn pair_the_rest(matcher: &mut Matcher) -> Vec<Option<u32>> {
    let finalists = finalists(matcher);
    let mut queue = Queue::default();
    for _ in 0..ROUNDS {
        release_doubtful(matcher, &finalists);
        for (new, candidates) in (0..).zip(&finalists) {
            let free = candidates.iter().filter(|&&old| matcher.are_free(old, new));
            let mut scored: Vec<_> = free.map(|&old| (matcher.score(old, new), old)).collect();
            scored.sort_by(|a, b| b.0.total_cmp(&a.0));
            // A block with two good candidates waits for its neighbours to decide.
            let doubt = scored
                .get(1)
                .map_or(0.0, |second| RIVAL_PENALTY * second.0.max(0.0));
            for (score, old) in scored
                .into_iter()
                .filter(|scored| scored.0 >= FINALIST_SCORE)
            {
                queue.push(score - doubt, old, new);
            }
        }
        matcher
            .pairs()
            .into_iter()
            .for_each(|(old, new)| queue.offer_neighbours(matcher, old, new));
        while let Some((_, Reverse((new, old)))) = queue.0.pop() {
            if matcher.are_free(old, new) {
                matcher.pair(old, new);
                queue.offer_neighbours(matcher, old, new);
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

/// The unpaired nodes one step from `node`, or two steps over an unpaired one.
fn free_nearby(neighbours: &Lists, node: u32, partners: &[Option<u32>]) -> Vec<u32> {
    let free = |node: u32| {
        neighbours
            .of(node)
            .iter()
            .copied()
            .filter(|&n| partners[n as usize].is_none())
    };
    let mut nearby: Vec<u32> = free(node).collect();
    if nearby.len() <= 2 {
        nearby.extend(
            free(node)
                .filter(|&n| neighbours.of(n).len() <= 2)
                .flat_map(free),
        );
        nearby.sort_unstable();
        nearby.dedup();
    }
    nearby
}
