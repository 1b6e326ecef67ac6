//! Works out the counts that a profile does not record.

mod gaps;

pub(super) use gaps::fill_gaps;

use rayon::prelude::*;

use super::counts::Families;
use super::{FamilyCounts, entry_blocks};
use crate::analysis::cfg::Cfg;
use crate::analysis::context::BinaryContext;
use crate::bolt::text::Event;

/// `samples` are instructions in address order.
pub(super) fn from_samples(
    context: &BinaryContext<'_>,
    event: Event,
    samples: &[(u64, f64)],
) -> Families {
    let leader = |address| {
        context
            .function_containing(address)
            .map(|it| it.leader().id())
    };
    let mut samples = samples.to_vec();
    samples.sort_by_key(|sample| leader(sample.0));
    let families = samples.par_chunk_by(|a, b| leader(a.0) == leader(b.0));
    let counted = families.map_init(Cfg::default, |cfg, samples| {
        let leader = leader(samples[0].0)?;
        context.rebuild_cfg(cfg, leader);
        let mut counts = FamilyCounts::zeros(cfg);
        for &(address, count) in samples {
            super::counts::add(
                &mut counts.blocks[cfg.block_containing(address)?.index()],
                count.round() as u64,
            );
        }
        gaps::from_samples(cfg, &entry_blocks(context, cfg), event, &mut counts);
        counts.total_blocks(cfg);
        Some((leader, counts))
    });
    counted.flatten().collect()
}
