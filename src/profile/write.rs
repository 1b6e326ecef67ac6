//! Writes a profile as the branch records that llvm-bolt takes for fresh.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::counts::count_of;
use super::graph::fall_through;
use super::{FamilyCounts, Profile};
use crate::analysis::cfg::Cfg;
use crate::analysis::context::BinaryContext;
use crate::bolt::fdata::{self, Branch};

impl Profile {
    /// The profile as fdata. `context` is the one that it was read with.
    pub fn to_fdata(&self, context: &BinaryContext<'_>) -> Vec<u8> {
        let mut records: Vec<Branch> = (self.families.par_iter())
            .map_init(Cfg::default, |cfg, (&leader, counts)| {
                context.rebuild_cfg(cfg, leader);
                family_records(cfg, counts)
            })
            .flatten_iter()
            .collect();
        // An entry needs a record of its own only for the arrivals that no call explains.
        let mut called = FxHashMap::<u64, u64>::default();
        for &(_, to, count) in self.families.values().flat_map(|counts| &counts.calls) {
            to.into_iter()
                .for_each(|to| super::counts::add(called.entry(to).or_default(), count));
        }
        for record in records.iter_mut().filter(|record| record.from.is_none()) {
            let explained = record.to.and_then(|to| called.get(&to));
            record.count = record.count.saturating_sub(explained.copied().unwrap_or(0));
        }
        records.retain(|record| record.count > 0);
        records.par_sort_unstable_by_key(|record| (record.from, record.to, record.count));
        fdata::write(context, &records)
    }
}

fn family_records(cfg: &Cfg<'_>, counts: &FamilyCounts) -> Vec<Branch> {
    // To BOLT each fragment is a function, and no edge runs off a function's end.
    let edges = counts.edges.iter().filter(|&&(from, to, _)| {
        cfg[from].function == cfg[to].function || fall_through(cfg, from) != Some(to)
    });
    let edges =
        edges.map(|&(from, to, count)| (cfg.last_instruction(from), Some(cfg[to].address), count));
    let departures = edges
        .chain(counts.calls.iter().copied())
        .map(|(from, to, count)| Branch {
            from: Some(from),
            to,
            count,
            mispredictions: count_of(&counts.mispredictions, from, to),
        });
    let arrivals = cfg
        .blocks()
        .iter()
        .zip(&counts.entered)
        .filter(|(_, count)| **count > 0);
    let arrivals = arrivals.map(|(block, &count)| Branch {
        from: None,
        to: Some(block.address),
        count,
        mispredictions: 0,
    });
    departures.chain(arrivals).collect()
}
