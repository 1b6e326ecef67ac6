//! The variables in a family's stack frame, at offsets from the caller's stack pointer.

use std::ops::Range;

use super::body::Body;
use crate::arch::{Abi, Op, Reg, Source};
use crate::binary::dwarf::{FrameBase, Object, StackVariable};

/// Only so many of the variables that share a part of the frame are told apart.
const MAX_SHARERS: usize = 64;
const MAX_INSTRUCTION_BYTES: u64 = 15;

pub(super) struct Local {
    pub offset: i32,
    pub object: Object,
    /// In order.
    code: Vec<Range<u64>>,
    /// The highest end of this and all earlier locals.
    reach: i32,
}

/// In the order of their offsets.
pub(super) struct Locals(Vec<Local>);

impl Locals {
    pub fn of(body: &Body<'_>, variables: &[StackVariable], abi: &Abi) -> Self {
        let mut bases = None;
        let mut placed = Vec::new();
        for variable in variables {
            let base = match variable.base {
                FrameBase::CallFrame => Some(0),
                FrameBase::Register(register) => {
                    let (stack, frame) = *bases.get_or_insert_with(|| settled_pointers(body, abi));
                    let is_stack = Reg(register) == abi.stack_pointer;
                    if is_stack { Some(stack) } else { frame }
                }
            };
            placed.extend(base.map(|base| (base.wrapping_add(variable.offset), variable)));
        }
        // Inlined copies of a variable often share a slot, and are then one object.
        let identity = |offset: i32, object: &Object| (offset, object.size, object.shape);
        placed.sort_by_key(|(offset, variable)| identity(*offset, &variable.object));
        let mut locals: Vec<Local> = Vec::new();
        for same in placed.chunk_by(|a, b| identity(a.0, &a.1.object) == identity(b.0, &b.1.object))
        {
            let (offset, object) = (same[0].0, same[0].1.object);
            let before = locals.last().map_or(i32::MIN, |last| last.reach);
            locals.push(Local {
                offset,
                object,
                code: same.iter().map(|(_, it)| it.code.clone()).collect(),
                reach: before.max(offset.saturating_add_unsigned(object.size)),
            });
        }
        Self(locals)
    }

    /// The local that the instruction at `address` finds at `offset`, with its position.
    pub fn at(&self, offset: i32, address: u64) -> Option<(usize, &Local)> {
        let before = &self.0[..self.0.partition_point(|local| local.offset <= offset)];
        let near = before.iter().enumerate().rev().take(MAX_SHARERS);
        let near = near.take_while(|(_, local)| local.reach > offset);
        let is_there = |local: &Local, address: u64| {
            let started = &local.code[..local.code.partition_point(|code| code.start <= address)];
            let mut latest = started.iter().rev().take(4);
            offset.abs_diff(local.offset) < local.object.size
                && latest.any(|code| code.contains(&address))
        };
        let largest_at = |address| {
            near.clone()
                .filter(|(_, local)| is_there(local, address))
                .max_by_key(|(_, local)| local.object.size)
        };
        // A variable's place may be stated only from after the store that fills it.
        largest_at(address).or_else(|| largest_at(address + MAX_INSTRUCTION_BYTES))
    }
}

/// Where the stack and frame pointers are once the prologue has run.
fn settled_pointers(body: &Body<'_>, abi: &Abi) -> (i32, Option<i32>) {
    let (stack, start) = (abi.stack_pointer.index(), abi.entry_stack_offset as i32);
    let mut at_entry = vec![None; body.blocks.len()];
    let (mut settled, mut lowest, mut frame) = (None, 0, None);
    for &index in &body.order[..body.reached as usize] {
        let block = &body.blocks[index as usize];
        let mut known = [None; Reg::COUNT];
        known[stack] = block.entry.and(Some(start)).or(at_entry[index as usize]);
        // Arguments are pushed and dropped within a block.
        if block.entry.is_none() && known[stack] < Some(start) {
            settled = settled.into_iter().chain(known[stack]).min();
        }
        let mut has_grown = block.entry.is_none();
        for op in block.ops.iter().map(|lowered| lowered.op) {
            let Some(to) = op.result() else { continue };
            let from = op.operands()[0].and_then(|from| known[from.index()]);
            let value = from.and_then(|from: i32| match op {
                Op::Move { .. } => Some(from),
                Op::Add {
                    right: Source::Const(by),
                    ..
                } => from.checked_add(by as i32),
                Op::AddressOf { memory, .. } => from.checked_add(memory.displacement as i32),
                Op::Mask { mask, .. } => Some(from & mask as i32),
                _ => None,
            });
            if to == abi.frame_pointer {
                frame = frame.or(value);
            } else if let Some(offset) =
                value.filter(|_| to == abi.stack_pointer && value < known[stack])
            {
                lowest = lowest.min(offset);
                let is_explicit = matches!(op, Op::Add { .. });
                if is_explicit && !std::mem::replace(&mut has_grown, true)
                    || matches!(op, Op::Mask { .. })
                {
                    settled = Some(settled.map_or(offset, |settled: i32| settled.min(offset)));
                }
            }
            known[to.index()] = value;
        }
        for &next in body.successors.of(index) {
            at_entry[next as usize] = at_entry[next as usize].or(known[stack]);
        }
    }
    (settled.unwrap_or(lowest.min(start)), frame)
}
