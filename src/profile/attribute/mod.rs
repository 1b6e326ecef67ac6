//! Lays what a file says on the graph of each family that it names, and judges whether it fits.

mod records;
mod traces;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::counts::add;
use super::graph::transfer_at;
use super::infer::Sampling;
use super::translate::{Mismatches, Observations, Translated};
use super::{FamilyCounts, Format, ProfileError, ProfileKind, SourceSummary};
use crate::analysis::cfg::Cfg;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::arch::Record;
use crate::bolt::fdata::Branch;
use crate::bolt::preaggregated::Trace;

/// A profile of another build fits in the functions that did not change, and one of this build has
/// a few stray records. These shares of mismatches tell the two apart in what BOLT wrote.
const MAX_MISMATCHED_RECORDS: f64 = 0.03;
const MAX_MISMATCHED_WEIGHT: f64 = 0.01;
/// The same for what the processor wrote, which nothing has filtered; and where a build id vouches for it.
const MAX_RAW_MISMATCHED_WEIGHT: f64 = 0.05;
const MAX_IDENTIFIED_MISMATCHED_WEIGHT: f64 = 0.5;

pub(super) struct Attributed {
    pub families: Vec<(FunctionId, FamilyCounts)>,
    /// Instructions with their numbers of samples.
    pub samples: Vec<(u64, u64)>,
    pub sampling: Option<Sampling>,
    /// For a sampled profile, each distinct thing that was seen, as two addresses, and how often.
    pub sightings: Vec<(u64, u64, u64)>,
    pub summary: SourceSummary,
}

pub(super) fn attribute(
    context: &BinaryContext<'_>,
    translated: Translated,
) -> Result<Attributed, ProfileError> {
    let Translated {
        observations,
        is_by_block,
        is_identified,
        mut mismatches,
        summary,
    } = translated;
    let mut result = Attributed {
        families: Vec::new(),
        samples: Vec::new(),
        sampling: None,
        sightings: Vec::new(),
        summary,
    };
    let (mut records, mut weight) = (mismatches.records, mismatches.weight);
    let mut weigh = |count: u64| (records, weight) = (records + 1, weight + count as f64);
    match &observations {
        Observations::Records(branches) => {
            branches.iter().for_each(|branch| weigh(branch.count));
            result.families = records::attribute(context, branches, is_by_block, &mut mismatches);
        }
        Observations::Traces(traces) => {
            let in_binary = |trace: &&Trace| {
                trace.has_branch && trace.branch.from.or(trace.branch.to).is_some()
            };
            traces
                .iter()
                .filter(in_binary)
                .for_each(|trace| weigh(trace.branch.count));
            result.summary.kind = ProfileKind::BranchStacks;
            (result.families, result.summary.impossible_runs) =
                traces::attribute(context, traces, &mut mismatches);
            let runs = traces
                .iter()
                .filter_map(|it| Some((it.branch.to?, it.end?, it.branch.count)));
            result.sightings.extend(runs);
        }
        Observations::Samples(event, samples) => {
            samples.iter().for_each(|sample| weigh(sample.1));
            result.add_samples(context, samples, is_by_block, &mut mismatches);
            result.sampling = Some(Sampling {
                event: *event,
                is_by_block,
            });
        }
    }
    if result.sampling.is_none() {
        (result.summary.branches, result.summary.mismatched_branches) =
            (weight as u64, mismatches.weight as u64);
    }

    let is_raw = matches!(
        result.summary.format,
        Format::PerfData | Format::PreAggregated
    );
    let is_foreign = match (is_raw, is_identified) {
        (false, _) => {
            mismatches.records as f64 > MAX_MISMATCHED_RECORDS * records as f64
                || mismatches.weight > MAX_MISMATCHED_WEIGHT * weight
        }
        (true, false) => mismatches.weight > MAX_RAW_MISMATCHED_WEIGHT * weight,
        (true, true) => mismatches.weight > MAX_IDENTIFIED_MISMATCHED_WEIGHT * weight,
    };
    let (misfits, example) = (mismatches.records, mismatches.heaviest.1);
    if is_foreign {
        let binary = context.binary().path().display().to_string();
        return Err(ProfileError::Foreign {
            binary,
            misfits,
            records,
            example,
        });
    } else if result.families.is_empty() && result.samples.is_empty() {
        return Err(ProfileError::Empty);
    } else if misfits > 0 && (!is_raw || mismatches.weight > MAX_MISMATCHED_WEIGHT * weight) {
        log::warn!(
            "{misfits} of the profile's {records} records do not fit the code and are left out, the heaviest in `{example}`"
        );
    }
    Ok(result)
}

impl Attributed {
    fn add_samples(
        &mut self,
        context: &BinaryContext<'_>,
        samples: &[(Option<u64>, u64)],
        is_by_block: bool,
        mismatches: &mut Mismatches,
    ) {
        let (program, mut used) = (context.program(), 0);
        let mut samples = samples.to_vec();
        samples.sort_unstable();
        let mut cfg = Cfg::default();
        for (address, count) in samples.into_iter().filter(|sample| sample.1 > 0) {
            let Some((address, function)) =
                address.and_then(|it| Some((it, program.functions.containing(it)?)))
            else {
                add(&mut self.summary.dropped_samples.outside_functions, count);
                continue;
            };
            // Only the graph knows where decoding starts afresh after inline data.
            let mut in_graph = || {
                if cfg.member_containing(address).is_none() {
                    context.rebuild_cfg(&mut cfg, function);
                }
                cfg.member_containing(address)
                    .map(|member| member.instruction_at(address))
            };
            let instruction = if program.is_boundary(function, address) {
                Some(address)
            } else {
                in_graph()
            };
            match instruction.filter(|&start| is_by_block || start == address) {
                Some(start) => {
                    self.samples.push((start, count));
                    self.sightings.push((start, start, count));
                    add(&mut used, count);
                }
                None => mismatches.add(count, || context.describe_address(address)),
            }
        }
        self.summary.dropped_samples.mismatched = mismatches.weight as u64;
        (self.summary.kind, self.summary.used_samples) = (ProfileKind::Samples, Some(used));
    }
}

/// A record as one family sees it. A call between two families is in both.
struct Share {
    /// Its position in the file's list.
    position: usize,
    has_source: bool,
    has_target: bool,
    /// The call, branch or return at its source.
    transfer: Option<Record>,
}

/// The shares of each family, by its leader.
#[derive(Default)]
struct Shares(FxHashMap<FunctionId, Vec<Share>>);

/// Both ends of a record, by the leaders of their families.
struct Ends {
    source: Option<FunctionId>,
    target: Option<FunctionId>,
    transfer: Option<Record>,
}

impl Ends {
    fn of(context: &BinaryContext<'_>, branch: &Branch) -> Self {
        let leader =
            |address: Option<u64>| Some(context.function_containing(address?)?.leader().id());
        Self {
            source: leader(branch.from),
            target: leader(branch.to),
            transfer: branch.from.and_then(|from| transfer_at(context, from)),
        }
    }
}

impl Shares {
    fn add(
        &mut self,
        position: usize,
        Ends {
            source,
            target,
            transfer,
        }: Ends,
    ) {
        for family in [source, target.filter(|_| target != source)]
            .into_iter()
            .flatten()
        {
            let (has_source, has_target) = (Some(family) == source, Some(family) == target);
            self.0.entry(family).or_default().push(Share {
                position,
                has_source,
                has_target,
                transfer,
            });
        }
    }

    /// Runs `count` on each family's graph. Gives the families that ran, and all else that `count` gives.
    fn count<T: Send>(
        self,
        context: &BinaryContext<'_>,
        count: impl Fn(&Cfg<'_>, &[Share]) -> (FamilyCounts, T) + Sync,
    ) -> (Vec<(FunctionId, FamilyCounts)>, Vec<T>) {
        let mut families = Vec::from_iter(self.0);
        families.sort_unstable_by_key(|family| family.0);
        let (mut families, rest): (Vec<_>, _) = (families.into_par_iter())
            .map_init(Cfg::default, |cfg, (leader, shares)| {
                context.rebuild_cfg(cfg, leader);
                let (mut counts, rest) = count(cfg, &shares);
                counts.total_blocks(cfg);
                ((leader, counts), rest)
            })
            .unzip();
        families.retain(|family| family.1.blocks.iter().any(|&count| count > 0));
        (families, rest)
    }
}

fn add_mismatch(mismatches: &mut Mismatches, context: &BinaryContext<'_>, branch: &Branch) {
    mismatches.add(branch.count, || {
        context.describe_address(branch.from.or(branch.to).unwrap_or(0))
    });
}
