//! Finds the function at an address in near-constant time: every call asks.

use super::Extent;

/// A bucket of up to this many functions is searched without branching.
const WINDOW: usize = 4;

pub(super) struct AddressIndex {
    starts: Vec<u64>,
    /// For each run of `1 << shift` addresses, how many functions start before it.
    buckets: Vec<u32>,
    shift: u32,
}

impl AddressIndex {
    pub fn new(extents: &[Extent]) -> Self {
        let starts: Vec<u64> = extents.iter().map(|extent| extent.address).collect();
        let span = starts.last().map_or(0, |last| last - starts[0]);
        let shift = (span / (starts.len() as u64 + 1))
            .checked_ilog2()
            .unwrap_or(0);
        let mut buckets = Vec::with_capacity((span >> shift) as usize + 2);
        for (count, start) in starts.iter().enumerate() {
            buckets.resize(((start - starts[0]) >> shift) as usize + 1, count as u32);
        }
        buckets.push(starts.len() as u32);
        Self {
            starts,
            buckets,
            shift,
        }
    }

    /// The position and start of the last function that starts at or before `address`.
    #[inline]
    pub fn at_or_before(&self, address: u64) -> Option<(usize, u64)> {
        let bucket = (address.checked_sub(*self.starts.first()?)? >> self.shift) as usize;
        let after = match self.buckets.get(bucket..) {
            Some(&[low, high, ..])
                if (high - low) as usize <= WINDOW
                    && low as usize + WINDOW <= self.starts.len() =>
            {
                let window = self.starts[low as usize..][..WINDOW].iter();
                low as usize + window.filter(|&&start| start <= address).count()
            }
            Some(&[low, high, ..]) => {
                low as usize
                    + self.starts[low as usize..high as usize]
                        .partition_point(|&start| start <= address)
            }
            _ => self.starts.len(),
        };
        Some((after - 1, self.starts[after - 1]))
    }
}
