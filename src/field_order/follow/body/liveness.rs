//! Finds the registers whose values matter where each block starts.

use super::{Body, bit, results};
use crate::arch::{Lowered, Op, Reg, Source};
use crate::field_order::follow::callees::Callee;
use crate::field_order::follow::program::Program;

/// Loops nest only so deep in compiled code; after so many sweeps, everything is taken to be live.
const MAX_SWEEPS: usize = 32;

pub(super) fn find(body: &mut Body, program: &Program<'_>) {
    let abi = program.abi;
    let arguments = abi
        .arguments
        .iter()
        .fold(0, |mask, &register| mask | bit(register));
    let taken_by = |target: &Source| match *target {
        Source::Const(target) => match program.callee(Some(target)) {
            Callee::Frees => bit(abi.arguments[0]),
            Callee::Allocates { size, count } => {
                let [size, count] = [size, count.unwrap_or(size)].map(usize::from);
                bit(abi.arguments[size]) | bit(abi.arguments[count])
            }
            _ => arguments,
        },
        Source::Reg(_) => arguments,
    };
    let mut written = vec![0; body.blocks.len()];
    for (block, written) in body.blocks.iter_mut().zip(&mut written) {
        block.live = if block.leaves { arguments } else { 0 };
        for Lowered { op, .. } in body.ops[block.ops.clone()].iter().rev() {
            let (defined, implied) = match op {
                Op::Call(target) => (results(abi), taken_by(target)),
                Op::Return => (0, body.returned),
                _ => (op.result().map_or(0, bit), 0),
            };
            *written |= defined;
            block.read = block.read & !defined | passed_on(op);
            block.live = block.live & !defined | implied | block.read;
        }
        block.live |= bit(abi.stack_pointer);
    }
    for _ in 0..MAX_SWEEPS {
        let mut has_changed = false;
        for &index in body.order.iter().rev() {
            let (block, kept) = (body.block(index), !written[index as usize]);
            let before = (block.live, block.read);
            let successors = body.successors(block).iter().map(|&next| body.block(next));
            let after = successors.fold(before, |(live, read), next| {
                (live | next.live & kept, read | next.read & kept)
            });
            has_changed |= after != before;
            let block = &mut body.blocks[index as usize];
            (block.live, block.read) = after;
        }
        let is_plain = body.cyclic.is_empty() && body.reached as usize == body.order.len();
        if !has_changed || is_plain {
            return;
        }
    }
    let all = bit(Reg::TEMP) - 1;
    body.blocks
        .iter_mut()
        .for_each(|block| (block.live, block.read) = (all, all));
}

/// The registers whose values an operation passes on. A comparison passes on nothing.
#[inline]
fn passed_on(op: &Op) -> u64 {
    match op {
        Op::Compare { .. } => 0,
        _ => op
            .operands()
            .iter()
            .fold(0, |all, register| all | register.map_or(0, bit)),
    }
}
