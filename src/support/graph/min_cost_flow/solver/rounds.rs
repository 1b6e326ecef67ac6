//! Moves many surpluses at once, for those whose own searches would each cross a wide switch.
//!
//! A round finds the distance of every node from all of them together. With those as potentials,
//! the cheapest paths are the ones that cost nothing, and the round uses as many as it comes upon.

use std::cmp::Reverse;

use super::{Residual, Solver};

impl Solver<'_> {
    pub(super) fn move_together(&mut self, sources: &mut Vec<u32>, max_visits: usize) {
        while !sources.is_empty() && self.visits < max_visits {
            self.visits += self.surplus.len();
            self.make_cheapest_paths_free(sources);
            let mut tried = vec![0; self.surplus.len()];
            let mut is_on_path = vec![false; self.surplus.len()];
            for &source in &*sources {
                while self.surplus[source as usize] > 0
                    && let Some(sink) = self.free_path(source, &mut tried, &mut is_on_path)
                {
                    self.augment(source, sink);
                }
            }
            sources.retain(|&source| self.surplus[source as usize] > 0);
        }
    }

    /// The far end of a move that has room, and its cost after potentials.
    fn open(&self, step: u32) -> Option<(u32, i64)> {
        let Residual {
            from,
            to,
            cost,
            room,
        } = self.residual(step);
        (room > 0).then(|| {
            (
                to,
                cost + self.potential[from as usize] - self.potential[to as usize],
            )
        })
    }

    fn make_cheapest_paths_free(&mut self, sources: &[u32]) {
        for &source in sources {
            self.distance[source as usize] = 0;
            self.frontier.push(Reverse((0, source)));
        }
        let mut farthest = 0;
        while let Some(Reverse((distance, node))) = self.frontier.pop() {
            if distance > self.distance[node as usize] {
                continue;
            }
            farthest = distance;
            for &step in self.moves.of(node) {
                if let Some((to, cost)) = self.open(step)
                    && distance + cost < self.distance[to as usize]
                {
                    self.distance[to as usize] = distance + cost;
                    self.frontier.push(Reverse((distance + cost, to)));
                }
            }
        }
        for (potential, distance) in self.potential.iter_mut().zip(&mut self.distance) {
            *potential += std::mem::replace(distance, i64::MAX).min(farthest);
        }
    }

    /// A deficit that free moves lead to. A move that led to none is not tried again in this round.
    fn free_path(
        &mut self,
        source: u32,
        tried: &mut [usize],
        is_on_path: &mut [bool],
    ) -> Option<u32> {
        let mut path = vec![source];
        is_on_path[source as usize] = true;
        while let Some(&node) = path.last() {
            if self.surplus[node as usize] < 0 {
                path.iter()
                    .for_each(|&node| is_on_path[node as usize] = false);
                return Some(node);
            }
            let Some(&step) = self.moves.of(node).get(tried[node as usize]) else {
                is_on_path[node as usize] = false;
                path.pop();
                continue;
            };
            match self.open(step) {
                Some((to, 0))
                    if !is_on_path[to as usize]
                        && (tried[to as usize] < self.moves.of(to).len()
                            || self.surplus[to as usize] < 0) =>
                {
                    self.reached_by[to as usize] = step;
                    is_on_path[to as usize] = true;
                    path.push(to);
                }
                _ => tried[node as usize] += 1,
            }
        }
        None
    }
}
