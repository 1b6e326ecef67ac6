//! A block as lines of assembly.

use std::fmt;

use crate::analysis::cfg::BlockId;
use crate::analysis::context::BinaryContext;
use crate::arch::Syntax;
use crate::code::{FamilyCode, Reference, Via};

const DATA_BYTES_PER_LINE: u64 = 8;

/// A block's name, the same in every format.
pub(crate) struct Label(pub BlockId);

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "B{}", self.0.index())
    }
}

/// One instruction, or a few bytes of data.
pub(crate) struct Line<'c> {
    pub address: u64,
    pub end: u64,
    pub text: String,
    pub references: &'c [Reference],
}

pub(crate) fn lines<'c>(
    context: &BinaryContext<'_>,
    code: &'c FamilyCode<'_>,
    id: BlockId,
    syntax: Syntax,
) -> Vec<Line<'c>> {
    let (program, block) = (context.program(), &code.cfg()[id]);
    let instructions = code.block(id).iter().map(|instruction| Line {
        address: instruction.address,
        end: instruction.end(),
        text: program.instruction_text_in(instruction.address, syntax),
        references: code.references_of(instruction),
    });
    let start = code.block(id).last().map_or(block.address, |it| it.end());
    let data = (start..block.end())
        .step_by(DATA_BYTES_PER_LINE as usize)
        .map(|address| {
            let end = block.end().min(address.saturating_add(DATA_BYTES_PER_LINE));
            let bytes = program.image.bytes(address, end - address).iter();
            let bytes: Vec<String> = bytes.map(|byte| format!("{byte:#04x}")).collect();
            Line {
                address,
                end,
                text: format!(".byte {}", bytes.join(",")),
                references: &[],
            }
        });
    instructions.chain(data).collect()
}

/// The place that a reader takes a reference to name: past a thunk, but not past the PLT or GOT.
pub(crate) fn named_place(reference: &Reference) -> u64 {
    match reference.via {
        Via::Thunk => reference.destination,
        _ => reference.target,
    }
}
