//! Routes the jumps that share a table through one block.
//!
//! In a threaded interpreter each handler can jump to every other, so the edges are quadratic.
//! With a dispatch block between them they are linear, and [`Body::dispatched`] keeps the few pairs
//! that the profile saw.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::model::{Block, Body, Edge, End};
use crate::support::sorted::{distinct, run_of};

/// Fewer jumps keep their own edges, which tell their targets apart better.
const MIN_SHARING_JUMPS: usize = 4;

pub struct SharedTable {
    pub jumps: Vec<u32>,
    targets: Vec<u32>,
}

/// Groups jumps by a key that decides their `targets`. The groups are in the order of their first jumps.
pub fn shared_tables<K: Ord>(
    jumps: impl Iterator<Item = (u32, K)>,
    targets: impl Fn(&K) -> Vec<u32>,
) -> Vec<SharedTable> {
    let mut groups: BTreeMap<K, Vec<u32>> = BTreeMap::new();
    jumps.for_each(|(jump, key)| groups.entry(key).or_default().push(jump));
    groups.retain(|_, jumps| jumps.len() >= MIN_SHARING_JUMPS);
    let table = |(key, jumps)| SharedTable {
        jumps,
        targets: distinct(targets(&key)),
    };
    let mut tables: Vec<_> = groups.into_iter().map(table).collect();
    tables.sort_unstable_by_key(|table| table.jumps[0]);
    tables
}

/// Gives each table a block, with edges whose counts are the sums of [`Body::dispatched`].
pub fn add_blocks(body: &mut Body, tables: Vec<SharedTable>) {
    if tables.is_empty() {
        return;
    }
    body.dispatched
        .sort_unstable_by_key(|edge| (edge.from, edge.to));
    for SharedTable { jumps, targets } in tables {
        let dispatch = body.blocks.len() as u32;
        body.blocks.push(Block {
            end: End::Dispatch,
            ..Block::default()
        });
        let own = body
            .tables
            .iter_mut()
            .filter(|table| jumps.binary_search(&table.block).is_ok());
        own.for_each(|table| table.block = dispatch);
        let mut arrivals = vec![0u64; targets.len()];
        for from in jumps {
            let mut count = 0u64;
            for edge in run_of(&body.dispatched, |edge| edge.from, from) {
                if let Ok(case) = targets.binary_search(&edge.to) {
                    arrivals[case] = arrivals[case].saturating_add(edge.count);
                    count = count.saturating_add(edge.count);
                }
            }
            body.edges.push(Edge {
                from,
                to: dispatch,
                count,
            });
        }
        let cases = targets.into_iter().zip(arrivals);
        body.edges.extend(cases.map(|(to, count)| Edge {
            from: dispatch,
            to,
            count,
        }));
    }
    body.edges.sort_by_key(|edge| edge.from);
}

/// Brings a body of version 1, in which each jump has an edge to each target, to this form.
pub fn migrate(body: &mut Body) {
    let switches = (body.edges.chunk_by(|a, b| a.from == b.from))
        .filter(|edges| body.blocks[edges[0].from as usize].end == End::Switch);
    let keyed = switches.map(|edges| (edges[0].from, distinct(edges.iter().map(|edge| edge.to))));
    let tables = shared_tables(keyed, Vec::clone);
    let sharers = distinct(tables.iter().flat_map(|table| &table.jumps).copied());
    let shared = body
        .edges
        .extract_if(.., |edge| sharers.binary_search(&edge.from).is_ok());
    body.dispatched = shared.filter(|edge| edge.count > 0).collect();
    add_blocks(body, tables);
}

/// Turns the `counts` of the edges into and out of dispatch blocks into those from jump to target.
/// `seen` says how the old build's jumps went, and is followed as far as the counts allow.
pub fn direct_edges(body: &Body, counts: &[f64], seen: &[(u32, u32, f64)]) -> Vec<(u32, u32, f64)> {
    let is_dispatch = |block: u32| body.blocks[block as usize].end == End::Dispatch;
    if !is_dispatch(body.blocks.len() as u32 - 1) {
        return Vec::new();
    }
    // What is left to send from each jump, with its dispatch block, and to receive from such a block.
    let mut supplies: BTreeMap<u32, (u32, f64)> = BTreeMap::new();
    let mut demands: BTreeMap<(u32, u32), f64> = BTreeMap::new();
    for (edge, &count) in body
        .edges
        .iter()
        .zip(counts)
        .filter(|(_, count)| **count > 0.0)
    {
        if is_dispatch(edge.to) {
            supplies.insert(edge.from, (edge.to, count));
        } else if is_dispatch(edge.from) {
            demands.insert((edge.from, edge.to), count);
        }
    }
    let mut totals: FxHashMap<u32, f64> = FxHashMap::default();
    seen.iter()
        .for_each(|&(from, _, count)| *totals.entry(from).or_default() += count);
    let whole = supplies.clone();
    let mut edges = Vec::new();
    for &(from, to, count) in seen.iter().filter(|edge| edge.2 > 0.0) {
        if let Some((dispatch, supply)) = supplies.get_mut(&from)
            && let Some(demand) = demands.get_mut(&(*dispatch, to))
        {
            let sent = (count * (whole[&from].1 / totals[&from]))
                .round()
                .min(*supply)
                .min(*demand);
            (*supply, *demand) = (*supply - sent, *demand - sent);
            edges.push((from, to, sent));
        }
    }
    demands.retain(|_, demand| *demand > 0.0);
    for (from, (dispatch, mut supply)) in supplies {
        while supply > 0.0
            && let Some((&key, demand)) = demands
                .range_mut((dispatch, 0)..=(dispatch, u32::MAX))
                .next()
        {
            let sent = supply.min(*demand);
            edges.push((from, key.1, sent));
            (supply, *demand) = (supply - sent, *demand - sent);
            if *demand <= 0.0 {
                demands.remove(&key);
            }
        }
    }
    edges
}
