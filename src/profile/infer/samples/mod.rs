//! Infers counts from samples that have no branch stack.
//!
//! A timer samples time, not counts, and each sample lands after the instruction that the processor
//! was waiting for. What one run of an instruction costs varies a thousandfold, so its samples are
//! weak evidence of its count: [`costs`] says how weak, for each kind of place. The result is the
//! conserved flow that is likeliest given that evidence and the static [`odds`] of each branch.
//!
//! It is found in a few passes. Each fits the costs to this recording, given the counts of the pass
//! before, and tells every call how often its callee seemed to run.

mod costs;
mod family;
mod fit;
mod laplacian;
mod odds;
mod rounding;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::cfg::Cfg;
use crate::analysis::context::BinaryContext;
use crate::bolt::text::Event;
use crate::profile::counts::Families;
use costs::Costs;
use family::Family;

/// The steps of the first pass and of the later ones. More of either changed the benchmark's gain by under 0.01.
const STEPS: [usize; 3] = [12, 6, 6];
/// Samples are scaled down to this many at one instruction, beyond which chance is no longer what blurs them.
const MAX_SAMPLES: f64 = 16384.0;
/// As BOLT does, so that a share of one sample is not rounded away.
const COUNTS_PER_SAMPLE: f64 = 1000.0;

/// How samples were taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::profile) struct Sampling {
    pub event: Event,
    /// Whether only the block of a sample is known.
    pub is_by_block: bool,
}

/// `samples` are instructions in address order.
pub(in crate::profile) fn from_samples(
    context: &BinaryContext<'_>,
    sampling: Sampling,
    samples: &[(u64, f64)],
) -> Families {
    let most = samples.iter().map(|sample| sample.1).fold(0.0, f64::max);
    let unit = f64::max(most / MAX_SAMPLES, 1.0);
    let place = |&(address, count): &(u64, f64)| {
        let leader = context.function_containing(address)?.leader().id();
        Some((leader, (address, count / unit)))
    };
    let mut placed = Vec::from_iter(samples.iter().filter_map(place));
    placed.sort_by_key(|sample| sample.0);
    let mut families: Vec<Family> = (placed.par_chunk_by(|a, b| a.0 == b.0))
        .map_init(Cfg::default, |cfg, samples| {
            context.rebuild_cfg(cfg, samples[0].0);
            Family::new(context, cfg, sampling, samples.iter().map(|it| it.1))
        })
        .collect();

    let mut costs = Costs::new(&mut families);
    for (pass, steps) in STEPS.into_iter().enumerate() {
        let mut callees = FxHashMap::default();
        if pass > 0 {
            callees = callees_of(&families);
            costs.fit(&families);
        }
        families
            .par_iter_mut()
            .for_each(|family| fit::improve(family, &costs, &callees, steps));
    }

    let counted: Vec<_> = (families.into_par_iter())
        .map_init(Cfg::default, |cfg, family| {
            context.rebuild_cfg(cfg, family.leader);
            let mut counts = rounding::round(cfg, &family, unit * COUNTS_PER_SAMPLE);
            let executed: f64 = cfg.block_ids().map(|it| counts.execution(cfg, it)).sum();
            counts.sampled = family.block_samples;
            counts.sampled.truncate(cfg.blocks().len());
            (family.leader, counts, executed)
        })
        .collect();
    let per_sample =
        counted.iter().map(|it| it.2).sum::<f64>() / placed.iter().map(|it| it.1.1).sum::<f64>();
    let scaled = counted.into_iter().map(|(leader, mut counts, _)| {
        counts.sampled.iter_mut().for_each(|it| *it *= per_sample);
        (leader, counts)
    });
    scaled.collect()
}

/// What the last pass found of a function.
struct Callee {
    entered: f64,
    samples: f64,
    /// The sum of the counts of its direct calls.
    called: f64,
}

fn callees_of(families: &[Family]) -> FxHashMap<u64, Callee> {
    let mut callees = FxHashMap::default();
    for family in families {
        let samples = family.block_samples.iter().sum();
        for &(address, arc) in &family.starts {
            let callee = Callee {
                entered: family.flow[arc],
                samples,
                called: 0.0,
            };
            callees.insert(address, callee);
        }
    }
    for family in families {
        for &(block, target) in &family.calls {
            callees
                .entry(target)
                .and_modify(|callee| callee.called += family.flow[block as usize]);
        }
    }
    callees
}
