//! x86-64, decoded with iced.

pub(super) mod describe;
pub(super) mod form_key;
mod lower;
mod outline;
pub(super) mod picker;
mod retpoline;
mod sweep;

use iced_x86::{DecoderOptions, Formatter, GasFormatter, IntelFormatter, Mnemonic};

use super::{Abi, AddressRanges, Decoder, Instruction, Lowered, Op, Piece, Reg, Sweep, Syntax};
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

    fn sweep(&self, pieces: &[Piece<'_>], ranges: &AddressRanges) -> Sweep {
        sweep::sweep(pieces, ranges)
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

    fn counts_in_register(&self, code: &[u8]) -> bool {
        // `loopne`, `loope`, `loop` and `jrcxz`.
        matches!(code, [0xe0..=0xe3, ..] | [0x67, 0xe0..=0xe3, ..])
    }

    fn has_shorter_form(&self, code: &[u8]) -> bool {
        use iced_x86::{Mnemonic, Register};
        let mut decoder = iced(code, 0);
        let it = decoder.decode();
        let offsets = decoder.get_constant_offsets(&it);
        let last = it.op_count().checked_sub(1);
        let immediate = last.and_then(|last| lower::immediate(&it, last));
        let has_byte_form = !matches!(it.mnemonic(), Mnemonic::Mov | Mnemonic::Test);
        let has_wide_immediate = immediate.is_some_and(|value| match offsets.immediate_size() {
            8 => i32::try_from(value as i64).is_ok(),
            4 => has_byte_form && i8::try_from(value as i32).is_ok(),
            _ => false,
        });
        let has_wide_displacement = offsets.displacement_size() == 4
            && !matches!(it.memory_base(), Register::None | Register::RIP)
            && i8::try_from(it.memory_displacement64() as i64).is_ok();
        // `addr32 call`, which linkers make of a call through the GOT, and `rep ret`.
        has_wide_immediate
            || has_wide_displacement
            || matches!(code, [0x67, 0xe8, ..] | [0xf3, 0xc3, ..])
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

    fn is_plausible(&self, code: &[u8]) -> bool {
        use Mnemonic as M;
        iced(code, 0).into_iter().all(|it| {
            let is_odd = match it.mnemonic() {
                M::Add => code[it.ip() as usize..].starts_with(&[0, 0]),
                M::Mov => {
                    it.op0_register().is_segment_register()
                        || it.op1_register().is_segment_register()
                }
                M::Retf
                | M::Iret
                | M::Iretd
                | M::Iretq
                | M::Int1
                | M::Enter
                | M::Xlatb
                | M::Loope
                | M::Loopne => true,
                M::Hlt => false,
                _ => it.is_privileged() || it.is_jmp_far_indirect() || it.is_call_far_indirect(),
            };
            !is_odd && !it.is_invalid()
        })
    }

    fn retpoline(&self, image: &Image<'_>, direct: Op) -> Option<Op> {
        retpoline::stands_for(image, direct)
    }
}
