//! Turns estimates of a control-flow graph's counts into a flow that is conserved and connected.

mod islands;
mod solver;

use super::csr::Csr;
use super::order::flood;
use crate::support::ids::Id;
use solver::Arc;

/// Counts are held below this, so that no sum of them overflows a profile's signed 64 bits.
const MAX_COUNT: f64 = (1u64 << 56) as f64;

/// A wished-for count, and the cost of each unit by which the result misses it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub count: f64,
    pub weight: u32,
}

/// A graph with estimates. Flow leaves it at the blocks without successors.
#[derive(Debug, Default)]
pub struct Problem<B = u32> {
    pub blocks: Vec<Estimate>,
    pub edges: Vec<(B, B, Estimate)>,
    /// The blocks at which flow may enter, the function's entry first.
    pub entries: Vec<(B, Estimate)>,
}

/// Counts in the order of the [`Problem`]'s lists.
#[derive(Debug)]
pub struct Solution {
    pub blocks: Vec<u64>,
    pub edges: Vec<u64>,
    pub entries: Vec<u64>,
}

impl<B: Id> Problem<B> {
    /// The conserved flow nearest to the estimates, in which every block that runs can be reached
    /// from an entry over edges that run.
    pub fn solve(&self) -> Solution {
        let successors = Csr::positions(self.blocks.len(), self.edges.iter().map(|edge| edge.0));
        let predecessors = Csr::positions(self.blocks.len(), self.edges.iter().map(|edge| edge.1));
        let exits = self.exits(&successors, &predecessors);

        // Block `b` is an arc from node 2b to node 2b + 1; one more node stands for the callers.
        let outside = 2 * self.blocks.len() as u32;
        let halves = |block: B| [0, 1].map(|half| 2 * block.index() as u32 + half);
        let arc = |from, to, estimate: Estimate| Arc {
            from,
            to,
            target: estimate.count.min(MAX_COUNT).round() as u64,
            weight: estimate.weight,
        };
        let mut arcs = Vec::with_capacity(
            self.blocks.len() + self.edges.len() + self.entries.len() + exits.len(),
        );
        arcs.extend(
            (0..)
                .zip(&self.blocks)
                .map(|(b, &e)| arc(2 * b, 2 * b + 1, e)),
        );
        arcs.extend(
            self.edges
                .iter()
                .map(|&(from, to, e)| arc(halves(from)[1], halves(to)[0], e)),
        );
        arcs.extend(
            self.entries
                .iter()
                .map(|&(block, e)| arc(outside, halves(block)[0], e)),
        );
        arcs.extend(exits.iter().map(|&block| {
            let ends = successors.of(block).is_empty();
            let count = if ends {
                self.blocks[block.index()].count
            } else {
                0.0
            };
            arc(
                halves(block)[1],
                outside,
                Estimate {
                    count,
                    weight: u32::from(!ends),
                },
            )
        }));

        let mut flow = solver::circulate(outside as usize + 1, &arcs).into_iter();
        let mut solution = Solution {
            blocks: flow.by_ref().take(self.blocks.len()).collect(),
            edges: flow.by_ref().take(self.edges.len()).collect(),
            entries: flow.take(self.entries.len()).collect(),
        };
        islands::join(self, &successors, &predecessors, &exits, &mut solution);
        solution
    }

    /// The blocks without successors, and one block of each endless loop: a signal or a callee
    /// ended those.
    fn exits(&self, successors: &Csr, predecessors: &Csr) -> Vec<B> {
        let blocks = B::all(self.blocks.len());
        let ends = blocks
            .clone()
            .filter(|&block| successors.of(block).is_empty());
        let mut can_leave = vec![false; self.blocks.len()];
        let mut exits = Vec::new();
        for block in ends.chain(blocks.rev()) {
            if !can_leave[block.index()] {
                exits.push(block);
                flood(&mut can_leave, block, |b| {
                    predecessors.of(b).iter().map(|&e| self.edges[e as usize].0)
                });
            }
        }
        exits
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sure(count: u64) -> Estimate {
        Estimate {
            count: count as f64,
            weight: 10,
        }
    }

    /// The last block must be the only one without successors, and reachable from all.
    fn assert_conserved_and_connected(problem: &Problem, solution: &Solution) {
        let size = problem.blocks.len();
        let (mut inflow, mut outflow) = (vec![0; size], vec![0; size]);
        inflow[0] = solution.entries[0];
        outflow[size - 1] = solution.entries[0];
        let mut hot = vec![Vec::new(); size];
        for (&(from, to, _), &count) in problem.edges.iter().zip(&solution.edges) {
            outflow[from as usize] += count;
            inflow[to as usize] += count;
            hot[from as usize].extend((count > 0).then_some(to));
        }
        assert_eq!(inflow, solution.blocks);
        assert_eq!(outflow, solution.blocks);
        let mut reached = vec![false; size];
        if solution.entries[0] > 0 {
            flood(&mut reached, 0, |block| hot[block as usize].iter().copied());
        }
        assert!(
            solution
                .blocks
                .iter()
                .zip(reached)
                .all(|(&count, reached)| reached == (count > 0))
        );
    }

    #[test]
    fn a_hot_loop_behind_a_cold_edge_is_joined_to_the_entry() {
        let problem = Problem {
            blocks: vec![sure(5), sure(1000), sure(5)],
            edges: vec![
                (0, 1, sure(0)),
                (0, 2, sure(5)),
                (1, 1, sure(1000)),
                (1, 2, sure(0)),
            ],
            entries: vec![(0, sure(5))],
        };
        let solution = problem.solve();
        assert_eq!(solution.edges, [1, 5, 1000, 1]);
        assert_conserved_and_connected(&problem, &solution);
    }

    #[test]
    fn a_function_that_never_returns_keeps_its_counts() {
        let problem = Problem {
            blocks: vec![sure(1), sure(90)],
            edges: vec![(0, 1, sure(1)), (1, 1, sure(89))],
            entries: vec![(0, sure(1))],
        };
        assert_eq!(problem.solve().edges, [1, 89]);
    }

    #[test]
    fn fifty_thousand_blocks_of_noise_are_balanced() {
        let size = 50_000u32;
        let mut state = 1u64;
        let mut pick = |n: u32| {
            state = state
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            (state >> 33) as u32 % n
        };
        let mut problem = Problem {
            entries: vec![(0, sure(1000))],
            ..Problem::default()
        };
        for block in 0..size {
            let other = (block + pick(30)).saturating_sub(8).min(size - 1);
            let mut noise = || Estimate {
                count: pick(100_000).into(),
                weight: 1 + pick(50),
            };
            problem.blocks.push(noise());
            if block + 1 < size {
                problem
                    .edges
                    .extend([(block, block + 1, noise()), (block, other, noise())]);
            }
        }
        assert_conserved_and_connected(&problem, &problem.solve());
    }

    #[test]
    fn a_loop_around_a_switch_of_fifty_thousand_uneven_cases_is_balanced() {
        let (cases, edge) = (
            50_000u32,
            Estimate {
                count: 0.0,
                weight: 1,
            },
        );
        let mut problem = Problem {
            blocks: (0..=u64::from(cases) + 1)
                .map(|block| sure(block * 7919 % 30_000))
                .collect(),
            edges: vec![(0, cases + 1, edge)],
            entries: vec![(0, sure(1))],
        };
        problem
            .edges
            .extend((1..=cases).flat_map(|case| [(0, case, edge), (case, 0, edge)]));
        assert_conserved_and_connected(&problem, &problem.solve());
    }

    fn estimate() -> impl Strategy<Value = Estimate> {
        (prop_oneof![Just(0), 0..1000u32], 0..20u32).prop_map(|(count, weight)| Estimate {
            count: count.into(),
            weight,
        })
    }

    proptest! {
        #![proptest_config(crate::support::seeded::seeded(256))]

        #[test]
        fn any_estimates_give_a_conserved_and_connected_flow(
            blocks in prop::collection::vec(estimate(), 9),
            chain in prop::collection::vec(estimate(), 8),
            jumps in prop::collection::vec((0..8u32, 0..9u32, estimate()), 0..12),
            entry in estimate(),
        ) {
            let edges = (0..).zip(chain).map(|(b, e)| (b, b + 1, e)).chain(jumps).collect();
            let problem = Problem { blocks, edges, entries: vec![(0, entry)] };
            assert_conserved_and_connected(&problem, &problem.solve());
        }
    }
}
