//! Counts the accesses of each bin, and prices a layout by them.
//!
//! The cost of a layout is the number of cache lines touched. A pass through a loop, or through
//! the rest of a function, touches a line as often as it makes its most frequent access to it.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::facts::Touch;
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
    /// The first and the last byte, from the start of the bin.
    bytes: [u32; 2],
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
                    let count = if touch.is_write {
                        &mut bin.writes
                    } else {
                        &mut bin.reads
                    };
                    *count = count.saturating_add(if is_profiled { touch.weight } else { 1 });
                    bin.weight = bin.weight.saturating_add(touch.weight);
                    let within = |offset: u32| {
                        offset
                            .saturating_sub(bin.offset)
                            .min(bin.size.saturating_sub(1))
                    };
                    let bytes = [within(bytes.start), within(bytes.end - 1)];
                    if touch.weight > heaviest[position] {
                        (heaviest[position], bin.hot_bytes) =
                            (touch.weight, bytes[0]..bytes[1] + 1);
                    }
                    own.push((
                        Span {
                            bin: position as u32,
                            bytes,
                        },
                        touch.weight,
                    ));
                }
            }
            own.sort_unstable_by_key(|&(span, weight)| (span, Reverse(weight)));
            own.dedup_by_key(|(span, _)| *span);
            own.sort_by_key(|&(_, weight)| Reverse(weight));
            spans.clear();
            spans.extend(own.iter().map(|&(span, _)| span));
            let weights = own.iter().map(|&(_, weight)| weight);
            match patterns.get_mut(&spans) {
                Some(sums) => sums
                    .iter_mut()
                    .zip(weights)
                    .for_each(|(sum, weight)| *sum = sum.saturating_add(weight)),
                None => _ = patterns.insert(spans.clone(), weights.collect()),
            }
        }
        let top = bins.iter().map(|bin| bin.weight).max().unwrap_or(0);
        let ratio = if is_profiled {
            HOT_RATIO
        } else {
            GUESSED_HOT_RATIO
        };
        bins.iter_mut()
            .for_each(|bin| bin.is_hot = bin.weight > 0 && bin.weight >= top.div_ceil(ratio));
        let used = patterns.into_iter().filter(|(spans, _)| !spans.is_empty());
        let mut regions: Vec<Vec<_>> = used
            .map(|(spans, weights)| spans.into_iter().zip(weights).collect())
            .collect();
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
                for line in (start + span.bytes[0]) / LINE..(start + span.bytes[1]) / LINE + 1 {
                    let is_new = match 1u64.checked_shl(line) {
                        Some(bit) => {
                            let seen = near;
                            near |= bit;
                            seen != near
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
            for &(
                Span {
                    bin,
                    bytes: [first, last],
                },
                weight,
            ) in region
            {
                // Two spans of one bin may overlap.
                if std::mem::replace(&mut counted_in[bin as usize], position) != position {
                    let before = bytes.div_ceil(LINE);
                    bytes += last - first + 1;
                    cost = cost.saturating_add(
                        weight.saturating_mul((bytes.div_ceil(LINE) - before).into()),
                    );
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
                        let sum = weights
                            .entry([bin.min(heavier), bin.max(heavier)])
                            .or_default();
                        *sum = sum.saturating_add(weight);
                    }
                    bins.push(bin);
                }
            }
        }
        let mut edges: Vec<_> = weights
            .into_iter()
            .map(|(bins, weight)| Edge { bins, weight })
            .collect();
        edges.sort_unstable_by_key(|edge| edge.bins);
        edges
    }
}

/// The positions of the bins that an access is meant for.
fn meant(bins: &[Bin], bytes: &Range<u32>) -> Range<usize> {
    // A flexible array has no end.
    let first = bins.partition_point(|bin| {
        bin.offset + bin.size <= bytes.start && bin.pin != Some(Pin::FlexibleArray)
    });
    let mut reached = first
        ..first
            + bins[first..]
                .iter()
                .take_while(|bin| bin.offset < bytes.end)
                .count();
    // Bit-fields are accessed by whole words, which may take in parts of their neighbours.
    if bins[reached.clone()].iter().any(|bin| bin.is_bit_fields) {
        let is_grazed = |bin: &Bin| {
            !bin.is_bit_fields && (bin.offset < bytes.start || bin.offset + bin.size > bytes.end)
        };
        reached.start += usize::from(is_grazed(&bins[reached.start]));
        reached.end -= usize::from(is_grazed(&bins[reached.end - 1]));
    }
    reached
}
