//! Takes the files of a profile one at a time, and adds up those of a kind.

use std::collections::BTreeMap;
use std::io::{Read, Seek};

use super::attribute::{self, Attributed};
use super::counts::{Families, absorb};
use super::infer::Sampling;
use super::merge::{Part, merge};
use super::translate::Translator;
use super::{Profile, ProfileError, ProfileKind, SourceSummary, infer, optimised};
use crate::analysis::context::BinaryContext;

/// Builds a [`Profile`] from any number of files, of any formats.
///
/// ```no_run
/// # use boltlite::{Binary, BinaryContext, profile::ProfileReader};
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let binary = Binary::open("app")?;
/// let context = BinaryContext::analyze(&binary)?;
/// let mut reader = ProfileReader::new(&context);
/// reader.add(std::fs::File::open("perf.data")?, None)?;
/// std::fs::write("app.fdata", reader.finish()?.to_fdata(&context))?;
/// # Ok(()) }
/// ```
pub struct ProfileReader<'c> {
    translator: Translator<'c>,
    sums: BTreeMap<Scale, Sum>,
    sources: Vec<SourceSummary>,
}

/// Profiles that agree in these can be added up as they are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Scale {
    kind: ProfileKind,
    sampling: Option<Sampling>,
    is_of_optimised: bool,
}

#[derive(Default)]
struct Sum {
    families: Families,
    /// By address. They are added up before anything is inferred from them.
    samples: BTreeMap<u64, f64>,
    /// How often each path or address was seen, without weights.
    sightings: Vec<(u64, u64, u64)>,
    total: f64,
    weighted_total: f64,
    is_weighted: bool,
}

impl<'c> ProfileReader<'c> {
    /// For profiles of `context`'s binary.
    pub fn new(context: &'c BinaryContext<'c>) -> Self {
        Self {
            translator: Translator::new(context),
            sums: BTreeMap::new(),
            sources: Vec::new(),
        }
    }

    /// Also accepts recordings of `optimised`, which llvm-bolt made from the binary.
    pub fn with_optimised(
        mut self,
        optimised: &'c BinaryContext<'c>,
    ) -> Result<Self, ProfileError> {
        optimised::check(self.translator.original, optimised)?;
        self.translator.optimised = Some(optimised);
        Ok(self)
    }

    /// Reads one file, whose counts are multiplied by `weight`. A `perf.data` is streamed, and
    /// `input` may be a pipe, whose `seek` fails.
    ///
    /// # Panics
    ///
    /// If `weight` is not a finite number above zero.
    pub fn add(
        &mut self,
        input: impl Read + Seek,
        weight: Option<f64>,
    ) -> Result<(), ProfileError> {
        let factor = weight.unwrap_or(1.0);
        assert!(factor > 0.0 && factor.is_finite(), "a weight is above zero");
        let translated = self.translator.read(input)?;
        let context = self
            .translator
            .context_of(translated.summary.is_of_optimised);
        let Attributed {
            families,
            samples,
            sampling,
            sightings,
            summary,
        } = attribute::attribute(context, translated)?;
        let scale = Scale {
            kind: summary.kind,
            sampling,
            is_of_optimised: summary.is_of_optimised,
        };
        let sum = self.sums.entry(scale).or_default();
        let mut total = 0.0;
        for (leader, mut counts) in families {
            total += counts.total();
            counts.scale(factor);
            absorb(&mut sum.families, leader, counts);
        }
        for (address, count) in samples {
            total += count as f64;
            *sum.samples.entry(address).or_default() += count as f64 * factor;
        }
        sum.sightings.extend(sightings);
        super::merge(&mut sum.sightings);
        sum.total += total;
        sum.weighted_total += total * factor;
        sum.is_weighted |= weight.is_some();
        self.sources.push(summary);
        Ok(())
    }

    /// Infers what the files lack, and merges them.
    pub fn finish(self) -> Result<Profile, ProfileError> {
        let (mut parts, mut untranslated_share) = (Vec::new(), None);
        let unseen_share = self.sums.values().next().and_then(Sum::unseen_share);
        for (scale, sum) in self.sums {
            let context = self.translator.context_of(scale.is_of_optimised);
            let (weight, mut families) = (sum.weighted_total / sum.total, sum.families);
            if let Some(sampling) = scale.sampling {
                // Weights do not make samples any surer.
                let samples = Vec::from_iter(
                    sum.samples
                        .iter()
                        .map(|(&address, &count)| (address, count / weight)),
                );
                families = infer::from_samples(context, sampling, &samples);
                families
                    .values_mut()
                    .for_each(|counts| counts.scale(weight));
            }
            if scale.is_of_optimised {
                let lost;
                (families, lost) =
                    optimised::carry_back(self.translator.original, context, &families)?;
                untranslated_share = Some(lost.max(untranslated_share.unwrap_or(0.0)));
            }
            parts.push(Part {
                kind: scale.kind,
                families,
                weight,
                is_weighted: sum.is_weighted,
            });
        }
        let kind = match &parts[..] {
            [first, .., last] if first.kind != last.kind => ProfileKind::Mixed,
            parts => parts.first().ok_or(ProfileError::Empty)?.kind,
        };
        let families = Some(merge(parts))
            .filter(|it| !it.is_empty())
            .ok_or(ProfileError::Empty)?;
        Ok(Profile {
            families,
            kind,
            sources: self.sources,
            unseen_share,
            untranslated_share,
        })
    }
}

impl Sum {
    /// The Good-Turing estimate.
    fn unseen_share(&self) -> Option<f64> {
        let counts = || self.sightings.iter().map(|sighting| sighting.2 as f64);
        (!self.sightings.is_empty()).then(|| {
            counts().filter(|&count| count == 1.0).count() as f64 / counts().sum::<f64>().max(1.0)
        })
    }
}
