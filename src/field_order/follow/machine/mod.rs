//! Runs lowered operations on abstract values.

mod calls;
mod memory;

use rustc_hash::FxHashMap;

use super::body::{Block, Body, bit};
use super::escapes::{Escapes, Leaks};
use super::frame::Locals;
use super::hints::{TypeAnnotations, refine};
use super::observer::{Observations, Observer};
use super::program::Program;
use super::value::{Base, Edge, Offsets, Value, View};
use crate::arch::{Lowered, Memory, Op, Reg, Source};
use crate::binary::dwarf::{RecordId, Shape};

/// The pointers that are spilled to the frame, in the order of their offsets.
pub(super) type Slots = Vec<(i64, Value)>;
pub(super) const MAX_SLOTS: usize = 32;

pub(super) struct Machine<'m, 'p> {
    pub registers: [Value; Reg::COUNT],
    pub slots: Slots,
    pub observer: Observer<'m, 'p>,
    /// False while a loop runs towards its fixed point.
    pub is_observed: bool,
    pub escapes: Escapes<'m, 'p>,
    program: &'m Program<'p>,
    body: &'m Body,
    hints: &'m TypeAnnotations,
    locals: &'m Locals,
    /// The registers that hold a value of this block.
    valid: u64,
    /// The record that each heap block is declared to be.
    heap_types: FxHashMap<u32, RecordId>,
    /// What this block has stored since its last call that may be arguments of the next.
    outgoing: Vec<(i64, Value)>,
    /// For each register in `copied`, the slot that this block stored its untyped value in.
    copies: [i64; Reg::COUNT],
    copied: u64,
}

impl<'m, 'p> Machine<'m, 'p> {
    pub fn new(
        program: &'m Program<'p>,
        body: &'m Body,
        hints: &'m TypeAnnotations,
        locals: &'m Locals,
    ) -> Self {
        Self {
            registers: [Value::UNKNOWN; Reg::COUNT],
            slots: Slots::new(),
            observer: Observer::new(program, body, locals),
            is_observed: false,
            escapes: Escapes::new(program, locals),
            program,
            body,
            hints,
            locals,
            valid: 0,
            heap_types: FxHashMap::default(),
            outgoing: Vec::new(),
            copies: [0; Reg::COUNT],
            copied: 0,
        }
    }

    pub fn finish(mut self) -> (Observations, Leaks) {
        self.escapes.settle();
        (
            self.observer.finish(&self.escapes, &self.heap_types),
            self.escapes.leaks,
        )
    }

    pub fn run(&mut self, block: &Block) {
        let mut hints = self.hints.of(block).iter().peekable();
        (self.valid, self.copied) = (block.live, 0);
        self.outgoing.clear();
        for position in block.ops.clone() {
            while let Some(hint) = hints.next_if(|hint| hint.op as usize == position) {
                let register = usize::from(hint.register);
                self.registers[register] =
                    self.declared(self.registers[register], hint.pointee, hint.offset.into());
            }
            self.step(&self.body.ops[position], position as u32);
        }
        if block.leaves && self.is_observed {
            self.leave(block);
        }
    }

    #[inline]
    fn step(&mut self, lowered: &Lowered, position: u32) {
        let (to, value) = match lowered.op {
            Op::Move {
                to,
                from: Source::Const(constant),
            } => (to, self.program.moved_constant(constant)),
            Op::Move {
                to,
                from: Source::Reg(from),
            } => (to, self.operand(from)),
            Op::Add { to, left, right } => (to, self.sum(self.source(left), self.source(right))),
            Op::Subtract { to, .. } => {
                for register in lowered.op.operands().into_iter().flatten() {
                    self.escapes.lose(&self.registers[register.index()]);
                }
                (to, Value::UNKNOWN)
            }
            Op::AddressOf { to, memory } => (to, self.address(memory)),
            Op::ShiftLeft { to, from, by } => (
                to,
                Value::number(self.number(from).times(1i64.wrapping_shl(by.into()))),
            ),
            Op::Extend { to, from, .. } if self.registers[from.index()].base == Base::Image => {
                (to, self.registers[from.index()])
            }
            Op::Extend {
                to,
                from,
                bits,
                signed,
            } => (to, Value::number(self.number(from).extended(bits, signed))),
            Op::Mask { to, from, mask } => match self.registers[from.index()].frame_offset() {
                // Realigning the stack moves it by an unknown amount; any fixed one will do.
                Some(offset)
                    if mask.leading_ones() > 48 && self.program.abi.stack_pointer == to =>
                {
                    (to, Value::at(Base::Frame, offset & mask as i64))
                }
                _ => (to, self.consume(from)),
            },
            Op::ShiftRight { to, from, .. } => (to, self.consume(from)),
            Op::Select {
                to,
                then,
                otherwise,
                ..
            } => {
                let choices = [self.source(then), self.source(otherwise)];
                let merged = choices[0].merged(choices[1], Edge::Forward);
                choices
                    .iter()
                    .for_each(|choice| self.escapes.merge(choice, &merged, true));
                (to, merged)
            }
            Op::Load { to, memory, size } => {
                let value = self.load(memory, size, lowered.address, to.is_some());
                let Some(to) = to else { return };
                (to, value)
            }
            Op::Clobber(to) => (to, Value::UNKNOWN),
            Op::Store { memory, size, from } => {
                return self.store(memory, size, lowered.address, from);
            }
            Op::Use(register) => return self.escapes.lose(&self.registers[register.index()]),
            Op::Call(target) => return self.call(self.source(target).constant(), position),
            Op::Return => return self.give_back(),
            Op::Atomic | Op::SystemCall => return,
            Op::Compare { .. } | Op::ClobberFlags | Op::Branch(_) | Op::Jump(_) => return,
        };
        if self.is_observed {
            self.escapes.hold(&value);
        }
        self.registers[to.index()] = value;
        self.valid |= bit(to);
        self.copied &= !bit(to);
    }

    #[inline]
    fn source(&self, source: Source) -> Value {
        match source {
            Source::Reg(register) => self.registers[register.index()],
            Source::Const(constant) => self.program.immediate(constant),
        }
    }

    /// The value of a register that is put to use, and not merely saved.
    #[inline]
    fn operand(&mut self, register: Reg) -> Value {
        let value = self.registers[register.index()];
        self.escapes.leaks.breaks_convention |= self.is_observed && value.base == Base::Saved;
        value
    }

    /// The register as an index.
    #[inline]
    fn number(&mut self, register: Reg) -> Offsets {
        match &self.registers[register.index()] {
            value if value.is_pointer() => self.consume(register).offsets,
            value => value.offsets,
        }
    }

    fn consume(&mut self, register: Reg) -> Value {
        self.give_up(&{ self.registers[register.index()] })
    }

    /// The result of doing with a value what cannot be followed.
    fn give_up(&mut self, value: &Value) -> Value {
        self.escapes.lose(value);
        Value::UNKNOWN
    }

    #[inline]
    fn sum(&mut self, left: Value, right: Value) -> Value {
        match (left.is_pointer(), right.is_pointer()) {
            (_, false) => left.plus(right.offsets),
            (false, true) => right.plus(left.offsets),
            (true, true) => {
                self.give_up(&left);
                self.give_up(&right)
            }
        }
    }

    #[inline]
    fn address(&mut self, memory: Memory) -> Value {
        let variable = match (memory.base, memory.index) {
            (Some(base), None) => self.operand(base),
            (None, None) => return Value::at(Base::Image, memory.displacement),
            (base, Some(index)) => {
                let index = match memory.scale {
                    1 => self.registers[index.index()],
                    scale => Value::number(self.number(index).times(scale.into())),
                };
                base.map_or(index, |base| self.sum(self.registers[base.index()], index))
            }
        };
        match variable.is_pointer() {
            true => variable.shifted(memory.displacement),
            false => self.sum(variable, self.program.immediate(memory.displacement as u64)),
        }
    }

    /// The value, given that DWARF has it point `offset` bytes into a `pointee`.
    fn declared(&mut self, value: Value, pointee: Shape, offset: i64) -> Value {
        let records = &self.program.debug.records;
        let (view, cast) = refine(records, value.view, pointee, offset);
        if self.is_observed {
            self.observer.found.casts.extend(cast);
        }
        if let (
            Base::Heap(site),
            View::Into(
                Shape {
                    record,
                    pointers: 0,
                },
                offsets,
            ),
        ) = (value.base, view)
            && offsets.first == value.offsets.first
        {
            let known = self.heap_types.entry(site).or_insert(record);
            if records[record].size > records[*known].size {
                *known = record;
            }
        }
        Value { view, ..value }
    }
}
