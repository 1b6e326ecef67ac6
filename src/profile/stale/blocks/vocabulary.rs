//! Numbers the features of two graphs densely.

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::profile::stale::graph::Graph;
use crate::profile::stale::model::FunctionIndex;
use crate::support::graph::csr::Csr;

pub struct Vocabulary {
    pub indices: FxHashMap<u32, u32>,
    /// How often each index was given out.
    pub uses: Vec<u32>,
    /// If not, clean-up code is left out: it is much of a C++ function, and looks like the rest.
    was_thrown: bool,
}

impl Vocabulary {
    pub fn new(old: &Graph, new: &Graph) -> Self {
        Self {
            indices: FxHashMap::with_capacity_and_hasher(2 * new.nodes.len(), FxBuildHasher),
            uses: Vec::with_capacity(2 * new.nodes.len()),
            was_thrown: old.has_side_entries() || old.ids().any(|node| old.unwound(node) > 0.0),
        }
    }

    /// The features of each node, and whether it is exceptional.
    pub fn features(
        &mut self,
        graph: &Graph,
        of_callee: impl Fn(FunctionIndex) -> [u32; 2],
    ) -> (Csr, Vec<bool>) {
        let mut is_exceptional = vec![true; graph.nodes.len()];
        (graph.order[..graph.ordinary].iter()).for_each(|&node| is_exceptional[node] = false);
        let mut lists = Csr::with_capacity(graph.nodes.len(), 8 * graph.nodes.len());
        for (node, &is_exceptional) in graph.ids().zip(&is_exceptional) {
            let block = graph.nodes[node].block;
            let Some(block) = block.filter(|_| self.was_thrown || !is_exceptional) else {
                lists.push([]);
                continue;
            };
            let list = lists.push_with(|list| {
                list.extend(block.features.iter().map(|&feature| self.index(feature)));
                for (_, call) in graph.calls(node) {
                    list.extend(
                        call.callee
                            .map_or([u32::MAX; 2], &of_callee)
                            .map(|feature| self.index(feature)),
                    );
                }
            });
            list.sort_unstable();
        }
        (lists, is_exceptional)
    }

    #[inline]
    fn index(&mut self, feature: u32) -> u32 {
        let index = *self.indices.entry(feature).or_insert_with(|| {
            self.uses.push(0);
            self.uses.len() as u32 - 1
        });
        self.uses[index as usize] += 1;
        index
    }
}
