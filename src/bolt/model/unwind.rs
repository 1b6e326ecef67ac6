//! What llvm-bolt makes of an unwind entry. It rebuilds each from the instructions that it knows.

use gimli::{EndianSlice, LittleEndian, Reader, constants as dw};
use rayon::prelude::*;

use crate::analysis::scan::Program;
use crate::binary::elf::Architecture;
use crate::binary::unwind::Fde;

/// `DW_CFA_AARCH64_negate_ra_state_with_pc`.
const NEGATE_RA_STATE_WITH_PC: u64 = 1 << 0x2c;
/// Off AArch64, this opcode is `DW_CFA_GNU_window_save`.
const NEGATE_RA_STATE: u64 = 1 << dw::DW_CFA_GNU_window_save.0;
const VAL_OFFSET: u64 = 1 << dw::DW_CFA_val_offset.0 | 1 << dw::DW_CFA_val_offset_sf.0;
/// DWARF's own opcodes, `DW_CFA_GNU_args_size` and the two above.
const PARSED: u64 = ((1 << (dw::DW_CFA_val_expression.0 + 1)) - 1)
    | 1 << dw::DW_CFA_GNU_args_size.0
    | NEGATE_RA_STATE_WITH_PC
    | NEGATE_RA_STATE;

/// What goes wrong with one entry; the first that llvm-bolt would meet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnwindFault {
    /// LLVM's parser refuses the whole section.
    Unparsed,
    /// It parses, but llvm-bolt has no instruction to stand for it.
    Unsupported,
    /// A pc-relative zero, which means no exception table, is followed as a pointer to itself.
    /// What lies there passes for a table without call sites, or else for one with garbage.
    NullTable { is_empty: bool },
    /// A state is restored that was never remembered.
    Unbalanced,
    /// A letter that the unwinder needs is left out of the new CIE.
    LosesLetter(u8),
    /// The new CIE names the usual register for the return address.
    LosesReturnRegister,
    /// The old CIE cannot be copied, for a letter that llvm-bolt does not know.
    UnknownLetter,
}

/// The entries that llvm-bolt does not carry over whole, in address order.
pub(super) fn faults(program: &Program<'_>) -> Vec<(u64, UnwindFault)> {
    let loaded = program.unwind.fdes.par_iter().filter(|fde| fde.is_loaded());
    let mut faults: Vec<_> =
        (loaded.filter_map(|fde| Some((fde.address, fault(program, fde)?)))).collect();
    faults.sort_by_key(|it| it.0);
    faults
}

/// Reads the header of an exception table whose first byte is zero: an LPStart of eight bytes.
fn has_no_call_sites(table: &[u8]) -> bool {
    let mut rest = EndianSlice::new(table, LittleEndian);
    let mut length = || {
        rest.skip(1 + 8)?;
        if rest.read_u8()? != dw::DW_EH_PE_omit.0 {
            rest.read_uleb128()?;
        }
        rest.skip(1)?;
        rest.read_uleb128()
    };
    // Past the end of the section, LLVM reads zeros.
    matches!(length(), Ok(0) | Err(gimli::Error::UnexpectedEof(_)))
}

fn fault(program: &Program<'_>, fde: &Fde) -> Option<UnwindFault> {
    let outline = program.unwind.outline(fde)?;
    let (unsupported, return_address) = match program.image.architecture {
        Architecture::X86_64 => (
            VAL_OFFSET | NEGATE_RA_STATE_WITH_PC | NEGATE_RA_STATE,
            gimli::X86_64::RA,
        ),
        Architecture::AArch64 => (VAL_OFFSET | NEGATE_RA_STATE_WITH_PC, gimli::AArch64::X30),
    };
    let letter = |is_wanted: fn(&u8) -> bool| outline.augmentation.iter().copied().find(is_wanted);
    Some(if outline.opcodes & !PARSED != 0 {
        UnwindFault::Unparsed
    } else if letter(|it| !b"zPLRSB".contains(it)).is_some() {
        UnwindFault::UnknownLetter
    } else if outline.opcodes & unsupported != 0 {
        UnwindFault::Unsupported
    } else if outline.is_unbalanced {
        UnwindFault::Unbalanced
    } else if let Some(lsda) = (outline.lsda).filter(|it| it.target == 0 && it.is_relative()) {
        let is_empty = has_no_call_sites(program.image.bytes_from(lsda.field));
        UnwindFault::NullTable { is_empty }
    } else if outline.return_address != return_address.0 {
        UnwindFault::LosesReturnRegister
    } else {
        UnwindFault::LosesLetter(letter(|it| b"SB".contains(it))?)
    })
}
