//! Turns DWARF's register variables into hints: before this operation, that register has this type.

use super::body::{Body, bit, registers, results};
use super::value::{Offsets, View};
use crate::arch::{Abi, Op, Reg};
use crate::dwarf::{DebugInfo, RecordId, RecordKind, Records, RegisterVariable, Shape};

/// Inlining gives one register many names, but few types.
const MAX_TYPES_PER_REGISTER: usize = 6;

#[derive(Debug, Clone, Copy)]
pub(super) struct Hint {
    pub op: u32,
    pub register: u8,
    pub pointee: Shape,
    pub offset: i32,
}

/// A hint is given where a variable's range starts, and again wherever its register may have changed.
pub(super) fn hints(body: &Body, debug: &DebugInfo<'_>, abi: &Abi) -> Vec<Hint> {
    let mut variables = body
        .code
        .iter()
        .flat_map(|code| debug.in_registers(code))
        .peekable();
    let mut hints = Vec::new();
    let mut active: [Vec<RegisterVariable>; Reg::COUNT] = std::array::from_fn(|_| Vec::new());
    let mut in_use = 0;
    for block in &body.blocks {
        let (mut changed, mut valid, mut instruction) = (block.live, block.live, None);
        for position in block.ops.clone() {
            let lowered = &body.ops[position];
            if instruction.replace(lowered.address) != Some(lowered.address) {
                while let Some(variable) =
                    variables.next_if(|variable| variable.code.start <= lowered.address)
                {
                    let list = &mut active[usize::from(variable.register)];
                    list.retain(|other| other.code.end > lowered.address);
                    let has_room = list.len() < MAX_TYPES_PER_REGISTER;
                    match list.iter_mut().find(|other| {
                        (other.pointee, other.offset) == (variable.pointee, variable.offset)
                    }) {
                        Some(same) => same.code.end = same.code.end.max(variable.code.end),
                        None => list.extend(has_room.then(|| variable.clone())),
                    }
                    changed |= bit(Reg(variable.register));
                    in_use |= bit(Reg(variable.register));
                }
                for register in registers(std::mem::take(&mut changed) & valid & in_use) {
                    active[register].retain(|variable| variable.code.end > lowered.address);
                    in_use &= !(u64::from(active[register].is_empty()) << register);
                    hints.extend(active[register].iter().map(
                        |&RegisterVariable {
                             register,
                             pointee,
                             offset,
                             ..
                         }| {
                            Hint {
                                op: position as u32,
                                register,
                                pointee,
                                offset,
                            }
                        },
                    ));
                }
            }
            changed |= if let Op::Call(_) = lowered.op {
                results(abi)
            } else {
                lowered.op.result().map_or(0, bit)
            };
            valid |= changed;
        }
    }
    hints
}

/// The view of a value that is declared to point `offset` bytes into a `pointee`.
///
/// The older view stays if it says more. Also gives two records seen at one address: a cast.
pub(super) fn refine(
    records: &Records<'_>,
    view: View,
    pointee: Shape,
    offset: i64,
) -> (View, Option<(RecordId, RecordId)>) {
    let declared = View::Into(pointee, Offsets::exactly(offset));
    let View::Into(known, offsets) = view else {
        return (declared, None);
    };
    if known == pointee {
        // A pointer that steps through an array may reach the elements around it.
        return (
            if offsets.is_unknown {
                View::Into(pointee, Offsets::unknown_from(offset))
            } else {
                declared
            },
            None,
        );
    }
    let (Some(old), Some(new)) = (known.by_value(), pointee.by_value()) else {
        return (declared, None);
    };
    let Some(start) = records.wrap(old, offsets.first.wrapping_sub(offset), offsets.is_unknown)
    else {
        return (declared, None);
    };
    let holds = |outer, start, inner| {
        records
            .nesting(outer, start)
            .any(|found| found == (inner, 0))
    };
    let is_union = |record: RecordId| records[record].kind == RecordKind::Union;
    if holds(old, start, new) || start == 0 && is_union(new) {
        (view, None)
    } else if start != 0 || is_union(old) || holds(new, 0, old) {
        (declared, None)
    } else {
        let is_upcast = records[old].common_prefix(&records[new]) == records[new].members.len();
        (if is_upcast { view } else { declared }, Some((old, new)))
    }
}
