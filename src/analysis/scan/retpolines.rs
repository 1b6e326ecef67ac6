//! Records a retpoline or a return thunk as the call, jump or return that it stands for.

use crate::arch::{self, InstructionKind, Memory, Op, Record, Source};
use crate::binary::elf::Image;
use crate::support::bits;

/// The call that starts a retpoline skips only a loop that traps speculation, and padding.
const MAX_SKIPPED_BYTES: u64 = 32;

/// Whether a record of the function at `base` may start a retpoline. Few others pass.
#[inline]
pub(super) fn is_short_call(base: u64, record: &Record) -> bool {
    let skipped = record.target.wrapping_sub(base + u64::from(record.end()));
    (record.kind == InstructionKind::Call) & (skipped < MAX_SKIPPED_BYTES)
}

pub(super) fn stands_for(image: &Image<'_>, record: &Record) -> Option<Op> {
    let direct = match record.kind {
        InstructionKind::Call => Op::Call,
        InstructionKind::Jump => Op::Jump,
        _ => return None,
    };
    arch::decoder(image.architecture).retpoline(image, direct(Source::Const(record.target)))
}

/// Rewrites the records of the code at `base`.
pub(crate) fn see_through(
    image: &Image<'_>,
    base: u64,
    boundaries: &[u64],
    records: &mut [Record],
) {
    for record in records {
        let Some(op) = stands_for(image, record) else {
            continue;
        };
        (record.kind, record.target) = match (op, slot_before(image, base, boundaries, record, op))
        {
            (Op::Call(_), Some(slot)) => (InstructionKind::CallSlot, slot),
            (Op::Call(_), None) => (InstructionKind::CallIndirect, 0),
            (Op::Jump(_), Some(slot)) => (InstructionKind::JumpSlot, slot),
            (Op::Jump(_), None) => (InstructionKind::JumpIndirect, 0),
            _ => (InstructionKind::Return, 0),
        };
        record.is_plain_call = false;
    }
}

/// The slot of the GOT from which the instruction before `record` loads the target of `op`.
fn slot_before(
    image: &Image<'_>,
    base: u64,
    boundaries: &[u64],
    record: &Record,
    op: Op,
) -> Option<u64> {
    let start = bits::previous(boundaries, (record.offset as usize).checked_sub(1)?)? as u64;
    let (code, mut ops) = (
        image.bytes(base + start, u64::from(record.offset) - start),
        Vec::new(),
    );
    arch::decoder(image.architecture).lower(code, base + start, &mut ops);
    let Op::Load {
        to,
        memory:
            Memory {
                base: None,
                index: None,
                displacement,
                ..
            },
        ..
    } = ops.first()?.op
    else {
        return None;
    };
    Some(displacement as u64).filter(|slot| to == op.operands()[0] && image.got.contains(slot))
}
