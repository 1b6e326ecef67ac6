//! Calls, tail calls and returns.

use super::{Machine, Place};
use crate::arch::Source;
use crate::field_order::follow::callees::Callee;
use crate::field_order::follow::value::{Base, Value};
use crate::field_order::observations::{Effect, Length, Node};

const MAP_ANONYMOUS: u32 = 0x20;

impl Machine<'_, '_> {
    pub(super) fn call(&mut self, target: Source) {
        let (abi, callee) = (self.program.abi, self.program.callee(&self.source(target)));
        let from = |node| Value::at(Base::Node(node), 0);
        let fresh = from(self.result_node());
        let is_anonymous = || self.constant(3).is_some_and(|it| it & MAP_ANONYMOUS != 0);
        let result = match callee {
            Some(Callee::Own(_, own)) if own.returns_pointer => fresh.pointing_to(own.pointee),
            Some(Callee::Outside(import)) if import.returns_pointer => from(Node::Outside),
            Some(Callee::Maps) if !is_anonymous() => from(Node::Io),
            Some(Callee::Maps | Callee::Allocates) | None => fresh,
            Some(Callee::Copies | Callee::Fills(_) | Callee::Forwards) => match self.argument(0) {
                first if first.is_number() => fresh,
                first => first,
            },
            Some(_) => Value::UNKNOWN,
        };
        match callee {
            _ if !self.is_observed => {}
            Some(callee) => self.hand_over(callee),
            None => self.hand_over_blindly(),
        }
        // A compiler that knows the callee may keep values in any register that it leaves alone.
        if let Some(Callee::Own(function, own)) = callee {
            (0..own.arity).for_each(|position| self.receive(position, function));
        } else {
            for argument in abi.arguments {
                self.registers[argument.index()] = Value::UNKNOWN;
            }
        }
        self.registers[abi.second_result.index()] = Value::UNKNOWN;
        self.registers[abi.result.index()] = result;
        (self.now.vector_source, self.now.copy) = (None, None);
    }

    pub(super) fn give_back(&mut self) {
        let own = self.program.prototype(self.function.signature);
        let result = *self.get(self.program.abi.result);
        let to = Node::Returned(self.function.address);
        match own.pointee {
            _ if !self.is_observed || !own.returns_pointer => {}
            Some(pointee) => _ = self.declared(result, pointee, 0),
            None => self.pass(&self.place(&result), Length::Perhaps(0), to),
        }
    }

    fn result_node(&self) -> Node {
        Node::Result(self.now.address as u32)
    }

    fn note_result_of(&mut self, function: u32) {
        self.note(Effect::Flows(
            Node::Returned(function),
            self.result_node(),
            None,
        ));
    }

    /// A callee that is given the address of a pointer may leave a result there.
    fn receive(&mut self, position: u8, function: u32) {
        let argument = self.argument(position);
        let Some(offset) = argument.frame_offset() else {
            return;
        };
        let place = self.place(&argument);
        if place.node.is_none() && self.pointer(&place).is_none() && self.spilled(offset).is_none()
        {
            self.spill(offset, 8, Value::at(Base::Node(self.result_node()), 0));
            self.note_result_of(function);
        }
    }

    /// Notes what the callee does with its arguments.
    fn hand_over(&mut self, callee: Callee) {
        match callee {
            Callee::Own(function, own) => {
                self.pass_all(own.arity, |position| Node::Parameter(function, position));
                if own.returns_pointer && own.pointee.is_none() {
                    self.note_result_of(function);
                }
            }
            Callee::Outside(import) => self.pass_all(import.arity, |_| Node::Outside),
            Callee::Transfers(buffer, size, count) => {
                let (place, size) = (self.pointed_by(buffer), self.constant(size));
                let is_declared = matches!(place.node, Some(Node::Local(..) | Node::Global(_)));
                if place.typed.is_none() && !is_declared {
                    self.note(size.map(Effect::Transferred));
                }
                let length = match (size, count.map_or(Some(1), |count| self.constant(count))) {
                    (Some(size), Some(count)) => Length::Exactly(size.saturating_mul(count)),
                    (size, _) => Length::Perhaps(size.unwrap_or(0)),
                };
                self.pass(&place, length, Node::Io);
            }
            Callee::Copies => {
                let (to, from, length) = (self.pointed_by(0), self.pointed_by(1), self.constant(2));
                let copied = length.map_or(Length::Perhaps(0), Length::Exactly);
                self.copy_between(&to, &from, copied);
                self.note_range(&to, length);
                self.note_range(&from, length);
                if let (Some(to), Some(from)) = (self.pointer(&to), self.pointer(&from))
                    && (to.offset, from.offset) == (0, 0)
                    && length >= Some(self.program.debug.records[to.record].extent())
                {
                    self.note(Effect::Cast(from, to.record));
                }
            }
            Callee::Fills(length) => self.note_range(&self.pointed_by(0), self.constant(length)),
            Callee::Compares => {
                for side in [0, 1].map(|side| self.pointed_by(side)) {
                    self.note_untyped_access(&side, self.constant(2));
                    self.note_range(&side, self.constant(2));
                }
            }
            Callee::CallsBack(function, data) => {
                let (function, data) = (self.argument(function), self.pointed_by(data));
                if let Some(Callee::Own(function, _)) = self.program.callee(&function) {
                    self.pass(&data, Length::Perhaps(0), Node::Parameter(function, 0));
                }
            }
            Callee::Atomic(pointer) => self.note_atomic(&self.pointed_by(pointer)),
            Callee::Maps | Callee::Forwards | Callee::Allocates | Callee::Harmless => {}
        }
    }

    /// A function pointer is taken to lead to the program's own code, unless it is given an object
    /// along with its size, as a function that sees only bytes is.
    fn hand_over_blindly(&mut self) {
        let (arity, records) = (self.program.arity(None), &self.program.debug.records);
        let length = self.largest_constant(arity);
        for position in (0..arity).take_while(|_| length > 0) {
            let pointer = self.pointer(&self.pointed_by(position));
            let whole = pointer.filter(|it| it.offset == 0 && records[it.record].size == length);
            self.note(whole.map(|whole| Effect::Passed(whole, Length::Exactly(length), Node::Io)));
        }
    }

    fn pass_all(&mut self, arity: u8, parameter: impl Fn(u8) -> Node) {
        let length = Length::Perhaps(self.largest_constant(arity));
        for position in 0..arity {
            self.pass(&self.pointed_by(position), length, parameter(position));
        }
    }

    fn largest_constant(&self, arity: u8) -> u32 {
        let constants = (0..arity).filter_map(|position| self.constant(position));
        constants.max().unwrap_or(0)
    }

    fn note_range(&mut self, start: &Place, length: Option<u32>) {
        let range = self.pointer(start).zip(length);
        self.note(range.map(|(start, length)| Effect::Range(start, length)));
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
        let is_number = matches!(value.base, Base::Number | Base::Image);
        u32::try_from(value.offset.single().filter(|_| is_number)?).ok()
    }
}
