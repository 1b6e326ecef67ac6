//! Decoders. Everything that knows an instruction set is below this module.

mod aarch64;
mod forms;
mod instruction;
mod lowered;
mod record;
mod x86_64;

pub(crate) use aarch64::page_role::*;
pub(crate) use forms::{Addresses, Derived, Forms, NO_ADDRESS};
pub(crate) use instruction::*;
pub(crate) use lowered::{Abi, Condition, Lowered, Memory, Op, Reg, Source};
pub use record::InstructionKind;
pub(crate) use record::{Piece, Record, Sweep};

use std::ops::Range;

use crate::binary::elf::{Architecture, Got, Image};

/// Where in the image a number may be an address.
pub(crate) struct AddressRanges {
    pub image: Range<u64>,
    pub code: Range<u64>,
    pub got: Got,
    /// Whether addresses can appear as plain constants.
    pub is_absolute: bool,
}

impl AddressRanges {
    pub fn of(image: &Image<'_>) -> Self {
        Self {
            image: image.span(|_| true),
            code: image.span(|section| section.is_code()),
            got: image.got.clone(),
            is_absolute: !image.is_position_independent,
        }
    }
}

/// What a linker's stub does with the branch that enters it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stub {
    /// Passes it on to this address.
    Forwards(u64),
    /// Runs one displaced instruction, then goes back to this address.
    Displaces(u64),
}

/// How x86-64 instructions are written. AArch64 has only one way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Syntax {
    #[default]
    Att,
    Intel,
}

/// One instruction set. In each method, `code` holds the bytes at `address`.
pub(crate) trait Decoder: Sync {
    fn abi(&self) -> &'static Abi;

    /// Finds instruction boundaries, control flow and address operands. This is the hot loop.
    fn sweep(&self, pieces: &[Piece<'_>], ranges: &AddressRanges) -> Sweep;

    /// Appends the effects of each instruction on integer registers and memory.
    fn lower(&self, code: &[u8], address: u64, out: &mut Vec<Lowered>);

    /// Appends each instruction in the form that hashing and comparing need.
    fn describe(
        &self,
        code: &[u8],
        address: u64,
        ranges: &AddressRanges,
        out: &mut Vec<Instruction>,
    );

    /// The first instruction in assembly syntax.
    fn text(&self, code: &[u8], address: u64, syntax: Syntax) -> String;

    /// How many bytes of alignment padding `code` starts with.
    fn padding(&self, code: &[u8]) -> usize;

    /// Whether a branch that skips these first bytes of an instruction only drops a prefix.
    fn is_prefix(&self, skipped: &[u8]) -> bool;

    /// Whether an assembler would write the first instruction, which is no branch, in fewer bytes.
    fn has_shorter_form(&self, _code: &[u8]) -> bool {
        false
    }

    /// Whether the first instruction is a branch on a counter, which has no opposite and no long form.
    fn counts_in_register(&self, _code: &[u8]) -> bool {
        false
    }

    /// Each instruction that names an address but reaches only 1 MiB, with that address.
    fn near_references(&self, _code: &[u8], _address: u64) -> Vec<(u64, u64)> {
        Vec::new()
    }

    /// Whether `code` is what a compiler might write. Data often decodes, but to odd instructions.
    fn is_plausible(&self, code: &[u8]) -> bool;

    /// Whether branches reach so little that compilers relay them, and linkers add thunks.
    fn has_short_branches(&self) -> bool {
        false
    }

    /// Recognises a range thunk or an erratum veneer.
    fn stub(&self, _image: &Image<'_>, _address: u64) -> Option<Stub> {
        None
    }

    /// Whether a local symbol has a name that linkers give to such a stub.
    fn is_stub_name(&self, _name: &[u8]) -> bool {
        false
    }

    /// What mapping symbols mark as data among the code, in address order.
    fn mapped_data(&self, _image: &Image<'_>) -> Vec<Range<u64>> {
        Vec::new()
    }

    /// The indirect call, indirect jump or return that a direct call or jump stands for, if it
    /// enters a retpoline or a return thunk, or is the start of one.
    fn retpoline(&self, _image: &Image<'_>, _direct: Op) -> Option<Op> {
        None
    }
}

pub(crate) fn decoder(architecture: Architecture) -> &'static dyn Decoder {
    match architecture {
        Architecture::X86_64 => &x86_64::X86_64,
        Architecture::AArch64 => &aarch64::AArch64,
    }
}
