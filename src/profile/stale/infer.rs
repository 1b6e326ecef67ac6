//! Gives every edge of a new graph a count, from the counterparts that its blocks have.
//!
//! A paired block brings its old count, weighted by how sure the pair is. The others get a weak
//! estimate: what flows in from their neighbours, divided as a lookalike or the predictor says.
//! A minimum-cost flow then settles the disagreements.

use super::blocks::{Counterpart, Matching};
use super::graph::Graph;
use super::predict::Predictor;
use crate::support::graph::min_cost_flow::{Estimate, Problem, Solution};

/// The cost of missing a sure count by one, where a guess costs 1.
const SURE: f32 = 100.0;
/// How sure the odds are that a lookalike lends.
const LOOKALIKE_CONFIDENCE: f32 = 0.02;
/// How sure an estimate from leftover features can be, and the share of that which it needs.
const LEFTOVER_CONFIDENCE: f32 = 0.8;
const MIN_LEFTOVER: f32 = 0.1;
/// The cost of changing how often the function, or a landing pad, is entered.
pub const ENTRY_WEIGHT: u32 = 100_000;
/// How often estimates pass over the graph, which is also the most trips a guessed loop makes.
const SWEEPS: usize = 6;

/// Counts for `new`. Without an old graph they are all guessed, for `entries` calls.
pub fn infer(
    new: &Graph,
    known: Option<(&Graph, &Matching)>,
    entries: f64,
    predictor: &Predictor,
) -> Solution {
    let mut odds: Vec<f64> = new
        .instances
        .iter()
        .flat_map(|instance| predictor.probabilities(instance.body))
        .collect();
    odds.resize(new.edges.len(), 1.0);
    let guess = Estimate {
        count: 0.0,
        weight: 0,
    };
    let mut problem = Problem {
        blocks: vec![guess; new.nodes.len()],
        edges: new
            .edges
            .iter()
            .map(|edge| (edge.from, edge.to, Estimate { weight: 1, ..guess }))
            .collect(),
        entries: Vec::new(),
    };
    let mut entered = vec![0.0; new.nodes.len()];
    if let Some((old, matching)) = known {
        for (block, leftover) in problem.blocks.iter_mut().zip(&matching.leftovers) {
            if let Some((count, confidence)) =
                leftover.filter(|leftover| leftover.1 >= MIN_LEFTOVER)
            {
                *block = Estimate {
                    count,
                    weight: weight(LEFTOVER_CONFIDENCE * confidence),
                };
            }
        }
        for (node, counterpart) in new.ids().zip(&matching.counterparts) {
            let Some(counterpart) = counterpart else {
                continue;
            };
            adopt(
                old,
                counterpart,
                new.edges_from(node),
                &mut odds,
                &mut problem.edges,
            );
            if counterpart.confidence > 0.0 {
                let old = &old.nodes[counterpart.old as usize];
                problem.blocks[node as usize] = Estimate {
                    count: old.count,
                    weight: weight(counterpart.confidence),
                };
                entered[node as usize] = old
                    .entered
                    .filter(|_| new.nodes[node as usize].entered.is_some())
                    .unwrap_or(0.0);
            }
        }
    }
    entered[0] = entries;
    problem.blocks[0] = Estimate {
        count: entries,
        weight: 1,
    };
    let roots = new
        .ids()
        .filter(|&node| new.nodes[node as usize].entered.is_some());
    problem.entries = roots
        .map(|node| {
            (
                node,
                Estimate {
                    count: entered[node as usize],
                    weight: ENTRY_WEIGHT,
                },
            )
        })
        .collect();

    let order = new.reverse_postorder();
    for _ in 0..SWEEPS {
        for &node in &order {
            let block = &mut problem.blocks[node as usize];
            if block.weight == 0 {
                let inflow = new
                    .edges_to(node)
                    .iter()
                    .map(|&edge| problem.edges[edge as usize].2.count);
                block.count = entered[node as usize] + inflow.sum::<f64>();
            }
            for &edge in new.edges_from(node) {
                problem.edges[edge as usize].2.count = block.count * odds[edge as usize];
            }
        }
    }
    let first = problem.solve();
    // Where a block's count had to give way, as when its code was duplicated, its odds still hold.
    let gave_way = |(wish, &count): (&Estimate, &u64)| wish.count.round() != count as f64;
    if !problem.blocks.iter().zip(&first.blocks).any(gave_way) {
        return first;
    }
    for ((from, _, estimate), odds) in problem.edges.iter_mut().zip(&odds) {
        estimate.count = first.blocks[*from as usize] as f64 * odds;
    }
    problem.solve()
}

fn weight(confidence: f32) -> u32 {
    1 + (SURE * confidence) as u32
}

/// Gives a node's edges the odds of the old edges that they stand for.
fn adopt(
    old: &Graph,
    counterpart: &Counterpart,
    edges: &[u32],
    odds: &mut [f64],
    estimates: &mut [(u32, u32, Estimate)],
) {
    let count_of = |&edge: &u32| old.edges[edge as usize].count;
    let total: f64 = old.edges_from(counterpart.old).iter().map(count_of).sum();
    if total == 0.0 {
        return;
    }
    let aligned = || {
        edges
            .iter()
            .map(|&edge| edge as usize)
            .zip(&counterpart.edges)
    };
    let claimed: f64 = counterpart.edges.iter().flatten().map(count_of).sum();
    let unclaimed_odds: f64 = aligned()
        .filter(|(_, old)| old.is_none())
        .map(|(edge, _)| odds[edge])
        .sum();
    if claimed == 0.0 && unclaimed_odds == 0.0 {
        return;
    }
    let total = if unclaimed_odds == 0.0 {
        claimed
    } else {
        total
    };
    for (edge, old_edge) in aligned() {
        odds[edge] = match old_edge {
            Some(old_edge) => {
                estimates[edge].2.weight = weight(
                    counterpart.confidence.max(LOOKALIKE_CONFIDENCE) * counterpart.edge_confidence,
                );
                count_of(old_edge) / total
            }
            None => odds[edge] / unclaimed_odds * (1.0 - claimed / total).max(0.0),
        };
    }
}
