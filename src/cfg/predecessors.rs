//! A graph's edges, reversed, for walking back from an indirect jump.

use super::{BlockId, Cfg, Hints};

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
    pub fn of(cfg: &Cfg<'_>, hints: &Hints) -> Self {
        let for_each_edge = |visit: &mut dyn FnMut(BlockId, BlockId)| {
            for (table, edges) in hints.tables.iter().zip(&cfg.table_edges) {
                for from in table
                    .jumps
                    .iter()
                    .take(JUMPS_PER_TABLE)
                    .filter_map(|&jump| cfg.block_containing(jump))
                {
                    cfg.edges_in(edges)
                        .iter()
                        .for_each(|edge| visit(from, edge.to));
                }
            }
            for from in cfg.block_ids() {
                cfg.edges_in(&cfg[from].edges)
                    .iter()
                    .for_each(|edge| visit(from, edge.to));
            }
        };
        let mut starts = vec![0; cfg.blocks.len() + 1];
        for_each_edge(&mut |_, to| starts[to.index()] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut sources = vec![BlockId(0); total as usize];
        for_each_edge(&mut |from, to| {
            starts[to.index()] -= 1;
            sources[starts[to.index()] as usize] = from;
        });
        Self { starts, sources }
    }

    pub fn get(&self, id: BlockId) -> &[BlockId] {
        &self.sources[self.starts[id.index()] as usize..self.starts[id.index() + 1] as usize]
    }
}
