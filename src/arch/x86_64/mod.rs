//! x86-64, decoded with iced.

pub(super) mod describe;
mod lower;
mod sweep;

use iced_x86::{DecoderOptions, Formatter, GasFormatter, IntelFormatter, Mnemonic};

use super::{Abi, AddressRanges, Decoder, Instruction, Lowered, Reg, Stub, Sweep, Syntax};
use crate::binary::elf::Image;

pub(super) struct X86_64;

static SYSTEM_V: Abi = Abi {
    stack_pointer: Reg(7),
    frame_pointer: Reg(6),
    arguments: &[Reg(5), Reg(4), Reg(1), Reg(2), Reg(8), Reg(9)],
    result: Reg(0),
    second_result: Reg(1),
    entry_stack_offset: -8,
    preserved: 0b1111_0000_1100_1000,
};

fn iced(code: &[u8], address: u64) -> iced_x86::Decoder<'_> {
    iced_x86::Decoder::with_ip(64, code, address, DecoderOptions::NONE)
}

impl Decoder for X86_64 {
    fn abi(&self) -> &'static Abi {
        &SYSTEM_V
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

    fn text(&self, code: &[u8], address: u64, syntax: Syntax) -> String {
        let formatter: &mut dyn Formatter = match syntax {
            Syntax::Att => &mut GasFormatter::new(),
            Syntax::Intel => &mut IntelFormatter::new(),
        };
        let options = formatter.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_show_branch_size(false);
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_space_after_operand_separator(true);
        options.set_rip_relative_addresses(true);
        let mut text = String::new();
        formatter.format(&iced(code, address).decode(), &mut text);
        text
    }

    fn padding(&self, code: &[u8]) -> usize {
        let pads =
            |it: &iced_x86::Instruction| matches!(it.mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
        iced(code, 0)
            .into_iter()
            .take_while(pads)
            .map(|it| it.len())
            .sum()
    }

    fn is_prefix(&self, skipped: &[u8]) -> bool {
        // Lock, repeat and segment prefixes: none changes the length of what follows.
        skipped.iter().all(|byte| {
            matches!(
                byte,
                0xf0 | 0xf2 | 0xf3 | 0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65
            )
        })
    }

    fn stub(&self, _: &Image<'_>, _: u64) -> Option<Stub> {
        // Branches reach 2 GiB, so linkers add no thunks.
        None
    }
}
