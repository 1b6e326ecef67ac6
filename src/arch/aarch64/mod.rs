//! AArch64. Control flow and addresses are read from the word; capstone gives the rest.

pub(super) mod describe;
mod linker;
mod lower;
mod operands;
pub(super) mod page_role;
mod sweep;
mod word;

use std::ops::Range;

use super::{Abi, AddressRanges, Decoder, Instruction, Lowered, Piece, Reg, Stub, Sweep, Syntax};
use crate::binary::elf::Image;
use word::{Word, words};

pub(super) struct AArch64;

static AAPCS64: Abi = Abi {
    stack_pointer: Reg(31),
    frame_pointer: Reg(29),
    arguments: &[
        Reg(0),
        Reg(1),
        Reg(2),
        Reg(3),
        Reg(4),
        Reg(5),
        Reg(6),
        Reg(7),
        Reg(8),
    ],
    result: Reg(0),
    second_result: Reg(1),
    entry_stack_offset: 0,
    preserved: 0xbff8_0000,
};

impl Decoder for AArch64 {
    fn abi(&self) -> &'static Abi {
        &AAPCS64
    }

    fn sweep(&self, pieces: &[Piece<'_>], ranges: &AddressRanges) -> Sweep {
        sweep::sweep(pieces, ranges)
    }

    fn lower(&self, code: &[u8], address: u64, out: &mut Vec<Lowered>) {
        lower::lower(code, address, out);
    }

    fn describe(&self, code: &[u8], address: u64, _: &AddressRanges, out: &mut Vec<Instruction>) {
        out.extend(describe::linked_words(code, address).map(|word| word.describe()));
    }

    fn text(&self, code: &[u8], address: u64, _: Syntax) -> String {
        words(code, address)
            .next()
            .map(operands::text)
            .unwrap_or_default()
    }

    fn padding(&self, code: &[u8]) -> usize {
        4 * words(code, 0).take_while(|word| word.is_padding()).count()
    }

    fn is_prefix(&self, _: &[u8]) -> bool {
        false
    }

    fn near_references(&self, code: &[u8], address: u64) -> Vec<(u64, u64)> {
        let reference = |word: Word| Some((word.address, word.adr().or(word.literal())?));
        words(code, address).filter_map(reference).collect()
    }

    fn is_plausible(&self, code: &[u8]) -> bool {
        words(code, 0).all(operands::is_instruction)
    }

    fn has_short_branches(&self) -> bool {
        true
    }

    fn stub(&self, image: &Image<'_>, address: u64) -> Option<Stub> {
        linker::stub(image, address)
    }

    fn is_stub_name(&self, name: &[u8]) -> bool {
        linker::is_stub_name(name)
    }

    fn mapped_data(&self, image: &Image<'_>) -> Vec<Range<u64>> {
        linker::mapped_data(image)
    }
}
