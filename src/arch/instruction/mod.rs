//! An instruction with the addresses taken out, so that code can be compared wherever it lies.

mod class;
pub(crate) mod equivalence;
mod exact;
mod predicate;
mod reference;

pub(crate) use class::Class;
pub(super) use exact::ExactDecoder;
pub(crate) use exact::{Decoded, exact_decoder};
pub(crate) use predicate::{Predicate, Relation};

/// The types that are part of the library's interface.
pub(crate) mod public {
    pub use super::exact::ExactInstruction as Instruction;
    pub use super::reference::{Encoding, Field, OutOfReach, Reference, ReferenceKind, Via};
}

use super::InstructionKind;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Instruction {
    pub address: u64,
    pub size: u8,
    /// In lower case, without prefixes; `(bad)` if the decoder does not know it.
    pub mnemonic: &'static str,
    /// `None` for an instruction that transfers no control.
    pub kind: Option<InstructionKind>,
    pub class: Class,
    /// That of a conditional branch.
    pub predicate: Option<Predicate>,
    pub is_nop: bool,
    /// Whether it pops from the stack, or reloads the return address from it.
    pub unwinds_stack: bool,
    /// The instruction's bytes, with zeros in the fields that `reference` and `constant_reference` came from.
    pub encoding: [u8; 15],
    /// The target of a branch or call, or the address that a memory operand names. On AArch64,
    /// `adrp` gives the page; an instruction that adds the low bits, in the same piece of
    /// code, gives the whole address.
    pub reference: Option<u64>,
    /// An immediate that lies within an image of fixed address: an address, or a lookalike.
    pub constant_reference: Option<u64>,
    /// Any other immediate.
    pub immediate: Option<i64>,
    /// The displacement of a memory operand that is based on neither the stack nor an address.
    pub field_offset: Option<i64>,
}

impl Instruction {
    #[inline]
    pub(super) fn new(address: u64, bytes: &[u8], mnemonic: &'static str, class: Class) -> Self {
        let mut encoding = [0; 15];
        encoding[..bytes.len()].copy_from_slice(bytes);
        Self {
            address,
            size: bytes.len() as u8,
            mnemonic,
            kind: None,
            class,
            predicate: None,
            is_nop: mnemonic == "nop",
            unwinds_stack: class == Class::Pop,
            encoding,
            reference: None,
            constant_reference: None,
            immediate: None,
            field_offset: None,
        }
    }
}
