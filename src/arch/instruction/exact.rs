//! Instructions as they stand, with the fields that name addresses. Nothing is lost here.

use std::ops::Range;

use super::Predicate;
use super::reference::Reference;
use crate::arch::aarch64::describe::exact as aarch64;
use crate::arch::x86_64::describe::exact as x86_64;
use crate::arch::{AddressRanges, InstructionKind};
use crate::binary::elf::Architecture;

/// One instruction, as the file holds it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct ExactInstruction<'a> {
    /// The address of its first byte.
    pub address: u64,
    /// All of its bytes.
    pub bytes: &'a [u8],
    /// What it does to control flow; `None` if nothing. A call to a thunk is a plain call here.
    pub kind: Option<InstructionKind>,
    /// Whether it has no effect, and names no address.
    pub is_nop: bool,
    pub(crate) predicate: Option<Predicate>,
    /// Where its references are among those of its family.
    pub(crate) first_reference: u32,
    pub(crate) references: u8,
}

impl<'a> ExactInstruction<'a> {
    pub(crate) fn new(address: u64, bytes: &'a [u8], kind: Option<InstructionKind>) -> Self {
        Self {
            address,
            bytes,
            kind,
            is_nop: false,
            predicate: None,
            first_reference: 0,
            references: 0,
        }
    }

    /// The address after its last byte.
    pub fn end(&self) -> u64 {
        self.address + self.bytes.len() as u64
    }
}

/// Instructions and their references, each in address order.
#[derive(Default)]
pub(crate) struct Decoded<'a> {
    pub instructions: Vec<ExactInstruction<'a>>,
    pub references: Vec<Reference>,
}

/// In each method, `code` holds the bytes at `address`.
pub(crate) trait ExactDecoder: Sync {
    /// Appends the instructions, and the references that one instruction holds whole.
    fn decode<'a>(
        &self,
        code: &'a [u8],
        address: u64,
        ranges: &AddressRanges,
        out: &mut Decoded<'a>,
    );

    /// Appends the references of the large code model, which several instructions of a whole
    /// function hold together. `got` gives the address that offsets count from.
    fn wide_references(
        &self,
        decoded: &Decoded<'_>,
        ranges: &AddressRanges,
        got: &dyn Fn() -> Option<u64>,
        out: &mut Vec<Reference>,
    );

    /// Whether addresses are built from a page and its low bits.
    fn has_pages(&self) -> bool {
        false
    }

    /// False if `wide_references` would find nothing in a function.
    fn may_be_wide(&self, code: &[u8], names_own_label: bool, ranges: &AddressRanges) -> bool;

    /// False if no other reference names an address in `range`. Far cheaper than decoding.
    fn may_name(
        &self,
        code: &[u8],
        address: u64,
        ranges: &AddressRanges,
        range: &Range<u64>,
    ) -> bool;
}

pub(crate) fn exact_decoder(architecture: Architecture) -> &'static dyn ExactDecoder {
    match architecture {
        Architecture::X86_64 => &x86_64::Exact,
        Architecture::AArch64 => &aarch64::Exact,
    }
}
