//! Which nodes every way to a node passes, found in one pass: good for heuristics, not for proofs.

use crate::support::graph::csr::Csr;
use crate::support::ids::Id;

/// A search for a common dominator that takes more steps settles for the entry.
const MAX_SEARCH_STEPS: usize = 256;

/// The dominator tree, exact but for irreducible loops and [`MAX_SEARCH_STEPS`]. The entry is node 0.
pub struct ApproximateDominators<N> {
    /// The nodes that can be reached, each after those that dominate it.
    pub order: Vec<N>,
    parent: Vec<N>,
    /// Each node's number in a walk of the tree, and the size of its subtree.
    spans: Vec<(u32, u32)>,
}

impl<N: Id> ApproximateDominators<N> {
    /// `order` is a reverse postorder.
    pub fn new(nodes: usize, order: Vec<N>, predecessors: &Csr<N>) -> Self {
        let mut parent = vec![N::new(0); nodes];
        let mut depth: Vec<Option<u32>> = vec![None; nodes];
        depth[0] = Some(0);
        for &node in order.iter().filter(|&&node| node.index() != 0) {
            let common = |mut a: N, mut b: N| {
                for _ in 0..MAX_SEARCH_STEPS {
                    if a == b {
                        return a;
                    }
                    let deeper = if depth[a.index()] > depth[b.index()] {
                        &mut a
                    } else {
                        &mut b
                    };
                    *deeper = parent[deeper.index()];
                }
                N::new(0)
            };
            let earlier = predecessors
                .of(node)
                .iter()
                .copied()
                .filter(|&from| depth[from.index()].is_some());
            let dominator = earlier.reduce(common).unwrap_or(N::new(0));
            parent[node.index()] = dominator;
            depth[node.index()] = depth[dominator.index()].map(|depth| depth + 1);
        }

        let mut spans = vec![(0, 1); nodes];
        for &node in order.iter().rev().filter(|&&node| node.index() != 0) {
            let size = spans[node.index()].1;
            let siblings = &mut spans[parent[node.index()].index()].1;
            let offset = std::mem::replace(siblings, *siblings + size);
            spans[node.index()].0 = offset;
        }
        for &node in order.iter().filter(|&&node| node.index() != 0) {
            spans[node.index()].0 += spans[parent[node.index()].index()].0;
        }
        Self {
            order,
            parent,
            spans,
        }
    }

    /// The nodes that dominate `node`, the nearest first.
    #[inline]
    pub fn of(&self, mut node: N) -> impl Iterator<Item = N> {
        std::iter::from_fn(move || {
            (node.index() != 0).then(|| {
                node = self.parent[node.index()];
                node
            })
        })
    }

    #[inline]
    pub fn dominates(&self, above: N, below: N) -> bool {
        let (first, size) = self.spans[above.index()];
        (first..first + size).contains(&self.spans[below.index()].0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::support::graph::order::{ReversePostorder, flood};

    const NODES: u32 = 9;

    /// Whether the entry cannot reach `below` without passing `above`.
    fn dominates(graph: &Csr, above: u32, below: u32) -> bool {
        let mut reached = [false; NODES as usize];
        reached[above as usize] = true;
        flood(&mut reached, 0, |node| graph.of(node).iter().copied());
        above == below || !reached[below as usize]
    }

    proptest! {
        #![proptest_config(crate::support::seeded::seeded(300))]

        #[test]
        fn reducible_graphs_agree_with_the_definition(
            edges in prop::collection::vec((0..NODES, 0..NODES), 5..30),
        ) {
            let build = |edges: &[(u32, u32)]| Csr::grouped(NODES as usize, edges.iter().copied());
            let (mut kept, back): (Vec<_>, Vec<_>) = edges.iter().partition(|edge| edge.0 < edge.1);
            let acyclic = build(&kept);
            kept.extend(back.iter().filter(|edge| dominates(&acyclic, edge.1, edge.0)));
            let graph = build(&kept);
            let mut order = ReversePostorder::new(graph.nodes());
            order.extend([0], |node| graph.of(node).iter().copied());
            let tree = ApproximateDominators::new(graph.nodes(), order.nodes, &graph.reversed());
            for &below in &tree.order {
                for &above in &tree.order {
                    let expected = dominates(&graph, above, below);
                    prop_assert_eq!(tree.dominates(above, below), expected);
                    prop_assert_eq!(above == below || tree.of(below).any(|it| it == above), expected);
                }
            }
        }
    }
}
