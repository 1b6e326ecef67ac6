//! A set of addresses that is asked about every byte of an image, and so must refuse quickly.

use std::hint::select_unpredictable;

use crate::support::bits;

const FILTER_WIDTH: u32 = 21;

pub(super) struct Entries {
    pub sorted: Vec<u64>,
    first: u64,
    span: u64,
    /// One bit for the hash of each address.
    filter: Vec<u64>,
}

impl Entries {
    pub fn new(sorted: Vec<u64>) -> Self {
        let mut filter = vec![0; bits::words_for(1 << FILTER_WIDTH)];
        for &address in &sorted {
            bits::set(&mut filter, hash(address));
        }
        let first = sorted.first().copied().unwrap_or(0);
        Self {
            span: sorted.last().map_or(0, |last| last - first),
            sorted,
            first,
            filter,
        }
    }

    /// True for every address whose low 32 bits are those of an entry, and for a few others.
    #[inline]
    pub fn may_end_in(&self, low: u32) -> bool {
        // Most numbers are out of range, and all of those read one cached word.
        let is_near = u64::from(low.wrapping_sub(self.first as u32)) <= self.span;
        is_near
            & bits::get(
                &self.filter,
                select_unpredictable(is_near, hash(low.into()), 0),
            )
    }

    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        self.may_end_in(address as u32) && self.sorted.binary_search(&address).is_ok()
    }
}

#[inline]
fn hash(address: u64) -> usize {
    ((address as u32).wrapping_mul(0x9e37_79b1) >> (32 - FILTER_WIDTH)) as usize
}
