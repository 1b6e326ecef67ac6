//! Calls, tail calls and returns.

use super::Machine;
use crate::arch::{Op, Reg};
use crate::field_order::follow::body::{Block, bit, registers, results};
use crate::field_order::follow::callees::Callee;
use crate::field_order::follow::value::{Base, Value};

impl Machine<'_, '_> {
    pub(super) fn call(&mut self, target: Option<u64>, position: u32) {
        let abi = self.program.abi;
        let argument =
            |number: u8| self.registers[abi.arguments[usize::from(number)].index()].constant();
        let callee = self.program.callee(target);
        let result = match callee {
            Callee::Allocates { size, count } => {
                let size = argument(size)
                    .and_then(|size| size.checked_mul(count.map_or(Some(1), argument)?));
                if self.is_observed {
                    self.observer.allocated(position, size);
                }
                Value::at(Base::Heap(position), 0)
            }
            Callee::Returns(pointee) => Value::pointing_to(pointee),
            Callee::Frees | Callee::Irregular => Value::UNKNOWN,
        };
        self.hand_over(target, callee);
        self.outgoing.clear();
        // A compiler that knows the callee may keep values in any register that it leaves alone.
        if !matches!(callee, Callee::Returns(_)) {
            abi.arguments
                .iter()
                .for_each(|argument| self.registers[argument.index()] = Value::UNKNOWN);
        }
        self.registers[abi.second_result.index()] = Value::UNKNOWN;
        self.registers[abi.result.index()] = result;
        self.valid |= results(abi);
        self.copied = 0;
    }

    pub(super) fn give_back(&mut self) {
        registers(self.body.returned).for_each(|result| self.escapes.pass(&self.registers[result]));
    }

    /// Control goes from the end of the block to code outside the graph.
    pub(super) fn leave(&mut self, block: &Block) {
        let abi = self.program.abi;
        let target = match self.body.ops[block.ops.clone()].last().map(|last| last.op) {
            // It did not return after all.
            Some(Op::Call(_)) if block.edges.is_empty() => return,
            Some(Op::Jump(target)) => self.source(target).constant(),
            _ => None,
        };
        // What is no tail call takes the frame along.
        let stack = self.registers[abi.stack_pointer.index()].frame_offset();
        self.escapes.leaks.is_total |= stack.is_some_and(|offset| offset != abi.entry_stack_offset);
        self.outgoing.clear();
        self.hand_over(target, self.program.callee(target));
    }

    /// Lets go of whatever the callee can see.
    fn hand_over(&mut self, target: Option<u64>, callee: Callee) {
        if !self.is_observed || matches!(callee, Callee::Allocates { .. } | Callee::Frees) {
            return;
        }
        let (abi, escapes) = (self.program.abi, &mut self.escapes);
        escapes.leaks.callees.extend(target);
        escapes.leaks.is_total |= callee == Callee::Irregular;
        abi.arguments
            .iter()
            .for_each(|argument| escapes.pass(&self.registers[argument.index()]));
        // The result register may be meant to outlive the call, unless the pointer has a copy that does.
        let old_result = &self.registers[abi.result.index()];
        if self.valid & bit(abi.result) != 0 && old_result.has_object() {
            let kept = registers(self.valid).filter(|&register| abi.preserves(Reg(register as u8)));
            let mut copies = kept
                .map(|register| &self.registers[register])
                .chain(self.slots.iter().map(|slot| &slot.1));
            if !copies
                .any(|copy| (copy.base, copy.offsets) == (old_result.base, old_result.offsets))
            {
                escapes.pass(old_result);
            }
        }
        // Arguments on the stack start at the stack pointer.
        let stack = self.registers[abi.stack_pointer.index()];
        if let Some(top) = stack.frame_offset()
            && self.outgoing.iter().any(|&(offset, _)| offset == top)
        {
            if !self.observer.is_described || self.locals.around(top).next().is_some() {
                escapes.pass(&stack);
            }
            self.outgoing
                .iter()
                .for_each(|(_, value)| escapes.pass(value));
        }
    }
}
