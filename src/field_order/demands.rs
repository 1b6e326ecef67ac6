//! Counts the accesses of each bin, and prices a layout by them.
//!
//! The cost of a layout is the number of cache lines touched. A pass through a loop, or through
//! the rest of a function, touches a line as often as it makes its most frequent access to it.

use std::cmp::Reverse;
use std::iter::zip;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::observations::Touch;
use super::{Bin, Edge, LINE, Pin};

/// A hot bin weighs at least one part in this many of the heaviest.
const HOT_RATIO: u64 = 16;
/// The same without a profile, where it must leave out what is one loop level colder.
const GUESSED_HOT_RATIO: u64 = 8;
/// Only the heaviest of a region's demands are joined by edges.
const MAX_LINKED: usize = 32;

/// Some bytes of a bin that one region of code accesses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Span {
    pub bin: u32,
    /// From the start of the bin.
    first: u32,
    last: u32,
}

/// What the code asks of a type's bins.
pub(super) struct Demands {
    /// The heaviest first, both the regions and the spans of each. Regions that rank the same spans
    /// alike are added up.
    pub regions: Vec<Vec<(Span, u64)>>,
}

impl Demands {
    /// Fills in the counts of the bins. `regions` gives the touches of each region.
    pub fn tally<'t>(
        bins: &mut [Bin],
        regions: impl Iterator<Item = &'t [Touch]>,
        is_profiled: bool,
    ) -> Self {
        let mut heaviest = vec![0; bins.len()];
        let mut patterns: FxHashMap<Vec<Span>, Vec<u64>> = FxHashMap::default();
        let (mut own, mut spans) = (Vec::new(), Vec::new());
        for touches in regions {
            own.clear();
            for touch in touches.iter().filter(|touch| touch.weight > 0) {
                let bytes = touch.at.offset..touch.at.offset + u32::from(touch.size);
                for position in meant(bins, &bytes) {
                    let bin = &mut bins[position];
                    let count = match touch.is_write {
                        true => &mut bin.writes,
                        false => &mut bin.reads,
                    };
                    *count = count.saturating_add(if is_profiled { touch.weight } else { 1 });
                    bin.weight = bin.weight.saturating_add(touch.weight);
                    let [first, last] = [bytes.start, bytes.end - 1].map(|at| {
                        at.saturating_sub(bin.offset)
                            .min(bin.size.saturating_sub(1))
                    });
                    if touch.weight > heaviest[position] {
                        (heaviest[position], bin.hot_bytes) = (touch.weight, first..last + 1);
                    }
                    let bin = position as u32;
                    own.push((Span { bin, first, last }, touch.weight));
                }
            }
            own.sort_unstable_by_key(|&(span, weight)| (span, Reverse(weight)));
            own.dedup_by_key(|(span, _)| *span);
            own.sort_by_key(|&(_, weight)| Reverse(weight));
            spans.clear();
            spans.extend(own.iter().map(|&(span, _)| span));
            let weights = own.iter().map(|&(_, weight)| weight);
            match patterns.get_mut(&spans) {
                Some(sums) => {
                    zip(sums, weights).for_each(|(sum, it)| *sum = sum.saturating_add(it))
                }
                None => _ = patterns.insert(spans.clone(), weights.collect()),
            }
        }
        let top = bins.iter().map(|bin| bin.weight).max().unwrap_or(0);
        let least_hot = top.div_ceil(if is_profiled {
            HOT_RATIO
        } else {
            GUESSED_HOT_RATIO
        });
        for bin in bins {
            bin.is_hot = bin.weight >= least_hot.max(1);
        }
        let used = patterns.into_iter().filter(|(spans, _)| !spans.is_empty());
        let mut regions = Vec::from_iter(used.map(|it| Vec::from_iter(zip(it.0, it.1))));
        regions.sort_unstable_by(|a, b| (b[0].1, a).cmp(&(a[0].1, b)));
        Self { regions }
    }

    /// The cache lines touched if the bins are at `offsets`, and objects start `phase` bytes into a line.
    pub fn cost(&self, offsets: &[u32], phase: u32) -> u64 {
        let (mut cost, mut far) = (0u64, Vec::new());
        for region in &self.regions {
            let mut near = 0u64;
            far.clear();
            for &(span, weight) in region {
                let start = offsets[span.bin as usize] + phase;
                for line in (start + span.first) / LINE..(start + span.last) / LINE + 1 {
                    let is_new = match 1u64.checked_shl(line) {
                        Some(bit) => {
                            let is_new = near & bit == 0;
                            near |= bit;
                            is_new
                        }
                        None => far
                            .binary_search(&line)
                            .map_err(|at| far.insert(at, line))
                            .is_err(),
                    };
                    cost = cost.saturating_add(weight * u64::from(is_new));
                }
            }
        }
        cost
    }

    /// No order costs less: each region needs a further line for every 64 bytes that it reads.
    pub fn floor(&self, bins: usize) -> u64 {
        let (mut cost, mut counted_in) = (0u64, vec![usize::MAX; bins]);
        for (position, region) in self.regions.iter().enumerate() {
            let mut bytes = 0u32;
            for &(Span { bin, first, last }, weight) in region {
                // Two spans of one bin may overlap.
                if std::mem::replace(&mut counted_in[bin as usize], position) != position {
                    let before = bytes.div_ceil(LINE);
                    bytes += last - first + 1;
                    let lines = bytes.div_ceil(LINE) - before;
                    cost = cost.saturating_add(weight.saturating_mul(lines.into()));
                }
            }
        }
        cost
    }

    /// The field access graph: each pair of bins weighs the lines that it saves by sharing one.
    pub fn edges(&self) -> Vec<Edge> {
        let mut weights: FxHashMap<[u32; 2], u64> = FxHashMap::default();
        let mut bins = Vec::new();
        for region in &self.regions {
            bins.clear();
            for &(Span { bin, .. }, weight) in region.iter().take(MAX_LINKED) {
                if !bins.contains(&bin) {
                    for &heavier in &bins {
                        let pair = [bin.min(heavier), bin.max(heavier)];
                        let sum = weights.entry(pair).or_default();
                        *sum = sum.saturating_add(weight);
                    }
                    bins.push(bin);
                }
            }
        }
        let edge = |(bins, weight)| Edge { bins, weight };
        let mut edges = Vec::from_iter(weights.into_iter().map(edge));
        edges.sort_unstable_by_key(|edge| edge.bins);
        edges
    }
}

/// The positions of the bins that an access is meant for.
fn meant(bins: &[Bin], bytes: &Range<u32>) -> Range<usize> {
    // A flexible array has no end.
    let is_before = |bin: &Bin| bin.end() <= bytes.start && bin.pin != Some(Pin::FlexibleArray);
    let first = bins.partition_point(is_before);
    let rest = bins[first..].iter();
    let mut reached = first..first + rest.take_while(|bin| bin.offset < bytes.end).count();
    // Bit-fields are accessed by whole words, which may take in parts of their neighbours.
    if bins[reached.clone()].iter().any(|bin| bin.is_bit_fields) {
        let is_grazed =
            |bin: &Bin| !bin.is_bit_fields && (bin.offset < bytes.start || bin.end() > bytes.end);
        reached.start += usize::from(is_grazed(&bins[reached.start]));
        reached.end -= usize::from(is_grazed(&bins[reached.end - 1]));
    }
    reached
}
