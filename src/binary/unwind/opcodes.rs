//! Steps over call frame instructions without decoding them, to find those that gimli does not know.

use super::{EncodedPointer, Fde, Unwind};
use crate::binary::elf::Architecture;

/// `DW_CFA_AARCH64_negate_ra_state_with_pc`, of PAuth_LR.
const NEGATE_RA_STATE_WITH_PC: u8 = 0x2c;
pub(super) const NEGATE_RA_STATE: u8 = 0x2d;

/// What a walk over one list of instructions found.
#[derive(Default)]
pub(super) struct Survey {
    /// The length without the padding at the end.
    pub length: usize,
    /// The offset of each `NEGATE_RA_STATE_WITH_PC`.
    pub signs_with_pc: Vec<usize>,
    /// One bit for each opcode below 0x40 that was met.
    opcodes: u64,
    /// The states that are remembered, less those restored.
    depth: isize,
    is_unbalanced: bool,
}

/// Which features an entry uses, even if they are not all understood.
pub(crate) struct Outline<'a> {
    pub augmentation: &'a [u8],
    pub lsda: Option<EncodedPointer>,
    /// The DWARF register whose rule gives the return address.
    pub return_address: u16,
    /// One bit for each opcode below 0x40, up to the first that is not known.
    pub opcodes: u64,
    /// Whether a state is restored that was never remembered.
    pub is_unbalanced: bool,
}

impl Unwind<'_> {
    pub fn outline(&self, fde: &Fde) -> Option<Outline<'_>> {
        let (table, offset) = self.locate(fde);
        let entry = table.parse(offset).ok()?;
        let common = table.cie_fields(entry.cie().offset()).ok()?;
        let own = table.fde_fields(offset, entry.cie()).ok()?;
        let (mut survey, width) = (Survey::default(), own.start.width.into());
        for program in [common.instructions, own.instructions] {
            // An unknown opcode shows in the bits.
            _ = walk(program, table.architecture, width, &mut survey);
        }
        Some(Outline {
            augmentation: common.augmentation,
            lsda: own.lsda,
            return_address: entry.cie().return_address_register().0,
            opcodes: survey.opcodes,
            is_unbalanced: survey.is_unbalanced,
        })
    }
}

/// `address_width` is that of the operand of `DW_CFA_set_loc`.
pub(super) fn survey(
    program: &[u8],
    architecture: Architecture,
    address_width: usize,
) -> Result<Survey, String> {
    let mut survey = Survey::default();
    walk(program, architecture, address_width, &mut survey).map(|()| survey)
}

fn walk(
    program: &[u8],
    architecture: Architecture,
    address_width: usize,
    survey: &mut Survey,
) -> Result<(), String> {
    let mut at = 0;
    let is_arm = architecture == Architecture::AArch64;
    // Steps over a LEB128 number, and gives its low bits.
    let number = |at: &mut usize| {
        let (mut value, mut shift) = (0u32, 0);
        loop {
            let byte = program.get(*at).copied().unwrap_or(0);
            value |= u32::from(byte & 0x7f).checked_shl(shift).unwrap_or(0);
            (*at, shift) = (*at + 1, shift.saturating_add(7));
            if byte < 0x80 {
                return value as usize;
            }
        }
    };
    while let Some(&opcode) = program.get(at) {
        at += 1;
        survey.opcodes |= 1u64.checked_shl(opcode.into()).unwrap_or(0);
        // The opcodes are those of DWARF 5, section 7.24, and GNU's.
        match opcode {
            0x00 => continue,
            0x40..0x80 | 0xc0.. => {}
            0x0a => survey.depth += 1,
            0x0b => {
                survey.depth -= 1;
                survey.is_unbalanced |= survey.depth < 0;
            }
            0x80..0xc0 | 0x06..=0x08 | 0x0d | 0x0e | 0x13 | 0x2e => _ = number(&mut at),
            0x05 | 0x09 | 0x0c | 0x11 | 0x12 | 0x14 | 0x15 => {
                _ = (number(&mut at), number(&mut at))
            }
            0x01 => at += address_width,
            0x02..=0x04 => at += 1 << (opcode - 0x02),
            0x0f | 0x10 | 0x16 => {
                if opcode != 0x0f {
                    number(&mut at);
                }
                let expression = number(&mut at);
                at += expression;
            }
            NEGATE_RA_STATE if is_arm => {}
            NEGATE_RA_STATE_WITH_PC if is_arm => survey.signs_with_pc.push(at - 1),
            _ => return Err(format!("unknown call frame instruction {opcode:#04x}")),
        }
        survey.length = at;
    }
    match at > program.len() {
        true => Err("its last call frame instruction is cut short".into()),
        false => Ok(()),
    }
}
