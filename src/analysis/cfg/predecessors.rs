//! A graph's edges, reversed, for walking back from an indirect jump.

use std::hint::select_unpredictable;

use super::{BlockId, Cfg, ResolvedTargets};

/// Of the jumps that share a table, only this many count: the first to be solved show the way
/// back to the table's address, and all of them together could make the edges quadratic.
const JUMPS_PER_TABLE: usize = 8;

#[derive(Default)]
pub(crate) struct Predecessors {
    /// For each block, where its predecessors start in `sources`.
    starts: Vec<u32>,
    sources: Vec<BlockId>,
}

impl Predecessors {
    pub fn of(cfg: &Cfg<'_>, hints: &ResolvedTargets) -> Self {
        let mut edges = Vec::with_capacity(2 * cfg.blocks.len());
        for (table, targets) in hints.tables.iter().zip(&cfg.table_targets) {
            for from in table
                .jumps
                .iter()
                .take(JUMPS_PER_TABLE)
                .filter_map(|&jump| cfg.block_containing(jump))
            {
                edges.extend(targets.iter().map(|&to| (from, to)));
            }
        }
        edges.extend(cfg.edges.iter().map(|&(from, edge)| (from, edge.to)));
        // Edges that are not there lead to a spare block, which costs less than a branch.
        let spare = BlockId(cfg.blocks.len() as u32);
        for (block, from) in cfg.blocks.iter().zip(cfg.block_ids()) {
            let next = select_unpredictable(block.falls_through, BlockId(from.0 + 1), spare);
            edges.extend([(from, block.taken.min(spare)), (from, next)]);
        }
        let mut starts = vec![0; cfg.blocks.len() + 1];
        edges.iter().for_each(|(_, to)| starts[to.index()] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut sources = vec![BlockId(0); total as usize];
        for (from, to) in edges {
            starts[to.index()] -= 1;
            sources[starts[to.index()] as usize] = from;
        }
        Self { starts, sources }
    }

    pub fn get(&self, id: BlockId) -> &[BlockId] {
        &self.sources[self.starts[id.index()] as usize..self.starts[id.index() + 1] as usize]
    }
}
