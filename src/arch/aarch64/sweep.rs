//! The one full pass over AArch64 code. It never calls capstone, which is 100 times slower.

use super::word::{self, Pages, words};
use crate::arch::{AddressRanges, InstructionKind, Piece, Sweep};

pub(super) fn sweep(pieces: &[Piece<'_>], ranges: &AddressRanges) -> Sweep {
    let mut out = Sweep::for_pieces(pieces);
    for piece in pieces {
        if out.enter(piece) {
            sweep_piece(piece.code(), piece.address, ranges, &mut out);
        }
    }
    out
}

fn sweep_piece(code: &[u8], address: u64, ranges: &AddressRanges, out: &mut Sweep) {
    let mut pages = Pages::default();
    // Pages set before the last jump: the code below may be entered with other values.
    let mut doubtful = 0;
    // The register that was last loaded from the GOT, and from which slot.
    let mut from_got = None;
    out.boundary_every_word(address, code.len() / 4);
    for word in words(code, address) {
        if word.is_control_group() | word.is_unallocated() {
            let Some((flow, target)) = word.control_flow() else {
                continue;
            };
            let (flow, target) = match (
                flow,
                from_got
                    .take()
                    .filter(|&(register, _)| register == word.rn()),
            ) {
                (InstructionKind::JumpIndirect, Some((_, slot))) => {
                    (InstructionKind::JumpSlot, slot)
                }
                (InstructionKind::CallIndirect, Some((_, slot))) => {
                    (InstructionKind::CallSlot, slot)
                }
                _ => (flow, target),
            };
            out.record(word.address, 4, flow, target);
            if flow.is_call() {
                pages.call();
            } else if !flow.falls_through() {
                doubtful = pages.known;
            }
            continue;
        }
        from_got = from_got.filter(|&(register, _)| register != word.rd());
        if !(word.is_pc_relative() | pages.holds(word.rn())) {
            pages.overwrite(word);
            doubtful &= pages.known;
            continue;
        }
        let is_doubtful = doubtful >> word.rn() & 1 != 0;
        let paired = pages.step(word);
        doubtful &= pages.known & !(u32::from(word.page().is_some()) << word.rd());
        let Some(target) = paired.or_else(|| word.adr()).or_else(|| word.literal()) else {
            continue;
        };
        if ranges.got.contains(&target) && word.is_in(word::LOAD_64_UNSIGNED_OFFSET) {
            from_got = Some((word.rd(), target));
        } else if ranges.code.contains(&target) && !(paired.is_some() && is_doubtful) {
            out.record(word.address, 4, InstructionKind::Address, target);
        }
        out.data_references.push(target);
    }
    if !code.len().is_multiple_of(4) {
        let end = address + code.len() as u64;
        out.data(end - code.len() as u64 % 4..end);
    }
}
