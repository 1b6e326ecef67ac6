//! Gives every edge of a new graph a count, from the counterparts that its blocks have.
//!
//! A paired block brings its old count, weighted by how sure the pair is. The others get a weak
//! estimate: what flows in from their neighbours, divided as a lookalike or the predictor says.
//! A minimum-cost flow then settles the disagreements.

use super::blocks::{Counterpart, Matching};
use super::graph::{ENTRY, EdgeId, Graph, NodeId};
use super::model::End;
use super::predict::{Odds, Predictor};
use crate::support::graph::min_cost_flow::{Estimate, Problem, Solution};
use crate::support::ids::Id;

// The weights are costs of missing a count by one, where a guess costs 1. They were set by hand,
// on the tuning pairs of `docs/stale-profiles.md`.
/// That of a sure count.
const SURE: f32 = 100.0;
/// That of how often the function, or a landing pad, is entered.
pub const ENTRY_WEIGHT: u32 = 100_000;
/// That of how often a call throws. It outweighs the clean-up code behind the pad.
const THROW_WEIGHT: u32 = 2_000;
/// That of the guess that a throw or a trap does not run.
const DEAD_END_WEIGHT: u32 = 40;
/// That of flow that the old profile loses for no known cause.
const LEAK_WEIGHT: u32 = 50;
/// How sure the odds are that a lookalike lends.
const LOOKALIKE_CONFIDENCE: f32 = 0.02;
/// How sure an estimate from leftover features can be, and the share of that which it needs.
const LEFTOVER_CONFIDENCE: f32 = 0.8;
const MIN_LEFTOVER: f32 = 0.1;
/// How often estimates pass over the graph, which is also the most trips a guessed loop makes.
const SWEEPS: usize = 6;

/// What is known of a new graph's counts.
pub struct Inference<'a> {
    graph: &'a Graph<'a>,
    /// The graph's nodes and edges, and then a block and edges for the flow that leaves by exceptions.
    problem: Problem<NodeId>,
    odds: Odds<'a>,
    /// How often each node is entered from outside.
    entered: Vec<f64>,
}

impl<'a> Inference<'a> {
    /// Guesses for a function that is called `entries` times.
    pub fn new(graph: &'a Graph<'a>, entries: f64, predictor: &'a Predictor) -> Self {
        let guess = Estimate {
            count: 0.0,
            weight: 1,
        };
        let mut entered = vec![0.0; graph.nodes.len()];
        entered[0] = entries;
        let mut blocks = vec![Estimate::default(); graph.nodes.len() + 1];
        let ordinary = graph.order[..graph.ordinary].iter();
        for &node in ordinary.filter(|&&node| graph.is_dead_end(node)) {
            blocks[node].weight = DEAD_END_WEIGHT;
        }
        Self {
            graph,
            problem: Problem {
                blocks,
                edges: graph
                    .edges
                    .iter()
                    .map(|edge| (edge.from, edge.to, guess))
                    .collect(),
                entries: Vec::new(),
            },
            odds: Odds::new(graph, predictor),
            entered,
        }
    }

    pub fn expect(&mut self, node: NodeId, count: f64, confidence: f32) {
        self.problem.blocks[node] = Estimate {
            count,
            weight: weight(confidence),
        };
    }

    /// Takes over the counts and odds of the `old` graph.
    pub fn learn(&mut self, old: &Graph, matching: &Matching) {
        for (node, leftover) in NodeId::zip(&matching.leftovers) {
            if let Some((count, confidence)) = leftover.filter(|it| it.1 >= MIN_LEFTOVER) {
                self.expect(node, count, LEFTOVER_CONFIDENCE * confidence);
            }
        }
        for (node, counterpart) in NodeId::zip(&matching.counterparts) {
            let Some(counterpart) = counterpart else {
                continue;
            };
            self.adopt_odds(old, counterpart, node);
            if counterpart.confidence > 0.0 {
                self.expect(
                    node,
                    old.nodes[counterpart.old].count,
                    counterpart.confidence,
                );
            }
        }
        self.close_dead_ends(old, matching);
        self.add_exceptions(old, matching);
    }

    /// Keeps flow from the throws and traps that nothing in the old graph stands for. Flow that
    /// has nowhere to go would otherwise take them as the shortest way out.
    fn close_dead_ends(&mut self, old: &Graph, matching: &Matching) {
        let mut is_open = vec![false; self.graph.nodes.len()];
        let ended = |node: &NodeId| old.is_dead_end(*node) && old.nodes[*node].count > 0.0;
        let partners = old
            .ids()
            .filter(ended)
            .filter_map(|node| matching.new_of[node]);
        let throwers = matching.throws.iter().filter_map(|throw| throw.from);
        (partners.chain(throwers)).for_each(|node| is_open[node] = true);
        // Side entries have their own counts.
        for &node in &self.graph.order[..self.graph.ordinary] {
            if self.graph.is_dead_end(node) && !is_open[node] {
                self.problem.blocks[node] = Estimate {
                    count: 0.0,
                    weight: THROW_WEIGHT,
                };
            }
        }
    }

    fn add_exceptions(&mut self, old: &Graph, matching: &Matching) {
        let outside = NodeId::new(self.graph.nodes.len());
        let mut thrown = vec![0.0; self.graph.nodes.len()];
        let graph = self.graph;
        for throw in &matching.throws {
            let (count, to) = (throw.count, throw.pad.unwrap_or(outside));
            match throw.from {
                Some(from) if graph.is_dead_end(from) && throw.pad.is_none() => {}
                Some(from) => {
                    // All that comes to a call that never returns goes on to its pad.
                    let is_sure = throw.is_paired && !graph.is_dead_end(from);
                    let weight = if is_sure { THROW_WEIGHT } else { 1 };
                    thrown[from] += count;
                    self.problem
                        .edges
                        .push((from, to, Estimate { count, weight }));
                }
                None => self.entered[to] += count,
            }
        }
        self.add_leaks(old, matching, &thrown);
        for (from, _) in NodeId::zip(thrown).filter(|(_, thrown)| *thrown > 0.0) {
            if self.graph.end(from) == End::Return && self.graph.edges_from(from).is_empty() {
                self.problem
                    .edges
                    .push((from, outside, Estimate::default()));
            }
        }
    }

    /// Instrumentation derives some counts from later ones, so what an exception takes away
    /// can go missing anywhere before the call. It must not be pushed down a path that never ran.
    fn add_leaks(&mut self, old: &Graph, matching: &Matching, thrown: &[f64]) {
        // To lose more than came in takes the noise of a sampled profile, which flow should even out.
        let entered: f64 = old.nodes.iter().filter_map(|node| node.entered).sum();
        if old.ids().map(|node| old.missing(node)).sum::<f64>() > entered {
            return;
        }
        let mut unplaced = 0.0;
        for (node, new) in old.ids().zip(&matching.new_of) {
            let mut missing = old.missing(node);
            match new.filter(|&new| !self.graph.edges_from(new).is_empty()) {
                Some(new) if missing >= 0.5 => {
                    missing -= thrown[new];
                    self.leak(new, missing);
                }
                Some(_) => {}
                None => unplaced += missing - old.unwound(node).min(missing),
            }
        }
        self.leak(ENTRY, unplaced);
    }

    fn leak(&mut self, from: NodeId, count: f64) {
        if count >= 0.5 {
            let estimate = Estimate {
                count,
                weight: LEAK_WEIGHT,
            };
            (self.problem.edges).push((from, NodeId::new(self.graph.nodes.len()), estimate));
        }
    }

    /// Gives a node's edges the odds of the old edges that they stand for.
    fn adopt_odds(&mut self, old: &Graph, counterpart: &Counterpart, node: NodeId) {
        let count_of = |&edge: &EdgeId| old.edges[edge].count;
        let total: f64 = old.edges_from(counterpart.old).iter().map(count_of).sum();
        let edges = self.graph.edges_from(node);
        let aligned = || edges.iter().copied().zip(&counterpart.edges);
        let claimed: f64 = counterpart.edges.iter().flatten().map(count_of).sum();
        let unclaimed = aligned().filter(|(_, old)| old.is_none());
        let unclaimed_odds: f64 = unclaimed.map(|(edge, _)| self.odds.of(edge)).sum();
        if total == 0.0 || claimed == 0.0 && unclaimed_odds == 0.0 {
            return;
        }
        let total = if unclaimed_odds == 0.0 {
            claimed
        } else {
            total
        };
        let confidence =
            counterpart.confidence.max(LOOKALIKE_CONFIDENCE) * counterpart.edge_confidence;
        for (edge, old_edge) in aligned() {
            let odds = match old_edge {
                Some(old_edge) => {
                    self.problem.edges[edge].2.weight = weight(confidence);
                    count_of(old_edge) / total
                }
                None => self.odds.of(edge) / unclaimed_odds * (1.0 - claimed / total).max(0.0),
            };
            self.odds.set(edge, odds);
        }
    }

    /// The counts of the graph's nodes and edges. `entries` has one for each node.
    pub fn solve(mut self) -> Solution {
        let graph = self.graph;
        self.problem.blocks[0] = Estimate {
            count: self.entered[0],
            weight: 1,
        };
        let roots = graph
            .ids()
            .filter(|&node| graph.nodes[node].entered.is_some());
        let entry = |node: NodeId| {
            (
                node,
                Estimate {
                    count: self.entered[node],
                    weight: ENTRY_WEIGHT,
                },
            )
        };
        self.problem.entries = roots.map(entry).collect();
        // What exceptions add to a node's inflow, and take from its outflow.
        let mut landed = self.entered.clone();
        landed.push(0.0);
        let mut thrown = vec![0.0; graph.nodes.len()];
        for &(from, to, estimate) in &self.problem.edges[graph.edges.len()..] {
            landed[to] += estimate.count;
            thrown[from] += estimate.count;
        }
        self.problem.blocks[graph.nodes.len()].count = landed[graph.nodes.len()];
        self.spread(&landed, &thrown);

        let mut solution = self.problem.solve();
        // Where a block's count had to give way, as when its code was duplicated, its odds still hold.
        let gave_way = |(wish, &count): (&Estimate, &u64)| wish.count.round() != count as f64;
        if self
            .problem
            .blocks
            .iter()
            .zip(&solution.blocks)
            .any(gave_way)
        {
            for ((from, _, estimate), edge) in self
                .problem
                .edges
                .iter_mut()
                .zip(EdgeId::all(graph.edges.len()))
            {
                let onward = solution.blocks[*from] as f64 - thrown[*from];
                estimate.count = self.odds.share(edge, onward);
            }
            solution = self.problem.solve();
        }
        let mut entries = vec![0; graph.nodes.len() + 1];
        for (entry, count) in self.problem.entries.iter().zip(&solution.entries) {
            entries[entry.0] += count;
        }
        for (edge, count) in self
            .problem
            .edges
            .iter()
            .zip(&solution.edges)
            .skip(graph.edges.len())
        {
            entries[edge.1] += count;
        }
        Solution {
            entries,
            ..solution
        }
    }

    /// Estimates the edges, and the nodes without a count of their own, from what flows in.
    fn spread(&mut self, landed: &[f64], thrown: &[f64]) {
        let (graph, problem) = (self.graph, &mut self.problem);
        for sweep in 0..SWEEPS {
            let mut has_changed = sweep == 0;
            for &node in &graph.order {
                let block = &mut problem.blocks[node];
                if block.weight == 0 {
                    let inflow = graph
                        .edges_to(node)
                        .iter()
                        .map(|&edge| problem.edges[edge].2.count);
                    let count = landed[node] + inflow.sum::<f64>();
                    has_changed |= std::mem::replace(&mut block.count, count) != count;
                }
                let onward = block.count - thrown[node];
                for &edge in graph.edges_from(node) {
                    problem.edges[edge].2.count = self.odds.share(edge, onward);
                }
            }
            if !has_changed {
                break;
            }
        }
    }
}

fn weight(confidence: f32) -> u32 {
    1 + (SURE * confidence) as u32
}
