//! Moves a family's flow towards the likeliest that is conserved.
//!
//! The log-likelihood is a sum over arcs. Each step of Newton's method replaces every term by a
//! parabola; the best conserved flow for those is that of a network of resistors, which is one linear
//! solve. No arc may change by more than a fixed factor in a step. That keeps flows positive, and the
//! next step restores the conservation that it broke.

use std::f64::consts::LN_2;

use rustc_hash::FxHashMap;

use super::Callee;
use super::costs::{Costs, LEVELS, LOWEST_COUNT, Likelihood};
use super::family::{Family, Role};

const MAX_SHRINK: f64 = 0.3;
const MAX_GROWTH: f64 = 4.0;
const MIN_FLOW: f64 = 1e-6;
/// Lets an arc that has no evidence follow the others.
const MIN_CURVATURE: f64 = 0.02;
/// The fit ends early once no arc changes by more than this share.
const TOLERANCE: f64 = 0.002;

/// Gamma priors on entries, as shape and rate: a pad is entered about once in 2,000 samples.
const START_PRIOR: (f64, f64) = (0.1, 0.0);
const RARE_ENTRY_PRIOR: (f64, f64) = (0.01, 20.0);
/// How many places' worth of evidence a callee's count is for its callers together, and the samples at
/// which it has half of that. It added about 0.02 to the benchmark's gain.
const CALLEE_WEIGHT: f64 = 10.0;
const CALLEE_SAMPLES: f64 = 3.0;

pub(super) fn improve(
    family: &mut Family,
    costs: &Costs,
    callees: &FxHashMap<u64, Callee>,
    steps: usize,
) {
    let likelihoods = likelihoods(family, costs, callees);
    let (arcs, flow) = (&family.arcs, &mut family.flow);
    let (mut wished, mut conductances) = (flow.clone(), flow.clone());
    let mut potentials = vec![0.0; 2 * likelihoods.len()];
    let mut outflows = potentials.clone();
    for _ in 0..steps {
        potentials.fill(0.0);
        outflows.fill(0.0);
        for (arc, flow) in arcs.iter().zip(flow.iter()) {
            arc.from.inspect(|&from| outflows[from as usize] += flow);
        }
        for (index, arc) in arcs.iter().enumerate() {
            let count = flow[index];
            let gamma =
                |(shape, rate): (f64, f64)| (shape - rate * count, shape + rate * count / 2.0);
            // Both are with respect to the count's logarithm.
            let (slope, curvature) = match arc.role {
                Role::Node => derivatives(&likelihoods[index], count),
                // Against the sum of the ways, not the source's count: while those differ, that would drain both.
                Role::Way { odds, prior } => {
                    let outflow = arc.from.map_or(count, |from| outflows[from as usize]);
                    (prior * (odds - count / outflow), prior * odds)
                }
                Role::Exit => (0.0, 0.0),
                Role::Start => gamma(START_PRIOR),
                Role::RareEntry => gamma(RARE_ENTRY_PRIOR),
            };
            let give = count / (curvature + MIN_CURVATURE);
            let wish = count + slope * give;
            (conductances[index], wished[index]) = (count * give, wish);
            arc.to.inspect(|&to| potentials[to as usize] += wish);
            arc.from.inspect(|&from| potentials[from as usize] -= wish);
        }
        family.laplacian.solve(&conductances, &mut potentials);
        let potential = |node: Option<u32>| node.map_or(0.0, |node| potentials[node as usize]);
        let mut is_settled = true;
        for (index, arc) in arcs.iter().enumerate() {
            let next =
                wished[index] - conductances[index] * (potential(arc.to) - potential(arc.from));
            let last = flow[index];
            let bounded = next.max(last * MAX_SHRINK).min(last * MAX_GROWTH);
            flow[index] = bounded.max(MIN_FLOW);
            is_settled &= (flow[index] - last).abs() <= TOLERANCE * last + 100.0 * MIN_FLOW;
        }
        if is_settled {
            break;
        }
    }
}

/// For each node, from its own samples and from those of the functions that it calls.
fn likelihoods(
    family: &Family,
    costs: &Costs,
    callees: &FxHashMap<u64, Callee>,
) -> Vec<Likelihood> {
    let mut likelihoods = Vec::from_iter(family.observed().map(|(own, _)| costs.likelihood(own)));
    let calls = family.calls.iter();
    for (block, callee) in calls.filter_map(|(at, to)| Some((*at as usize, callees.get(to)?))) {
        let share = family.flow[block] / callee.called;
        let weight =
            (CALLEE_WEIGHT * share * callee.samples / (callee.samples + CALLEE_SAMPLES)) as f32;
        let expected = ((callee.entered * share).log2() - LOWEST_COUNT) as f32;
        for (level, likelihood) in likelihoods[block].iter_mut().enumerate() {
            // A parabola near the expected count, and a straight line far from it, where other callers may be the cause.
            let distance = (level as f32 - expected) * LN_2 as f32;
            *likelihood -= weight * (1.0 + distance * distance).sqrt();
        }
    }
    likelihoods
}

/// The slope at `count`, and a curvature that is never too small for a safe step.
#[inline]
fn derivatives(likelihood: &Likelihood, count: f64) -> (f64, f64) {
    let position = (count.log2() - LOWEST_COUNT).clamp(1.0, (LEVELS - 2) as f64);
    let level = (position + 0.5) as usize;
    let [below, here, above] =
        [level - 1, level, level + 1].map(|level| f64::from(likelihood[level]));
    let bend = above - 2.0 * here + below;
    let slope = ((above - below) / 2.0 + (position - level as f64) * bend) / LN_2;
    let curvature = slope.max(0.0) + (-bend / (LN_2 * LN_2)).max(0.0);
    (slope, curvature.max(-slope / 2.0))
}
