//! The field access graph, and the walk that orders its bins.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use petgraph::graph::{NodeIndex, UnGraph};
use petgraph::visit::EdgeRef;

use super::place::{Freedom, Piece};

/// A bin's own heat counts as much as a link to it from this far into the window.
const HEAT_FACTOR: u128 = 8;

/// A node for each bin, with how often it is accessed; an edge joins bins used close together.
pub(super) struct AccessGraph(UnGraph<u64, u64>);

impl AccessGraph {
    /// `edges` holds each pair of bins once.
    pub fn new(
        heat: impl Iterator<Item = u64>,
        edges: impl Iterator<Item = (u32, u32, u64)>,
    ) -> Self {
        let mut graph = UnGraph::default();
        for heat in heat {
            graph.add_node(heat);
        }
        graph.extend_with_edges(edges);
        Self(graph)
    }

    /// The accessed movable bins, each next one the most strongly tied to those before it, per byte.
    ///
    /// A bin's own heat is a tie too. So the walk starts at the hottest bin, and when the bins
    /// around it turn cold it goes on from the hottest that is left: those are the roots.
    pub fn walk(&self, pieces: &[Piece]) -> Vec<usize> {
        let mut ties: Vec<u128> = self
            .0
            .node_weights()
            .map(|&heat| HEAT_FACTOR * u128::from(heat))
            .collect();
        let mut is_open: Vec<bool> = (0..pieces.len())
            .map(|bin| self.is_candidate(pieces, bin))
            .collect();
        let entry = |bin: usize, tie: u128| (per_byte(tie, &pieces[bin]), Reverse(bin));
        let mut queue: BinaryHeap<_> = (0..pieces.len())
            .filter(|&bin| is_open[bin])
            .map(|bin| entry(bin, ties[bin]))
            .collect();
        let mut order = Vec::new();
        let mut fixed = (0..pieces.len()).filter(|&bin| pieces[bin].freedom == Freedom::Fixed);
        loop {
            let placed = fixed.next().or_else(|| {
                let mut best = std::iter::from_fn(|| queue.pop()).map(|(_, Reverse(bin))| bin);
                best.find(|&bin| std::mem::replace(&mut is_open[bin], false))
                    .inspect(|&bin| order.push(bin))
            });
            let Some(placed) = placed else { return order };
            for edge in self
                .0
                .edges(NodeIndex::new(placed))
                .filter(|edge| is_open[edge.target().index()])
            {
                let neighbour = edge.target().index();
                ties[neighbour] += u128::from(*edge.weight());
                queue.push(entry(neighbour, ties[neighbour]));
            }
        }
    }

    /// The same bins by heat per byte alone, which suits code that uses them one at a time.
    pub fn by_heat(&self, pieces: &[Piece]) -> Vec<usize> {
        let mut order: Vec<_> = (0..pieces.len())
            .filter(|&bin| self.is_candidate(pieces, bin))
            .collect();
        order.sort_by_key(|&bin| {
            Reverse(per_byte(self.0[NodeIndex::new(bin)].into(), &pieces[bin]))
        });
        order
    }

    fn is_candidate(&self, pieces: &[Piece], bin: usize) -> bool {
        pieces[bin].freedom == Freedom::Movable && self.0[NodeIndex::new(bin)] > 0
    }
}

/// Bins up to a word long count alike: their order is about use, not about size.
fn per_byte(weight: u128, piece: &Piece) -> u128 {
    (weight << 16) / u128::from(piece.size.max(8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_walk_keeps_a_cluster_together_and_leaves_out_the_cold() {
        let piece = |position: u32| Piece {
            offset: 8 * position,
            size: 8,
            alignment: 8,
            freedom: Freedom::Movable,
            is_hot: true,
        };
        let pieces: Vec<_> = (0..5).map(piece).collect();
        let graph = AccessGraph::new(
            [90, 100, 0, 95, 80].into_iter(),
            [(1, 4, 1200), (0, 3, 1300)].into_iter(),
        );
        assert_eq!(graph.walk(&pieces), [1, 4, 3, 0]);
        assert_eq!(graph.by_heat(&pieces), [1, 3, 0, 4]);
    }
}
