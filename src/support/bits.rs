//! Bit sets over plain words, for the per-byte maps of code.

pub(crate) fn words_for(bits: usize) -> usize {
    bits.div_ceil(64)
}

pub(crate) fn set(words: &mut [u64], bit: usize) {
    words[bit / 64] |= 1 << (bit % 64);
}

pub(crate) fn get(words: &[u64], bit: usize) -> bool {
    words
        .get(bit / 64)
        .is_some_and(|word| word >> (bit % 64) & 1 != 0)
}

/// The first set bit at or after `from`.
pub(crate) fn next(words: &[u64], from: usize) -> Option<usize> {
    let mut index = from / 64;
    let mut word = words.get(index)? & u64::MAX << (from % 64);
    while word == 0 {
        index += 1;
        word = *words.get(index)?;
    }
    Some(index * 64 + word.trailing_zeros() as usize)
}

/// The last set bit at or before `from`, which must be in range.
pub(crate) fn previous(words: &[u64], from: usize) -> Option<usize> {
    let mut index = from / 64;
    let mut word = words[index] & u64::MAX >> (63 - from % 64);
    while word == 0 {
        index = index.checked_sub(1)?;
        word = words[index];
    }
    Some(index * 64 + word.ilog2() as usize)
}
