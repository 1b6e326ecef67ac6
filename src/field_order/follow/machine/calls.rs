//! Calls, tail calls and returns.

use super::{Machine, Place};
use crate::arch::Source;
use crate::field_order::facts::{Fact, Length, Node};
use crate::field_order::follow::callees::Callee;
use crate::field_order::follow::value::{Base, Value};

const MAP_ANONYMOUS: u32 = 0x20;

impl Machine<'_, '_> {
    pub(super) fn call(&mut self, target: Source) {
        let (abi, callee) = (self.program.abi, self.program.callee(&self.source(target)));
        let from = |node| Value::at(Base::Node(node), 0);
        let fresh = from(Node::Result(self.address as u32));
        let result = match callee {
            Some(Callee::Own {
                returns_pointer: true,
                pointee,
                ..
            }) => fresh.pointing_to(pointee),
            Some(Callee::Outside { .. }) => from(Node::Outside),
            Some(Callee::Maps)
                if self
                    .constant(3)
                    .is_none_or(|flags| flags & MAP_ANONYMOUS == 0) =>
            {
                from(Node::Io)
            }
            Some(Callee::Maps | Callee::Allocates) | None => fresh,
            Some(Callee::Copies | Callee::Fills { .. } | Callee::Forwards) => {
                match self.argument(0) {
                    Value {
                        base: Base::Number,
                        view,
                        ..
                    } => Value { view, ..fresh },
                    first => first,
                }
            }
            Some(_) => Value::UNKNOWN,
        };
        if let Some(callee) = callee.filter(|_| self.is_observed) {
            self.hand_over(callee);
        }
        // A compiler that knows the callee may keep values in any register that it leaves alone.
        if !matches!(callee, Some(Callee::Own { .. })) {
            abi.arguments
                .iter()
                .for_each(|argument| self.registers[argument.index()] = Value::UNKNOWN);
        }
        self.registers[abi.second_result.index()] = Value::UNKNOWN;
        self.registers[abi.result.index()] = result;
        (self.vector_source, self.copy) = (None, None);
    }

    pub(super) fn give_back(&mut self) {
        if self.is_observed
            && self
                .signature
                .is_none_or(|signature| signature.returns_pointer)
        {
            let result = *self.get(self.program.abi.result);
            if let Some(pointee) = self.signature.and_then(|signature| signature.pointee) {
                self.declared(result, pointee, 0);
            } else {
                self.pass(
                    &self.place(&result),
                    Length::Perhaps(0),
                    Node::Returned(self.function),
                );
            }
        }
    }

    /// Notes what the callee does with its arguments.
    fn hand_over(&mut self, callee: Callee) {
        let exactly = |length: Option<u32>| length.map_or(Length::Perhaps(0), Length::Exactly);
        match callee {
            Callee::Own {
                function,
                arity,
                returns_pointer,
                pointee,
            } => {
                self.pass_all(arity, |position| Node::Parameter(function, position));
                if returns_pointer && pointee.is_none() {
                    let result = Node::Result(self.address as u32);
                    self.found
                        .facts
                        .push(Fact::Flows(Node::Returned(function), result, None));
                }
            }
            Callee::Outside { arity } => self.pass_all(arity, |_| Node::Outside),
            Callee::Transfers {
                buffer,
                length,
                count,
            } => {
                let count = count.map_or(Some(1), |count| self.constant(count));
                let length = match (self.constant(length), count) {
                    (Some(size), Some(count)) => Length::Exactly(size.saturating_mul(count)),
                    (size, _) => Length::Perhaps(size.unwrap_or(0)),
                };
                self.pass(&self.pointed_by(buffer), length, Node::Io);
            }
            Callee::Copies => {
                let ([to, from], length) =
                    ([0, 1].map(|side| self.pointed_by(side)), self.constant(2));
                self.copy_between(&to, &from, exactly(length));
                [to, from]
                    .iter()
                    .for_each(|side| self.note_range(side, length));
                if let (Some(to), Some(from)) = (self.pointer(&to), self.pointer(&from))
                    && (to.offset, from.offset) == (0, 0)
                    && length.is_some_and(|length| {
                        length >= self.program.debug.records[to.record].extent()
                    })
                {
                    self.found.facts.push(Fact::Cast(from, to.record));
                }
            }
            Callee::Fills { length } => self.note_range(&self.pointed_by(0), self.constant(length)),
            Callee::Compares => {
                for side in [0, 1].map(|side| self.pointed_by(side)) {
                    self.note_untyped_read(&side, self.constant(2));
                    self.note_range(&side, self.constant(2));
                }
            }
            Callee::CallsBack { function, data } => {
                if let Some(Callee::Own { function, .. }) =
                    self.program.callee(&self.argument(function))
                {
                    self.pass(
                        &self.pointed_by(data),
                        Length::Perhaps(0),
                        Node::Parameter(function, 0),
                    );
                }
            }
            Callee::Atomic { pointer } => self.note_atomic(&self.pointed_by(pointer)),
            Callee::Maps | Callee::Forwards | Callee::Allocates | Callee::Harmless => {}
        }
    }

    fn pass_all(&mut self, arity: u8, parameter: impl Fn(u8) -> Node) {
        let largest = (0..arity)
            .filter_map(|position| self.constant(position))
            .max();
        for position in 0..arity {
            self.pass(
                &self.pointed_by(position),
                Length::Perhaps(largest.unwrap_or(0)),
                parameter(position),
            );
        }
    }

    fn note_range(&mut self, start: &Place, length: Option<u32>) {
        let range = self.pointer(start).zip(length);
        self.found
            .facts
            .extend(range.map(|(start, length)| Fact::Range(start, length)));
    }

    fn argument(&self, position: u8) -> Value {
        let abi = self.program.abi;
        let Some(on_stack) = usize::from(position).checked_sub(self.program.arguments.len()) else {
            return *self.get(abi.arguments[usize::from(position)]);
        };
        let top = self.get(abi.stack_pointer).frame_offset();
        top.and_then(|top| self.spilled(top.wrapping_add(8 * on_stack as i32)))
            .unwrap_or(Value::UNKNOWN)
    }

    fn pointed_by(&self, position: u8) -> Place {
        self.place(&self.argument(position))
    }

    fn constant(&self, position: u8) -> Option<u32> {
        let value = self.argument(position);
        // A large length may look like an address.
        value
            .offset
            .single()
            .filter(|_| matches!(value.base, Base::Number | Base::Image))?
            .try_into()
            .ok()
    }
}
