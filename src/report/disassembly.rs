//! A block as lines of assembly.

use std::fmt;

use crate::analysis::cfg::{Block, BlockId, Cfg, Exit};
use crate::analysis::context::BinaryContext;
use crate::support::bits;

const DATA_BYTES_PER_LINE: u64 = 8;

/// A block's name, the same in every format.
pub(crate) struct Label(pub BlockId);

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "B{}", self.0.index())
    }
}

/// One instruction, or a few bytes of data.
pub(crate) struct Line {
    pub address: u64,
    pub end: u64,
    pub text: String,
    /// An address that it names, if the text gives that only as an offset.
    pub operand: Option<u64>,
}

pub(crate) fn lines(
    context: &BinaryContext<'_>,
    cfg: &Cfg<'_>,
    id: BlockId,
) -> impl Iterator<Item = Line> {
    let (program, block) = (context.program(), &cfg[id]);
    let member = cfg.member_containing(block.address);
    let (mut next, mut described) = (block.address, Vec::new());
    if block.exit != Exit::Data {
        program.describe(block.address, block.size.into(), &mut described);
    }
    std::iter::from_fn(move || {
        let (address, member) = (next, member.filter(|_| next < block.end())?);
        let text = if block.exit == Exit::Data {
            next = block.end().min(address.saturating_add(DATA_BYTES_PER_LINE));
            let bytes = program.image.bytes(address, next - address).iter();
            let bytes: Vec<String> = bytes.map(|byte| format!("{byte:#04x}")).collect();
            format!(".byte {}", bytes.join(","))
        } else {
            let after = (address - member.address) as usize + 1;
            next = bits::next(&member.scan.boundaries, after)
                .map_or(block.end(), |offset| member.address + offset as u64);
            program.instruction_text(address)
        };
        let position = described.binary_search_by_key(&address, |it| it.address);
        let operand = position
            .ok()
            .and_then(|position| described[position].reference);
        Some(Line {
            operand: operand.filter(|operand| !text.contains(&format!("{operand:#x}"))),
            address,
            end: next,
            text,
        })
    })
}

/// Whether the block only aligns the next one.
pub(crate) fn is_padding(context: &BinaryContext<'_>, block: &Block) -> bool {
    !block.is_reachable
        && context
            .program()
            .is_padding(block.address, block.size.into())
}
