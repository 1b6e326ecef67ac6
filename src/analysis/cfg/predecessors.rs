//! A graph's edges, reversed, for walking back from an indirect jump.

use std::hint::select_unpredictable;

use super::{BlockId, Cfg, ResolvedTargets};
use crate::support::graph::csr::Csr;

/// Of the jumps that share a table, only this many count: the first to be solved show the way
/// back to the table's address, and all of them together could make the edges quadratic.
const JUMPS_PER_TABLE: usize = 8;

impl Cfg<'_> {
    /// By block. The last node stands for no block.
    pub(crate) fn predecessors(&self, resolved: &ResolvedTargets) -> Csr<BlockId> {
        let mut edges = Vec::with_capacity(2 * self.blocks.len());
        for (table, targets) in resolved.tables.iter().zip(&self.table_targets) {
            for from in table
                .jumps
                .iter()
                .take(JUMPS_PER_TABLE)
                .filter_map(|&jump| self.block_containing(jump))
            {
                edges.extend(targets.iter().map(|&to| (from, to)));
            }
        }
        edges.extend(self.edges.iter().map(|&(from, edge)| (from, edge.to)));
        // Edges that are not there lead to a spare block, which costs less than a branch.
        let spare = BlockId(self.blocks.len() as u32);
        for (block, from) in self.blocks.iter().zip(self.block_ids()) {
            let next = select_unpredictable(block.falls_through, BlockId(from.0 + 1), spare);
            edges.extend([(from, block.taken.min(spare)), (from, next)]);
        }
        Csr::grouped(
            self.blocks.len() + 1,
            edges.iter().rev().map(|&(from, to)| (to.0, from)),
        )
    }
}
