//! A family's graph with a number of edges that is linear in its size.
//!
//! In a threaded interpreter every handler can jump to every other. Here the jumps that share a
//! table lead to one dispatch node, and that leads to the table's targets.

use std::collections::BTreeMap;

use crate::analysis::cfg::{BlockId, Cfg, EdgeKind};
use crate::profile::graph::is_counted;

pub(super) struct FlowGraph {
    /// The blocks are the first nodes, and dispatch nodes follow.
    pub blocks: u32,
    pub nodes: u32,
    /// In the order of their sources.
    pub edges: Vec<(u32, u32, EdgeKind)>,
}

impl FlowGraph {
    pub fn of(cfg: &Cfg<'_>) -> Self {
        let blocks = cfg.blocks().len() as u32;
        let mut jumps = BTreeMap::<usize, u32>::new();
        cfg.block_ids()
            .flat_map(|block| cfg.tables_of(block))
            .for_each(|table| *jumps.entry(table).or_default() += 1);
        let shared = Vec::from_iter(jumps.into_iter().filter(|it| it.1 > 1).map(|it| it.0));
        let cases = |from, table| {
            cfg.table_targets(table)
                .iter()
                .map(move |to| (from, to.0, EdgeKind::Table))
        };
        let mut edges = Vec::new();
        for block in cfg.block_ids() {
            edges.extend(
                cfg.own_edges(block)
                    .filter(is_counted)
                    .map(|edge| (block.0, edge.to.0, edge.kind)),
            );
            for table in cfg.tables_of(block) {
                match shared.binary_search(&table) {
                    Ok(position) => {
                        edges.push((block.0, blocks + position as u32, EdgeKind::Table))
                    }
                    Err(_) => edges.extend(cases(block.0, table)),
                }
            }
        }
        edges.extend(
            (blocks..)
                .zip(&shared)
                .flat_map(|(node, &table)| cases(node, table)),
        );
        // Both edges of a branch may lead to one block.
        edges.dedup_by_key(|edge| (edge.0, edge.1));
        Self {
            blocks,
            nodes: blocks + shared.len() as u32,
            edges,
        }
    }

    /// Turns the counts of the edges into counts between blocks. Which jump led to which target is
    /// not known, so the jumps of a dispatch node fill its targets in order.
    pub fn between_blocks(
        &self,
        counts: impl IntoIterator<Item = u64>,
    ) -> Vec<(BlockId, BlockId, u64)> {
        let mut jumps = vec![Vec::new(); (self.nodes - self.blocks) as usize];
        let mut edges = Vec::new();
        for (&(from, to, _), mut count) in self.edges.iter().zip(counts).filter(|it| it.1 > 0) {
            if let Some(dispatch) = to.checked_sub(self.blocks) {
                jumps[dispatch as usize].push((BlockId(from), count));
            } else if let Some(dispatch) = from.checked_sub(self.blocks) {
                let jumps = &mut jumps[dispatch as usize];
                while let (Some((jump, left)), 1..) = (jumps.last_mut(), count) {
                    let sent = count.min(*left);
                    edges.push((*jump, BlockId(to), sent));
                    (*left, count) = (*left - sent, count - sent);
                    jumps.pop_if(|jump| jump.1 == 0);
                }
            } else {
                edges.push((BlockId(from), BlockId(to), count));
            }
        }
        edges
    }
}
