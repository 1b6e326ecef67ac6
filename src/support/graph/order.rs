//! Depth-first order and reachability, without recursion.

use smallvec::SmallVec;

use crate::support::ids::Id;

/// Puts nodes in reverse postorder: each before its successors, but for the edges that close loops.
pub struct ReversePostorder<N = u32> {
    /// The nodes found so far.
    pub nodes: Vec<N>,
    is_seen: Vec<bool>,
}

impl<N: Id> ReversePostorder<N> {
    pub fn new(nodes: usize) -> Self {
        Self {
            nodes: Vec::with_capacity(nodes),
            is_seen: vec![false; nodes],
        }
    }

    /// Appends what `roots` lead to and no earlier call found. The root or successor that is
    /// visited first comes last.
    pub fn extend<I: Iterator<Item = N>>(
        &mut self,
        roots: impl IntoIterator<Item = N>,
        successors: impl Fn(N) -> I,
    ) {
        let mut is_new = |node: &N| !std::mem::replace(&mut self.is_seen[node.index()], true);
        let first = self.nodes.len();
        let mut stack = Vec::new();
        for root in roots {
            if is_new(&root) {
                stack.push((root, successors(root)));
            }
            while let Some((node, rest)) = stack.last_mut() {
                match rest.find(&mut is_new) {
                    Some(next) => stack.push((next, successors(next))),
                    None => {
                        self.nodes.push(*node);
                        stack.pop();
                    }
                }
            }
        }
        self.nodes[first..].reverse();
    }
}

/// Marks `start`, and all that `next` leads to from there without crossing a marked node.
pub fn flood<N: Id, I: Iterator<Item = N>>(marked: &mut [bool], start: N, next: impl Fn(N) -> I) {
    let mut pending = SmallVec::<[N; 16]>::new();
    pending.push(start);
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut marked[node.index()], true) {
            next(node)
                .filter(|&other| !marked[other.index()])
                .for_each(|other| pending.push(other));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::support::graph::csr::Csr;

    const NODES: u32 = 8;

    fn postorder(graph: &Csr, node: u32, is_seen: &mut [bool], order: &mut Vec<u32>) {
        if !std::mem::replace(&mut is_seen[node as usize], true) {
            for &next in graph.of(node) {
                postorder(graph, next, is_seen, order);
            }
            order.push(node);
        }
    }

    proptest! {
        #![proptest_config(crate::support::seeded::seeded(300))]

        #[test]
        fn the_order_is_that_of_a_recursive_search_reversed(
            edges in prop::collection::vec((0..NODES, 0..NODES), 0..16),
            groups in prop::collection::vec(prop::collection::vec(0..NODES, 0..3), 1..3),
        ) {
            let graph = Csr::grouped(NODES as usize, edges.iter().copied());
            let successors = |node| graph.of(node).iter().copied();
            let mut order = ReversePostorder::new(graph.nodes());
            let (mut is_seen, mut flooded) = ([false; NODES as usize], [false; NODES as usize]);
            let mut expected = Vec::new();
            for roots in groups {
                let mut found = Vec::new();
                for &root in &roots {
                    postorder(&graph, root, &mut is_seen, &mut found);
                    flood(&mut flooded, root, successors);
                }
                expected.extend(found.into_iter().rev());
                order.extend(roots, successors);
            }
            prop_assert_eq!(order.nodes, expected);
            prop_assert_eq!(flooded, is_seen);
        }
    }
}
