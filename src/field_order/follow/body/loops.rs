//! Finds each block's innermost loop, and guesses weights from how deep it is.

use petgraph::unionfind::UnionFind;

use super::Body;
use crate::support::graph::csr::Csr;

/// Without a profile, a loop is taken to run this many times, as a power of two.
const TRIP_COUNT_BITS: u32 = 4;
const MAX_LOOP_DEPTH: u32 = 4;

/// Collapses loops from the inside out. Everything here goes by rank.
pub(super) fn find(body: &mut Body<'_>, has_weights: bool) {
    if body.cyclic.is_empty() {
        return;
    }
    let cyclic = body.cyclic.clone().into_iter().flatten();
    let reversed = |from| body.followers(from).map(move |to| (to.rank, from));
    let edges = Csr::grouped(body.blocks.len(), cyclic.clone().flat_map(reversed));
    let predecessors = |rank: u32| edges.of(rank).iter().copied();
    let count = body.blocks.len();
    let (mut parents, mut is_head) = (vec![None; count], vec![false; count]);
    let mut sets = UnionFind::<u32>::new(count);
    let mut outermost: Vec<u32> = (0..count as u32).collect();
    let mut pending = Vec::new();
    for head in cyclic.clone().rev() {
        pending.extend(predecessors(head).filter(|&from| from >= head));
        is_head[head as usize] = !pending.is_empty();
        while let Some(rank) = pending.pop() {
            let inner = outermost[sets.find_mut(rank) as usize];
            if inner > head {
                parents[inner as usize] = Some(head);
                sets.union(inner, head);
                outermost[sets.find_mut(head) as usize] = head;
                pending.extend(predecessors(inner));
            }
        }
    }
    let mut depths = vec![0; count];
    for rank in cyclic.map(|rank| rank as usize) {
        depths[rank] =
            parents[rank].map_or(0, |head| depths[head as usize]) + u32::from(is_head[rank]);
        let block = &mut body.blocks[body.order[rank] as usize];
        if !has_weights {
            block.weight = 1 << (TRIP_COUNT_BITS * depths[rank].min(MAX_LOOP_DEPTH));
        }
        let head = is_head[rank].then_some(rank as u32).or(parents[rank]);
        block.region = head.map_or(0, |head| head + 1);
    }
}
