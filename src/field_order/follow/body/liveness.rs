//! Finds the registers whose values matter where each block starts.

use super::{Body, bit, results};
use crate::arch::{Abi, Lowered, Op, Reg};

/// Loops nest only so deep in compiled code; after so many sweeps, everything is taken to be live.
const MAX_SWEEPS: usize = 32;

pub(super) fn find(body: &mut Body<'_>, abi: &Abi) {
    let arguments = abi.arguments.iter().copied().map(bit).sum::<u64>();
    let mask = |register: Option<Reg>| register.map_or(0, bit);
    let mut written = vec![0; body.blocks.len()];
    for (block, written) in body.blocks.iter_mut().zip(&mut written) {
        block.live = block.tail_call.map_or(0, |_| arguments);
        for Lowered { op, .. } in block.ops.iter().rev() {
            let (defined, implied) = match op {
                Op::Call(_) => (results(abi), arguments),
                Op::Return => (0, bit(abi.result)),
                Op::Compare { .. } => continue,
                _ => (mask(op.result()), 0),
            };
            *written |= defined;
            let [a, b, c] = op.operands();
            block.live = block.live & !defined | implied | mask(a) | mask(b) | mask(c);
        }
        block.live |= bit(abi.stack_pointer);
    }
    for _ in 0..MAX_SWEEPS {
        let mut has_changed = false;
        for &index in body.order.iter().rev() {
            let successors = body.successors.of(index).iter();
            let after = successors.fold(0, |live, &next| live | body.blocks[next as usize].live);
            let live = &mut body.blocks[index as usize].live;
            let added = after & !written[index as usize] & !*live;
            has_changed |= added != 0;
            *live |= added;
        }
        if !has_changed || body.cyclic.is_empty() && body.reached as usize == body.order.len() {
            return;
        }
    }
    for block in &mut body.blocks {
        block.live = bit(Reg::TEMP) - 1;
    }
}
