//! Turns DWARF's register variables into hints: before this operation, that register has this type.

use std::ops::Range;

use super::body::{Block, Body, bit, registers, results};
use super::value::{Offsets, View};
use crate::arch::{Abi, Op, Reg};
use crate::binary::dwarf::{RecordId, RecordKind, Records, RegisterVariable, Shape};

/// Inlining gives one register many names, but few types.
const MAX_TYPES_PER_REGISTER: usize = 6;

#[derive(Debug, Clone, Copy)]
pub(super) struct Hint {
    pub op: u32,
    pub register: u8,
    pub pointee: Shape,
    pub offset: i32,
}

#[derive(Default)]
pub(super) struct TypeAnnotations {
    /// In the order of their operations.
    all: Vec<Hint>,
    /// By the rank of the block; empty if there are no hints.
    by_block: Vec<Range<u32>>,
}

impl TypeAnnotations {
    /// A hint is given where a variable's range starts, and again wherever its register may have changed.
    pub fn new(body: &Body, variables: &[RegisterVariable], abi: &Abi) -> Self {
        let (mut hints, mut waiting) = (Self::default(), variables);
        if waiting.is_empty() {
            return hints;
        }
        hints.all.reserve(2 * variables.len());
        hints.by_block.resize(body.blocks.len(), 0..0);
        let mut active = Active::new();
        for block in &body.blocks {
            let (mut changed, mut valid, mut instruction) = (block.live, block.live, None);
            let first = hints.all.len() as u32;
            for (op, lowered) in (block.ops.start as u32..).zip(&body.ops[block.ops.clone()]) {
                if instruction.replace(lowered.address) != Some(lowered.address) {
                    while let [variable, rest @ ..] = waiting
                        && variable.code.start <= lowered.address
                    {
                        active.add(variable, lowered.address);
                        (changed, waiting) = (changed | bit(Reg(variable.register)), rest);
                    }
                    for register in registers(std::mem::take(&mut changed) & valid & active.in_use)
                    {
                        let hint = |claim: &Claim| Hint {
                            op,
                            register: register as u8,
                            pointee: claim.pointee,
                            offset: claim.offset,
                        };
                        hints
                            .all
                            .extend(active.at(register, lowered.address).iter().map(hint));
                    }
                }
                changed |= match lowered.op {
                    Op::Call(_) => results(abi),
                    _ => lowered.op.result().map_or(0, bit),
                };
                valid |= changed;
            }
            hints.by_block[block.rank as usize] = first..hints.all.len() as u32;
        }
        hints
    }

    pub fn of(&self, block: &Block) -> &[Hint] {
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
