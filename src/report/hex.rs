//! Hexadecimal digits for reports, which hold millions: `write!` would take most of their time.

pub(super) fn digits(value: u64) -> [u8; 16] {
    const ONES: u64 = u64::MAX / 255;
    let eight = |half: u64| {
        // Each nibble moves to a byte of its own; adding 6 carries in those that need a letter.
        let pairs = (half << 16 | half) & 0x0000_ffff_0000_ffff;
        let bytes = (pairs << 8 | pairs) & 0x00ff_00ff_00ff_00ff;
        let nibbles = (bytes << 4 | bytes) & (15 * ONES);
        let letters = (nibbles + 6 * ONES) >> 4 & ONES;
        u128::from(nibbles + u64::from(b'0') * ONES + letters * u64::from(b'a' - b'0' - 10))
    };
    (eight(value >> 32) << 64 | eight(value & 0xffff_ffff)).to_be_bytes()
}

/// How many of the [`digits`] an address is written without. Zero keeps one.
pub(super) fn leading_zeros(value: u64) -> usize {
    (value | 1).leading_zeros() as usize / 4
}

/// Appends `value` as `{value:#x}` would.
#[inline(always)]
pub(super) fn push(text: &mut Vec<u8>, value: u64) {
    text.extend_from_slice(b"0x");
    // A copy of fixed size needs no call.
    let zeros = leading_zeros(value);
    text.extend_from_slice(&digits(value << (4 * zeros)));
    text.truncate(text.len() - zeros);
}

#[cfg(test)]
mod tests {
    #[test]
    fn digits_are_those_of_format() {
        for value in [0, 0x0123_4567_89ab_cdef, 0xa9f0_0f9a_a0f9_9aff, u64::MAX] {
            assert_eq!(super::digits(value), format!("{value:016x}").as_bytes());
        }
    }
}
