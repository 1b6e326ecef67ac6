//! The part that one instruction can play in building an address in steps.

use super::describe::LOW_BITS_FIELD;
use super::word::words;
use crate::arch::{Instruction, Reg};

#[derive(Debug, Clone, Copy)]
pub(crate) enum PageRole {
    /// `adrp`.
    Sets { page: u64 },
    /// An `add`, load or store, which completes an address if `base` holds a page.
    Offsets {
        base: Reg,
        low_bits: u64,
        /// The instruction without them.
        blanked: [u8; 4],
    },
}

/// The instructions of AArch64 `code` that have a role, with their addresses.
pub(crate) fn page_roles(code: &[u8], address: u64) -> impl Iterator<Item = (u64, PageRole)> {
    words(code, address).filter_map(|word| {
        let role = match word.page() {
            Some(page) => PageRole::Sets { page },
            None => PageRole::Offsets {
                low_bits: word.added_immediate().or(word.access_offset())?,
                base: Reg(word.rn() as u8),
                blanked: (word.bits & !LOW_BITS_FIELD).to_le_bytes(),
            },
        };
        Some((word.address, role))
    })
}

/// What each `movz` and `movk` of AArch64 `code` puts in its register, in place.
pub(crate) fn moved_pieces(code: &[u8]) -> impl Iterator<Item = u64> {
    let moves = words(code, 0).filter(|word| word.is(0x5f80_0000, 0x5280_0000));
    moves.map(|word| u64::from(word.field(5, 16)) << (16 * word.field(21, 2)))
}

/// Linkers shorten `adrp; add` to `nop; adr` where the distance allows, which may be in one twin
/// and not in the other. This gives such pairs their earlier encodings.
pub(crate) fn undo_relaxation(instructions: &mut [Instruction]) {
    const ADRP: u32 = 0x9000_0000;
    const ADD: u32 = 0x9100_0000;
    for at in 1..instructions.len() {
        if instructions[at].mnemonic == "adr" && instructions[at - 1].is_nop {
            let register = u32::from(instructions[at].encoding[0] & 31);
            for (at, bits) in [(at - 1, ADRP), (at, ADD | register << 5)] {
                instructions[at].encoding[..4].copy_from_slice(&(bits | register).to_le_bytes());
            }
        }
    }
}
