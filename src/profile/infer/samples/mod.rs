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
    let unit = samples
        .iter()
        .map(|sample| sample.1 / MAX_SAMPLES)
        .fold(1.0, f64::max);
    let leader = |address| {
        context
            .function_containing(address)
            .map(|it| it.leader().id())
    };
    let mut placed = Vec::from_iter(
        samples
            .iter()
            .filter_map(|&(address, count)| Some((leader(address)?, (address, count / unit)))),
    );
    placed.sort_by_key(|sample| sample.0);
    let mut families: Vec<Family> = (placed.par_chunk_by(|a, b| a.0 == b.0))
        .map_init(Cfg::default, |cfg, samples| {
            context.rebuild_cfg(cfg, samples[0].0);
            Family::new(
                context,
                cfg,
                sampling,
                samples.iter().map(|sample| sample.1),
            )
        })
        .collect();

    let mut costs = Costs::new(&mut families);
    for (pass, steps) in STEPS.into_iter().enumerate() {
        let callees = if pass > 0 {
            callees(&families)
        } else {
            FxHashMap::default()
        };
        if pass > 0 {
            costs.fit(&families);
        }
        families
            .par_iter_mut()
            .for_each(|family| fit::improve(family, &costs, &callees, steps));
    }

    let mut counted: Vec<_> = (families.into_par_iter())
        .map_init(Cfg::default, |cfg, family| {
            context.rebuild_cfg(cfg, family.leader);
            let mut counts = rounding::round(cfg, &family, unit * COUNTS_PER_SAMPLE);
            let executed: f64 = cfg
                .block_ids()
                .map(|block| counts.execution(cfg, block))
                .sum();
            counts.sampled = family.block_samples;
            counts.sampled.truncate(cfg.blocks().len());
            (family.leader, counts, executed)
        })
        .collect();
    let per_sample =
        counted.iter().map(|it| it.2).sum::<f64>() / placed.iter().map(|it| it.1.1).sum::<f64>();
    counted
        .iter_mut()
        .flat_map(|it| &mut it.1.sampled)
        .for_each(|samples| *samples *= per_sample);
    counted
        .into_iter()
        .map(|(leader, counts, _)| (leader, counts))
        .collect()
}

/// What the last pass found of a function.
struct Callee {
    entered: f64,
    samples: f64,
    /// The sum of the counts of its direct calls.
    called: f64,
}

fn callees(families: &[Family]) -> FxHashMap<u64, Callee> {
    let mut callees = FxHashMap::default();
    for family in families {
        let samples = family.block_samples.iter().sum();
        callees.extend(family.starts.iter().map(|&(address, arc)| {
            (
                address,
                Callee {
                    entered: family.flow[arc],
                    samples,
                    called: 0.0,
                },
            )
        }));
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
