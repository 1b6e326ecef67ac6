//! Puts the functions' transfers together into one profile of the new build.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::Builds;
use super::model::FunctionIndex;
use super::predict::Predictor;
use super::summary::Summary;
use super::transfer::{Counts, Transfer, guess, transfer};

/// A function whose calls all seem to have been inlined keeps this many of them. It still exists,
/// so something may call it, and then its old shape is the best guide.
const RESIDUAL_CALLS: f64 = 4.0;
/// How many calls deep counts are passed on to functions that have none.
const NEW_CALL_DEPTH: usize = 12;

/// Whole counts for each new function that is thought to run.
pub fn carry(
    builds: &Builds,
    on_progress: &(dyn Fn(usize, usize) + Sync),
) -> (Vec<Option<Counts>>, Summary) {
    let predictor = Predictor::new(builds.old);
    let ran = (0..)
        .zip(builds.old)
        .filter(|(_, function)| function.body.is_some());
    let pairs: Vec<_> = ran
        .filter_map(|(old, _)| Some((old, builds.pairing.successor(old)?)))
        .collect();
    let started = AtomicUsize::new(0);
    let transfers: Vec<Transfer> = pairs
        .par_iter()
        .filter_map(|&(old, new)| {
            on_progress(started.fetch_add(1, Ordering::Relaxed) + 1, pairs.len());
            transfer(builds, &predictor, old, new)
        })
        .collect();

    let kept = kept_shares(builds.old.len(), &transfers);
    let mut flows: Vec<Option<Counts>> = vec![None; builds.new.len()];
    let mut is_exact = vec![true; builds.new.len()];
    for transfer in &transfers {
        let share = kept[transfer.sources[0].0 as usize];
        let residual = (RESIDUAL_CALLS / transfer.flows[0].1.entered[0]).min(1.0);
        for (index, (function, flow)) in transfer.flows.iter().enumerate() {
            let share = if index == 0 {
                share.max(residual)
            } else {
                share
            };
            if add(builds, &mut flows, *function, flow, share) {
                is_exact[*function as usize] &= index == 0 && transfer.is_copy && share == 1.0;
            }
        }
    }
    let guessed = call_new_functions(builds, &predictor, &mut flows);
    guessed
        .iter()
        .for_each(|&function| is_exact[function as usize] = false);
    flows
        .par_iter_mut()
        .zip(is_exact)
        .enumerate()
        .for_each(|(function, (flow, is_exact))| {
            let Some(flow) = flow.as_mut().filter(|_| !is_exact) else {
                return;
            };
            let body = builds.new_body(function as FunctionIndex);
            if body.edges.is_empty() || flow.edges.iter().any(|&count| count > 0.0) {
                flow.balance(body);
            }
        });
    (
        flows,
        Summary::new(builds, &transfers, &kept, guessed.len()),
    )
}

fn add(
    builds: &Builds,
    flows: &mut [Option<Counts>],
    function: FunctionIndex,
    flow: &Counts,
    share: f64,
) -> bool {
    let runs = share > 0.0
        && flow
            .entered
            .iter()
            .chain(&flow.edges)
            .chain(&flow.calls)
            .any(|&count| count > 0.0);
    if runs {
        flows[function as usize]
            .get_or_insert_with(|| Counts::empty(builds.new_body(function)))
            .add(flow, share);
    }
    runs
}

/// For each old function, the share of its counts that did not move into a caller by inlining.
///
/// What a caller takes depends on what its own callers leave to it, so the shares settle from the
/// top of the call graph down, one level a round.
fn kept_shares(functions: usize, transfers: &[Transfer]) -> Vec<f64> {
    let mut kept = vec![1.0; functions];
    for _ in 0..8 {
        let mut next = vec![1.0f64; functions];
        for transfer in transfers {
            for &(function, share, _) in &transfer.sources[1..] {
                next[function as usize] -= share * kept[transfer.sources[0].0 as usize];
            }
        }
        kept = next
            .into_iter()
            .map(|share| if share < 1e-9 { 0.0 } else { share })
            .collect();
    }
    kept
}

/// Gives counts to the functions that have none but are now called, and returns them.
fn call_new_functions(
    builds: &Builds,
    predictor: &Predictor,
    flows: &mut [Option<Counts>],
) -> Vec<FunctionIndex> {
    // A guess would not improve on the silence of the old profile.
    let is_settled = |(function, flow): (FunctionIndex, &Option<Counts>)| {
        flow.is_some() || builds.is_opaque(function)
    };
    let has_own: Vec<bool> = (0..).zip(&*flows).map(is_settled).collect();
    // Calls that go round a cycle would grow without end.
    let mut visits = vec![0u8; flows.len()];
    let mut callers: Vec<(FunctionIndex, Counts)> = Vec::new();
    for depth in 0..NEW_CALL_DEPTH {
        let mut calls: BTreeMap<FunctionIndex, f64> = BTreeMap::new();
        let carried = (0..).zip(&*flows).take_while(|_| depth == 0);
        let carried = carried.filter_map(|(caller, flow)| Some((caller, flow.as_ref()?)));
        for (caller, flow) in carried.chain(callers.iter().map(|(caller, flow)| (*caller, flow))) {
            for (callee, count) in flow.callees(builds.new_body(caller)) {
                if count > 0.0
                    && callee != caller
                    && !has_own[callee as usize]
                    && visits[callee as usize] < 3
                {
                    *calls.entry(callee).or_default() += count;
                }
            }
        }
        callers = calls
            .into_par_iter()
            .map(|(callee, count)| {
                (
                    callee,
                    guess(predictor, callee, builds.new_body(callee), count),
                )
            })
            .collect();
        for (function, flow) in &callers {
            visits[*function as usize] += u8::from(add(builds, flows, *function, flow, 1.0));
        }
    }
    (0..)
        .zip(visits)
        .filter(|&(_, visits)| visits > 0)
        .map(|(function, _)| function)
        .collect()
}
