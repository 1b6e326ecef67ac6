//! Moves the last surpluses of a huge graph, giving up on the very cheapest result.
//!
//! They are far from the deficits, which are many and small, so a path for each would be
//! quadratic. A round grows one forest of cheap paths from all surpluses, and sends down each
//! branch at once what the deficits on it can take.

use std::cmp::Reverse;

use super::Solver;

/// After this many rounds, the surpluses are gathered before each.
const PLAIN_ROUNDS: usize = 32;

/// Which way the moves of a forest lead. A move and its opposite differ in this bit.
#[derive(Clone, Copy)]
enum Way {
    FromRoots = 0,
    ToRoots = 1,
}

impl Solver<'_> {
    /// Gives the number of rounds.
    pub(super) fn move_in_bulk(&mut self, mut sources: Vec<u32>) -> usize {
        let mut rounds = 0;
        while !sources.is_empty() {
            rounds += 1;
            if rounds > PLAIN_ROUNDS {
                sources = self.gather();
            }
            let order = self.grow_forest(&sources, Way::FromRoots);
            let branches = &order[sources.len()..];
            let mut wanted: Vec<i128> = self.surplus.iter().map(|&it| (-it).max(0)).collect();
            for &node in branches.iter().rev() {
                let (from, _, room) = self.whole_move(self.reached_by[node as usize]);
                wanted[node as usize] = wanted[node as usize].min(room.into());
                wanted[from as usize] += wanted[node as usize];
            }
            for &node in branches {
                let step = self.reached_by[node as usize];
                let from = self.whole_move(step).0 as usize;
                let amount = wanted[node as usize].min(self.surplus[from].max(0));
                self.send(step, amount as u64);
                self.surplus[from] -= amount;
                self.surplus[node as usize] += amount;
            }
            sources.retain(|&source| self.surplus[source as usize] > 0);
        }
        rounds
    }

    /// Piles each surplus on its nearest deficit, and gives the new sources. Those that must all
    /// pass one hub would otherwise take a round each.
    fn gather(&mut self) -> Vec<u32> {
        let deficits = self.nodes_where(|surplus| surplus < 0);
        let order = self.grow_forest(&deficits, Way::ToRoots);
        for &node in order[deficits.len()..].iter().rev() {
            let step = self.reached_by[node as usize];
            let (_, to, room) = self.whole_move(step);
            let amount = self.surplus[node as usize].min(room.into());
            self.send(step, amount as u64);
            self.surplus[node as usize] -= amount;
            self.surplus[to as usize] += amount;
        }
        self.sources()
    }

    /// The ends of a move, and how much can take it at any cost.
    fn whole_move(&self, step: u32) -> (u32, u32, u64) {
        let (arc, flow) = (self.arcs[step as usize / 2], self.flow[step as usize / 2]);
        match step % 2 {
            0 => (arc.from, arc.to, u64::MAX - flow),
            _ => (arc.to, arc.from, flow),
        }
    }

    /// The roots, and then the nodes that moves join them with, the nearest first.
    fn grow_forest(&mut self, roots: &[u32], way: Way) -> Vec<u32> {
        let mut order = Vec::with_capacity(self.surplus.len());
        for &root in roots {
            self.distance[root as usize] = 0;
            self.frontier.push(Reverse((0, root)));
        }
        while let Some(Reverse((distance, node))) = self.frontier.pop() {
            if distance > self.distance[node as usize] {
                continue;
            }
            order.push(node);
            for &step in self.moves.of(node) {
                let (to, step) = (self.whole_move(step).1, step ^ way as u32);
                let (_, _, room) = self.whole_move(step);
                let onward = distance + 1 + self.residual(step).cost.max(0);
                if room > 0 && onward < self.distance[to as usize] {
                    self.distance[to as usize] = onward;
                    self.reached_by[to as usize] = step;
                    self.frontier.push(Reverse((onward, to)));
                }
            }
        }
        self.distance.fill(i64::MAX);
        order
    }
}
