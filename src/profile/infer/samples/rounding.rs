//! Turns the fitted flow, which is positive everywhere, into whole counts with cold code at zero.

use super::family::{Family, Role};
use crate::analysis::cfg::{BlockId, Cfg};
use crate::arch::InstructionKind;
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
    let Family {
        graph,
        arcs,
        flow,
        block_samples,
        ..
    } = family;
    let (is_warm, outside) = (warm_halves(family), graph.nodes);
    let mut problem = Problem::default();
    for (arc, &flow) in arcs.iter().zip(flow) {
        let is_kept = [arc.from, arc.to]
            .into_iter()
            .flatten()
            .all(|half| is_warm[half as usize]);
        let estimate = |weight| Estimate {
            count: if is_kept { flow * scale } else { 0.0 },
            weight,
        };
        match (
            arc.role,
            arc.from.map(|half| half / 2),
            arc.to.map(|half| half / 2),
        ) {
            (Role::Node, Some(node), _) if block_samples[node as usize] > 0.0 => {
                problem.blocks.push(Estimate {
                    count: (flow * scale).max(1.0),
                    weight: SAMPLED_WEIGHT,
                })
            }
            (Role::Node, ..) => {
                problem
                    .blocks
                    .push(estimate(if is_kept { 0 } else { SAMPLED_WEIGHT }))
            }
            (Role::Way { .. }, Some(from), to) => {
                problem
                    .edges
                    .push((from, to.unwrap_or(outside), estimate(1)))
            }
            (Role::Start, _, Some(to)) => problem.entries.insert(0, (to, estimate(0))),
            (Role::RareEntry, _, Some(to)) => problem.entries.push((to, estimate(SAMPLED_WEIGHT))),
            _ => {}
        }
    }
    let leaving = problem.edges[graph.edges.len()..]
        .iter()
        .map(|edge| edge.2.count)
        .sum();
    problem.blocks.push(Estimate {
        count: leaving,
        weight: 0,
    });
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
    problem
        .entries
        .iter()
        .zip(solution.entries)
        .for_each(|(entry, count)| counts.entered[entry.0 as usize] = count);
    for (block, count) in cfg.block_ids().zip(solution.blocks).filter(|it| it.1 > 0) {
        for (site, record) in
            departures(cfg, block).filter(|it| it.1.kind != InstructionKind::Branch)
        {
            let is_direct = matches!(record.kind, InstructionKind::Call | InstructionKind::Jump);
            counts
                .calls
                .push((site, is_direct.then_some(record.target), count));
        }
    }
    for (edge, count) in problem
        .edges
        .iter()
        .zip(solution.edges)
        .skip(graph.edges.len())
        .filter(|it| it.1 > 0)
    {
        let branch =
            departures(cfg, BlockId(edge.0)).filter(|it| it.1.kind == InstructionKind::Branch);
        counts
            .calls
            .extend(branch.map(|(site, record)| (site, Some(record.target), count)));
    }
    counts.sort();
    counts.total_blocks(cfg);
    counts
}

/// For both halves of each node, whether it is on a way from a start to a sample, or follows one on ways that are not cold.
fn warm_halves(family: &Family) -> Vec<bool> {
    let halves = 2 * family.graph.nodes as usize;
    let inner = || {
        family
            .arcs
            .iter()
            .zip(&family.flow)
            .filter_map(|(arc, &flow)| Some((arc.from?, arc.to?, flow)))
    };
    let is_cold =
        |from: u32, flow| flow < COLD_FLOW && flow < COLD_SHARE * family.flow[from as usize / 2];
    let successors = Csr::grouped(
        halves,
        inner()
            .filter(|arc| !is_cold(arc.0, arc.2))
            .map(|arc| (arc.0, arc.1)),
    );
    let predecessors = Csr::grouped(halves, inner().map(|(from, to, flow)| (to, (from, flow))));
    let mut is_warm = vec![false; halves];
    let spread = |is_warm: &mut [bool], half| {
        flood(is_warm, half, |half| successors.of(half).iter().copied())
    };
    family
        .starts
        .iter()
        .filter_map(|start| family.arcs[start.1].to)
        .for_each(|half| spread(&mut is_warm, half));

    let mut leads_to_sample = is_warm.clone();
    let main_sources = |half| {
        let least = COLD_SHARE * family.flow[half as usize / 2];
        predecessors
            .of(half)
            .iter()
            .filter(move |it| it.1 >= least)
            .map(|it| it.0)
    };
    for (node, _) in (0..).zip(&family.block_samples).filter(|it| *it.1 > 0.0) {
        flood(&mut leads_to_sample, 2 * node, main_sources);
    }
    (0..)
        .zip(leads_to_sample)
        .filter(|it| it.1)
        .for_each(|(half, _)| spread(&mut is_warm, half));
    is_warm
}
