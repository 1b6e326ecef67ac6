//! How many samples one run of an instruction draws, as a distribution for each kind of place.
//!
//! A place that runs `c` times draws about `c * m` samples. Its cost `m` is unknown: either next to
//! nothing, for an instruction that retires in the shadow of another, or log-normal. The shape of
//! that distribution is a sum of terms, one for each [`Trait`] of the place. Counts and costs are
//! both taken in powers of two, so a likelihood is a short array, and those of a block add up.

use std::iter::zip;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::family::Family;

/// Counts run from `2^LOWEST_COUNT` up, in samples for an instruction of average cost.
pub(super) const LEVELS: usize = 32;
pub(super) const LOWEST_COUNT: f64 = -10.0;
/// Costs run from `2^LOWEST_COST` up. The lowest stands for the shadow.
const COSTS: usize = 16;
const LOWEST_COST: f64 = -7.0;
/// Of the negative binomial that fills the gap between two costs.
const DISPERSION: f64 = 4.0;
/// Bounds the slope of a likelihood where its value underflows.
const STEEPEST: f32 = 20.0;

/// A log-likelihood for each level of count.
pub(super) type Likelihood = [f32; LEVELS];

/// What decides the cost that shows at an instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Trait {
    Any,
    /// It is the first or second instruction of a block that is reached in this way.
    First(Arrival),
    Second(Arrival),
    /// The instruction before it, which is the one that was waited for.
    After(Work),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Arrival {
    Call,
    Table,
    FallThrough,
    Branch,
    Several,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Work {
    Call,
    IndexedLoad,
    Load,
    /// From the stack or a fixed address, which are mostly cached.
    NearLoad,
    Store,
    /// Anything but a move, an addition or a comparison.
    Computation,
}

/// The weights of [`features`] in the logarithm of a cost's probability.
type Terms = [f64; 3];

/// Where the fit starts for a timer. They are the maximum-likelihood values for six of the
/// benchmark's programs on an AMD Zen 5, given their exact counts.
const TIMER: [(Trait, Terms); 17] = [
    (Trait::Any, [-1.27, -1.27, 0.67]),
    (Trait::First(Arrival::Call), [1.79, -1.68, -2.51]),
    (Trait::First(Arrival::Table), [2.41, -0.27, -1.42]),
    (Trait::First(Arrival::FallThrough), [0.67, -0.09, 3.40]),
    (Trait::First(Arrival::Branch), [0.34, 0.05, 3.02]),
    (Trait::First(Arrival::Several), [0.34, 0.11, 0.94]),
    (Trait::Second(Arrival::Call), [1.50, -0.91, -2.03]),
    (Trait::Second(Arrival::Table), [1.09, 0.11, -1.40]),
    (Trait::Second(Arrival::FallThrough), [0.48, 0.14, -1.22]),
    (Trait::Second(Arrival::Branch), [1.13, 0.06, -2.06]),
    (Trait::Second(Arrival::Several), [0.85, -0.19, -1.33]),
    (Trait::After(Work::Call), [0.66, -0.02, -0.57]),
    (Trait::After(Work::IndexedLoad), [1.51, 0.26, -2.04]),
    (Trait::After(Work::Load), [0.93, 0.15, -1.65]),
    (Trait::After(Work::NearLoad), [0.49, 0.26, -1.15]),
    (Trait::After(Work::Store), [0.19, -0.33, -0.70]),
    (Trait::After(Work::Computation), [0.65, -0.05, 0.04]),
];
/// The other start: every instruction costs the same, as with a precise event.
const EVEN: Terms = [0.0, -20.0, -10.0];

/// The fit moves from its start as if that rested on this many places. 20 to 150 did equally well.
const PRIOR_PLACES: f64 = 50.0;
const FIT_STEPS: usize = 6;
/// A block teaches the fit only if its count is more than a guess, and more than its own samples.
const MIN_COUNT: f64 = 0.5;
const MIN_PLACES: usize = 3;

/// The traits of a place, and its samples.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Observation {
    traits: [Option<Trait>; 2],
    samples: u32,
}

impl Observation {
    /// Samples are rounded to four bits, so that places can share their likelihoods.
    pub fn new(traits: [Option<Trait>; 2], samples: f64) -> Self {
        const DROPPED_BITS: u32 = f32::MANTISSA_DIGITS - 4;
        let bits = (samples as f32).to_bits() + (1 << DROPPED_BITS >> 1);
        Self {
            traits,
            samples: bits >> DROPPED_BITS << DROPPED_BITS,
        }
    }
}

pub(super) struct Costs {
    prior: [Terms; TIMER.len()],
    terms: [Terms; TIMER.len()],
    /// The rows of [`TIMER`] that apply to each kind of place.
    kinds: Vec<Vec<usize>>,
    /// For each number of samples, its probability at each sum of a count's level and a cost's.
    chances: Vec<[f64; LEVELS + COSTS]>,
    /// Each distinct observation, as positions in `kinds` and `chances`.
    observations: Vec<(usize, usize)>,
    likelihoods: Vec<Likelihood>,
}

impl Costs {
    /// Numbers the observations of `families`, and takes the start that explains them better.
    pub fn new(families: &mut [Family]) -> Self {
        let even = std::array::from_fn(|row| if row == 0 { EVEN } else { [0.0; 3] });
        let mut costs = Self {
            prior: even,
            terms: even,
            kinds: Vec::new(),
            chances: Vec::new(),
            observations: Vec::new(),
            likelihoods: Vec::new(),
        };
        let mut numbers = FxHashMap::default();
        let (mut kinds, mut chances) = (FxHashMap::default(), FxHashMap::default());
        for family in families.iter_mut() {
            family.number_observations(|observation| {
                *numbers.entry(observation).or_insert_with(|| {
                    let kind = *kinds.entry(observation.traits).or_insert_with(|| {
                        let applies = |&row: &usize| {
                            row == 0 || observation.traits.contains(&Some(TIMER[row].0))
                        };
                        costs.kinds.push((0..TIMER.len()).filter(applies).collect());
                        costs.kinds.len() - 1
                    });
                    let chance = *chances.entry(observation.samples).or_insert_with(|| {
                        let samples = f32::from_bits(observation.samples);
                        costs.chances.push(chances_of(samples.into()));
                        costs.chances.len() - 1
                    });
                    costs.observations.push((kind, chance));
                    costs.observations.len() as u32 - 1
                })
            });
        }
        let timer = TIMER.map(|row| row.1);
        let [if_even, if_timer] =
            [even, timer].map(|terms| costs.start_at(terms).evidence(families));
        if if_even > if_timer {
            costs.start_at(even);
        }
        costs
    }

    /// That of a block with these observations.
    pub fn likelihood(&self, observations: &[u32]) -> Likelihood {
        let mut sum = [0.0; LEVELS];
        for &observation in observations {
            zip(&mut sum, &self.likelihoods[observation as usize]).for_each(|(sum, it)| *sum += it);
        }
        sum
    }

    /// Expectation-maximisation of the terms, with the families' counts taken as true.
    pub fn fit(&mut self, families: &[Family]) {
        let mut places = vec![[0u32; LEVELS]; self.observations.len()];
        for (observations, count) in families.iter().flat_map(Family::observed) {
            if count >= MIN_COUNT && observations.len() >= MIN_PLACES {
                let level = ((count.log2() - LOWEST_COUNT).round() as usize).min(LEVELS - 1);
                observations
                    .iter()
                    .for_each(|&it| places[it as usize][level] += 1);
            }
        }
        for _ in 0..FIT_STEPS {
            let distributions = self.distributions();
            let mut seen = vec![[0.0; COSTS]; self.kinds.len()];
            for (&(kind, chance), places) in self.observations.iter().zip(&places) {
                for (level, &places) in places.iter().enumerate().filter(|it| *it.1 > 0) {
                    let joint: [f64; COSTS] = std::array::from_fn(|cost| {
                        distributions[kind][cost] * self.chances[chance][level + cost]
                    });
                    let share = f64::from(places) / joint.iter().sum::<f64>().max(1e-200);
                    zip(&mut seen[kind], joint).for_each(|(seen, joint)| *seen += share * joint);
                }
            }
            self.step_towards(&seen, &distributions);
        }
        self.tabulate();
    }

    /// One step of Newton's method, with a bound on the curvature that keeps it from overshooting.
    fn step_towards(&mut self, seen: &[[f64; COSTS]], distributions: &[[f64; COSTS]]) {
        for term in 0..3 {
            let mut slopes: [f64; TIMER.len()] = std::array::from_fn(|row| {
                PRIOR_PLACES * (self.prior[row][term] - self.terms[row][term])
            });
            let mut curvatures = [PRIOR_PLACES; TIMER.len()];
            for ((rows, seen), expected) in self.kinds.iter().zip(seen).zip(distributions) {
                let moment = |weights: &[f64; COSTS], power| {
                    let powers: [f64; COSTS] =
                        std::array::from_fn(|cost| features(cost)[term].powi(power));
                    dot(weights, &powers)
                };
                let (places, mean) = (moment(seen, 0), moment(expected, 1));
                for &row in rows {
                    slopes[row] += moment(seen, 1) - places * mean;
                    curvatures[row] +=
                        places * (moment(expected, 2) - mean * mean) * rows.len() as f64;
                }
            }
            (0..TIMER.len()).for_each(|row| self.terms[row][term] += slopes[row] / curvatures[row]);
        }
    }

    fn start_at(&mut self, terms: [Terms; TIMER.len()]) -> &Self {
        (self.prior, self.terms) = (terms, terms);
        self.tabulate();
        self
    }

    /// How well the samples within each block agree with one another, whatever its count is.
    fn evidence(&self, families: &[Family]) -> f64 {
        let of_block = |observations: &[u32]| {
            let likelihood = self.likelihood(observations);
            let peak = likelihood.into_iter().fold(f32::MIN, f32::max);
            let relative: f32 = likelihood.iter().map(|it| (it - peak).exp()).sum();
            f64::from(peak + relative.ln())
        };
        let of_family = |family: &Family| {
            let blocks = family.observed().zip(&family.block_samples);
            let sampled = blocks.filter(|(_, samples)| **samples > 0.0);
            sampled.map(|((own, _), _)| of_block(own)).sum::<f64>()
        };
        // Summed in order, so that the threads do not show in the result.
        let sums: Vec<f64> = families.par_iter().map(of_family).collect();
        sums.iter().sum()
    }

    fn distributions(&self) -> Vec<[f64; COSTS]> {
        let distribution = |rows: &Vec<usize>| {
            let score = |cost| {
                let pairs = rows
                    .iter()
                    .flat_map(|&row| zip(self.terms[row], features(cost)));
                pairs.map(|(a, b)| a * b).sum::<f64>()
            };
            let weights: [f64; COSTS] = std::array::from_fn(|cost| score(cost).min(100.0).exp());
            let total: f64 = weights.iter().sum();
            weights.map(|weight| weight / total)
        };
        self.kinds.iter().map(distribution).collect()
    }

    fn tabulate(&mut self) {
        let distributions = self.distributions();
        let likelihood = |&(kind, chance): &(usize, usize)| {
            let chance = |level: usize| dot(&distributions[kind], &self.chances[chance][level..]);
            let mut likelihood: Likelihood =
                std::array::from_fn(|level| (chance(level) + f64::MIN_POSITIVE).ln() as f32);
            for level in (0..LEVELS - 1).rev() {
                likelihood[level] = likelihood[level].max(likelihood[level + 1] - STEEPEST);
            }
            likelihood
        };
        self.likelihoods = self.observations.iter().map(likelihood).collect();
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    zip(a, b).map(|(a, b)| a * b).sum()
}

/// The cost's logarithm and the square of that, or whether it is the shadow.
fn features(cost: usize) -> Terms {
    let size = (cost as f64 + LOWEST_COST) / 3.0;
    if cost == 0 {
        [0.0, 0.0, 1.0]
    } else {
        [size, size * size, 0.0]
    }
}

/// The negative binomial probability of `samples` at each mean, up to a factor that depends on `samples` alone.
fn chances_of(samples: f64) -> [f64; LEVELS + COSTS] {
    let log_chance = |mean: f64| {
        samples * (mean / (mean + DISPERSION)).ln() - DISPERSION * (mean + DISPERSION).ln()
    };
    let peak = log_chance(samples.max(f64::MIN_POSITIVE));
    std::array::from_fn(|level| {
        (log_chance((LOWEST_COUNT + LOWEST_COST + level as f64).exp2()) - peak).exp()
    })
}
