//! Joins loops that run, but that no flow enters, to the function's entry.
//!
//! A circulation may spin in a loop without ever passing the entry, and a layout pass would then
//! take the way into the loop for dead code. Each such island gets one more unit, from an entry to
//! the island and on to an exit, over as few cold edges as possible.

use std::collections::VecDeque;

use super::{Csr, Id, Problem, Solution, flood};

pub fn join<B: Id>(
    problem: &Problem<B>,
    successors: &Csr,
    predecessors: &Csr,
    exits: &[B],
    solution: &mut Solution,
) {
    let source = |edge: u32| problem.edges[edge as usize].0;
    let target = |edge: u32| problem.edges[edge as usize].1;
    let counts = &solution.edges;
    let hot_successors = |block| {
        successors
            .of(block)
            .iter()
            .filter(|&&e| counts[e as usize] > 0)
            .map(|&e| target(e))
    };
    let mut reached = vec![false; problem.blocks.len()];
    for (&(block, _), &count) in problem.entries.iter().zip(&solution.entries) {
        if count > 0 {
            flood(&mut reached, block, hot_successors);
        }
    }
    if solution
        .blocks
        .iter()
        .zip(&reached)
        .all(|(&count, &reached)| reached || count == 0)
    {
        return;
    }

    let entries = problem
        .entries
        .iter()
        .map(|entry| std::slice::from_ref(&entry.0));
    let inward = Paths::new(reached.len(), entries, successors, target, counts);
    let outward = Paths::new(
        reached.len(),
        [exits].into_iter(),
        predecessors,
        source,
        counts,
    );
    let mut units = vec![0; reached.len()];
    // The farthest island comes first, since its path may join those on the way.
    for &island in inward.order.iter().rev() {
        if reached[island.index()] || solution.blocks[island.index()] == 0 {
            continue;
        }
        units[island.index()] = 1;
        let mut way = vec![island];
        while let Some(edge) =
            inward.last_edge[way[way.len() - 1].index()].filter(|&e| !reached[source(e).index()])
        {
            way.push(source(edge));
        }
        way.into_iter()
            .for_each(|block| flood(&mut reached, block, hot_successors));
    }

    let entered = inward.carry(units.clone(), source, &mut solution.edges);
    outward.carry(units, target, &mut solution.edges);
    solution.blocks.fill(0);
    for (&(block, _), count) in problem.entries.iter().zip(&mut solution.entries) {
        *count += entered[block.index()];
        solution.blocks[block.index()] += *count;
    }
    for (&(_, to, _), count) in problem.edges.iter().zip(&solution.edges) {
        solution.blocks[to.index()] += count;
    }
}

/// A forest of the paths from some roots that take the fewest cold edges.
struct Paths<B> {
    /// Parents before their children.
    order: Vec<B>,
    last_edge: Vec<Option<u32>>,
}

impl<B: Id> Paths<B> {
    /// A later group of roots serves only the blocks that no earlier one reaches.
    fn new<'a>(
        blocks: usize,
        root_groups: impl Iterator<Item = &'a [B]>,
        edges: &Csr,
        far_end: impl Fn(u32) -> B,
        counts: &[u64],
    ) -> Self
    where
        B: 'a,
    {
        let mut paths = Self {
            order: Vec::new(),
            last_edge: vec![None; blocks],
        };
        let mut seen = vec![false; blocks];
        for roots in root_groups {
            let mut pending: VecDeque<_> = roots.iter().map(|&root| (root, None)).collect();
            while let Some((block, last_edge)) = pending.pop_front() {
                if std::mem::replace(&mut seen[block.index()], true) {
                    continue;
                }
                paths.order.push(block);
                paths.last_edge[block.index()] = last_edge;
                for &edge in edges.of(block) {
                    let step = (far_end(edge), Some(edge));
                    if counts[edge as usize] > 0 {
                        pending.push_front(step)
                    } else {
                        pending.push_back(step)
                    }
                }
            }
        }
        paths
    }

    /// Moves each block's units to its root, counting them on the edges that they cross.
    fn carry(
        &self,
        mut units: Vec<u64>,
        near_end: impl Fn(u32) -> B,
        counts: &mut [u64],
    ) -> Vec<u64> {
        for &block in self.order.iter().rev() {
            if let Some(edge) = self.last_edge[block.index()] {
                let moved = std::mem::take(&mut units[block.index()]);
                counts[edge as usize] += moved;
                units[near_end(edge).index()] += moved;
            }
        }
        units
    }
}
