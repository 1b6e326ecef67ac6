//! Writes the new build's counts as the branch records that BOLT takes for a fresh profile.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::Builds;
use super::transfer::Counts;
use crate::bolt::names::BoltNames;
use crate::profile::fdata::{escape, write_record};
use crate::profile::merge;

/// Room for this many bytes a record costs nothing until it is used, and saves copying the text.
const LONG_RECORD: usize = 160;

/// Counts by source and target address. No source means code outside the profile.
type Records = Vec<(Option<u64>, u64, u64)>;

pub fn fdata(builds: &Builds, flows: &[Option<Counts>]) -> Vec<u8> {
    let context = builds.describer.context;
    let names = BoltNames::new(context);
    let spelt = vec![OnceCell::new(); context.functions().len()];
    let place = |address: u64| {
        let function = context.function_containing(address)?;
        let name = spelt[function.id().index()].get_or_init(|| escape(&names.name(function.id())));
        Some((name.as_deref()?, address - function.address()))
    };
    let records = records(builds, flows);
    let mut text = Vec::with_capacity(records.len() * LONG_RECORD);
    for (from, to, count) in records {
        let (from, to) = (from.and_then(place), place(to));
        if from.or(to).is_some() {
            write_record(&mut text, from, to, count.min(i64::MAX as u64));
        }
    }
    text
}

fn records(builds: &Builds, flows: &[Option<Counts>]) -> Records {
    let most = |flow: &Counts| flow.edges.len() + flow.calls.len() + flow.targets.len();
    let mut records = Records::with_capacity(flows.iter().flatten().map(most).sum());
    let mut add = |from, to, count: f64| {
        if count >= 0.5 {
            records.push((from, to, count.round() as u64));
        }
    };
    // For each entry, the arrivals that no call explains.
    let mut unexplained: FxHashMap<u64, f64> = FxHashMap::default();
    for (function, flow) in (0..).zip(flows) {
        let Some(flow) = flow else { continue };
        let (body, addresses) = builds.described(function);
        for ((edge, &count), _) in body
            .edges
            .iter()
            .zip(&flow.edges)
            .zip(&addresses.is_written)
            .filter(|&((_, &count), &is_written)| is_written && count > 0.0)
        {
            let ends = addresses.blocks[edge.from as usize].zip(addresses.blocks[edge.to as usize]);
            if let Some(((_, last), (start, _))) = ends {
                add(Some(last), start, count);
            }
        }
        let direct = addresses
            .calls
            .iter()
            .zip(&flow.calls)
            .filter_map(|(&(site, target), &count)| Some((site, target?, count)));
        let indirect = flow
            .targets
            .iter()
            .filter(|target| addresses.calls[target.0].1.is_none())
            .map(|&(call, callee, count)| {
                (
                    addresses.calls[call].0,
                    builds
                        .describer
                        .context
                        .function(builds.describer.mains[callee as usize])
                        .address(),
                    count,
                )
            });
        for (site, target, count) in direct.chain(indirect).filter(|call| call.2 > 0.0) {
            add(Some(site), target, count);
            *unexplained.entry(target).or_default() -= count.round();
        }
        for (block, &count) in addresses.blocks.iter().zip(&flow.entered) {
            if let Some((start, _)) = block.filter(|_| count > 0.0) {
                *unexplained.entry(start).or_default() += count;
            }
        }
    }
    for (entry, count) in unexplained {
        add(None, entry, count);
    }
    merge(&mut records);
    records
}
