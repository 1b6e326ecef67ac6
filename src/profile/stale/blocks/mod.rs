//! Pairs the blocks of two graphs, one to one.
//!
//! The entries are always a pair. Then come the blocks with equal hashes ([`hashed`]), and those
//! that are only alike ([`similar`]). [`leftovers`] estimates the counts of those that stay unpaired.
//!
//! The weights in these files were set by hand and then varied one at a time, for the best sum of
//! edge and function overlap on the tuning pairs of `docs/stale-profiles.md`.

mod calls;
mod cases;
mod edges;
mod hashed;
mod leftovers;
mod score;
mod similar;
mod throws;
mod view;
mod vocabulary;

use serde::Serialize;
use smallvec::SmallVec;

use super::Builds;
use super::graph::{ENTRY, EdgeId, Graph, NodeId};
use super::model::Block;
use crate::support::ids::Id;
pub use throws::Throw;
use view::{View, Views};

/// The score at which a pair that never ran vouches for the blocks behind it.
const IDLE_SCORE: f32 = 2.0;
/// How sure it is that those do not run.
const IDLE_CONFIDENCE: f32 = 0.5;
/// The least confidence of two arms for the same case.
const CERTAIN_CONFIDENCE: f32 = 0.5;
/// This weight of features counts as found, since a short callee may leave no trace when inlined.
const DOUBT_MASS: f32 = 0.3;
const TRACELESS_MASS: f32 = 1.5;

/// The most that two paired blocks have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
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

type OldEdges = SmallVec<[Option<EdgeId>; 2]>;

/// What the old graph says about one new node.
pub struct Counterpart {
    pub old: NodeId,
    /// From 0 to 1. It is 0 for a lookalike that is paired elsewhere, whose count says nothing.
    pub confidence: f32,
    /// For each outgoing edge, the old edge that it stands for. Empty if the old node never ran.
    pub edges: OldEdges,
    /// How sure `edges` is, from 0 to 1.
    pub edge_confidence: f32,
}

pub struct Matching {
    pub counterparts: Vec<Option<Counterpart>>,
    /// For each old node, the new one that it is paired with.
    pub new_of: Vec<Option<NodeId>>,
    pub throws: Vec<Throw>,
    /// For each old node, the level at which its count was carried.
    pub levels: Vec<Option<Level>>,
    /// For each unpaired new node, the count that its features suggest, and how sure that is.
    pub leftovers: Vec<Option<(f64, f32)>>,
}

/// Gives `None` unless `accepts` is content with how much was found, from 0 to 1, of each instance
/// of the old and of the new graph, and with the calls that only one side makes.
pub fn match_blocks(
    builds: &Builds,
    old: &Graph,
    new: &Graph,
    accepts: impl FnOnce([Vec<f32>; 2], [Vec<(usize, usize)>; 2]) -> bool,
) -> Option<Matching> {
    let views = Views::new(builds, old, new);
    let mut matcher = Matcher {
        views: &views,
        new_of: vec![None; old.nodes.len()],
        old_of: vec![None; new.nodes.len()],
        is_certain: vec![false; new.nodes.len()],
        is_idle: views.new.is_exceptional.clone(),
    };
    matcher.pair(ENTRY, ENTRY);
    matcher.pair_by_lines(&builds.lines);
    let mut finalists = matcher.pair_all();
    let mut throws = matcher.place_throws(builds);
    if old.has_side_entries() || throws.iter().any(|throw| throw.pad.is_some()) {
        matcher.enter_pads(&throws);
        finalists = matcher.pair_all();
        throws = matcher.place_throws(builds);
        matcher.add_side_entries(&mut throws);
    }
    let confidence = |new: NodeId| match matcher.old_of[new] {
        Some(_) if matcher.is_idle[new] => IDLE_CONFIDENCE,
        Some(old) if matcher.is_certain[new] => {
            matcher.confidence(old, new).max(CERTAIN_CONFIDENCE)
        }
        Some(old) => matcher.confidence(old, new),
        None => 0.0,
    };
    let confidences: Vec<f32> = new.ids().map(confidence).collect();
    let confidence = |new: NodeId| confidences[new];
    let found = [
        found(&views.old, |node| {
            let ran = old.nodes[node].count > 0.0;
            ran.then(|| matcher.new_of[node].map_or(0.0, confidence))
        }),
        found(&views.new, |node| {
            (!matcher.is_idle[node]).then(|| confidence(node))
        }),
    ];
    if !accepts(found, matcher.one_sided_calls(builds)) {
        return None;
    }

    let counterpart = |new: NodeId| {
        let old =
            matcher.old_of[new].or_else(|| similar::lookalike(&matcher, &finalists[new], new))?;
        let ran = views.old.graph.nodes[old].count > 0.0;
        let (edges, edge_confidence) = if ran {
            matcher.align_edges(old, new)
        } else {
            (OldEdges::new(), 0.0)
        };
        Some(Counterpart {
            old,
            confidence: confidence(new),
            edges,
            edge_confidence,
        })
    };
    let level = |node: NodeId| {
        let holder = views.old.through[node];
        let blocks = old.nodes[holder]
            .block
            .zip(new.nodes[matcher.new_of[holder]?].block);
        Some(blocks.map_or(Level::Similar, |(old, new)| Level::between(old, new)))
    };
    Some(Matching {
        levels: old.ids().map(level).collect(),
        leftovers: leftovers::estimates(&matcher),
        counterparts: new.ids().map(counterpart).collect(),
        new_of: old
            .ids()
            .map(|node| matcher.new_of[views.old.through[node]])
            .collect(),
        throws,
    })
}

/// For each instance, the mean confidence of the nodes that matter, by the weight of their features.
fn found(view: &View, confidence: impl Fn(NodeId) -> Option<f32>) -> Vec<f32> {
    let mut sums = vec![(DOUBT_MASS, DOUBT_MASS); view.graph.instances.len()];
    for (node, confidence) in view
        .non_forwarding()
        .filter_map(|node| Some((node, confidence(node)?)))
    {
        let (found, all) = &mut sums[view.graph.nodes[node].instance];
        *found += view.mass[node] * confidence.sqrt();
        *all += view.mass[node];
    }
    // Only a callee with next to nothing in it may have left no trace at all.
    let share = |(found, all): (f32, f32)| {
        if found > DOUBT_MASS || all < TRACELESS_MASS {
            found / all
        } else {
            0.0
        }
    };
    sums.into_iter().map(share).collect()
}

struct Matcher<'a> {
    views: &'a Views<'a>,
    new_of: Vec<Option<NodeId>>,
    old_of: Vec<Option<NodeId>>,
    /// For each new node, whether it is thought never to run.
    is_idle: Vec<bool>,
    /// For each new node, whether its pair rests on more than its own score.
    is_certain: Vec<bool>,
}

impl Matcher<'_> {
    /// Pairs what it can of the nodes that are not idle, and returns their finalists.
    fn pair_all(&mut self) -> Vec<similar::Nodes> {
        for level in [Level::Strict, Level::Opcode, Level::Call, Level::Loose] {
            self.pair_at(level);
            if level == Level::Opcode {
                self.mark_idle();
                self.pair_cases();
            }
        }
        similar::pair_the_rest(self)
    }

    fn are_free(&self, old: NodeId, new: NodeId) -> bool {
        self.new_of[old].is_none() && self.old_of[new].is_none()
    }

    fn are_paired(&self, old: NodeId, new: NodeId) -> bool {
        self.old_of[new] == Some(old)
    }

    fn is_wanting(&self, new: NodeId) -> bool {
        self.old_of[new].is_none() && !self.is_idle[new]
    }

    fn pair(&mut self, old: NodeId, new: NodeId) {
        self.new_of[old] = Some(new);
        self.old_of[new] = Some(old);
    }

    fn pairs(&self) -> Vec<(NodeId, NodeId)> {
        NodeId::zip(&self.old_of)
            .filter_map(|(new, &old)| Some((old?, new)))
            .collect()
    }

    /// Marks the new nodes that lie behind a pair which never ran. They are not worth pairing.
    fn mark_idle(&mut self) {
        let (old, new) = (&self.views.old, &self.views.new);
        for &node in &new.dominators.order[1..] {
            if self.is_idle[node] || new.is_exceptional[node] {
                continue;
            }
            let above = new.dominators.of(node).next().unwrap_or(ENTRY);
            self.is_idle[node] = match self.old_of[node] {
                Some(partner) => {
                    old.graph.nodes[partner].count == 0.0
                        && (self.is_idle[above] || self.scores(partner, node, IDLE_SCORE))
                }
                None => {
                    self.is_idle[above]
                        || new.previous.of(node).iter().all(|&from| self.is_idle[from])
                }
            };
        }
    }

    fn blocks(&self, old: NodeId, new: NodeId) -> Option<(&Block, &Block)> {
        self.views.old.graph.nodes[old]
            .block
            .zip(self.views.new.graph.nodes[new].block)
    }
}
