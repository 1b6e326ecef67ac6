//! Carries the counts of one old function to the new one that it is paired with.

use super::Builds;
use super::blocks::{Counterpart, Level};
use super::counts::Counts;
use super::graph::{Base, Graph, NodeId};
use super::infer::Inference;
use super::inlining::{Instance, match_inlined};
use super::model::{Body, Call, FunctionIndex};
use super::predict::Predictor;
use crate::support::graph::min_cost_flow::Solution;
use crate::support::ids::Id;

/// Executions of old blocks: those paired at each level, and then those left to inference.
pub type Weights = [f64; Level::ALL.len() + 1];

pub struct Transfer {
    /// Counts for the new function, and then for the callees that took over parts of the old one.
    pub flows: Vec<(FunctionIndex, Counts)>,
    /// The old function, and then the callees that were inlined.
    pub sources: Vec<Source>,
}

/// The share of an old function's counts that was used, and what became of it.
pub struct Source {
    pub function: FunctionIndex,
    pub share: f64,
    pub weights: Weights,
}

impl Transfer {
    fn whole(old: FunctionIndex, new: FunctionIndex, counts: Counts, weights: Weights) -> Self {
        Self {
            flows: vec![(new, counts)],
            sources: vec![Source {
                function: old,
                share: 1.0,
                weights,
            }],
        }
    }
}

pub fn transfer(
    builds: &Builds,
    predictor: &Predictor,
    old: FunctionIndex,
    new: FunctionIndex,
) -> Option<Transfer> {
    let (old_body, new_body) = (builds.old[old].body.as_ref()?, builds.new_body(new));
    if is_unchanged(builds, old_body, new_body) {
        return Some(copy(builds, (old, old_body), (new, new_body)));
    }
    if old_body.is_opaque() {
        let mut flow = Counts::empty(new_body);
        flow.entered[0] = old_body.entries();
        let mut weights = Weights::default();
        weights[Level::Similar as usize] = old_body.block_counts().sum();
        return Some(Transfer::whole(old, new, flow, weights));
    }
    let ([old, new], matching) = match_inlined(
        builds,
        Instance::root(old, old_body),
        Instance::root(new, new_body),
    );
    let mut inference = Inference::new(&new, old_body.entries(), predictor);
    inference.learn(&old, &matching);
    let mut flows = split(&new, &inference.solve());
    carry_dispatched(&old, &new, &matching.new_of, &mut flows);
    carry_targets(builds, &old, &new, &matching.counterparts, &mut flows);

    let mut sources: Vec<_> = old
        .instances
        .iter()
        .map(|i| Source {
            function: i.function,
            share: i.share,
            weights: Weights::default(),
        })
        .collect();
    for (node, level) in old
        .nodes
        .iter()
        .zip(matching.levels)
        .filter(|(node, _)| node.block.is_some())
    {
        sources[node.instance].weights[level.map_or(Level::ALL.len(), |level| level as usize)] +=
            node.count;
    }
    Some(Transfer { flows, sources })
}

/// Counts for a function that the old profile says nothing about. `calls_of` may know how often
/// it calls a function at each site, and how sure that is.
pub fn guess(
    predictor: &Predictor,
    (function, body): (FunctionIndex, &Body),
    entries: f64,
    calls_of: impl Fn(FunctionIndex) -> Option<(f64, f32)>,
) -> Counts {
    let graph = Graph::new(vec![Instance::root(function, body)]);
    let mut inference = Inference::new(&graph, entries, predictor);
    for call in &body.calls {
        if let Some((count, confidence)) = call.callee.and_then(&calls_of) {
            inference.expect(graph.bases[0].node(call.block), count, confidence);
        }
    }
    split(&graph, &inference.solve()).swap_remove(0).1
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
        // Version 1 stored no tables.
        && (old.tables.is_empty() || old.tables == new.tables)
}

fn copy(
    builds: &Builds,
    (old, old_body): (FunctionIndex, &Body),
    (new, new_body): (FunctionIndex, &Body),
) -> Transfer {
    let Body {
        blocks,
        edges,
        calls,
        dispatched,
        ..
    } = old_body;
    let flow = Counts {
        entered: Vec::from_iter(blocks.iter().map(|it| it.entered.unwrap_or(0) as f64)),
        edges: edges.iter().map(|edge| edge.count as f64).collect(),
        calls: calls.iter().map(|call| call.count as f64).collect(),
        targets: calls
            .iter()
            .enumerate()
            .flat_map(|(at, call)| targets(builds, call, at, call.count as f64))
            .collect(),
        dispatched: Vec::from_iter(
            dispatched
                .iter()
                .map(|it| (it.from, it.to, it.count as f64)),
        ),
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
    Transfer::whole(old, new, flow, weights)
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
    for (node, counterpart) in new.ids().zip(counterparts) {
        let Some(counterpart) = counterpart else {
            continue;
        };
        let old_calls = old.calls(counterpart.old).iter().filter(through_pointer);
        let flow = &mut flows[new.nodes[node].instance].1;
        for (&(position, _), (_, old_call)) in new
            .calls(node)
            .iter()
            .filter(through_pointer)
            .zip(old_calls)
        {
            flow.targets
                .extend(targets(builds, old_call, position, flow.calls[position]));
        }
    }
}

fn carry_dispatched(
    old: &Graph,
    new: &Graph,
    new_of: &[Option<NodeId>],
    flows: &mut [(FunctionIndex, Counts)],
) {
    for (instance, base) in old.instances.iter().zip(&old.bases) {
        for edge in &instance.body.dispatched {
            let place = |block: u32| {
                let node = new_of[base.node(block)]?;
                let instance = new.nodes[node].instance;
                Some((instance, node.0.checked_sub(new.bases[instance].node(0).0)?))
            };
            if let Some((from, to)) = place(edge.from)
                .zip(place(edge.to))
                .filter(|(a, b)| a.0 == b.0)
            {
                (flows[from.0].1.dispatched).push((
                    from.1,
                    to.1,
                    edge.count as f64 * instance.share,
                ));
            }
        }
    }
}

/// The part of a solution that falls to each instance.
fn split(graph: &Graph, solution: &Solution) -> Vec<(FunctionIndex, Counts)> {
    let part = |(Instance { function, body, .. }, base): (&Instance, &Base)| {
        let floats = |counts: &[u64]| counts.iter().map(|&count| count as f64).collect();
        let calls = body
            .calls
            .iter()
            .map(|call| solution.blocks[base.node(call.block)] as f64);
        let mut flow = Counts {
            entered: floats(&solution.entries[base.node(0).index()..][..body.blocks.len()]),
            edges: floats(&solution.edges[base.first_edge..][..body.edges.len()]),
            calls: calls.collect(),
            ..Counts::default()
        };
        flow.entered[0] = solution.blocks[base.entry_node] as f64;
        (*function, flow)
    };
    graph.instances.iter().zip(&graph.bases).map(part).collect()
}
