//! Capstone's reading of a word, cached: most words come again and again.

use std::cell::RefCell;
use std::sync::{LazyLock, Mutex, PoisonError};

use capstone::arch::arm64::{ArchMode, Arm64CC, Arm64Operand};
use capstone::arch::{BuildsCapstone, DetailsArchInsn};
use capstone::{Capstone, RegId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::word::Word;
use crate::arch::InstructionKind;
use crate::support::memo::Memo;

pub(super) struct Decoded {
    pub mnemonic: &'static str,
    pub operands: Vec<Arm64Operand>,
    pub condition: Arm64CC,
    pub sets_flags: bool,
    pub writes_back: bool,
}

thread_local! {
    // A `Capstone` cannot cross threads.
    static CAPSTONE: Capstone =
        Capstone::new().arm64().mode(ArchMode::Arm).detail(true).build().expect("capstone is built with AArch64");
}

/// Remembers, per thread, what was derived from each word.
pub(super) struct Cache<T>(RefCell<FxHashMap<u32, T>>);

impl<T> Cache<T> {
    pub fn new() -> Self {
        Self(RefCell::default())
    }

    /// `derive` sees the word without its PC-relative distance, or `None` if capstone does not know it.
    pub fn with<R>(
        &self,
        word: Word,
        derive: impl FnOnce(Option<Decoded>) -> T,
        read: impl FnOnce(&T) -> R,
    ) -> R {
        let bits = word.bits & !word.relative_field();
        read(
            self.0
                .borrow_mut()
                .entry(bits)
                .or_insert_with(|| derive(decode(bits))),
        )
    }
}

pub(super) fn decode(bits: u32) -> Option<Decoded> {
    CAPSTONE.with(|capstone| {
        let instructions = capstone.disasm_count(&bits.to_le_bytes(), 0, 1).ok()?;
        let instruction = instructions.first()?;
        let detail = capstone.insn_detail(instruction).ok()?;
        let detail = detail.arch_detail();
        let detail = detail.arm64()?;
        // The crate turns a system register into an enum unchecked, though not all have a variant.
        let is_system = Word { bits, address: 0 }.is_system();
        Some(Decoded {
            mnemonic: intern(instruction.mnemonic()?),
            operands: if is_system {
                Vec::new()
            } else {
                detail.operands().collect()
            },
            condition: detail.cc(),
            sets_flags: detail.update_flags(),
            writes_back: detail.writeback(),
        })
    })
}

/// There are only so many mnemonics, so each is leaked once.
fn intern(mnemonic: &str) -> &'static str {
    static KNOWN: LazyLock<Mutex<FxHashSet<&str>>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    known.get(mnemonic).copied().unwrap_or_else(|| {
        let leaked = &*String::leak(mnemonic.to_owned());
        known.insert(leaked);
        leaked
    })
}

/// Whether a word is an instruction that a program may hold. Small numbers read as `udf`.
pub(super) fn is_instruction(word: Word) -> bool {
    thread_local! {
        static KNOWN: Cache<bool> = Cache::new();
    }
    match word.control_flow() {
        Some((kind, _)) => {
            word.bits == 0 || !word.is_unallocated() && kind != InstructionKind::Undecodable
        }
        None => KNOWN.with(|cache| cache.with(word, |decoded| decoded.is_some(), |known| *known)),
    }
}

pub(super) fn text(word: Word) -> String {
    thread_local! {
        static RECENT: RefCell<Memo<u32, String>> = RefCell::default();
    }
    match word.relative_field() == 0 && !word.is_control_group() {
        true => RECENT.with_borrow_mut(|recent| recent.get(word.bits, || spell(word)).clone()),
        false => spell(word),
    }
}

fn spell(word: Word) -> String {
    CAPSTONE.with(|capstone| {
        let decoded = capstone
            .disasm_count(&word.bits.to_le_bytes(), word.address, 1)
            .ok();
        let text = decoded.as_ref().and_then(|decoded| {
            let instruction = decoded.first()?;
            Some(
                format!("{} {}", instruction.mnemonic()?, instruction.op_str()?)
                    .trim_end()
                    .to_owned(),
            )
        });
        text.unwrap_or_else(|| format!(".inst {:#010x}", word.bits))
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bank {
    /// By DWARF number.
    Integer(u8),
    Zero,
    Vector,
}

/// Which register this is, and its size in bytes.
pub(super) fn register(id: RegId) -> (Bank, u8) {
    use capstone::arch::arm64::Arm64Reg::*;
    let id = u32::from(id.0);
    match id {
        ARM64_REG_X0..=ARM64_REG_X28 => (Bank::Integer((id - ARM64_REG_X0) as u8), 8),
        ARM64_REG_W0..=ARM64_REG_W30 => (Bank::Integer((id - ARM64_REG_W0) as u8), 4),
        ARM64_REG_FP => (Bank::Integer(29), 8),
        ARM64_REG_LR => (Bank::Integer(30), 8),
        ARM64_REG_SP => (Bank::Integer(31), 8),
        ARM64_REG_WSP => (Bank::Integer(31), 4),
        ARM64_REG_XZR => (Bank::Zero, 8),
        ARM64_REG_WZR => (Bank::Zero, 4),
        ARM64_REG_B0..=ARM64_REG_B31 => (Bank::Vector, 1),
        ARM64_REG_H0..=ARM64_REG_H31 => (Bank::Vector, 2),
        ARM64_REG_S0..=ARM64_REG_S31 => (Bank::Vector, 4),
        ARM64_REG_D0..=ARM64_REG_D31 => (Bank::Vector, 8),
        _ => (Bank::Vector, 16),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_word_decodes_safely() {
        for own_register in [0xd514_03e0, 0xd503_001f] {
            assert_eq!(decode(own_register).unwrap().mnemonic, "msr");
        }
        let spread = (0..100_000u32).map(|step| step.wrapping_mul(0x9e37_79b1));
        assert!(spread.filter_map(decode).count() > 10_000);
    }
}
