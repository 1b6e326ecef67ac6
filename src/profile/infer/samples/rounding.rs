//! Turns the fitted flow, which is positive everywhere, into whole counts with cold code at zero.

use super::family::{Family, Role};
use crate::analysis::cfg::{BlockId, Cfg};
use crate::arch::{InstructionKind, Record};
use crate::profile::FamilyCounts;
use crate::profile::graph::departures;
use crate::support::graph::csr::Csr;
use crate::support::graph::min_cost_flow::{Estimate, Problem};
use crate::support::graph::order::flood;

/// A way is cold if it has less than this share of its source's flow, and less than this flow.
/// Code that only cold ways lead to gets no count, so that BOLT can move it away, unless it has samples.
const COLD_SHARE: f64 = 0.03;
const COLD_FLOW: f64 = 0.1;
/// The cost of changing the count of a block that has samples, where any other costs 1.
const SAMPLED_WEIGHT: u32 = 8;

pub(super) fn round(cfg: &Cfg<'_>, family: &Family, scale: f64) -> FamilyCounts {
    let graph = &family.graph;
    let mut problem = estimates(family, scale);
    let mut solution = problem.solve();
    if solution.blocks.iter().all(|&count| count == 0) {
        // The flow was too thin to be worth its path, yet the family ran.
        (problem.blocks.iter_mut())
            .filter(|it| it.weight > 0 && it.count > 0.0)
            .for_each(|it| it.weight = u32::MAX >> 8);
        solution = problem.solve();
    }

    let mut counts = FamilyCounts::zeros(cfg);
    counts.edges = graph.between_blocks(solution.edges.iter().copied());
    for (&(block, _), count) in problem.entries.iter().zip(solution.entries) {
        counts.entered[block as usize] = count;
    }
    let is_branch = |(_, record): &(u64, &Record)| record.kind == InstructionKind::Branch;
    for (block, count) in cfg.block_ids().zip(solution.blocks).filter(|it| it.1 > 0) {
        for (site, record) in departures(cfg, block).filter(|it| !is_branch(it)) {
            let is_direct = matches!(record.kind, InstructionKind::Call | InstructionKind::Jump);
            let target = is_direct.then_some(record.target);
            counts.calls.push((site, target, count));
        }
    }
    let ways = problem.edges.iter().zip(solution.edges);
    for (&(block, ..), count) in ways.skip(graph.edges.len()).filter(|it| it.1 > 0) {
        for (site, record) in departures(cfg, BlockId(block)).filter(is_branch) {
            counts.calls.push((site, Some(record.target), count));
        }
    }
    counts.sort();
    counts.total_blocks(cfg);
    counts
}

/// One more block, and the edges after those of the graph, stand for the conditional tail calls.
fn estimates(family: &Family, scale: f64) -> Problem {
    let (is_warm, outside) = (warm_halves(family), family.graph.nodes);
    let (mut blocks, mut edges, mut entries) = (Vec::new(), Vec::new(), Vec::new());
    for (arc, &flow) in family.arcs.iter().zip(&family.flow) {
        let ends = [arc.from, arc.to];
        let is_kept = ends.iter().flatten().all(|&half| is_warm[half as usize]);
        let count = if is_kept { flow * scale } else { 0.0 };
        let estimate = |weight| Estimate { count, weight };
        match (arc.role, ends.map(|half| Some(half? / 2))) {
            (Role::Node, [Some(node), _]) if family.block_samples[node as usize] > 0.0 => {
                let (count, weight) = ((flow * scale).max(1.0), SAMPLED_WEIGHT);
                blocks.push(Estimate { count, weight })
            }
            (Role::Node, _) => blocks.push(estimate(if is_kept { 0 } else { SAMPLED_WEIGHT })),
            (Role::Way { .. }, [Some(from), to]) => {
                edges.push((from, to.unwrap_or(outside), estimate(1)))
            }
            (Role::Start, [_, Some(to)]) => entries.insert(0, (to, estimate(0))),
            (Role::RareEntry, [_, Some(to)]) => entries.push((to, estimate(SAMPLED_WEIGHT))),
            _ => {}
        }
    }
    let tail_calls = &edges[family.graph.edges.len()..];
    let count = tail_calls.iter().map(|edge| edge.2.count).sum();
    blocks.push(Estimate { count, weight: 0 });
    Problem {
        blocks,
        edges,
        entries,
    }
}

/// For both halves of each node, whether it is on a way from a start to a sample, or follows one on ways that are not cold.
fn warm_halves(family: &Family) -> Vec<bool> {
    let halves = 2 * family.graph.nodes as usize;
    let arcs = family.arcs.iter().zip(&family.flow);
    let inner = arcs.filter_map(|(arc, &flow)| Some((arc.from?, arc.to?, flow)));
    let is_cold =
        |from: u32, flow| flow < COLD_FLOW && flow < COLD_SHARE * family.flow[from as usize / 2];
    let warm = inner.clone().filter(|arc| !is_cold(arc.0, arc.2));
    let successors = Csr::grouped(halves, warm.map(|(from, to, _)| (from, to)));
    let predecessors = Csr::grouped(halves, inner.map(|(from, to, flow)| (to, (from, flow))));
    let mut is_warm = vec![false; halves];
    let spread = |is_warm: &mut [bool], half| {
        flood(is_warm, half, |half| successors.of(half).iter().copied())
    };
    for half in family.starts.iter().filter_map(|it| family.arcs[it.1].to) {
        spread(&mut is_warm, half);
    }

    let mut leads_to_sample = is_warm.clone();
    let main_sources = |half| {
        let least = COLD_SHARE * family.flow[half as usize / 2];
        let sources = predecessors.of(half).iter();
        sources.filter(move |it| it.1 >= least).map(|it| it.0)
    };
    for (node, _) in (0..).zip(&family.block_samples).filter(|it| *it.1 > 0.0) {
        flood(&mut leads_to_sample, 2 * node, main_sources);
    }
    for (half, _) in (0..).zip(leads_to_sample).filter(|it| it.1) {
        spread(&mut is_warm, half);
    }
    is_warm
}
