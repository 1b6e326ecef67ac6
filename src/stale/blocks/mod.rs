//! Pairs the blocks of two graphs, one to one.
//!
//! The entries are always a pair. Then, level by level, blocks pair up when a hash singles them out
//! on both sides, alone or with the hashes of their neighbours, and each such pair spreads along
//! its edges to neighbours with equal hashes. The rest is left to [`similar`], and the blocks that
//! stay unpaired to [`leftovers`].

mod dominators;
mod leftovers;
mod score;
mod similar;
mod view;

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::Builds;
use super::graph::Graph;
use super::model::{Block, End};
use crate::sorted::distinct;
use view::{View, Views};

/// Short blocks have equal hashes by chance, so a pair also needs this [score](Matcher::score).
const SEED_SCORE: f32 = 2.5;
const SPREAD_SCORE: f32 = 1.9;
/// The score at which a pair that never ran vouches for the blocks behind it.
const IDLE_SCORE: f32 = 2.0;
/// How sure it is that those do not run.
const IDLE_CONFIDENCE: f32 = 0.5;
/// How sure it is that a switch's edges stand for those to the paired blocks.
const SWITCH_CONFIDENCE: f32 = 0.5;
/// How much it says about two branches' edges that they make the same test, that both have a
/// fixed orientation, or that they merely come in this order.
const SAME_TEST_LEAD: f32 = 1.0;
const ORIENTED_LEAD: f32 = 0.3;
const ORDER_LEAD: f32 = 0.1;
/// This weight of features counts as found, since a short callee may leave no trace when inlined.
const DOUBT_MASS: f32 = 0.3;

/// How sure a branch's odds are if its test changed, and if its kind did too.
const OTHER_TEST_CONFIDENCE: f32 = 0.6;
const OTHER_BRANCH_CONFIDENCE: f32 = 0.2;

/// The most that two paired blocks have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Opcodes and operands.
    Strict,
    /// The sequence of opcodes.
    Opcode,
    /// The names of their callees.
    Call,
    /// The set of mnemonics.
    Loose,
    /// Some constants and instructions, or their place among paired blocks.
    Similar,
}

impl Level {
    /// All levels, the strongest first.
    pub const ALL: [Self; 5] = [
        Self::Strict,
        Self::Opcode,
        Self::Call,
        Self::Loose,
        Self::Similar,
    ];

    fn hash(self, block: &Block) -> Option<u64> {
        match self {
            Self::Strict => Some(block.strict),
            Self::Opcode => Some(block.opcode),
            Self::Call => Some(block.call).filter(|&hash| hash != 0),
            Self::Loose => Some(block.loose),
            Self::Similar => None,
        }
    }

    pub(super) fn between(old: &Block, new: &Block) -> Self {
        Self::ALL
            .into_iter()
            .find(|level| {
                level
                    .hash(old)
                    .is_some_and(|hash| level.hash(new) == Some(hash))
            })
            .unwrap_or(Self::Similar)
    }
}

/// What the old graph says about one new node.
pub struct Counterpart {
    pub old: u32,
    /// From 0 to 1. It is 0 for a lookalike that is paired elsewhere, whose count says nothing.
    pub confidence: f32,
    /// For each outgoing edge, the old edge that it stands for. Empty if the old node never ran.
    pub edges: Vec<Option<u32>>,
    /// How sure `edges` is, from 0 to 1.
    pub edge_confidence: f32,
}

pub struct Matching {
    pub counterparts: Vec<Option<Counterpart>>,
    /// For each old node, the level at which its count was carried.
    pub levels: Vec<Option<Level>>,
    /// For each unpaired new node, the count that its features suggest, and how sure that is.
    pub leftovers: Vec<Option<(f64, f32)>>,
    /// For each instance of the old and of the new graph, how much of it was found, from 0 to 1.
    pub found: [Vec<f32>; 2],
}

pub fn match_blocks(builds: &Builds, old: &Graph, new: &Graph) -> Matching {
    let views = Views::new(builds, old, new);
    let mut matcher = Matcher {
        views: &views,
        new_of: vec![None; old.nodes.len()],
        old_of: vec![None; new.nodes.len()],
        is_idle: vec![false; new.nodes.len()],
        was_thrown: old.nodes[1..].iter().any(|node| node.entered > Some(0.0)),
    };
    matcher.pair(0, 0);
    for level in [Level::Strict, Level::Opcode, Level::Call, Level::Loose] {
        matcher.pair_at(level);
        if level == Level::Opcode {
            matcher.mark_idle();
        }
    }
    let lookalikes = similar::pair_the_rest(&mut matcher);
    let counterpart = |new: u32| {
        let (old, confidence) = match matcher.old_of[new as usize] {
            Some(old) if matcher.is_idle[new as usize] => (old, IDLE_CONFIDENCE),
            Some(old) => (old, matcher.confidence(old, new)),
            None => (lookalikes[new as usize]?, 0.0),
        };
        let ran = views.old.graph.nodes[old as usize].count > 0.0;
        let (edges, edge_confidence) = if ran {
            matcher.align_edges(old, new)
        } else {
            (Vec::new(), 0.0)
        };
        Some(Counterpart {
            old,
            confidence,
            edges,
            edge_confidence,
        })
    };
    let level = |node: u32| {
        let solid = views.old.through[node as usize];
        let blocks = old.nodes[solid as usize]
            .block
            .zip(new.nodes[matcher.new_of[solid as usize]? as usize].block);
        Some(blocks.map_or(Level::Similar, |(old, new)| Level::between(old, new)))
    };
    let counterparts: Vec<_> = new.ids().map(counterpart).collect();
    let confidence = |new: u32| {
        counterparts[new as usize]
            .as_ref()
            .map_or(0.0, |it| it.confidence)
    };
    let found = [
        found(&views.old, |node| {
            let ran = old.nodes[node as usize].count > 0.0;
            ran.then(|| matcher.new_of[node as usize].map_or(0.0, confidence))
        }),
        found(&views.new, |node| {
            (!matcher.is_idle[node as usize]).then(|| confidence(node))
        }),
    ];
    Matching {
        levels: old.ids().map(level).collect(),
        leftovers: leftovers::estimates(&matcher),
        counterparts,
        found,
    }
}

/// For each instance, the mean confidence of the nodes that matter, by the weight of their features.
fn found(view: &View, confidence: impl Fn(u32) -> Option<f32>) -> Vec<f32> {
    let mut sums = vec![(DOUBT_MASS, DOUBT_MASS); view.graph.instances.len()];
    for (node, confidence) in view
        .solid()
        .filter_map(|node| Some((node as usize, confidence(node)?)))
    {
        let (found, all) = &mut sums[view.graph.nodes[node].instance];
        *found += view.mass[node] * confidence.sqrt();
        *all += view.mass[node];
    }
    sums.into_iter().map(|(found, all)| found / all).collect()
}

struct Matcher<'a> {
    views: &'a Views<'a>,
    new_of: Vec<Option<u32>>,
    old_of: Vec<Option<u32>>,
    is_idle: Vec<bool>,
    /// Whether an exception ever entered the old graph.
    was_thrown: bool,
}

impl Matcher<'_> {
    fn are_free(&self, old: u32, new: u32) -> bool {
        self.new_of[old as usize].is_none() && self.old_of[new as usize].is_none()
    }

    fn are_paired(&self, old: u32, new: u32) -> bool {
        self.old_of[new as usize] == Some(old)
    }

    fn is_wanting(&self, new: u32) -> bool {
        self.old_of[new as usize].is_none() && !self.is_idle[new as usize]
    }

    fn pair(&mut self, old: u32, new: u32) {
        self.new_of[old as usize] = Some(new);
        self.old_of[new as usize] = Some(old);
    }

    fn pairs(&self) -> Vec<(u32, u32)> {
        (0..)
            .zip(&self.old_of)
            .filter_map(|(new, &old)| Some((old?, new)))
            .collect()
    }

    fn pair_at(&mut self, level: Level) {
        let Views { old, new, .. } = self.views;
        let hash = |view: &View, node: u32| level.hash(view.graph.nodes[node as usize].block?);
        let mut free: [Vec<_>; 2] = [
            old.solid()
                .filter(|&n| self.new_of[n as usize].is_none())
                .filter_map(|n| Some((hash(old, n)?, n)))
                .collect(),
            new.solid()
                .filter(|&n| self.is_wanting(n))
                .filter_map(|n| Some((hash(new, n)?, n)))
                .collect(),
        ];
        if free.iter().any(Vec::is_empty) {
            return;
        }
        let mut in_context = [(old, &free[0]), (new, &free[1])].map(|(view, free)| {
            let key = |&(hash, node): &(u64, u32)| {
                (
                    FxBuildHasher.hash_one((hash, view.surroundings[node as usize])),
                    node,
                )
            };
            free.iter().map(key).collect()
        });
        // Between copies of the same code, equal registers are chance.
        let is_sure = |twins: [&[bool]; 2], (a, b): (u32, u32)| {
            !twins[0][a as usize] && !twins[1][b as usize]
        };
        let placed = singled_out(&mut in_context)
            .filter(|&pair| is_sure([&old.has_twin_in_context, &new.has_twin_in_context], pair));
        let alone =
            singled_out(&mut free).filter(|&pair| is_sure([&old.has_twin, &new.has_twin], pair));
        // In address order, so that the pairs before a block count for it.
        let seeds = distinct(placed).into_iter().chain(distinct(alone));
        for (a, b) in seeds {
            if self.are_free(a, b) && self.score(a, b) >= SEED_SCORE {
                self.pair(a, b);
            }
        }

        let (mut pending, mut keyed) = (self.pairs(), free);
        while let Some((a, b)) = pending.pop() {
            for (ours, theirs) in old.neighbours().into_iter().zip(new.neighbours()) {
                let (ours, theirs) = (ours.of(a), theirs.of(b));
                if !theirs.iter().any(|&n| self.is_wanting(n))
                    || ours.iter().all(|&n| self.new_of[n as usize].is_some())
                {
                    continue;
                }
                for (keyed, (view, nodes)) in keyed.iter_mut().zip([(old, ours), (new, theirs)]) {
                    keyed.clear();
                    keyed.extend(nodes.iter().filter_map(|&n| Some((hash(view, n)?, n))));
                }
                for (a, b) in singled_out(&mut keyed) {
                    if self.are_free(a, b) && self.score(a, b) >= SPREAD_SCORE {
                        self.pair(a, b);
                        pending.push((a, b));
                    }
                }
            }
        }
    }

    /// Marks the new nodes that lie behind a pair which never ran. They are not worth pairing.
    fn mark_idle(&mut self) {
        let (old, new) = (&self.views.old, &self.views.new);
        for &node in &new.dominators.order[1..] {
            if self.is_idle[node as usize] {
                continue;
            }
            let above = new.dominators.of(node).next().unwrap_or(0);
            let is_pad = new.graph.nodes[node as usize].entered.is_some();
            self.is_idle[node as usize] = match self.old_of[node as usize] {
                Some(partner) => {
                    old.graph.nodes[partner as usize].count == 0.0
                        && (self.is_idle[above as usize] || self.score(partner, node) >= IDLE_SCORE)
                }
                None if is_pad => !self.was_thrown,
                None => {
                    self.is_idle[above as usize]
                        || new
                            .previous
                            .of(node)
                            .iter()
                            .all(|&from| self.is_idle[from as usize])
                }
            };
        }
    }

    /// Which old edge each of `new`'s edges stands for, and how sure that is.
    fn align_edges(&self, old: u32, new: u32) -> (Vec<Option<u32>>, f32) {
        let (ours, theirs) = (self.views.old.next.of(old), self.views.new.next.of(new));
        let edges = self.views.old.graph.edges_from(old);
        match (ours, theirs) {
            ([_], [_]) => (vec![Some(edges[0])], 1.0),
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
                    .filter_map(|(&to, &edge)| Some((self.new_of[to as usize]?, edge)))
                    .collect();
                (
                    theirs.iter().map(|to| by_target.remove(to)).collect(),
                    SWITCH_CONFIDENCE,
                )
            }
        }
    }

    /// A block may keep its code but end in a new branch, whose odds are not the old one's.
    fn test_agreement(&self, old: u32, new: u32) -> f32 {
        match self.blocks(old, new) {
            Some((a, b)) if a.test == b.test => 1.0,
            Some((a, b)) if a.end == b.end => OTHER_TEST_CONFIDENCE,
            _ => OTHER_BRANCH_CONFIDENCE,
        }
    }

    /// How far the conditions of two branches suggest that their edges come in the same order.
    fn polarity(&self, old: u32, new: u32) -> f32 {
        match self.blocks(old, new) {
            Some((a, b)) if a.test == b.test && a.end == End::Oriented => SAME_TEST_LEAD,
            Some((a, b)) if a.end == b.end && a.end == End::Oriented => ORIENTED_LEAD,
            _ => ORDER_LEAD,
        }
    }

    fn blocks(&self, old: u32, new: u32) -> Option<(&Block, &Block)> {
        self.views.old.graph.nodes[old as usize]
            .block
            .zip(self.views.new.graph.nodes[new as usize].block)
    }
}

/// The pairs of nodes whose key no other node on either side has.
fn singled_out(keyed: &mut [Vec<(u64, u32)>; 2]) -> impl Iterator<Item = (u32, u32)> {
    keyed
        .iter_mut()
        .for_each(|nodes| nodes.sort_unstable_by_key(|node| node.0));
    let [old, new] = keyed.each_ref().map(|nodes| {
        nodes
            .chunk_by(|a, b| a.0 == b.0)
            .filter(|equal| equal.len() == 1)
            .map(|equal| equal[0])
    });
    let mut old = old.peekable();
    new.filter_map(move |(key, new)| {
        while old.next_if(|old| old.0 < key).is_some() {}
        Some((old.next_if(|old| old.0 == key)?.1, new))
    })
}
