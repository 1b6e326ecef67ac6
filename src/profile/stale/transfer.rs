//! Carries the counts of one old function to the new one that it is paired with.

use super::Builds;
use super::blocks::{Counterpart, Level};
use super::graph::Graph;
use super::infer::{ENTRY_WEIGHT, infer};
use super::inlining::{Instance, match_inlined};
use super::model::{Body, Call, FunctionIndex};
use super::predict::Predictor;
use crate::support::graph::min_cost_flow::{Estimate, Problem, Solution};

/// Counts for a new function, in the order of its body's lists.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub entered: Vec<f64>,
    pub edges: Vec<f64>,
    pub calls: Vec<f64>,
    /// Where calls through pointers go: the call, the callee and a count.
    pub targets: Vec<(usize, FunctionIndex, f64)>,
}

/// Executions of old blocks: those paired at each level, and then those left to inference.
pub type Weights = [f64; Level::ALL.len() + 1];

#[derive(Default)]
pub struct Transfer {
    /// Counts for the new function, and then for the callees that took over parts of the old one.
    pub flows: Vec<(FunctionIndex, Counts)>,
    /// The old function, and then the callees that were inlined, each with the share of its counts
    /// that was used and what became of that share.
    pub sources: Vec<(FunctionIndex, f64, Weights)>,
    /// Whether the counts were copied as they were, to a function with the same graph.
    pub is_copy: bool,
}

pub fn transfer(
    builds: &Builds,
    predictor: &Predictor,
    old: FunctionIndex,
    new: FunctionIndex,
) -> Option<Transfer> {
    let (old_body, new_body) = (
        builds.old[old as usize].body.as_ref()?,
        builds.new_body(new),
    );
    if is_unchanged(builds, old_body, new_body) {
        return Some(copy(builds, (old, old_body), (new, new_body)));
    }
    if old_body.is_opaque() {
        let mut flow = Counts::empty(new_body);
        flow.entered[0] = old_body.entries();
        let mut weights = Weights::default();
        weights[Level::Similar as usize] = old_body.block_counts().iter().sum();
        return Some(Transfer {
            flows: vec![(new, flow)],
            sources: vec![(old, 1.0, weights)],
            is_copy: true,
        });
    }
    let root = |function, body| Instance {
        function,
        body,
        site: None,
        share: 1.0,
    };
    let ([old, new], matching) = match_inlined(builds, root(old, old_body), root(new, new_body));
    let solution = infer(&new, Some((&old, &matching)), old_body.entries(), predictor);
    let mut flows = split(&new, &solution);
    carry_targets(builds, &old, &new, &matching.counterparts, &mut flows);

    let mut sources: Vec<_> = old
        .instances
        .iter()
        .map(|i| (i.function, i.share, Weights::default()))
        .collect();
    for (node, level) in old
        .nodes
        .iter()
        .zip(matching.levels)
        .filter(|(node, _)| node.block.is_some())
    {
        sources[node.instance].2[level.map_or(Level::ALL.len(), |level| level as usize)] +=
            node.count;
    }
    Some(Transfer {
        flows,
        sources,
        is_copy: false,
    })
}

/// Counts for a function that the old profile says nothing about.
pub fn guess(predictor: &Predictor, function: FunctionIndex, body: &Body, entries: f64) -> Counts {
    let graph = Graph::new(vec![Instance {
        function,
        body,
        site: None,
        share: 1.0,
    }]);
    split(&graph, &infer(&graph, None, entries, predictor))
        .swap_remove(0)
        .1
}

fn is_unchanged(builds: &Builds, old: &Body, new: &Body) -> bool {
    let same_call = |(a, b): (&Call, &Call)| {
        a.block == b.block
            && (a.count == 0 || a.callee.map(|f| builds.pairing.successor(f)) == b.callee.map(Some))
    };
    (old.blocks.len(), old.edges.len(), old.calls.len())
        == (new.blocks.len(), new.edges.len(), new.calls.len())
        && old
            .blocks
            .iter()
            .zip(&new.blocks)
            .all(|(a, b)| a.opcode == b.opcode)
        && old
            .edges
            .iter()
            .zip(&new.edges)
            .all(|(a, b)| (a.from, a.to) == (b.from, b.to))
        && old.calls.iter().zip(&new.calls).all(same_call)
}

fn copy(
    builds: &Builds,
    (old, old_body): (FunctionIndex, &Body),
    (new, new_body): (FunctionIndex, &Body),
) -> Transfer {
    let flow = Counts {
        entered: old_body
            .blocks
            .iter()
            .map(|block| block.entered.unwrap_or(0) as f64)
            .collect(),
        edges: old_body
            .edges
            .iter()
            .map(|edge| edge.count as f64)
            .collect(),
        calls: old_body
            .calls
            .iter()
            .map(|call| call.count as f64)
            .collect(),
        targets: old_body
            .calls
            .iter()
            .enumerate()
            .flat_map(|(position, call)| targets(builds, call, position, call.count as f64))
            .collect(),
    };
    let mut weights = Weights::default();
    for ((a, b), count) in old_body
        .blocks
        .iter()
        .zip(&new_body.blocks)
        .zip(old_body.block_counts())
    {
        weights[Level::between(a, b) as usize] += count;
    }
    Transfer {
        flows: vec![(new, flow)],
        sources: vec![(old, 1.0, weights)],
        is_copy: true,
    }
}

/// Divides `count` calls at a new site as the old call's were divided.
fn targets(
    builds: &Builds,
    old: &Call,
    position: usize,
    count: f64,
) -> impl Iterator<Item = (usize, FunctionIndex, f64)> {
    let scale = count / old.count.max(1) as f64;
    old.targets.iter().filter_map(move |&(callee, count)| {
        Some((
            position,
            builds.pairing.successor(callee)?,
            count as f64 * scale,
        ))
    })
}

fn carry_targets(
    builds: &Builds,
    old: &Graph,
    new: &Graph,
    counterparts: &[Option<Counterpart>],
    flows: &mut [(FunctionIndex, Counts)],
) {
    let through_pointer = |(_, call): &&(usize, &Call)| call.callee.is_none();
    for (node, counterpart) in new.nodes.iter().zip(counterparts) {
        let Some(counterpart) = counterpart else {
            continue;
        };
        let old_calls = old.nodes[counterpart.old as usize]
            .calls
            .iter()
            .filter(through_pointer);
        let flow = &mut flows[node.instance].1;
        for (&(position, _), (_, old_call)) in
            node.calls.iter().filter(through_pointer).zip(old_calls)
        {
            flow.targets
                .extend(targets(builds, old_call, position, flow.calls[position]));
        }
    }
}

/// The part of a solution that falls to each instance.
fn split(graph: &Graph, solution: &Solution) -> Vec<(FunctionIndex, Counts)> {
    let mut entered = vec![0.0; graph.nodes.len()];
    let roots = graph
        .ids()
        .filter(|&node| graph.nodes[node as usize].entered.is_some());
    roots
        .zip(&solution.entries)
        .for_each(|(node, &count)| entered[node as usize] = count as f64);
    let parts =
        graph
            .instances
            .iter()
            .zip(&graph.bases)
            .map(|(Instance { function, body, .. }, base)| {
                let mut flow = Counts {
                    entered: entered[base.node(0) as usize..][..body.blocks.len()].to_vec(),
                    edges: solution.edges[base.first_edge..][..body.edges.len()]
                        .iter()
                        .map(|&count| count as f64)
                        .collect(),
                    calls: body
                        .calls
                        .iter()
                        .map(|call| solution.blocks[base.node(call.block) as usize] as f64)
                        .collect(),
                    targets: Vec::new(),
                };
                flow.entered[0] = solution.blocks[base.door as usize] as f64;
                (*function, flow)
            });
    parts.collect()
}

impl Counts {
    pub fn empty(body: &Body) -> Self {
        Self {
            entered: vec![0.0; body.blocks.len()],
            edges: vec![0.0; body.edges.len()],
            calls: vec![0.0; body.calls.len()],
            targets: Vec::new(),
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
            // Rounding should not send flow where there was none.
            problem.edges.push((
                edge.from,
                edge.to,
                Estimate {
                    count,
                    weight: if count > 0.0 { 1 } else { 20 },
                },
            ));
            problem.blocks[edge.to as usize].count += count;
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
