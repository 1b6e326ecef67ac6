//! Pins the names of AArch64 mnemonics, which enter hashes that stored profiles hold.
//!
//! Which alias a word goes by (`cmp` or `subs`, `mov` or `orr`) is the decoder's choice, so a list
//! of names would not hold them still. A decoder that chooses otherwise fails this test, and
//! `summarise` must then give the old names.

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::{SUMMARIES, summarise, summary_of};
use crate::arch::aarch64::word::Word;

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
    // Some aliases need one register twice, or one of the last three.
    const REGISTERS: [u32; 8] = [0, 0, 1, 7, 7, 29, 30, 31];
    for step in 0..200_000u64 {
        let noise = xxh3_64(&step.to_le_bytes());
        let mut bits = noise as u32;
        for (low, choice) in [0, 5, 10, 16].into_iter().zip((noise >> 32).to_le_bytes()) {
            if choice & 8 == 0 {
                bits = bits & !(31 << low) | REGISTERS[usize::from(choice % 8)] << low;
            }
        }
        let word = Word { bits, address: 0 };
        let own = SUMMARIES.with(|cache| cache.with(word, summarise, |it| *it));
        assert_eq!(summary_of(word), own, "{bits:#x}");
    }
}
