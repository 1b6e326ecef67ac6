//! Keys that x86-64 instructions share if they differ only in an address, found without decoding.
//!
//! A key is the instruction's bytes with zeros for that address, and its size in the last byte.

use std::hint::select_unpredictable;

use crate::arch::AddressRanges;

// The kinds of instruction that end with a distance, as bits.
const SHORT: u8 = 1;
const NEAR: u8 = 2;
const CONDITIONAL: u8 = 4;
const RIP: u8 = 8;

/// The kinds that an instruction may be of, by its first byte and by the fifth from its end.
static KINDS: [[u8; 2]; 256] = {
    let (mut kinds, mut byte) = ([[0; 2]; 256], 0);
    while byte < 256 {
        let first = match byte {
            0x70..=0x7f | 0xeb => SHORT,
            0xe8 | 0xe9 => NEAR,
            0x0f => CONDITIONAL,
            _ => 0,
        };
        let is_near_condition = (byte & 0xf0 == 0x80) as u8;
        let before = (is_near_condition * CONDITIONAL) | ((byte & 0xc7 == 0x05) as u8 * RIP);
        kinds[byte] = [first | RIP, before | SHORT | NEAR];
        byte += 1;
    }
    kinds
};

/// The same by its size, and the width of the distance then.
static BY_SIZE: [(u8, u8); 16] = {
    let mut sizes = [(RIP, 4); 16];
    [sizes[0], sizes[1], sizes[3], sizes[4]] = [(0, 0); 4];
    [sizes[2], sizes[5], sizes[6]] = [(SHORT, 1), (NEAR, 4), (CONDITIONAL | RIP, 4)];
    sizes
};

/// By a number of bytes, the mask that keeps them.
static MASKS: [u128; 16] = {
    let (mut masks, mut kept) = ([0; 16], 0);
    while kept < 16 {
        masks[kept] = (1 << (8 * kept)) - 1;
        kept += 1;
    }
    masks
};

/// How many of its last bytes look like a distance: those of a direct branch, or of an operand
/// that is relative to `rip`. Only decoding tells for sure.
#[inline(always)]
fn distance_size(bytes: &[u8; 20], size: usize) -> usize {
    let (first, before) = (bytes[0], bytes[size.wrapping_sub(5) % 16]);
    let (kinds, width) = BY_SIZE[size];
    let kinds = kinds & KINDS[usize::from(first)][0] & KINDS[usize::from(before)][1];
    select_unpredictable(kinds == 0, 0, width.into())
}

pub(in crate::arch) fn has_distance(instruction: &[u8]) -> bool {
    distance_size(&padded(instruction), instruction.len().min(15)) > 0
}

#[cold]
fn padded(code: &[u8]) -> [u8; 20] {
    let (mut bytes, size) = ([0; 20], code.len().min(20));
    bytes[..size].copy_from_slice(&code[..size]);
    bytes
}

/// The key of the instruction in the first `size` bytes, and the distance that it ends with, or 0.
#[inline(always)]
pub(in crate::arch) fn distance_key(code: &[u8], size: usize) -> ([u8; 16], i32) {
    let size = size.min(15);
    let copy;
    let bytes: &[u8; 20] = match code.first_chunk() {
        Some(bytes) => bytes,
        None => {
            copy = padded(code);
            &copy
        }
    };
    let width = distance_size(bytes, size);
    let kept = (size - width) % 16;
    let field = i32::from_le_bytes(
        *bytes[kept..]
            .first_chunk()
            .expect("20 bytes hold any field"),
    );
    let distance = select_unpredictable(width == 1, i32::from(field as i8), field);
    let all = u128::from_le_bytes(*bytes.first_chunk().expect("20 bytes hold 16"));
    let key = all & MASKS[kept] | (size as u128) << 120;
    (
        key.to_le_bytes(),
        select_unpredictable(width == 0, 0, distance),
    )
}

/// The key of an instruction that moves an address into a register, and that address.
#[inline]
pub(in crate::arch) fn address_key(
    instruction: &[u8],
    ranges: &AddressRanges,
) -> Option<([u8; 16], u64)> {
    let (opcode, address) = instruction.split_last_chunk()?;
    let address = u32::from_le_bytes(*address).into();
    let head = match *opcode {
        [opcode @ 0xb8..=0xbf] => [opcode, 0],
        [0x41, opcode @ 0xb8..=0xbf] => [0x41, opcode],
        _ => return None,
    };
    // No instruction is as long as this key says.
    let key = u128::from(u16::from_le_bytes(head)) | 0xff << 120;
    (ranges.is_absolute && ranges.image.contains(&address)).then_some((key.to_le_bytes(), address))
}
