//! The two graphs as the matcher sees them: weighted features, and neighbours past empty blocks.

use std::cell::{Cell, RefCell};
use std::hash::BuildHasher;
use std::hint::select_unpredictable;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::vocabulary::Vocabulary;
use crate::profile::hashing::add_neighbour;
use crate::profile::stale::Builds;
use crate::profile::stale::graph::{ENTRY, Graph, NodeId};
use crate::profile::stale::model::{End, FunctionIndex};
use crate::support::graph::approximate_dominators::ApproximateDominators;
use crate::support::graph::csr::Csr;

const MASS_RATIO: f32 = 4.0;

pub struct View<'a> {
    pub graph: &'a Graph<'a>,
    /// Sorted indices into [`Views::weights`].
    pub features: Csr,
    /// The weight of each node's features, and a hash of them.
    pub mass: Vec<f32>,
    pub contents: Vec<u64>,
    /// Hashes of the loose hashes of each node's successors and predecessors.
    pub surroundings: Vec<[u64; 2]>,
    /// Where each node leads if it only passes control on, and otherwise the node itself.
    pub through: Vec<NodeId>,
    /// One for each outgoing edge, in their order.
    pub next: Csr<NodeId>,
    pub previous: Csr<NodeId>,
    pub dominators: ApproximateDominators<NodeId>,
    /// Whether only a side entry, such as a landing pad, leads to each node.
    pub is_exceptional: Vec<bool>,
    /// Whether another node has the same features, and whether one also has neighbours that do.
    pub has_twin: Vec<bool>,
    pub has_twin_in_context: Vec<bool>,
}

pub struct Views<'a> {
    pub old: View<'a>,
    pub new: View<'a>,
    /// A feature weighs more the fewer blocks have it.
    pub weights: Vec<f32>,
    /// Features of callees that no old block names, with how often the old graph reached them:
    /// through a pointer, or never, if they did not run at all.
    pub hidden_calls: Vec<(u32, f64)>,
    /// The weight that two nodes share, for recent pairs: most are asked for many times.
    recent: Vec<Cell<(u64, f32)>>,
    tally: RefCell<Tally>,
}

impl<'a> Views<'a> {
    pub fn new(builds: &Builds, old: &'a Graph<'a>, new: &'a Graph<'a>) -> Self {
        let mut vocabulary = Vocabulary::new(old, new);
        // A callee counts twice: as the pair it is in, and by name, in case the pairing is wrong.
        let [old_names, new_names] = &builds.source_names;
        let old_callee = |f: FunctionIndex| {
            [
                builds.pairing.successor(f).map_or(!f.0, |new| new.0),
                old_names[f],
            ]
        };
        let new_callee = |f: FunctionIndex| [f.0, new_names[f]];
        let old_features = vocabulary.features(old, old_callee);
        let new_features = vocabulary.features(new, new_callee);
        let through_pointers = old.ids().flat_map(|node| {
            let targets = old.calls(node).iter().flat_map(|(_, call)| &call.targets);
            targets.map(move |&(callee, count)| {
                (
                    old_callee(callee),
                    count as f64 * old.instance_of(node).share,
                )
            })
        });
        let never_ran = |&f: &FunctionIndex| builds.never_ran(f);
        let idle = new
            .ids()
            .flat_map(|node| new.calls(node))
            .filter_map(|(_, call)| call.callee.filter(never_ran));
        let hidden_calls = through_pointers
            .chain(idle.map(|callee| (new_callee(callee), 0.0)))
            .flat_map(|(features, count)| {
                features.map(|feature| Some((*vocabulary.indices.get(&feature)?, count)))
            })
            .flatten()
            .collect();
        let nodes = (old.nodes.len() + new.nodes.len()) as f32;
        let weights: Vec<_> = vocabulary
            .uses
            .iter()
            .map(|&uses| (1.0 + nodes / uses as f32).ln())
            .collect();
        Self {
            old: View::new(old, old_features, &weights),
            new: View::new(new, new_features, &weights),
            tally: RefCell::new(Tally {
                counts: vec![0; weights.len()],
                ..Tally::default()
            }),
            weights,
            hidden_calls,
            recent: vec![Cell::new((u64::MAX, 0.0)); (2 * new.nodes.len()).next_power_of_two()],
        }
    }

    /// The weight of the features that two nodes share, and its share of all their features.
    #[inline]
    pub fn overlap(&self, old: NodeId, new: NodeId) -> (f32, f32) {
        let key = u64::from(old.0) << 32 | u64::from(new.0);
        let slot = &self.recent[FxBuildHasher.hash_one(key) as usize & (self.recent.len() - 1)];
        if slot.get().0 != key {
            slot.set((key, self.shared_weight(old, new)));
        }
        self.with_share(old, new, slot.get().1)
    }

    #[inline]
    fn with_share(&self, old: NodeId, new: NodeId, shared: f32) -> (f32, f32) {
        (
            shared,
            (2.0 * shared + 0.5) / (self.old.mass[old] + self.new.mass[new] + 0.5),
        )
    }

    /// As [`overlap`](Self::overlap), for a pair that is unlikely to be asked for again.
    #[inline]
    pub fn overlap_once(&self, old: NodeId, new: NodeId) -> (f32, f32) {
        self.with_share(old, new, self.shared_weight(old, new))
    }

    /// Whether two nodes are near enough in weight to be much alike.
    pub fn are_comparable(&self, old: NodeId, new: NodeId) -> bool {
        let (a, b) = (self.old.mass[old], self.new.mass[new]);
        a.max(b) <= MASS_RATIO * a.min(b)
    }

    fn shared_weight(&self, old: NodeId, new: NodeId) -> f32 {
        if self.old.contents[old] == self.new.contents[new] {
            return self.new.mass[new];
        }
        let mut tally = self.tally.borrow_mut();
        tally.count(new, self.new.features.of(new));
        let mut shared = 0.0;
        for (feature, earlier) in occurrences(self.old.features.of(old)) {
            let weight = self.weights[feature].to_bits();
            // As an integer it is selected without a branch, which would often be mispredicted.
            shared += f32::from_bits(select_unpredictable(
                tally.has_more(feature, earlier),
                weight,
                0,
            ));
        }
        shared
    }
}

/// Each feature of a sorted list, with how often it came before.
#[inline]
fn occurrences(features: &[u32]) -> impl Iterator<Item = (usize, u64)> {
    let (mut last, mut earlier) = (u32::MAX, 0);
    features.iter().map(move |&feature| {
        earlier = select_unpredictable(feature == last, earlier + 1, 0);
        last = feature;
        (feature as usize, earlier)
    })
}

/// How often one node has each feature. Looking that up is faster than merging two lists.
#[derive(Default)]
struct Tally {
    node: Option<NodeId>,
    /// Counted from `zero`, which rises past them all to clear them.
    counts: Vec<u64>,
    zero: u64,
    highest: u64,
}

impl Tally {
    #[inline]
    fn count(&mut self, node: NodeId, features: &[u32]) {
        if self.node.replace(node) != Some(node) {
            self.zero = self.highest;
            self.highest += features.len() as u64;
            for (feature, earlier) in occurrences(features) {
                self.counts[feature] = self.zero + earlier + 1;
            }
        }
    }

    #[inline]
    fn has_more(&self, feature: usize, than: u64) -> bool {
        self.counts[feature] > self.zero + than
    }
}

impl<'a> View<'a> {
    fn new(
        graph: &'a Graph<'a>,
        (features, is_exceptional): (Csr, Vec<bool>),
        weights: &[f32],
    ) -> Self {
        let mass = graph
            .ids()
            .map(|node| features.of(node).iter().map(|&f| weights[f as usize]).sum())
            .collect();
        // Register allocation adds and removes such blocks at will.
        let passes_on = |node: NodeId| match graph.edges_from(node) {
            &[edge]
                if node != ENTRY
                    && features.of(node).is_empty()
                    && graph.end(node) != End::Switch =>
            {
                Some(graph.edges[edge].to)
            }
            _ => None,
        };
        let onward: Vec<_> = graph.ids().map(passes_on).collect();
        let through: Vec<NodeId> = graph
            .ids()
            .map(|node| {
                std::iter::successors(Some(node), |&n| onward[n])
                    .take(12)
                    .find(|&n| onward[n].is_none())
                    .unwrap_or(node)
            })
            .collect();
        let mut next = Csr::with_capacity(graph.nodes.len(), graph.edges.len());
        for node in graph.ids() {
            let is_non_forwarding = through[node] == node;
            let edges = if is_non_forwarding {
                graph.edges_from(node)
            } else {
                &[]
            };
            next.push(edges.iter().map(|&edge| through[graph.edges[edge].to]));
        }
        let incoming = next.reversed();
        let mut previous = Csr::with_capacity(graph.nodes.len(), next.all().len());
        for node in graph.ids() {
            let mut last = None;
            let from = incoming.of(node).iter().copied();
            previous.push(from.filter(|&from| last.replace(from) != Some(from)));
        }
        let mut order = graph.order.clone();
        order.retain(|&node| through[node] == node);
        let contents: Vec<u64> = graph
            .ids()
            .map(|node| FxBuildHasher.hash_one(features.of(node)))
            .collect();
        let loose = |nodes: &[NodeId]| {
            nodes
                .iter()
                .filter_map(|&n| Some(graph.nodes[n].block?.loose))
                .fold(0, add_neighbour)
        };
        let in_context = |node: NodeId| {
            let sum = |lists: &Csr<NodeId>| {
                lists
                    .of(node)
                    .iter()
                    .map(|&n| contents[n])
                    .fold(0, add_neighbour)
            };
            FxBuildHasher.hash_one([contents[node], sum(&next), sum(&previous)])
        };
        Self {
            dominators: ApproximateDominators::new(graph.nodes.len(), order, &previous),
            has_twin: repeated(&contents),
            has_twin_in_context: repeated(&graph.ids().map(in_context).collect::<Vec<_>>()),
            surroundings: graph
                .ids()
                .map(|node| [&next, &previous].map(|lists| loose(lists.of(node))))
                .collect(),
            contents,
            is_exceptional,
            graph,
            features,
            mass,
            through,
            next,
            previous,
        }
    }

    /// The nodes that take part in matching.
    pub fn non_forwarding(&self) -> impl Iterator<Item = NodeId> {
        self.graph.ids().filter(|&node| self.through[node] == node)
    }

    pub fn neighbours(&self) -> [&Csr<NodeId>; 2] {
        [&self.next, &self.previous]
    }
}

/// Whether each key occurs more than once.
fn repeated(keys: &[u64]) -> Vec<bool> {
    let mut firsts = FxHashMap::with_capacity_and_hasher(keys.len(), FxBuildHasher);
    let mut is_repeated = vec![false; keys.len()];
    for (position, &key) in (0u32..).zip(keys) {
        let first = *firsts.entry(key).or_insert(position);
        is_repeated[first as usize] = first != position;
        is_repeated[position as usize] = first != position;
    }
    is_repeated
}
