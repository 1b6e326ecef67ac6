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
    is_data: bool,
    pub references: &'c [Reference],
}

impl Line<'_> {
    pub fn bytes<'i>(&self, context: &BinaryContext<'i>) -> &'i [u8] {
        let image = context.image();
        image.bytes(self.address, self.end - self.address)
    }

    /// This is most of the cost of a listing, so it waits until the line is known to be shown.
    pub fn text(&self, context: &BinaryContext<'_>, syntax: Syntax) -> String {
        if !self.is_data {
            return context.program().instruction_text_in(self.address, syntax);
        }
        let bytes = self.bytes(context).iter().map(|it| format!("{it:#04x}"));
        format!(".byte {}", Vec::from_iter(bytes).join(","))
    }
}

pub(crate) fn lines<'c>(code: &'c FamilyCode<'_>, id: BlockId) -> Vec<Line<'c>> {
    let block = &code.cfg()[id];
    let instructions = code.block(id).iter().map(|instruction| Line {
        address: instruction.address,
        end: instruction.end(),
        is_data: false,
        references: code.references_of(instruction),
    });
    let start = code.block(id).last().map_or(block.address, |it| it.end());
    let starts = (start..block.end()).step_by(DATA_BYTES_PER_LINE as usize);
    let data = starts.map(|address| Line {
        address,
        end: block.end().min(address.saturating_add(DATA_BYTES_PER_LINE)),
        is_data: true,
        references: &[],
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
