//! Turns DWARF's register variables into annotations: before this operation, that register has this type.

use std::ops::Range;

use super::body::{Block, Body, bit, registers, results};
use super::value::{Offset, View};
use crate::arch::{Abi, Op, Reg};
use crate::binary::dwarf::{RecordId, RecordKind, Records, RegisterVariable, Shape};
use crate::field_order::facts::Pointer;

/// Inlining gives one register many names, but few types.
const MAX_TYPES_PER_REGISTER: usize = 6;

#[derive(Debug, Clone, Copy)]
pub(super) struct Annotation {
    /// Within its block.
    pub op: u32,
    pub register: u8,
    pub pointee: Shape,
    pub offset: i32,
}

#[derive(Default)]
pub(super) struct TypeAnnotations {
    /// In the order of their operations.
    all: Vec<Annotation>,
    /// By the rank of the block; empty if there are no annotations.
    by_block: Vec<Range<u32>>,
}

impl TypeAnnotations {
    /// An annotation is given where a variable's range starts, and again wherever its register may have changed.
    pub fn new(body: &Body<'_>, variables: &[RegisterVariable], abi: &Abi) -> Self {
        let (mut annotations, mut waiting) = (Self::default(), variables);
        if waiting.is_empty() {
            return annotations;
        }
        annotations.all.reserve(2 * variables.len());
        annotations.by_block.resize(body.blocks.len(), 0..0);
        let mut active = Active::new();
        for block in &body.blocks {
            let (mut changed, mut valid, mut instruction) = (block.live, block.live, None);
            let first = annotations.all.len() as u32;
            for (op, lowered) in (0..).zip(block.ops) {
                if instruction.replace(lowered.address) != Some(lowered.address) {
                    while let [variable, rest @ ..] = waiting
                        && variable.code.start <= lowered.address
                    {
                        active.add(variable, lowered.address);
                        (changed, waiting) = (changed | bit(Reg(variable.register)), rest);
                    }
                    for register in registers(std::mem::take(&mut changed) & valid & active.in_use)
                    {
                        let annotation = |claim: &Claim| Annotation {
                            op,
                            register: register as u8,
                            pointee: claim.pointee,
                            offset: claim.offset,
                        };
                        annotations
                            .all
                            .extend(active.at(register, lowered.address).iter().map(annotation));
                    }
                }
                changed |= match lowered.op {
                    Op::Call(_) => results(abi),
                    _ => lowered.op.result().map_or(0, bit),
                };
                valid |= changed;
            }
            annotations.by_block[block.rank as usize] = first..annotations.all.len() as u32;
        }
        annotations
    }

    pub fn of(&self, block: &Block<'_>) -> &[Annotation] {
        let range = self.by_block.get(block.rank as usize);
        range.map_or(&[], |range| {
            &self.all[range.start as usize..range.end as usize]
        })
    }
}

/// Until `end`, a register points `offset` bytes into a `pointee`.
struct Claim {
    pointee: Shape,
    offset: i32,
    end: u64,
}

/// What the variables say of each register, as the code goes by.
struct Active {
    claims: [Vec<Claim>; Reg::COUNT],
    in_use: u64,
}

impl Active {
    fn new() -> Self {
        Self {
            claims: std::array::from_fn(|_| Vec::new()),
            in_use: 0,
        }
    }

    fn add(&mut self, variable: &RegisterVariable, address: u64) {
        let (
            &RegisterVariable {
                register,
                pointee,
                offset,
                ..
            },
            end,
        ) = (variable, variable.code.end);
        let has_room = self.at(register.into(), address).len() < MAX_TYPES_PER_REGISTER;
        let claims = &mut self.claims[usize::from(register)];
        match claims
            .iter_mut()
            .find(|claim| (claim.pointee, claim.offset) == (pointee, offset))
        {
            Some(same) => same.end = same.end.max(end),
            None => claims.extend(has_room.then_some(Claim {
                pointee,
                offset,
                end,
            })),
        }
        self.in_use |= bit(Reg(register));
    }

    #[inline]
    fn at(&mut self, register: usize, address: u64) -> &[Claim] {
        let claims = &mut self.claims[register];
        claims.retain(|claim| claim.end > address);
        self.in_use &= !(u64::from(claims.is_empty()) << register);
        claims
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
    if shape == pointee {
        return (
            if at.varies() {
                View::Into(pointee, Offset::unknown_from(offset))
            } else {
                declared
            },
            None,
        );
    }
    let (Some(old), Some(new)) = (shape.by_value(), pointee.by_value()) else {
        return (declared, None);
    };
    let Some(start) = records.wrap(old, at.first.wrapping_sub(offset).into(), at.varies()) else {
        return (declared, None);
    };
    let is_union = |record: RecordId| records[record].kind == RecordKind::Union;
    if records.holds(old, start, new) || start == 0 && is_union(new) {
        return (View::Into(shape, at), None);
    }
    let is_upcast =
        start == 0 && records[old].common_prefix(&records[new]) == records[new].extent();
    // What lies past the end of a record is no part of it.
    let cast = (i64::from(start) == i64::from(at.first) - i64::from(offset)).then_some(Pointer {
        record: old,
        offset: start,
    });
    (
        if is_upcast {
            View::Into(shape, at)
        } else {
            declared
        },
        cast,
    )
}
