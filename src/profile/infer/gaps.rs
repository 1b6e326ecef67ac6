//! Fills in the edges that branch records lack.
//!
//! To BOLT, a jump right after a branch is part of its block, so no edge leads to it. And its
//! instrumentation loses the edges into a block that a fragment jumps back to, and those out of a
//! branch to another function, with all that it derives from them.

use super::flow_graph::FlowGraph;
use crate::analysis::cfg::{BlockId, Cfg, EdgeKind, Exit};
use crate::profile::FamilyCounts;
use crate::profile::graph::{is_lone_jump, starts_function};
use crate::support::graph::min_cost_flow::{Estimate, Problem};
use crate::support::sorted::run_of;

/// The cost of departing from a recorded count by one, where flow on an unrecorded edge costs 1.
/// Only their order matters: an edge is surer than an entry, and that than a block's total.
const EDGE_WEIGHT: u32 = 1000;
const ENTRY_WEIGHT: u32 = 500;
const TOTAL_WEIGHT: u32 = 100;

/// `counts.blocks` holds the totals that the profile states.
pub(in crate::profile) fn fill_gaps(cfg: &Cfg<'_>, is_entry: &[bool], counts: &mut FamilyCounts) {
    let mut surplus: Vec<i128> = counts.entered.iter().map(|&count| count.into()).collect();
    for &(from, to, count) in &counts.edges {
        surplus[from.index()] -= i128::from(count);
        surplus[to.index()] += i128::from(count);
    }
    add_edges_to_lone_jumps(cfg, &mut surplus, counts);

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
    if counts.blocks.iter().any(|&total| total > 0)
        || exits.iter().any(|exit| lacks_fall_through(exit.0))
        || counts.edges.iter().any(crosses)
    {
        let added = solve(cfg, is_entry, counts, &exits, &surplus);
        counts.edges.extend(added);
        counts.sort();
    }
}

fn add_edges_to_lone_jumps(cfg: &Cfg<'_>, surplus: &mut [i128], counts: &mut FamilyCounts) {
    let mut found = Vec::new();
    for (block, next) in cfg.block_ids().zip(cfg.block_ids().skip(1)) {
        let missing = -surplus[next.index()];
        if missing > 0
            && cfg[block].exit == Exit::Branch
            && is_lone_jump(cfg, next)
            && counts.edge(block, next) == 0
        {
            found.push((block, next, u64::try_from(missing).unwrap_or(u64::MAX)));
            surplus[block.index()] -= missing;
            surplus[next.index()] = 0;
        }
    }
    counts.edges.extend(found);
    counts.edges.sort_unstable();
}

/// The unrecorded edges that the cheapest conserved flow takes. `exits` are the conditional tail calls.
fn solve(
    cfg: &Cfg<'_>,
    is_entry: &[bool],
    counts: &FamilyCounts,
    exits: &[(BlockId, u64)],
    surplus: &[i128],
) -> Vec<(BlockId, BlockId, u64)> {
    let estimate = |count: u64, weight, if_none| Estimate {
        count: count as f64,
        weight: if count > 0 { weight } else { if_none },
    };
    let graph = FlowGraph::of(cfg);
    let mut problem = Problem::default();
    problem.blocks.extend(
        counts
            .blocks
            .iter()
            .map(|&total| estimate(total, TOTAL_WEIGHT, 0)),
    );
    let outside = graph.nodes;
    problem
        .blocks
        .resize(outside as usize + 1, Estimate::default());
    problem.blocks[outside as usize].count = exits.iter().map(|exit| exit.1 as f64).sum();

    let recorded = |from, to| counts.edge(BlockId(from), BlockId(to));
    problem.edges.extend(
        graph
            .edges
            .iter()
            .map(|&(from, to, _)| (from, to, estimate(recorded(from, to), EDGE_WEIGHT, 1))),
    );
    let is_dispatched = |from: BlockId| {
        run_of(&graph.edges, |edge| edge.0, from.0)
            .last()
            .is_some_and(|edge| edge.2 == EdgeKind::Table && edge.1 >= graph.blocks)
    };
    let dispatched = counts.edges.iter().filter(|edge| is_dispatched(edge.0));
    problem.edges.extend(
        dispatched.map(|&(from, to, count)| (from.0, to.0, estimate(count, EDGE_WEIGHT, 1))),
    );
    problem.edges.extend(
        exits
            .iter()
            .map(|&(block, count)| (block.0, outside, estimate(count, EDGE_WEIGHT, 1))),
    );
    // An exception, or a count that instrumentation doubled, must not be sent down a path that never ran.
    let may_end = |&block: &BlockId| {
        surplus[block.index()] > 0
            && exits.binary_search_by_key(&block, |exit| exit.0).is_err()
            && (!run_of(&counts.edges, |edge| edge.0, block).is_empty()
                || cfg.records(block).any(|(at, _)| cfg.pad_of(at).is_some()))
    };
    problem.edges.extend(
        cfg.block_ids()
            .filter(may_end)
            .map(|block| (block.0, outside, Estimate::default())),
    );

    let mut entries = Vec::from_iter(cfg.block_ids().filter(|block| is_entry[block.index()]));
    entries.sort_by_key(|&block| !starts_function(cfg, block));
    let entered =
        |block: BlockId| estimate(counts.entered[block.index()], ENTRY_WEIGHT, ENTRY_WEIGHT);
    problem
        .entries
        .extend(entries.into_iter().map(|block| (block.0, entered(block))));

    let solved = graph.edges.iter().zip(problem.solve().edges);
    graph.between_blocks(
        solved.map(|(&(from, to, _), count)| if recorded(from, to) == 0 { count } else { 0 }),
    )
}
