//! Infers the edges that a profile leaves out.

use crate::analysis::cfg::{BlockId, Cfg, EdgeKind, Exit};
use crate::bolt::text::Event;
use crate::profile::{FamilyCounts, counted_edges};
use crate::support::graph::min_cost_flow::{Estimate, Problem};

/// The cost of departing from a recorded count, where flow on an unrecorded edge costs 1.
const RECORDED: u32 = 1000;
/// As BOLT does, so that a share of one sample is not rounded away.
pub(super) const SAMPLE_SCALE: f64 = 1000.0;

/// Fills in what branch records lack. `counts.blocks` holds the totals that the profile states.
///
/// To BOLT, a jump right after a branch is part of its block, so no edge leads to it. And its
/// instrumentation loses the edges into a block that a fragment jumps back to, and those out of a
/// branch to another function, with all that it derives from them.
pub(in crate::profile) fn fill_gaps(cfg: &Cfg<'_>, is_entry: &[bool], counts: &mut FamilyCounts) {
    let mut surplus: Vec<i128> = counts.entered.iter().map(|&count| count.into()).collect();
    for &(from, to, count) in &counts.edges {
        surplus[from.index()] -= i128::from(count);
        surplus[to.index()] += i128::from(count);
    }
    let mut found = Vec::new();
    for (block, next) in cfg.block_ids().zip(cfg.block_ids().skip(1)) {
        let is_lone_jump =
            cfg[next].exit == Exit::Jump && cfg.last_instruction(next) == cfg[next].address;
        if surplus[next.index()] < 0
            && is_lone_jump
            && cfg[block].exit == Exit::Branch
            && counts.edge(block, next) == 0
        {
            found.push((
                block,
                next,
                u64::try_from(-surplus[next.index()]).unwrap_or(u64::MAX),
            ));
        }
    }
    counts.edges.extend(found);
    counts.edges.sort_unstable();

    let leaves = |&(site, _, count): &(u64, Option<u64>, u64)| {
        let block = cfg
            .block_containing(site)
            .filter(|&block| cfg.last_instruction(block) == site)?;
        (cfg[block].exit == Exit::Branch).then_some((block, count))
    };
    let exits: Vec<_> = counts.calls.iter().filter_map(leaves).collect();
    let lacks_fall_through = |block: BlockId| counts.edge(block, BlockId(block.0 + 1)) == 0;
    let crosses = |&(from, to, _): &(BlockId, BlockId, u64)| {
        cfg[from].function != cfg[to].function && surplus[from.index()] != 0
    };
    if counts.blocks.iter().all(|&total| total == 0)
        && !exits.iter().any(|exit| lacks_fall_through(exit.0))
        && !counts.edges.iter().any(crosses)
    {
        return;
    }
    let recorded = |count: u64| Estimate {
        count: count as f64,
        weight: if count > 0 { RECORDED } else { 1 },
    };
    let mut problem = graph(cfg, is_entry, |from, edge, _| {
        recorded(counts.edge(from, edge))
    });
    problem.blocks = counts
        .blocks
        .iter()
        .map(|&total| Estimate {
            count: total as f64,
            weight: if total > 0 { RECORDED / 10 } else { 0 },
        })
        .collect();
    problem.entries.iter_mut().for_each(|(block, estimate)| {
        *estimate = Estimate {
            count: counts.entered[*block as usize] as f64,
            weight: RECORDED / 2,
        }
    });
    let edges = problem.edges.len();
    for (block, count) in exits {
        problem
            .edges
            .push((block.0, problem.blocks.len() as u32, recorded(count)));
        problem.blocks.push(Estimate {
            count: count as f64,
            weight: 0,
        });
    }
    let solved = problem.edges[..edges].iter().zip(problem.solve().edges);
    let added = solved
        .filter(|(edge, count)| edge.2.count == 0.0 && *count > 0)
        .map(|(edge, count)| (BlockId(edge.0), BlockId(edge.1), count));
    counts.edges.extend(added);
    counts.edges.sort_unstable();
}

/// Derives edges and calls from the samples in `counts.blocks`.
pub(super) fn from_samples(
    cfg: &Cfg<'_>,
    is_entry: &[bool],
    event: Event,
    counts: &mut FamilyCounts,
) {
    let mut problem = graph(cfg, is_entry, |_, _, kind| Estimate {
        count: 0.0,
        weight: u32::from(kind != EdgeKind::FallThrough),
    });
    let calls = |block| {
        cfg.records(block)
            .filter(|(_, record)| record.kind.is_call())
    };
    for block in cfg.block_ids() {
        let chances = match (event, cfg.member_containing(cfg[block].address)) {
            (Event::Instructions | Event::Time, Some(member)) => (cfg[block].address
                ..cfg[block].end())
                .filter(|at| member.scan.is_boundary(at - member.address))
                .count(),
            _ => calls(block).count() + 1,
        };
        // The more chances a block had to be sampled, the more its count says; a miss says less than a hit.
        let samples = counts.blocks[block.index()];
        let weight = chances.min(1000) as u32 * if samples > 0 { 12 } else { 4 };
        problem.blocks.push(Estimate {
            count: samples as f64 * SAMPLE_SCALE / chances.max(1) as f64,
            weight,
        });
    }
    let mut solution = problem.solve();
    if solution.blocks.iter().all(|&count| count == 0) {
        // A few samples lose against the blocks around them that have none, yet the function ran.
        problem
            .blocks
            .iter_mut()
            .filter(|block| block.count > 0.0)
            .for_each(|block| block.weight = u32::MAX >> 8);
        solution = problem.solve();
    }
    problem
        .entries
        .iter()
        .zip(solution.entries)
        .for_each(|(entry, count)| counts.entered[entry.0 as usize] = count);
    let edges = problem
        .edges
        .iter()
        .zip(solution.edges)
        .filter(|(_, count)| *count > 0);
    counts.edges = edges
        .map(|(edge, count)| (BlockId(edge.0), BlockId(edge.1), count))
        .collect();
    counts.edges.sort_unstable();
    for (block, count) in cfg
        .block_ids()
        .zip(solution.blocks)
        .filter(|(_, count)| *count > 0)
    {
        counts
            .calls
            .extend(calls(block).map(|(site, _)| (site, None, count)));
    }
}

/// The edges and entries of a flow problem. Only a function's start is free to be entered.
fn graph(
    cfg: &Cfg<'_>,
    is_entry: &[bool],
    estimate: impl Fn(BlockId, BlockId, EdgeKind) -> Estimate,
) -> Problem {
    let mut problem = Problem::default();
    for block in cfg.block_ids() {
        let mut last = None;
        // Both edges of a branch may lead to one block.
        let edges = counted_edges(cfg, block).filter(|edge| last.replace(edge.to) != Some(edge.to));
        problem
            .edges
            .extend(edges.map(|edge| (block.0, edge.to.0, estimate(block, edge.to, edge.kind))));
        if is_entry[block.index()] {
            let is_start = cfg
                .member_containing(cfg[block].address)
                .is_some_and(|member| member.address == cfg[block].address);
            problem.entries.push((
                block.0,
                Estimate {
                    count: 0.0,
                    weight: if is_start { 0 } else { RECORDED },
                },
            ));
        }
    }
    problem.entries.sort_by_key(|entry| entry.1.weight);
    problem
}
