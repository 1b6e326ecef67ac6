//! Runs lowered operations on abstract values.

mod calls;
mod memory;
mod places;

use super::annotations::{Annotations, refine};
use super::body::Block;
use super::frame::Locals;
use super::program::Program;
use super::value::{Base, Certainty, Direction, Offset, Value, View};
use crate::arch::{Lowered, Memory, Op, Reg, Source};
use crate::binary::dwarf::{Shape, Signature, Variables};
use crate::field_order::observations::{Effect, Length, Node, Observations};
use places::Place;

/// The pointers that are spilled to the frame, in the order of their offsets.
pub(super) type Slots = Vec<(i32, Value)>;
pub(super) const MAX_SLOTS: usize = 32;

/// What DWARF says of a family.
pub(super) struct Function<'f> {
    /// The low bits.
    pub address: u32,
    pub signature: Option<&'f Signature>,
    pub variables: &'f Variables,
    pub annotations: Annotations<'f>,
    pub locals: Locals,
}

pub(super) struct Machine<'m, 'd> {
    pub registers: [Value; Reg::COUNT],
    pub slots: Slots,
    /// False while a loop runs towards its fixed point.
    pub is_observed: bool,
    found: &'m mut Observations,
    program: &'m Program<'m, 'd>,
    function: &'m Function<'m>,
    now: Progress,
}

/// Where in a block the machine is.
#[derive(Default)]
struct Progress {
    address: u64,
    weight: u64,
    region: u32,
    /// The last instructions that were marked as atomic, and as a system call.
    atomic: u64,
    system_call: u64,
    /// What was last loaded into a vector register, and what an instruction last used.
    vector_source: Option<Place>,
    used: Option<(u64, Value)>,
    /// A register whose untyped value has just been stored, with the slot.
    copy: Option<(Reg, i32)>,
}

impl<'m, 'd> Machine<'m, 'd> {
    pub fn new(
        program: &'m Program<'m, 'd>,
        function: &'m Function<'m>,
        found: &'m mut Observations,
    ) -> Self {
        Self {
            registers: [Value::UNKNOWN; Reg::COUNT],
            slots: Slots::new(),
            is_observed: false,
            found,
            program,
            function,
            now: Progress::default(),
        }
    }

    fn note(&mut self, effect: impl Into<Option<Effect>>) {
        if let Some(effect) = effect.into().filter(|_| self.is_observed) {
            self.found.effects.push(effect);
        }
    }

    /// Knows only what holds at the `entry` of a function, if one is given.
    pub fn reset(&mut self, entry: Option<u64>) {
        self.registers.fill(Value::UNKNOWN);
        self.slots.clear();
        let (Some(entry), abi) = (entry, self.program.abi) else {
            return;
        };
        self.registers[abi.stack_pointer.index()] =
            Value::at(Base::Frame, abi.entry_stack_offset as i32);
        let signature = self.program.debug.signatures_at(entry).next();
        for position in 0..self.program.arity(signature) {
            let value = Value::at(Base::Node(Node::Parameter(entry as u32, position)), 0);
            match self.program.arguments.get(usize::from(position)) {
                Some(register) => self.registers[register.index()] = value,
                None => self.slots.push((8 * self.slots.len() as i32, value)),
            }
        }
    }

    pub fn run(&mut self, index: u32, block: &Block<'_>) {
        let mut annotations = self.function.annotations.of(index);
        (self.now.weight, self.now.region) = (block.weight, block.region);
        if block.is_landing_pad {
            // It gets the exception, not what the call would have returned.
            self.registers[self.program.abi.result.index()] = Value::UNKNOWN;
        }
        (self.now.vector_source, self.now.copy) = (None, None);
        for (position, Lowered { address, op }) in (0..).zip(block.ops) {
            self.now.address = *address;
            while let [(at, next), rest @ ..] = annotations
                && *at == position
            {
                let register = usize::from(next.register);
                let mut value = self.registers[register];
                // A compiler may name a register for a variable a little before it fills it.
                value.is_guessed |= self.is_observed
                    && is_overwritten(&block.ops[position as usize..], Reg(next.register));
                self.registers[register] = self.declared(value, next.pointee, next.offset);
                annotations = rest;
            }
            self.step(op);
        }
        if let Some(target) = block.tail_call.filter(|_| self.is_observed) {
            let kept = self.registers;
            self.call(target);
            self.give_back();
            self.registers = kept;
        }
    }

    #[inline]
    fn step(&mut self, op: &Op) {
        let (to, value) = match *op {
            Op::Move { to, from } => match from {
                Source::Const(constant) => (to, self.program.moved_constant(constant)),
                Source::Reg(from) => (to, *self.get(from)),
            },
            Op::Add { to, left, right } => (to, sum(self.source(left), self.source(right))),
            Op::Subtract { to, left, right } => {
                (to, difference(self.source(left), self.source(right)))
            }
            Op::AddressOf { to, memory } => (to, self.address(memory)),
            Op::ShiftLeft { to, from, by } => {
                let factor = 1i32.checked_shl(by.into()).unwrap_or(0);
                (to, self.scaled(from, factor))
            }
            Op::Extend { to, from, bits, .. } => match *self.get(from) {
                value if value.base == Base::Image => (to, value),
                value if bits >= 32 => (to, Value::number(value.as_index())),
                _ => (to, Value::UNKNOWN),
            },
            // Realigning the stack moves it by an unknown amount; any fixed one will do.
            Op::Mask { to, from, mask } => match self.get(from).frame_offset() {
                Some(offset) if self.program.abi.stack_pointer == to => {
                    (to, Value::at(Base::Frame, offset & mask as i32))
                }
                // Aligning a pointer, or clearing its tag, leaves it in its object.
                _ if mask | 63 == u64::MAX => (to, self.get(from).plus(Offset::unknown_from(0))),
                _ => (to, Value::UNKNOWN),
            },
            Op::Select {
                to,
                then,
                otherwise,
                ..
            } => {
                let (then, otherwise) = (self.source(then), self.source(otherwise));
                (to, then.merged(otherwise, Direction::Forward))
            }
            Op::Load { to, memory, size } => match (to, self.load(memory, size, to.is_some())) {
                (Some(to), value) => (to, value),
                (None, _) => return,
            },
            Op::Clobber(to) | Op::ShiftRight { to, .. } => (to, Value::UNKNOWN),
            Op::Store { memory, size, from } => return self.store(memory, size, from),
            Op::Use(register) => return self.use_unmodelled(register),
            Op::Atomic => return self.now.atomic = self.now.address,
            Op::SystemCall => return self.now.system_call = self.now.address,
            Op::Call(target) => return self.call(target),
            Op::Return => return self.give_back(),
            Op::Compare { .. } | Op::ClobberFlags | Op::Branch(_) | Op::Jump(_) => return,
        };
        self.registers[to.index()] = value;
        self.now.copy = self.now.copy.filter(|&(register, _)| register != to);
    }

    #[inline]
    fn get(&self, register: Reg) -> &Value {
        &self.registers[register.index()]
    }

    fn scaled(&self, register: Reg, factor: i32) -> Value {
        Value::number(self.get(register).as_index().times(factor))
    }

    #[inline]
    fn source(&self, source: Source) -> Value {
        match source {
            Source::Reg(register) => *self.get(register),
            Source::Const(constant) => self.program.constant(constant),
        }
    }

    #[inline]
    fn address(&self, memory: Memory) -> Value {
        let variable = match (memory.base, memory.index) {
            (Some(base), None) => *self.get(base),
            (None, None) => return Value::at(Base::Image, memory.displacement as i32),
            (base, Some(index)) => {
                let index = match memory.scale {
                    1 => *self.get(index),
                    scale => self.scaled(index, scale.into()),
                };
                base.map_or(index, |base| sum(*self.get(base), index))
            }
        };
        match variable.certainty() {
            Certainty::Pointer | Certainty::Typed => {
                variable.plus(Offset::exactly(memory.displacement as i32))
            }
            _ => sum(variable, self.program.constant(memory.displacement as u64)),
        }
    }

    /// An instruction that is not modelled may be a system call, an atomic, or a string copy.
    fn use_unmodelled(&mut self, register: Reg) {
        let value = *self.get(register);
        if !self.is_observed || value.is_number() {
            return;
        }
        if self.now.system_call == self.now.address {
            self.pass(&self.place(&value), Length::Perhaps(0), Node::Outside);
        } else if self.now.atomic == self.now.address {
            self.note_atomic(&self.place(&value));
        } else if let Some((address, other)) = self.now.used.replace((self.now.address, value))
            && address == self.now.address
        {
            let [a, b] = [value, other].map(|side| self.place(&side));
            self.copy_between(&a, &b, Length::Exactly(u32::MAX));
        }
    }

    /// The value, given that DWARF has it point `offset` bytes into a `pointee`.
    fn declared(&mut self, mut value: Value, pointee: Shape, offset: i32) -> Value {
        let is_guessed = std::mem::take(&mut value.is_guessed);
        if value.view == View::Into(pointee, Offset::exactly(offset)) {
            return value;
        }
        let place = self.place(&value);
        let (view, cast) = refine(&self.program.debug.records, place.typed, pointee, offset);
        if let Some(record) = pointee.by_value() {
            let cast = cast.filter(|_| !is_guessed);
            self.note(cast.map(|old| Effect::Cast(old, record)));
            let start = place.offset.single().map(|at| at.wrapping_sub(offset));
            self.note(place.node.map(|node| Effect::Viewed(node, start, record)));
        }
        Value { view, ..value }
    }
}

fn is_overwritten(ops: &[Lowered], register: Reg) -> bool {
    let is_read = |op: &Op| op.operands().contains(&Some(register)) || matches!(op, Op::Call(_));
    let next = ops.iter().take(4).map(|lowered| &lowered.op);
    next.take_while(|op| !is_read(op))
        .any(|op| op.result() == Some(register))
}

/// That of two pointers is a number.
fn difference(left: Value, right: Value) -> Value {
    match right.certainty() {
        Certainty::Pointer | Certainty::Typed => Value::UNKNOWN,
        _ => left.plus(right.as_index().times(-1)),
    }
}

/// The likelier pointer of the two, moved by the other.
#[inline]
fn sum(left: Value, right: Value) -> Value {
    if left.certainty() >= right.certainty() {
        left.plus(right.as_index())
    } else {
        right.plus(left.as_index())
    }
}
