//! AArch64. Control flow and addresses are read from the word; capstone gives the rest.

pub(super) mod describe;
mod lower;
mod operands;
pub(super) mod page_role;
mod sweep;
mod word;

use super::{
    Abi, AddressRanges, Decoder, Instruction, InstructionKind, Lowered, Reg, Stub, Sweep, Syntax,
};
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

    fn sweep(&self, code: &[u8], address: u64, ranges: &AddressRanges, out: &mut Sweep<'_>) {
        sweep::sweep(code, address, ranges, out);
    }

    fn lower(&self, code: &[u8], address: u64, out: &mut Vec<Lowered>) {
        lower::lower(code, address, out);
    }

    fn describe(
        &self,
        code: &[u8],
        address: u64,
        ranges: &AddressRanges,
        out: &mut Vec<Instruction>,
    ) {
        describe::describe(code, address, ranges, out);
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

    fn stub(&self, image: &Image<'_>, address: u64) -> Option<Stub> {
        let code: Vec<Word> = words(image.bytes(address, 20), address)
            .skip_while(|word| word.is_bti())
            .collect();
        let jump = |word: &Word| {
            word.control_flow()
                .filter(|(flow, _)| *flow == InstructionKind::Jump)
                .map(|(_, to)| to)
        };
        let literal = |word: &Word| image.pointer(word.literal()?)?.address();
        let first = code.first()?;
        // Thunks may only use the scratch registers x16 and x17.
        Some(
            match code.iter().map(|word| word.bits).collect::<Vec<_>>()[1..] {
                _ if jump(first).is_some() => Stub::Forwards(jump(first)?),
                [word::BR_X16, ..] => Stub::Forwards(literal(first)?),
                [_, word::BR_X16, ..] => {
                    Stub::Forwards(first.page()?.wrapping_add(code[1].added_immediate()?))
                }
                [_, word::ADD_X16_X17, word::BR_X16, ..] => {
                    Stub::Forwards(literal(first)?.wrapping_add(code[1].adr()?))
                }
                _ if first.control_flow().is_none() => Stub::Displaces(jump(code.get(1)?)?),
                _ => return None,
            },
        )
    }
}
