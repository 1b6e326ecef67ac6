//! Writes the new build's counts as the branch records that BOLT takes for a fresh profile.

use rustc_hash::FxHashMap;

use super::Builds;
use super::counts::Counts;
use super::dispatch;
use super::model::FunctionIndex;
use crate::bolt::fdata::{self, Branch};
use crate::profile::merge;
use crate::support::ids::Id;

/// Counts by source and target address. No source means code outside the profile.
type Records = Vec<(Option<u64>, u64, u64)>;

pub fn fdata(builds: &Builds, flows: &[Option<Counts>]) -> Vec<u8> {
    let branch = |(from, to, count)| Branch {
        from,
        to: Some(to),
        count,
        mispredictions: 0,
    };
    let branches: Vec<_> = records(builds, flows).into_iter().map(branch).collect();
    fdata::write(builds.describer.context, &branches)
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
    for (function, flow) in FunctionIndex::zip(flows) {
        let Some(flow) = flow else { continue };
        let (body, addresses) = builds.described(function);
        let edges = body
            .edges
            .iter()
            .zip(&flow.edges)
            .map(|(edge, &count)| (edge.from, edge.to, count));
        let edges = edges.chain(dispatch::direct_edges(body, &flow.edges, &flow.dispatched));
        for (from, to, count) in edges.filter(|edge| edge.2 > 0.0) {
            let ends = (addresses.blocks.get(from as usize)).zip(addresses.blocks.get(to as usize));
            if let Some((&(_, last), &(start, _))) =
                ends.filter(|_| addresses.run_ons.binary_search(&(from, to)).is_err())
            {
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
                    builds.describer.address(callee),
                    count,
                )
            });
        for (site, target, count) in direct.chain(indirect).filter(|call| call.2 > 0.0) {
            add(Some(site), target, count);
            *unexplained.entry(target).or_default() -= count.round();
        }
        for (&(start, _), &count) in addresses.blocks.iter().zip(&flow.entered) {
            if count > 0.0 {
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
