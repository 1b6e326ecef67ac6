//! Pins the names of AArch64 mnemonics, which enter hashes that stored profiles hold.
//!
//! Which alias a word goes by (`cmp` or `subs`, `mov` or `orr`) is the decoder's choice, so a list
//! of names would not hold them still. A decoder that chooses otherwise fails this test, and
//! `summarise` must then give the old names.

use xxhash_rust::xxh3::Xxh3Default;

use super::{SUMMARIES, summarise, summary_of};
use crate::arch::aarch64::word::{Word, tests::with_repeated_registers};

#[test]
fn words_keep_their_names() {
    // Most aliases need the zero register, or a zero, in one of these fields.
    const ZERO_REGISTERS: [u32; 4] = [0, 31, 31 << 5, 31 << 16];
    const ZEROS: [u32; 2] = [0, 0x00c0_fc00];
    let mut hasher = Xxh3Default::new();
    for step in 0..200_000u32 {
        let (register, zeros) = (
            ZERO_REGISTERS[step as usize % 4],
            ZEROS[step as usize / 4 % 2],
        );
        let bits = (step.wrapping_mul(0x9e37_79b1) | register) & !zeros;
        let word = Word { bits, address: 0 };
        hasher.update(summary_of(word).mnemonic.as_bytes());
        hasher.update(b" ");
    }
    assert_eq!(hasher.digest(), 0xd2b6607facb9ccd7);
}

#[test]
fn a_typical_word_is_described_as_those_it_stands_for() {
    for word in with_repeated_registers() {
        let own = SUMMARIES.with(|cache| cache.with(word, summarise, |it| *it));
        assert_eq!(summary_of(word), own, "{:#x}", word.bits);
    }
}
