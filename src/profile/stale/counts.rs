//! The counts of a new function, which may be the sum of several transfers.

use super::infer::ENTRY_WEIGHT;
use super::model::{Body, FunctionIndex};
use crate::support::graph::min_cost_flow::{Estimate, Problem};

/// Rounding should not send flow where there was none: that costs this much more.
const COLD_WEIGHT: u32 = 20;

/// Counts for a new function, in the order of its body's lists.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub entered: Vec<f64>,
    pub edges: Vec<f64>,
    pub calls: Vec<f64>,
    /// Where calls through pointers go: the call, the callee and a count.
    pub targets: Vec<(usize, FunctionIndex, f64)>,
    /// Where the jumps through a dispatch block went in the old build: both blocks and a count.
    pub dispatched: Vec<(u32, u32, f64)>,
}

impl Counts {
    pub fn empty(body: &Body) -> Self {
        Self {
            entered: vec![0.0; body.blocks.len()],
            edges: vec![0.0; body.edges.len()],
            calls: vec![0.0; body.calls.len()],
            ..Self::default()
        }
    }

    pub fn add(&mut self, other: &Self, scale: f64) {
        for (sums, terms) in [
            (&mut self.entered, &other.entered),
            (&mut self.edges, &other.edges),
            (&mut self.calls, &other.calls),
        ] {
            sums.iter_mut()
                .zip(terms)
                .for_each(|(sum, term)| *sum += term * scale);
        }
        self.targets.extend(
            other
                .targets
                .iter()
                .map(|&(call, callee, count)| (call, callee, count * scale)),
        );
        let dispatched = other.dispatched.iter();
        self.dispatched
            .extend(dispatched.map(|&(from, to, count)| (from, to, count * scale)));
    }

    /// Each call's callee, with its count.
    pub fn callees(&self, body: &Body) -> impl Iterator<Item = (FunctionIndex, f64)> {
        let direct = body
            .calls
            .iter()
            .zip(&self.calls)
            .filter_map(|(call, &count)| Some((call.callee?, count)));
        direct.chain(
            self.targets
                .iter()
                .map(|&(_, callee, count)| (callee, count)),
        )
    }

    /// Makes the counts whole numbers that are conserved.
    pub fn balance(&mut self, body: &Body) {
        let mut problem = Problem {
            blocks: vec![Estimate::default(); body.blocks.len()],
            ..Problem::default()
        };
        for (block, &count) in (0..)
            .zip(&self.entered)
            .filter(|&(b, _)| b == 0 || body.blocks[b as usize].entered.is_some())
        {
            problem.entries.push((
                block,
                Estimate {
                    count: if block == 0 && count > 0.0 {
                        count.max(1.0)
                    } else {
                        count
                    },
                    weight: ENTRY_WEIGHT,
                },
            ));
            problem.blocks[block as usize].count += count;
        }
        for (edge, &count) in body.edges.iter().zip(&self.edges) {
            problem.edges.push((
                edge.from,
                edge.to,
                Estimate {
                    count,
                    weight: if count > 0.0 { 1 } else { COLD_WEIGHT },
                },
            ));
            problem.blocks[edge.to as usize].count += count;
        }
        // Exceptions end some runs of a block.
        let mut missing: Vec<f64> = problem.blocks.iter().map(|block| block.count).collect();
        (body.edges.iter().zip(&self.edges))
            .for_each(|(edge, count)| missing[edge.from as usize] -= count);
        let outside = problem.blocks.len() as u32;
        problem.blocks.push(Estimate::default());
        for from in body
            .edges
            .chunk_by(|a, b| a.from == b.from)
            .map(|edges| edges[0].from)
        {
            let count = missing[from as usize];
            if count >= 0.5 {
                problem.edges.push((
                    from,
                    outside,
                    Estimate {
                        count,
                        weight: COLD_WEIGHT,
                    },
                ));
                problem.blocks[outside as usize].count += count;
            }
        }
        let solution = problem.solve();
        problem
            .entries
            .iter()
            .zip(solution.entries)
            .for_each(|(entry, count)| self.entered[entry.0 as usize] = count as f64);
        self.edges = solution
            .edges
            .into_iter()
            .take(body.edges.len())
            .map(|count| count as f64)
            .collect();
        let calls: Vec<_> = body
            .calls
            .iter()
            .map(|call| solution.blocks[call.block as usize] as f64)
            .collect();
        for (call, _, count) in &mut self.targets {
            *count *= calls[*call] / self.calls[*call].max(f64::MIN_POSITIVE).max(*count);
        }
        self.calls = calls;
    }
}
