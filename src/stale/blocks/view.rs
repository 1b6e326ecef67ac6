//! The two graphs as the matcher sees them: weighted features, and neighbours past empty blocks.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use xxhash_rust::xxh3::xxh3_64;

use super::dominators::Dominators;
use crate::hashing::add_neighbour;
use crate::stale::Builds;
use crate::stale::graph::{Graph, Node};
use crate::stale::model::{End, FunctionIndex};

/// A list for each node.
#[derive(Default)]
pub struct Lists {
    ends: Vec<u32>,
    items: Vec<u32>,
}

impl Lists {
    fn push(&mut self, items: impl IntoIterator<Item = u32>) -> &mut [u32] {
        let start = self.items.len();
        self.items.extend(items);
        self.ends.push(self.items.len() as u32);
        &mut self.items[start..]
    }

    pub fn of(&self, node: u32) -> &[u32] {
        let start = node
            .checked_sub(1)
            .map_or(0, |before| self.ends[before as usize]);
        &self.items[start as usize..self.ends[node as usize] as usize]
    }
}

pub struct View<'a> {
    pub graph: &'a Graph<'a>,
    /// Sorted indices into [`Views::weights`].
    pub features: Lists,
    pub mass: Vec<f32>,
    /// Where each node leads if it only passes control on, and otherwise the node itself.
    pub through: Vec<u32>,
    /// One for each outgoing edge, in their order.
    pub next: Lists,
    pub previous: Lists,
    pub dominators: Dominators,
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
}

impl<'a> Views<'a> {
    pub fn new(builds: &Builds, old: &'a Graph, new: &'a Graph) -> Self {
        let mut vocabulary = Vocabulary::default();
        // A callee counts twice: as the pair it is in, and by name, in case the pairing is wrong.
        let name = |name: &str| xxh3_64(crate::hashing::source_name(name).as_bytes()) as u32;
        let old_callee = |f| {
            [
                builds.pairing.successor(f).unwrap_or(!f),
                name(&builds.old[f as usize].stable_name),
            ]
        };
        let new_callee = |f| [f, name(&builds.new[f as usize].stable_name)];
        let old_features = vocabulary.features(old, old_callee);
        let new_features = vocabulary.features(new, new_callee);
        let through_pointers = old.nodes.iter().flat_map(|node| {
            let targets = node.calls.iter().flat_map(|(_, call)| &call.targets);
            targets.map(|&(callee, count)| {
                (
                    old_callee(callee),
                    count as f64 * old.instances[node.instance].share,
                )
            })
        });
        let never_ran = |&f: &FunctionIndex| {
            builds.pairing.old_of[f as usize]
                .is_some_and(|old| builds.old[old as usize].body.is_none())
        };
        let idle = new
            .nodes
            .iter()
            .flat_map(|node| &node.calls)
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
            weights,
            hidden_calls,
        }
    }

    /// The weight of the features that two nodes share, and its share of all their features.
    pub fn overlap(&self, old: u32, new: u32) -> (f32, f32) {
        let (a, b) = (self.old.features.of(old), self.new.features.of(new));
        let (mut i, mut j, mut shared) = (0, 0, 0.0);
        while let (Some(&x), Some(&y)) = (a.get(i), b.get(j)) {
            if x == y {
                shared += self.weights[x as usize];
            }
            i += usize::from(x <= y);
            j += usize::from(y <= x);
        }
        (
            shared,
            (2.0 * shared + 0.5)
                / (self.old.mass[old as usize] + self.new.mass[new as usize] + 0.5),
        )
    }
}

#[derive(Default)]
struct Vocabulary {
    indices: FxHashMap<u32, u32>,
    uses: Vec<u32>,
}

impl Vocabulary {
    fn features(&mut self, graph: &Graph, of_callee: impl Fn(FunctionIndex) -> [u32; 2]) -> Lists {
        let mut lists = Lists::default();
        for Node { block, calls, .. } in &graph.nodes {
            let own = block
                .iter()
                .flat_map(|block| block.features.iter().copied());
            let callees = calls
                .iter()
                .flat_map(|(_, call)| call.callee.map_or([u32::MAX; 2], &of_callee));
            lists
                .push(own.chain(callees).map(|feature| self.index(feature)))
                .sort_unstable();
        }
        lists
    }

    fn index(&mut self, feature: u32) -> u32 {
        let index = *self
            .indices
            .entry(feature)
            .or_insert(self.uses.len() as u32);
        self.uses.resize(self.indices.len(), 0);
        self.uses[index as usize] += 1;
        index
    }
}

impl<'a> View<'a> {
    fn new(graph: &'a Graph, features: Lists, weights: &[f32]) -> Self {
        let mass = graph
            .ids()
            .map(|node| features.of(node).iter().map(|&f| weights[f as usize]).sum())
            .collect();
        // Register allocation adds and removes such blocks at will.
        let passes_on = |node: u32| match graph.edges_from(node) {
            &[edge]
                if node != 0 && features.of(node).is_empty() && graph.end(node) != End::Switch =>
            {
                Some(graph.edges[edge as usize].to)
            }
            _ => None,
        };
        let through: Vec<u32> = graph
            .ids()
            .map(|node| {
                std::iter::successors(Some(node), |&n| passes_on(n))
                    .take(12)
                    .find(|&n| passes_on(n).is_none())
                    .unwrap_or(node)
            })
            .collect();
        let mut next = Lists::default();
        let mut incoming = Vec::new();
        for node in graph.ids() {
            let targets = graph
                .successors(node)
                .filter(|_| through[node as usize] == node);
            incoming.extend(
                next.push(targets.map(|to| through[to as usize]))
                    .iter()
                    .map(|&to| (to, node)),
            );
        }
        incoming.sort_unstable();
        incoming.dedup();
        let mut previous = Lists::default();
        let mut incoming = incoming.into_iter().peekable();
        for node in graph.ids() {
            previous.push(std::iter::from_fn(|| {
                Some(incoming.next_if(|edge| edge.0 == node)?.1)
            }));
        }
        let mut order = graph.reverse_postorder();
        order.retain(|&node| through[node as usize] == node);
        let contents: Vec<u64> = graph
            .ids()
            .map(|node| FxBuildHasher.hash_one(features.of(node)))
            .collect();
        let in_context = |node: u32| {
            let sum = |lists: &Lists| {
                lists
                    .of(node)
                    .iter()
                    .map(|&n| contents[n as usize])
                    .fold(0, add_neighbour)
            };
            FxBuildHasher.hash_one([contents[node as usize], sum(&next), sum(&previous)])
        };
        Self {
            dominators: Dominators::new(graph.nodes.len(), order, &previous),
            has_twin: repeated(&contents),
            has_twin_in_context: repeated(&graph.ids().map(in_context).collect::<Vec<_>>()),
            graph,
            features,
            mass,
            through,
            next,
            previous,
        }
    }

    /// The nodes that take part in matching.
    pub fn solid(&self) -> impl Iterator<Item = u32> {
        self.graph
            .ids()
            .filter(|&node| self.through[node as usize] == node)
    }

    pub fn neighbours(&self) -> [&Lists; 2] {
        [&self.next, &self.previous]
    }
}

/// Whether each key occurs more than once.
fn repeated(keys: &[u64]) -> Vec<bool> {
    let mut seen = FxHashMap::with_capacity_and_hasher(keys.len(), FxBuildHasher);
    for key in keys {
        seen.entry(key)
            .and_modify(|again| *again = true)
            .or_insert(false);
    }
    keys.iter().map(|key| seen[key]).collect()
}
