//! AArch64 instructions with their addresses taken out.

pub(in crate::arch) mod equivalence;
pub(in crate::arch) mod exact;
#[cfg(test)]
mod mnemonics;

use capstone::arch::arm64::Arm64OperandType;

use crate::arch::aarch64::operands::{Bank, Cache, Decoded, register};
use crate::arch::aarch64::word::{Pages, words};
use crate::arch::{AddressRanges, Class, Instruction, InstructionKind};

pub(super) const LOW_BITS_FIELD: u32 = 0x003f_fc00;

#[derive(Clone, Copy)]
struct Summary {
    mnemonic: &'static str,
    class: Class,
    reloads_link: bool,
    immediate: Option<i64>,
    field_offset: Option<i64>,
}

thread_local! {
    static SUMMARIES: Cache<Summary> = Cache::new();
}

pub(super) fn describe(code: &[u8], address: u64, _: &AddressRanges, out: &mut Vec<Instruction>) {
    let mut pages = Pages::default();
    for word in words(code, address) {
        let summary = SUMMARIES.with(|cache| cache.with(word, summarise, |summary| *summary));
        let flow = word.control_flow();
        let (reference, field) = match flow {
            Some((
                InstructionKind::Call | InstructionKind::Jump | InstructionKind::Branch,
                target,
            )) => (Some(target), word.relative_field()),
            _ if word.is_control_group() => (None, 0),
            _ => match pages.step(word) {
                Some(whole) => (Some(whole), LOW_BITS_FIELD),
                None => (
                    word.page().or(word.adr()).or(word.literal()),
                    word.relative_field(),
                ),
            },
        };
        if flow.is_some_and(|(flow, _)| flow.is_call()) {
            pages.call();
        }
        out.push(Instruction {
            kind: flow.map(|(flow, _)| flow),
            predicate: exact::predicate(word, flow.map(|(kind, _)| kind)),
            unwinds_stack: summary.reloads_link,
            reference,
            immediate: summary.immediate.filter(|_| reference.is_none()),
            field_offset: summary.field_offset.filter(|_| reference.is_none()),
            ..Instruction::new(
                word.address,
                &(word.bits & !field).to_le_bytes(),
                summary.mnemonic,
                summary.class,
            )
        });
    }
}

fn summarise(decoded: Option<Decoded>) -> Summary {
    let mut summary = Summary {
        mnemonic: "(bad)",
        class: Class::Other,
        reloads_link: false,
        immediate: None,
        field_offset: None,
    };
    let Some(decoded) = decoded else {
        return summary;
    };
    summary.mnemonic = decoded.mnemonic;
    summary.class = Class::of(decoded.mnemonic);
    let mut last_register = None;
    for operand in &decoded.operands {
        match operand.op_type {
            Arm64OperandType::Reg(id) => last_register = Some(register(id)),
            Arm64OperandType::Mem(memory) if register(memory.base()).0 == Bank::Integer(31) => {
                summary.reloads_link = matches!(decoded.mnemonic, "ldp" | "ldr")
                    && last_register == Some((Bank::Integer(30), 8));
            }
            Arm64OperandType::Imm(value) => summary.immediate = Some(value),
            Arm64OperandType::Mem(memory) if register(memory.base()).0 != Bank::Integer(29) => {
                summary.field_offset = Some(memory.disp().into());
            }
            _ => {}
        }
    }
    summary
}
