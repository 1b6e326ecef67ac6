//! Pairs the blocks that a hash singles out on both sides, alone or with the hashes of their
//! neighbours. Each pair then spreads along its edges to neighbours with equal hashes.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::view::{View, Views};
use super::{Level, Matcher};
use crate::profile::stale::graph::NodeId;
use crate::profile::stale::lines::LineMap;

/// Short blocks have equal hashes by chance, so a pair also needs this [score](Matcher::score).
const SEED_SCORE: f32 = 2.5;
const SPREAD_SCORE: f32 = 1.9;
/// Edits move lines, so branches on one line also need this [likeness](Matcher::likeness).
const SAME_LINE_LIKENESS: f32 = 1.2;

impl Matcher<'_> {
    /// Pairs the branches that alone make their test on their line.
    ///
    /// Lines do no more than this here: the copies of inlined code share them, and scoring by them
    /// paired the wrong copies more often than it helped.
    pub(super) fn pair_by_lines(&mut self, lines: &LineMap) {
        let graphs = [self.views.old.graph, self.views.new.graph];
        if !graphs
            .iter()
            .all(|graph| graph.instances[0].body.has_lines())
        {
            return;
        }
        let keyed = [0, 1].map(|side| {
            let key = |node: NodeId| {
                let block = graphs[side].nodes[node].block;
                let block = block.filter(|it| it.last_line != 0 && it.test != 0)?;
                let line = if side == 0 {
                    lines.moved(block.last_line)
                } else {
                    block.last_line
                };
                Some((u64::from(line) << 32 | u64::from(block.test), node))
            };
            graphs[side].ids().filter_map(key).collect()
        });
        for (a, b) in singled_out(&keyed) {
            if self.are_free(a, b)
                && self.is_wanting(b)
                && self.likeness(a, b) >= SAME_LINE_LIKENESS
            {
                self.pair(a, b);
            }
        }
    }

    pub(super) fn pair_at(&mut self, level: Level) {
        let Views { old, new, .. } = self.views;
        let hash = |view: &View, node: NodeId| level.hash(view.graph.nodes[node].block?);
        let keyed = |view: &View, is_free: &dyn Fn(NodeId) -> bool| -> Vec<_> {
            let free = view.non_forwarding().filter(|&n| is_free(n));
            free.filter_map(|n| Some((hash(view, n)?, n))).collect()
        };
        let free = [
            keyed(old, &|n| self.new_of[n].is_none()),
            keyed(new, &|n| self.is_wanting(n)),
        ];
        if free.iter().any(Vec::is_empty) {
            return;
        }
        let in_context = [(old, &free[0]), (new, &free[1])].map(|(view, free)| {
            let key = |&(hash, node): &(u64, NodeId)| {
                (
                    FxBuildHasher.hash_one((hash, view.surroundings[node])),
                    node,
                )
            };
            free.iter().map(key).collect()
        });
        // Between copies of the same code, equal registers are chance.
        let is_sure = |twins: [&[bool]; 2], (a, b): (NodeId, NodeId)| !twins[0][a] && !twins[1][b];
        let placed = singled_out(&in_context)
            .filter(|&pair| is_sure([&old.has_twin_in_context, &new.has_twin_in_context], pair));
        let alone =
            singled_out(&free).filter(|&pair| is_sure([&old.has_twin, &new.has_twin], pair));
        // In address order, so that the pairs before a block count for it.
        let seeds = Vec::from_iter(placed.chain(alone));
        for (a, b) in seeds {
            if self.are_free(a, b) && self.scores(a, b, SEED_SCORE) {
                self.pair(a, b);
            }
        }

        let (mut pending, mut keyed) = (self.pairs(), free);
        while let Some((a, b)) = pending.pop() {
            for (ours, theirs) in old.neighbours().into_iter().zip(new.neighbours()) {
                let (ours, theirs) = (ours.of(a), theirs.of(b));
                if !theirs.iter().any(|&n| self.is_wanting(n))
                    || ours.iter().all(|&n| self.new_of[n].is_some())
                {
                    continue;
                }
                for (keyed, (view, nodes)) in keyed.iter_mut().zip([(old, ours), (new, theirs)]) {
                    keyed.clear();
                    keyed.extend(nodes.iter().filter_map(|&n| Some((hash(view, n)?, n))));
                }
                for (a, b) in singled_out_of_few(&mut keyed) {
                    if self.are_free(a, b) && self.scores(a, b, SPREAD_SCORE) {
                        self.pair(a, b);
                        pending.push((a, b));
                    }
                }
            }
        }
    }
}

/// The pairs of nodes whose key no other node on either side has, in the order of the old ones.
fn singled_out([old, new]: &[Vec<(u64, NodeId)>; 2]) -> impl Iterator<Item = (NodeId, NodeId)> {
    // For each key, how many nodes have it, an old one counting as 2^32; and a new one of them.
    const ONE_EACH: u64 = 1 << 32 | 1;
    let mut keys: FxHashMap<u64, (u64, NodeId)> =
        FxHashMap::with_capacity_and_hasher(new.len(), FxBuildHasher);
    for &(key, node) in new {
        keys.entry(key).or_insert((0, node)).0 += 1;
    }
    let mut shared = old.clone();
    shared.retain(|(key, _)| keys.get_mut(key).map(|it| it.0 += 1 << 32).is_some());
    let pair = move |(key, old)| Some((old, keys.get(&key).filter(|it| it.0 == ONE_EACH)?.1));
    shared.into_iter().filter_map(pair)
}

/// The same in the order of the keys, and without allocating.
fn singled_out_of_few(
    keyed: &mut [Vec<(u64, NodeId)>; 2],
) -> impl Iterator<Item = (NodeId, NodeId)> {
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
