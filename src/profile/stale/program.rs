//! Puts the functions' transfers together into one profile of the new build.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::Builds;
use super::counts::Counts;
use super::model::FunctionIndex;
use super::predict::Predictor;
use super::summary::Summary;
use super::transfer::{Source, Transfer, transfer};
use super::uncounted;
use crate::support::ids::Id;

/// A function whose calls all seem to have been inlined keeps this many of them. It still exists,
/// so something may call it, and then its old shape is the best guide.
const RESIDUAL_CALLS: f64 = 4.0;
/// How many levels of inlining the shares settle through.
const SHARE_ROUNDS: usize = 8;

/// Whole counts for each new function that is thought to run.
pub fn carry(
    builds: &Builds,
    on_progress: &(dyn Fn(usize, usize) + Sync),
) -> (Vec<Option<Counts>>, Summary) {
    let predictor = Predictor::new(builds.old, &builds.lines);
    let ran = FunctionIndex::zip(builds.old).filter(|(_, function)| function.body.is_some());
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
        let share = kept[transfer.sources[0].function];
        let residual = (RESIDUAL_CALLS / transfer.flows[0].1.entered[0]).min(1.0);
        for (index, (function, flow)) in transfer.flows.iter().enumerate() {
            let share = if index == 0 {
                share.max(residual)
            } else {
                share
            };
            if add(builds, &mut flows, *function, flow, share) {
                is_exact[*function] &= transfer.flows.len() == 1 && share == 1.0;
            }
        }
    }
    let estimated = uncounted::estimate(builds, &predictor, &mut flows);
    (estimated.iter()).for_each(|&function| is_exact[function] = false);
    flows
        .par_iter_mut()
        .zip(is_exact)
        .enumerate()
        .for_each(|(function, (flow, is_exact))| {
            let Some(flow) = flow.as_mut().filter(|_| !is_exact) else {
                return;
            };
            let body = builds.new_body(FunctionIndex::new(function));
            if body.edges.is_empty() || flow.edges.iter().any(|&count| count > 0.0) {
                flow.balance(body);
            }
        });
    let summary = Summary::new(builds, &transfers, &kept, (&estimated, &flows));
    uncounted::drop_useless_edges(builds, &estimated, &mut flows);
    (flows, summary)
}

pub fn add(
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
        flows[function]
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
    for _ in 0..SHARE_ROUNDS {
        let mut next = vec![1.0f64; functions];
        for transfer in transfers {
            for &Source {
                function, share, ..
            } in &transfer.sources[1..]
            {
                next[function] -= share * kept[transfer.sources[0].function];
            }
        }
        kept = next
            .into_iter()
            .map(|share| if share < 1e-9 { 0.0 } else { share })
            .collect();
    }
    kept
}
