//! A set of addresses that turns most others away with one bit.

use crate::bits;

pub(super) struct Entries {
    pub sorted: Vec<u64>,
    filter: Vec<u64>,
}

impl Entries {
    const FILTER_BITS: usize = 1 << 21;

    pub fn new(sorted: Vec<u64>) -> Self {
        let mut filter = vec![0; bits::words_for(Self::FILTER_BITS)];
        for &address in &sorted {
            bits::set(&mut filter, address as usize % Self::FILTER_BITS);
        }
        Self { sorted, filter }
    }

    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        bits::get(&self.filter, address as usize % Self::FILTER_BITS)
            && self.sorted.binary_search(&address).is_ok()
    }
}
