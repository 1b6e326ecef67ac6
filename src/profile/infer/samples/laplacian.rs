//! Finds the potentials in a network of resistors, by eliminating one node at a time.
//!
//! Removing a node joins each pair of its neighbours. Control-flow graphs are nearly series-parallel,
//! so taking the node of least degree first adds few links, and a solve takes linear time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::support::graph::csr::Csr;

/// The neighbours of a node of higher degree are not joined. That keeps the cost linear on any graph,
/// and makes the solution too small a step rather than the exact one.
const MAX_JOINED: usize = 24;
/// Holds a part of the network that has no way to the ground.
const LEAK: f64 = 1e-12;

/// The order of elimination, which serves for any conductances.
pub(super) struct Laplacian {
    order: Vec<u32>,
    /// For each step, the neighbours that are left, each with its link.
    neighbours: Csr<(u32, u32)>,
    /// The link between each pair of those, step by step.
    joins: Vec<u32>,
    /// The link of each arc. A node's own number is that of its link to the ground.
    arc_links: Vec<u32>,
    links: usize,
}

struct Network {
    links: FxHashMap<(u32, u32), u32>,
    /// Includes the nodes that are gone.
    neighbours: Vec<SmallVec<[(u32, u32); 3]>>,
    degrees: Vec<u32>,
}

impl Network {
    fn link(&mut self, a: u32, b: u32) -> u32 {
        let next = (self.neighbours.len() + self.links.len()) as u32;
        *self.links.entry((a.min(b), a.max(b))).or_insert_with(|| {
            for (node, other) in [(a, b), (b, a)] {
                self.neighbours[node as usize].push((other, next));
                self.degrees[node as usize] += 1;
            }
            next
        })
    }
}

impl Laplacian {
    /// `None` is the ground. No arc may join a node to itself.
    pub fn new(nodes: usize, arcs: impl Iterator<Item = (Option<u32>, Option<u32>)>) -> Self {
        let links = FxHashMap::with_capacity_and_hasher(2 * nodes, Default::default());
        let mut network = Network {
            links,
            neighbours: vec![SmallVec::new(); nodes],
            degrees: vec![0; nodes],
        };
        let arc_links = Vec::from_iter(arcs.map(|ends| match ends {
            (Some(a), Some(b)) => network.link(a, b),
            (a, b) => a.or(b).unwrap_or(0),
        }));
        let by_degree = network.degrees.iter().copied().zip(0u32..);
        let mut queue = BinaryHeap::from_iter(by_degree.map(Reverse));
        let (mut order, mut neighbours, mut joins, mut is_gone) =
            (Vec::new(), Csr::default(), Vec::new(), vec![false; nodes]);
        while let Some(Reverse((degree, node))) = queue.pop() {
            if degree != network.degrees[node as usize]
                || std::mem::replace(&mut is_gone[node as usize], true)
            {
                continue;
            }
            order.push(node);
            let all = std::mem::take(&mut network.neighbours[node as usize]);
            let left: &[(u32, u32)] =
                neighbours.push(all.into_iter().filter(|it| !is_gone[it.0 as usize]));
            let degrees = left.iter().map(|it| network.degrees[it.0 as usize]);
            let before = SmallVec::<[u32; 4]>::from_iter(degrees);
            for (position, &(a, _)) in left.iter().enumerate() {
                network.degrees[a as usize] -= 1;
                if left.len() <= MAX_JOINED {
                    joins.extend(left[..position].iter().map(|&(b, _)| network.link(a, b)));
                }
            }
            for (&(other, _), before) in left.iter().zip(before) {
                let degree = network.degrees[other as usize];
                queue.extend((degree != before).then_some(Reverse((degree, other))));
            }
        }
        Self {
            order,
            neighbours,
            joins,
            arc_links,
            links: nodes + network.links.len(),
        }
    }

    /// Turns the current that is fed into each node into its potential.
    pub fn solve(&self, arc_conductances: &[f64], values: &mut [f64]) {
        let mut conductances = vec![0.0; self.links];
        for (&link, value) in self.arc_links.iter().zip(arc_conductances) {
            conductances[link as usize] += value;
        }
        let mut joins = self.joins.iter();
        for (step, &node) in (0..).zip(&self.order) {
            let (node, neighbours) = (node as usize, self.neighbours.of(step));
            let ground = conductances[node] + LEAK;
            let links = neighbours.iter().map(|it| conductances[it.1 as usize]);
            let total = ground + links.sum::<f64>();
            for (position, &(other, link)) in neighbours.iter().enumerate() {
                let (other, own) = (other as usize, conductances[link as usize]);
                let share = own / total;
                values[other] += share * values[node];
                if neighbours.len() <= MAX_JOINED {
                    conductances[other] += share * ground;
                    for (earlier, &join) in neighbours[..position].iter().zip(&mut joins) {
                        conductances[join as usize] += share * conductances[earlier.1 as usize];
                    }
                } else {
                    conductances[other] += share * (total - own);
                }
            }
            conductances[node] = total;
        }
        for (step, &node) in self.order.iter().enumerate().rev() {
            let neighbours = self.neighbours.of(step as u32).iter();
            let pulls = neighbours.map(|it| conductances[it.1 as usize] * values[it.0 as usize]);
            values[node as usize] =
                (values[node as usize] + pulls.sum::<f64>()) / conductances[node as usize];
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::support::seeded::seeded(64))]

        #[test]
        fn the_potentials_drive_the_currents_that_were_fed_in(
            links in prop::collection::vec((0u32..12, 1u32..12, 0.01f64..100.0), 0..40),
            fed in prop::collection::vec(-10f64..10.0, 12),
        ) {
            let chain = (0..12).map(|node: u32| (node.checked_sub(1), Some(node), 1.0));
            let arcs = Vec::from_iter(links.iter().map(|&(a, step, value)| (Some(a), Some((a + step) % 12), value)).chain(chain));
            let mut potentials = fed.clone();
            Laplacian::new(12, arcs.iter().map(|arc| (arc.0, arc.1))).solve(&Vec::from_iter(arcs.iter().map(|arc| arc.2)), &mut potentials);
            let potential = |node: Option<u32>| node.map_or(0.0, |node| potentials[node as usize]);
            for (node, fed) in (0..).zip(fed) {
                let sign = |arc: &(Option<u32>, Option<u32>, f64)| f64::from(arc.0 == Some(node)) - f64::from(arc.1 == Some(node));
                let driven: f64 = arcs.iter().map(|arc| sign(arc) * arc.2 * (potential(arc.0) - potential(arc.1))).sum();
                prop_assert!((driven - fed).abs() < 1e-6, "{driven} against {fed}");
            }
        }
    }
}
