//! What an address in a gap is meant as: code, or a constant.

use super::LooseEnd;
use crate::arch::{AddressRanges, Decoder, InstructionKind, Lowered, Memory, Op, Source};
use crate::binary::elf::Image;
use crate::support::sorted::distinct;

/// How far after an operand its use is looked for.
const USE_BYTES: u64 = 48;
/// No more of a table's entries are read, to learn where its function ends.
const MAX_CASES: u64 = 4096;

/// The addresses in the code that data holds. In a file of fixed address, any word may be one.
pub(super) fn stored_in_data(image: &Image<'_>, ranges: &AddressRanges) -> Vec<u64> {
    let relocated = image.relocated_addresses();
    let sections = image.loaded_sections().iter();
    let words = sections
        .filter(|section| ranges.is_absolute && !section.is_code())
        .flat_map(|section| {
            let aligned = section
                .bytes
                .get(section.address.wrapping_neg() as usize % 8..);
            aligned
                .unwrap_or_default()
                .as_chunks()
                .0
                .iter()
                .map(|word| u64::from_le_bytes(*word))
        });
    distinct(
        relocated
            .chain(words)
            .filter(|target| ranges.code.contains(target)),
    )
}

/// Whether the operand reads memory, or the code right after it reads through its address.
pub(super) fn is_read(image: &Image<'_>, decoder: &dyn Decoder, operand: &LooseEnd) -> bool {
    let mut ops = Vec::new();
    decoder.lower(image.bytes(operand.site, USE_BYTES), operand.site, &mut ops);
    let access = |op| match op {
        Op::Load { memory, .. } | Op::Store { memory, .. } => Some(memory),
        _ => None,
    };
    let (own, later) = ops.split_at(ops.partition_point(|it| it.address == operand.site));
    let is_operand = |memory: Memory| {
        operand.kind == Some(InstructionKind::Address)
            || memory.displacement as u64 == operand.target
    };
    if own.iter().filter_map(|it| access(it.op)).any(is_operand) {
        return true;
    }
    let Some(holder) = own.iter().rev().find_map(|it| it.op.result()) else {
        return false;
    };
    for op in later.iter().map(|it| it.op) {
        if access(op).is_some_and(|memory| [memory.base, memory.index].contains(&Some(holder))) {
            return true;
        }
        if op.result() == Some(holder) || matches!(op, Op::Call(_) | Op::Jump(_) | Op::Return) {
            break;
        }
    }
    false
}

/// What the code before an indirect jump shows of a switch, before there is a graph to solve it on.
pub(super) struct Switch {
    /// Whether it loads an offset from an array, as few tail calls do.
    pub loads_offset: bool,
    /// The entries, read as addresses and as offsets, of the data that the last block names.
    pub cases: Vec<u64>,
}

impl Switch {
    /// The last block of `ops` starts at `block`. `is_near` says whether an address could be in the function.
    pub fn of(
        image: &Image<'_>,
        ops: &[Lowered],
        block: u64,
        is_near: impl Fn(u64) -> bool,
    ) -> Self {
        let entry_size = |it: &Lowered| match it.op {
            Op::Load {
                to: Some(_),
                memory,
                size,
            } => memory.index.map(|_| size),
            _ => None,
        };
        let own = &ops[ops.partition_point(|it| it.address < block)..];
        let tables = own.iter().filter_map(|it| match it.op {
            Op::Load { memory, .. } | Op::AddressOf { memory, .. } => {
                Some(memory.displacement as u64)
            }
            Op::Move {
                from: Source::Const(address),
                ..
            } => Some(address),
            _ => None,
        });
        let size = own.iter().rev().find_map(entry_size);
        let entry = |table: u64, index: u64| match size? {
            4 => Some(
                table.wrapping_add(image.integer(table.checked_add(4 * index)?, 4)? as i32 as u64),
            ),
            8 => image.pointer(table.checked_add(8 * index)?)?.address(),
            _ => None,
        };
        let cases = |table| {
            (0..MAX_CASES)
                .map_while(|index| entry(table, index).filter(|&case| is_near(case)))
                .collect::<Vec<_>>()
        };
        Self {
            loads_offset: ops.iter().filter_map(entry_size).any(|size| size < 8),
            cases: tables.flat_map(cases).collect(),
        }
    }
}
