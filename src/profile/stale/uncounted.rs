//! Estimates counts for the functions that are called but have none: new ones, and those that the
//! old profile is silent on, such as the ones that BOLT cannot instrument.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Builds;
use super::counts::Counts;
use super::model::FunctionIndex;
use super::pairing::MIN_RESEMBLANCE;
use super::predict::Predictor;
use super::program::add;
use super::transfer::{guess, transfer};
use crate::bolt::model::{Bolt, BoltOptions};
use crate::support::ids::Id;

/// How many calls deep counts are passed on.
const MAX_DEPTH: usize = 12;
/// Calls that go round a cycle would grow without end.
const MAX_VISITS: u8 = 3;
/// How sure the count of a call is that is the only one to explain its callee's entries.
const SOLE_CALL_CONFIDENCE: f32 = 0.5;

/// Gives counts to those functions, and returns them in order.
pub fn estimate(
    builds: &Builds,
    predictor: &Predictor,
    flows: &mut [Option<Counts>],
) -> Vec<FunctionIndex> {
    let mut calls = vec![0.0; flows.len()];
    for (caller, flow) in FunctionIndex::zip(&*flows) {
        let callees = flow
            .iter()
            .flat_map(|flow| flow.callees(builds.new_body(caller)));
        callees.for_each(|(callee, count)| calls[callee] += count);
    }
    // Where samples miss a function, it is because it takes little time.
    let is_silent = |function| builds.is_opaque(function) && !builds.origin.is_inferred;
    let mut pending: BTreeMap<FunctionIndex, f64> = BTreeMap::new();
    let mut has_own = vec![true; flows.len()];
    for (function, flow) in FunctionIndex::zip(&mut *flows) {
        let mut entries = calls[function];
        if is_silent(function) {
            entries = entries.max(flow.take().map_or(0.0, |flow| flow.entered[0]));
        } else if flow.is_some() || builds.is_opaque(function) {
            continue;
        }
        has_own[function] = false;
        pending.extend((entries > 0.0).then_some((function, entries)));
    }

    let silent = pending
        .keys()
        .copied()
        .filter(|&function| is_silent(function));
    let silent_calls = silent_calls(builds, silent, flows, &calls);
    let namesakes = busiest_namesakes(builds);
    let mut visits = vec![0u8; flows.len()];
    for depth in 0..MAX_DEPTH {
        let guessed = |(function, entries)| {
            let namesake = namesakes.get(&builds.source_names[1][function]);
            if let Some(flow) = namesake
                .filter(|_| !is_silent(function))
                .and_then(|&old| like(builds, predictor, [old, function], entries))
            {
                return (function, flow);
            }
            let has_evidence = depth == 0 && is_silent(function);
            let calls_of = |callee| silent_calls.get(&callee).copied().filter(|_| has_evidence);
            (
                function,
                guess(
                    predictor,
                    (function, builds.new_body(function)),
                    entries,
                    calls_of,
                ),
            )
        };
        let callers: Vec<_> = std::mem::take(&mut pending)
            .into_par_iter()
            .map(guessed)
            .collect();
        for (function, flow) in &callers {
            visits[*function] += u8::from(add(builds, flows, *function, flow, 1.0));
        }
        for (caller, flow) in &callers {
            for (callee, count) in flow.callees(builds.new_body(*caller)) {
                let is_open = !has_own[callee] && visits[callee] < MAX_VISITS;
                // The calls of a silent function are guesses, which show only that the like of it ran.
                let is_shown = !is_silent(*caller) || is_silent(callee);
                if count > 0.0 && callee != *caller && is_open && is_shown {
                    *pending.entry(callee).or_default() += count;
                }
            }
        }
    }
    let visited = FunctionIndex::zip(visits).filter(|&(_, visits)| visits > 0);
    visited.map(|(function, _)| function).collect()
}

/// How often the `silent` functions call a function at each site, and how sure that is. They make
/// the entries that its known `calls` do not explain.
fn silent_calls(
    builds: &Builds,
    silent: impl Iterator<Item = FunctionIndex>,
    flows: &[Option<Counts>],
    calls: &[f64],
) -> FxHashMap<FunctionIndex, (f64, f32)> {
    let mut sites: FxHashMap<FunctionIndex, f32> = FxHashMap::default();
    let callees = silent.flat_map(|function| &builds.new_body(function).calls);
    (callees.filter_map(|call| call.callee))
        .for_each(|callee| *sites.entry(callee).or_default() += 1.0);
    let estimate = |(callee, sites): (FunctionIndex, f32)| {
        let entries = flows[callee].as_ref().map_or(0.0, |flow| flow.entered[0]);
        let unexplained = entries - calls[callee];
        if unexplained > 0.0 {
            Some((
                callee,
                (
                    unexplained / f64::from(sites),
                    SOLE_CALL_CONFIDENCE / sites.powi(2),
                ),
            ))
        } else {
            builds
                .never_ran(callee)
                .then_some((callee, (0.0, SOLE_CALL_CONFIDENCE)))
        }
    };
    sites.into_iter().filter_map(estimate).collect()
}

/// For each source name, the old function with counts that was entered most.
fn busiest_namesakes(builds: &Builds) -> FxHashMap<u32, FunctionIndex> {
    let named = FunctionIndex::zip(builds.old).filter(|(_, function)| !function.name.is_empty());
    let mut ran: Vec<_> = named
        .filter_map(|(old, _)| Some((builds.counted_body(old)?.entries(), old)))
        .collect();
    ran.sort_by(|a, b| a.0.total_cmp(&b.0));
    ran.into_iter()
        .map(|(_, old)| (builds.source_names[0][old], old))
        .collect()
}

/// Counts for a new clone or instance of an old function, which behaves as that did.
fn like(
    builds: &Builds,
    predictor: &Predictor,
    [old, new]: [FunctionIndex; 2],
    entries: f64,
) -> Option<Counts> {
    if builds.old[old].resemblance(&builds.new[new]) < MIN_RESEMBLANCE {
        return None;
    }
    let (_, flow) = transfer(builds, predictor, old, new)?.flows.swap_remove(0);
    let scale = entries / Some(flow.entered[0]).filter(|&entered| entered > 0.0)?;
    let mut scaled = Counts::empty(builds.new_body(new));
    scaled.add(&flow, scale);
    Some(scaled)
}

/// Leaves a silent function only its calls if llvm-bolt still cannot rewrite it. Those place it
/// among the hot functions, and guessed edges would pass for measured ones to no purpose.
pub fn drop_useless_edges(
    builds: &Builds,
    estimated: &[FunctionIndex],
    flows: &mut [Option<Counts>],
) {
    let (options, model) = (BoltOptions::default(), OnceCell::new());
    for &function in estimated.iter().filter(|&&it| builds.is_opaque(it)) {
        let Some(flow) = flows[function]
            .as_mut()
            .filter(|flow| flow.edges.iter().any(|&it| it > 0.0))
        else {
            continue;
        };
        // That is nearly always for an indirect jump, and the model is dear.
        let body = builds.new_body(function);
        let jumps = body
            .calls
            .iter()
            .any(|call| call.tail && call.callee.is_none());
        if !jumps && body.tables.is_empty() {
            continue;
        }
        let bolt = model.get_or_init(|| Bolt::new(builds.describer.context, &options));
        if !bolt.is_simple(builds.describer.mains[function]) {
            flow.edges.fill(0.0);
        }
    }
}
