//! The control-flow graphs of families, as DOT and as JSON.
//!
//! A jump table is a node of its own: an edge from each jump to each target would be quadratic.

mod dot;
mod json;

pub(crate) use dot::write_dot;
pub(crate) use json::write_json;

use serde::Serialize;

use super::execution::{Counts, total};
use super::json::Hex;
use crate::analysis::cfg::{BlockId, Cfg};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;

/// Stands for an edge from each block of `from` to each of `to`.
#[derive(Serialize)]
struct Table {
    address: Hex,
    bound: &'static str,
    from: Vec<Hex>,
    to: Vec<Hex>,
    /// One for each of `from`, or none without a profile.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    from_counts: Vec<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    to_counts: Vec<u64>,
}

fn tables(
    context: &BinaryContext<'_>,
    cfg: &Cfg<'_>,
    leader: FunctionId,
    counts: Option<Counts<'_>>,
) -> Vec<Table> {
    let tables = context.tables_of(leader);
    let mut jumps = vec![Vec::new(); tables.len()];
    for id in cfg.block_ids() {
        cfg.tables_of(id).for_each(|table| jumps[table].push(id));
    }
    let addresses = |ids: &[BlockId]| ids.iter().map(|&id| Hex(cfg[id].address)).collect();
    let tables = tables.iter().zip(jumps).enumerate();
    tables
        .map(|(position, (table, jumps))| {
            let targets = cfg.table_targets(position);
            let (mut from_counts, mut to_counts) = (Vec::new(), Vec::new());
            if let Some(counts) = counts {
                let arrivals = counts.arrivals_from(&jumps);
                let departures = |&id| total(counts.edges_from(id).map(|edge| edge.1));
                from_counts.extend(jumps.iter().map(departures));
                let arrived = |id| arrivals.get(id).copied().unwrap_or(0);
                to_counts.extend(targets.iter().map(arrived));
            }
            Table {
                address: Hex(table.address),
                bound: table.bound.as_str(),
                from: addresses(&jumps),
                to: addresses(targets),
                from_counts,
                to_counts,
            }
        })
        .collect()
}
