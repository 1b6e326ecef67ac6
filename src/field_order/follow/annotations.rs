//! Turns DWARF's register variables into annotations: before this operation, that register has this type.

use super::body::{Block, Body, bit, registers, results};
use super::value::{Offset, View};
use crate::arch::{Abi, Lowered, Op, Reg};
use crate::binary::dwarf::{RecordKind, Records, RegisterVariable, Shape};
use crate::field_order::observations::Pointer;
use crate::support::graph::csr::Csr;

/// Inlining gives one register many names, but few types.
const MAX_TYPES_PER_REGISTER: usize = 6;

/// By block: the position of an operation, with a variable that is in its register before it.
pub(super) type Annotations<'v> = Csr<(u32, &'v RegisterVariable)>;

/// One is given where a variable's range starts, and again wherever its register may have changed.
pub(super) fn annotate<'v>(
    body: &Body<'_>,
    mut waiting: &'v [RegisterVariable],
    abi: &Abi,
) -> Annotations<'v> {
    let mut annotations = Csr::with_capacity(body.blocks.len(), 2 * waiting.len());
    let mut claims: [Vec<&RegisterVariable>; Reg::COUNT] = std::array::from_fn(|_| Vec::new());
    let mut claimed = 0;
    let mut of_block = |block: &Block<'_>, found: &mut Vec<_>| {
        let (mut changed, mut valid, mut instruction) = (block.live, block.live, None);
        for (position, &Lowered { address, op }) in (0..).zip(block.ops) {
            if instruction.replace(address) != Some(address) {
                while let [variable, rest @ ..] = waiting
                    && variable.code.start <= address
                {
                    claim(&mut claims[usize::from(variable.register)], variable);
                    claimed |= bit(Reg(variable.register));
                    (changed, waiting) = (changed | bit(Reg(variable.register)), rest);
                }
                for register in registers(std::mem::take(&mut changed) & valid & claimed) {
                    claims[register].retain(|claim| claim.code.end > address);
                    claimed &= !(u64::from(claims[register].is_empty()) << register);
                    found.extend(claims[register].iter().map(|&claim| (position, claim)));
                }
            }
            changed |= match op {
                Op::Call(_) => results(abi),
                _ => op.result().map_or(0, bit),
            };
            valid |= changed;
        }
    };
    for block in &body.blocks {
        annotations.push_with(|found| of_block(block, found));
    }
    annotations
}

/// Of the variables that give a register the same type, the one that lasts longest stays.
fn claim<'v>(claims: &mut Vec<&'v RegisterVariable>, new: &'v RegisterVariable) {
    claims.retain(|old| old.code.end > new.code.start);
    let is_same = |old: &&RegisterVariable| (old.pointee, old.offset) == (new.pointee, new.offset);
    match claims.iter().position(is_same) {
        Some(same) if claims[same].code.end < new.code.end => claims[same] = new,
        None if claims.len() < MAX_TYPES_PER_REGISTER => claims.push(new),
        _ => {}
    }
}

/// The view of a `known` place that is declared to lie `offset` bytes into a `pointee`.
///
/// The older view stays if it says more. Also gives the place that is cast, if neither holds the other.
pub(super) fn refine(
    records: &Records<'_>,
    known: Option<(Shape, Offset)>,
    pointee: Shape,
    offset: i32,
) -> (View, Option<Pointer>) {
    let declared = View::Into(pointee, Offset::exactly(offset));
    let Some((shape, at)) = known else {
        return (declared, None);
    };
    // A pointer that steps through an array may reach the elements around it.
    if shape == pointee && at.varies() {
        return (View::Into(pointee, Offset::unknown_from(offset)), None);
    }
    let (Some(old), Some(new)) = (shape.by_value(), pointee.by_value()) else {
        return (declared, None);
    };
    let distance = i64::from(at.first) - i64::from(offset);
    let start = records.wrap(old, distance, at.varies());
    let Some(start) = start.filter(|_| old != new) else {
        return (declared, None);
    };
    let older = View::Into(shape, at);
    if records.holds(old, start, new) || start == 0 && records[new].kind == RecordKind::Union {
        return (older, None);
    }
    let is_upcast =
        start == 0 && records[old].common_prefix(&records[new]) == records[new].extent();
    // What lies past the end of a record is no part of it.
    let cast = (i64::from(start) == distance).then_some(Pointer::new(old, start));
    (if is_upcast { older } else { declared }, cast)
}
