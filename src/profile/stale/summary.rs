//! What became of the old profile's weight.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Builds;
use super::blocks::Level;
use super::pairing::Evidence;
use super::transfer::{Transfer, Weights};

/// How many of the functions that lost most are listed.
const LISTED: usize = 10;

/// What became of a profile. Weights are executions of old blocks; `carried`, `inferred` and
/// `lost` add up to `total`, give or take rounding.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Summary {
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
}

/// Numbers of functions.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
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
        from_call_sites: usize,
    ) -> Self {
        let mut fates = vec![Weights::default(); builds.old.len()];
        for transfer in transfers {
            let share = kept[transfer.sources[0].0 as usize];
            for (function, _, weights) in &transfer.sources {
                fates[*function as usize]
                    .iter_mut()
                    .zip(weights)
                    .for_each(|(sum, weight)| *sum += weight * share);
            }
        }
        let mut summary = Self::default();
        summary.functions.from_call_sites = from_call_sites;
        for ((function, fate), pair) in builds.old.iter().zip(fates).zip(&builds.pairing.new_of) {
            let Some(body) = &function.body else { continue };
            let (weight, placed) = (
                body.block_counts().iter().sum::<f64>(),
                fate.iter().sum::<f64>(),
            );
            let whole = |part: f64| (part * (weight / placed).min(1.0)).round() as u64;
            let loss = Loss {
                name: function.name.clone(),
                new_name: pair.map(|(new, _)| builds.new[new as usize].name.clone()),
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
            match pair {
                Some((_, evidence)) => *summary.functions.paired.entry(*evidence).or_default() += 1,
                None if placed > 0.0 => summary.functions.inlined += 1,
                None => summary.functions.lost += 1,
            }
            summary
                .losses
                .extend((loss.inferred > 0 || loss.lost > 0).then_some(loss));
        }
        summary
            .losses
            .sort_by_key(|loss| std::cmp::Reverse(loss.lost.saturating_add(loss.inferred)));
        summary.losses.truncate(LISTED);
        summary
    }
}
