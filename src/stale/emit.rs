//! Writes the new build's counts as the branch records that BOLT takes for a fresh profile.

use std::io;

use rustc_hash::FxHashMap;

use super::Builds;
use super::transfer::Flow;
use crate::context::Function;
use crate::profile::fdata::write_record;
use crate::profile::merge;
use crate::profile::names::BoltNames;

/// Counts by source and target address. No source means code outside the profile.
type Records = Vec<(Option<u64>, u64, u64)>;

pub fn fdata(builds: &Builds, flows: &[Option<Flow>]) -> io::Result<Vec<u8>> {
    let context = builds.describer.context;
    let (names, mut spelt) = (BoltNames::new(context), FxHashMap::default());
    let mut text = Vec::new();
    let mut recent: Option<Function> = None;
    for (from, to, count) in records(builds, flows) {
        let places = [from, Some(to)].map(|address| {
            // Most places are in the function of the one before.
            let is_in = |function: &Function| {
                address.is_some_and(|at| at.wrapping_sub(function.address()) < function.size())
            };
            recent = recent
                .filter(is_in)
                .or_else(|| context.function_containing(address?));
            let function = recent?;
            // The format has no way to spell a line break.
            spelt.entry(function.id()).or_insert_with(|| {
                Some(names.name(function.id())).filter(|name| !name.contains(&b'\n'))
            });
            Some((function.id(), address? - function.address()))
        });
        let [from, to] = places
            .map(|place| place.and_then(|(id, offset)| Some((spelt[&id].as_deref()?, offset))));
        if from.or(to).is_some() {
            write_record(&mut text, from, to, count.min(i64::MAX as u64))?;
        }
    }
    Ok(text)
}

fn records(builds: &Builds, flows: &[Option<Flow>]) -> Records {
    let mut list = Vec::new();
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
            .filter(|(_, is_written)| **is_written)
        {
            let ends = addresses.blocks[edge.from as usize].zip(addresses.blocks[edge.to as usize]);
            list.extend(ends.map(|((_, last), (start, _))| (Some(last), start, count)));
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
        for (site, target, count) in direct.chain(indirect) {
            list.push((Some(site), target, count));
            *unexplained.entry(target).or_default() -= count.round();
        }
        for (block, &count) in addresses.blocks.iter().zip(&flow.entered) {
            if let Some((start, _)) = block.filter(|_| count > 0.0) {
                *unexplained.entry(start).or_default() += count;
            }
        }
    }
    list.extend(
        unexplained
            .into_iter()
            .map(|(entry, count)| (None, entry, count)),
    );
    let whole = list.into_iter().filter(|record| record.2 >= 0.5);
    let mut records = whole
        .map(|(from, to, count)| (from, to, count.round() as u64))
        .collect();
    merge(&mut records);
    records
}
