//! AArch64 instructions with their addresses taken out.

pub(in crate::arch) mod equivalence;
pub(in crate::arch) mod exact;
#[cfg(test)]
mod mnemonics;

use capstone::arch::arm64::Arm64OperandType;

use crate::arch::aarch64::operands::{Bank, Cache, Decoded, register};
use crate::arch::aarch64::word::{LOW_BITS_FIELD, Pages, Word, words};
use crate::arch::{Class, Instruction, InstructionKind};

#[derive(Debug, Clone, Copy, PartialEq)]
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

/// A word with the address that it names, which it may build together with earlier words.
#[derive(Clone, Copy)]
pub(in crate::arch) struct LinkedWord {
    word: Word,
    kind: Option<InstructionKind>,
    reference: Option<u64>,
    /// The bits that hold the reference.
    field: u32,
}

#[inline]
pub(in crate::arch) fn linked_words(code: &[u8], address: u64) -> impl Iterator<Item = LinkedWord> {
    use InstructionKind::{Branch, Call, Jump};
    let mut pages = Pages::default();
    words(code, address).map(move |word| {
        let flow = word.control_flow();
        let (reference, field) = match flow {
            Some((Call | Jump | Branch, target)) => (Some(target), word.relative_field()),
            _ if word.is_control_group() => (None, 0),
            _ => match pages.step(word) {
                Some(whole) => (Some(whole), LOW_BITS_FIELD),
                None if !word.is_pc_relative() => (None, 0),
                None => (
                    word.page().or(word.adr()).or(word.literal()),
                    word.relative_field(),
                ),
            },
        };
        let kind = flow.map(|(kind, _)| kind);
        if kind.is_some_and(InstructionKind::is_call) {
            pages.call();
        }
        LinkedWord {
            word,
            kind,
            reference,
            field,
        }
    })
}

impl LinkedWord {
    pub fn address(self) -> u64 {
        self.word.address
    }

    /// Its reference, unless that is a page, which holds whatever the linker put there.
    pub fn target(self) -> Option<u64> {
        self.reference.filter(|_| self.word.page().is_none())
    }

    /// What it has in common with the words that differ only in the addresses they name.
    pub fn form_key(self) -> [u8; 16] {
        // An `add` of nothing can go by another name.
        let adds_nothing = self.field == LOW_BITS_FIELD && self.word.bits & self.field == 0;
        let variant = 1 + u128::from(self.reference.is_some()) + u128::from(adds_nothing);
        (u128::from(self.word.bits & !self.field) | variant << 120).to_le_bytes()
    }

    pub fn describe(self) -> Instruction {
        let Self {
            word,
            kind,
            reference,
            field,
        } = self;
        let summary = summary_of(word);
        Instruction {
            kind,
            predicate: exact::predicate(word, kind),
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
        }
    }
}

fn summary_of(word: Word) -> Summary {
    let mut summary = SUMMARIES.with(|cache| cache.with(word.typical().0, summarise, |it| *it));
    if let Some((offset, own)) = summary.field_offset.as_mut().zip(word.access_offset()) {
        *offset = own as i64;
    }
    summary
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
