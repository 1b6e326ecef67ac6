//! What became of the old profile's weight.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::Builds;
use super::blocks::Level;
use super::counts::Counts;
use super::model::{Function, FunctionIndex};
use super::pairing::Evidence;
use super::transfer::{Source, Transfer, Weights};
use crate::support::ids::Id;

/// How many of the functions that lost most are listed.
const MAX_LISTED: usize = 10;

/// What became of a profile. Weights are executions of old blocks; `carried`, `inferred` and
/// `lost` add up to `total`, give or take rounding.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// How many samples the old profile rests on, if it is known to be sampled.
    pub samples: Option<u64>,
    /// Whether weights are inferred from samples of addresses. Then only their shares mean anything.
    pub is_inferred: bool,
    /// The weight of the old profile.
    pub total: u64,
    /// The weight of the blocks paired at each level.
    pub carried: BTreeMap<Level, u64>,
    /// The weight of unpaired blocks in paired functions, whose place inferred flow takes.
    pub inferred: u64,
    /// The weight of the code that was found nowhere in the new build.
    pub lost: u64,
    /// What became of the functions that ran.
    pub functions: FunctionTally,
    /// The functions with the most weight lost or inferred, the worst first.
    pub losses: Vec<Loss>,
    /// The functions that were called but have no counts in the old profile, the heaviest first.
    /// Their weight is no part of `total`.
    pub uncounted: Vec<Uncounted>,
    /// What became of each function that ran, and the new ones that got counts, the heaviest first.
    pub pairs: Vec<FunctionPair>,
}

/// A function that the old profile is silent on, as it is on those that BOLT cannot instrument.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Uncounted {
    /// Its symbol in the new build.
    pub name: String,
    /// How often it is called.
    pub calls: u64,
    /// The executions of its blocks, as estimated from its calls and those of its callees.
    pub weight: u64,
}

/// An old function and its counterpart, or a function that only one build has.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FunctionPair {
    /// The symbol in the old build.
    pub name: Option<String>,
    /// The symbol in the new build.
    pub new_name: Option<String>,
    /// What happened to it.
    pub change: Change,
    /// Its weight in the old profile; for a new function, in the new one.
    pub weight: u64,
}

/// What happened to a function between the builds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// It has the same stable name and the same code.
    Unchanged,
    /// It has the same stable name, but for clone suffixes, and other code.
    Changed,
    /// It has another name.
    Renamed,
    /// It was found only inside its callers.
    Inlined,
    /// Only the new build has it.
    New,
    /// It was found nowhere in the new build.
    Gone,
}

/// Numbers of functions.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FunctionTally {
    /// Old functions with counts.
    pub profiled: usize,
    /// Those paired with a new function, by the evidence for it.
    pub paired: BTreeMap<Evidence, usize>,
    /// Those unpaired, but matched as a part of their callers.
    pub inlined: usize,
    /// Those found nowhere.
    pub lost: usize,
    /// New functions that got their counts from their call sites alone.
    pub from_call_sites: usize,
}

/// An old function whose weight was not all carried.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Loss {
    /// Its symbol in the old build.
    pub name: String,
    /// The symbol that it was paired with.
    pub new_name: Option<String>,
    /// All of its weight.
    pub weight: u64,
    /// The part that was left to inference.
    pub inferred: u64,
    /// The part that was lost.
    pub lost: u64,
}

impl Summary {
    pub(super) fn new(
        builds: &Builds,
        transfers: &[Transfer],
        kept: &[f64],
        (estimated, flows): (&[FunctionIndex], &[Option<Counts>]),
    ) -> Self {
        let mut fates = vec![Weights::default(); builds.old.len()];
        for transfer in transfers {
            let share = kept[transfer.sources[0].function];
            for Source {
                function, weights, ..
            } in &transfer.sources
            {
                fates[*function]
                    .iter_mut()
                    .zip(weights)
                    .for_each(|(sum, weight)| *sum += weight * share);
            }
        }
        let mut summary = Self {
            samples: builds.origin.samples,
            is_inferred: builds.origin.is_inferred,
            ..Self::default()
        };
        for ((function, fate), pair) in builds.old.iter().zip(fates).zip(&builds.pairing.new_of) {
            let Some(body) = &function.body else { continue };
            let (weight, placed) = (body.block_counts().sum::<f64>(), fate.iter().sum::<f64>());
            let whole = |part: f64| (part * (weight / placed).min(1.0)).round() as u64;
            let loss = Loss {
                name: function.name.clone(),
                new_name: pair.map(|(new, _)| builds.new[new].name.clone()),
                weight: weight as u64,
                inferred: whole(fate[Level::ALL.len()]),
                lost: (weight - placed).round() as u64,
            };
            let add = |sum: &mut u64, term| *sum = sum.saturating_add(term);
            add(&mut summary.total, loss.weight);
            add(&mut summary.inferred, loss.inferred);
            add(&mut summary.lost, loss.lost);
            Level::ALL.into_iter().zip(fate).for_each(|(level, part)| {
                add(summary.carried.entry(level).or_default(), whole(part))
            });
            summary.functions.profiled += 1;
            let change = match pair {
                Some((new, evidence)) => {
                    *summary.functions.paired.entry(*evidence).or_default() += 1;
                    Change::between(function, &builds.new[*new])
                }
                None if placed > 0.0 => {
                    summary.functions.inlined += 1;
                    Change::Inlined
                }
                None => {
                    summary.functions.lost += 1;
                    Change::Gone
                }
            };
            summary.pairs.push(FunctionPair {
                name: Some(loss.name.clone()),
                new_name: loss.new_name.clone(),
                change,
                weight: loss.weight,
            });
            summary
                .losses
                .extend((loss.inferred > 0 || loss.lost > 0).then_some(loss));
        }
        summary
            .losses
            .sort_by_key(|loss| Reverse(loss.lost.saturating_add(loss.inferred)));
        summary.losses.truncate(MAX_LISTED);
        summary.add_new_functions(builds, estimated, flows);
        summary
    }

    fn add_new_functions(
        &mut self,
        builds: &Builds,
        estimated: &[FunctionIndex],
        flows: &[Option<Counts>],
    ) {
        for (index, (function, flow)) in FunctionIndex::zip(builds.new.iter().zip(flows)) {
            let Some(flow) = flow else { continue };
            let weight = || flow.entered.iter().chain(&flow.edges).sum::<f64>() as u64;
            let is_estimated = estimated.binary_search(&index).is_ok();
            if is_estimated && builds.is_opaque(index) {
                self.uncounted.push(Uncounted {
                    name: function.name.clone(),
                    calls: flow.entered[0] as u64,
                    weight: weight(),
                });
                continue;
            }
            self.functions.from_call_sites += usize::from(is_estimated);
            if builds.pairing.old_of[index].is_none() {
                self.pairs.push(FunctionPair {
                    name: None,
                    new_name: Some(function.name.clone()),
                    change: Change::New,
                    weight: weight(),
                });
            }
        }
        self.uncounted
            .sort_by_key(|function| Reverse(function.weight));
        self.pairs.sort_by_key(|pair| Reverse(pair.weight));
    }
}

impl Change {
    fn between(old: &Function, new: &Function) -> Self {
        if old.source_name() != new.source_name() {
            Self::Renamed
        } else if old.hash == new.hash {
            Self::Unchanged
        } else {
            Self::Changed
        }
    }
}
