//! x86-64 instructions with their addresses taken out.

use std::sync::LazyLock;

use iced_x86::{Mnemonic, Register};

use crate::arch::x86_64::sweep::{control_flow, has_memory_operand, memory_reference};
use crate::arch::{AddressRanges, Instruction, InstructionKind};

static MNEMONICS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let name = |mnemonic| match mnemonic {
        Mnemonic::INVALID => "(bad)".to_owned(),
        _ => format!("{mnemonic:?}").to_ascii_lowercase(),
    };
    Mnemonic::values().map(name).collect()
});

pub(super) fn describe(
    code: &[u8],
    address: u64,
    ranges: &AddressRanges,
    out: &mut Vec<Instruction>,
) {
    let mnemonics = &*MNEMONICS;
    let mut decoder = crate::arch::x86_64::iced(code, address);
    let mut decoded = iced_x86::Instruction::default();
    while decoder.can_decode() {
        let start = decoder.position();
        decoder.decode_out(&mut decoded);
        let (bytes, rest) = code[start..].split_at(decoded.len());
        let mut it = Instruction::new(decoded.ip(), bytes, &mnemonics[decoded.mnemonic() as usize]);
        if decoded.is_invalid() {
            out.push(Instruction {
                kind: Some(InstructionKind::Undecodable),
                ..it
            });
            continue;
        }
        let flow = control_flow(&decoded, rest, ranges);
        it.kind = flow.map(|(flow, _)| flow);
        let fields = || decoder.get_constant_offsets(&decoded);
        let blank_immediate = |it: &mut Instruction| {
            let fields = fields();
            it.encoding[fields.immediate_offset()..][..fields.immediate_size()].fill(0);
        };
        if let Some((
            InstructionKind::Call | InstructionKind::Jump | InstructionKind::Branch,
            target,
        )) = flow
        {
            it.reference = Some(target);
            blank_immediate(&mut it);
        } else if let Some(target) = memory_reference(&decoded, ranges) {
            it.reference = Some(target);
            let fields = fields();
            it.encoding[fields.displacement_offset()..][..fields.displacement_size()].fill(0);
        } else if has_memory_operand(&decoded)
            && decoded.memory_base() != Register::RSP
            && !it.is_nop
        {
            let offset = decoded.memory_displacement64() as i64;
            it.field_offset =
                (decoded.memory_base() != Register::RBP || offset >= 0).then_some(offset);
        }
        match decoded
            .op_count()
            .checked_sub(1)
            .and_then(|last| crate::arch::x86_64::lower::immediate(&decoded, last))
        {
            Some(value) if ranges.is_absolute && ranges.image.contains(&value) => {
                it.constant_reference = Some(value);
                blank_immediate(&mut it);
            }
            value => it.immediate = value.map(|value| value as i64),
        }
        out.push(it);
    }
}
