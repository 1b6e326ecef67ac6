//! Runs lowered operations on abstract values.

use rustc_hash::FxHashMap;

use super::body::{Block, Body, bit, registers, results};
use super::frame::Locals;
use super::hints::{Hint, refine};
use super::observer::{Access, Observations, Observer};
use super::program::{Callee, Program};
use super::value::{Base, Edge, Offsets, Value, View};
use crate::arch::{Lowered, Memory, Op, Reg, Source};
use crate::dwarf::{RecordId, Shape};

/// The pointers that are spilled to the frame, in the order of their offsets.
pub(super) type Slots = Vec<(i64, Value)>;

pub(super) struct Machine<'m, 'p> {
    pub registers: [Value; Reg::COUNT],
    pub slots: Slots,
    /// Present in the last pass only.
    pub observer: Option<Observer<'m, 'p>>,
    program: &'m Program<'p>,
    body: &'m Body,
    hints: &'m [Hint],
    locals: &'m Locals,
    /// The registers that hold a value of this block.
    valid: u64,
    /// The record that each heap block is declared to be.
    heap_types: FxHashMap<u32, RecordId>,
    /// What this block has stored through the stack pointer since its last call.
    outgoing: Vec<(i64, Value)>,
}

impl<'m, 'p> Machine<'m, 'p> {
    pub const MAX_SLOTS: usize = 32;

    pub fn new(
        program: &'m Program<'p>,
        body: &'m Body,
        hints: &'m [Hint],
        locals: &'m Locals,
    ) -> Self {
        let (slots, heap_types, outgoing) = Default::default();
        let registers = [Value::UNKNOWN; Reg::COUNT];
        Self {
            registers,
            slots,
            observer: None,
            program,
            body,
            hints,
            locals,
            valid: 0,
            heap_types,
            outgoing,
        }
    }

    pub fn observe(&mut self, note: impl FnOnce(&mut Observer<'m, 'p>)) {
        if let Some(observer) = &mut self.observer {
            note(observer);
        }
    }

    pub fn finish(self) -> Observations {
        self.observer
            .map(|observer| observer.finish(&self.heap_types))
            .unwrap_or_default()
    }

    /// `value` has gone into `merged`; if that no longer names its object, the object is lost.
    pub fn escape_unless_kept(&mut self, value: Value, merged: &Value) {
        let is_spread = value.base == Base::Image
            && merged.offsets.is_unknown
            && value.offsets != merged.offsets;
        if value.base != merged.base
            || is_spread
            || value.base == Base::Frame && merged.offsets.is_unknown
        {
            self.escape(value);
        }
    }

    pub fn run(&mut self, block: &Block) {
        let mut hints = &self.hints[self
            .hints
            .partition_point(|hint| (hint.op as usize) < block.ops.start)..];
        self.valid = block.live;
        self.outgoing.clear();
        let mut last_target = Value::UNKNOWN;
        for position in block.ops.clone() {
            while let Some((hint, rest)) = hints
                .split_first()
                .filter(|(hint, _)| hint.op as usize == position)
            {
                let register = usize::from(hint.register);
                self.registers[register] =
                    self.declared(self.registers[register], hint.pointee, hint.offset.into());
                hints = rest;
            }
            match self.body.ops[position] {
                Lowered {
                    op: Op::Jump(target),
                    ..
                } => last_target = self.source(target),
                Lowered {
                    op: Op::Call(target),
                    ..
                } => self.call(self.source(target), position as u32),
                Lowered { op, address } => self.step(op, address),
            }
        }
        if block.leaves && self.program.callee(&last_target) != Callee::Frees {
            self.escape_arguments();
        }
    }

    fn step(&mut self, op: Op, address: u64) {
        let value = match op {
            Op::Move {
                from: Source::Const(constant),
                ..
            } => self.program.moved_constant(constant),
            Op::Move { from, .. } => self.source(from),
            Op::Add { left, right, .. } => self.sum(self.source(left), self.source(right)),
            Op::AddressOf { memory, .. } => self.address(memory),
            Op::ShiftLeft { from, by, .. } => {
                Value::number(self.number(from).times(1i64.wrapping_shl(by.into())))
            }
            Op::Extend { from, .. } if self.registers[from.index()].base == Base::Image => {
                self.registers[from.index()]
            }
            Op::Extend {
                from, bits, signed, ..
            } => Value::number(extended(self.number(from), bits, signed)),
            Op::Mask { from, mask, .. } => match self.registers[from.index()].frame_offset() {
                // Realigning the stack moves it by an unknown amount; any fixed one will do.
                Some(offset) if mask.leading_ones() > 48 => {
                    Value::at(Base::Frame, offset & mask as i64)
                }
                _ => self.consume(from),
            },
            Op::ShiftRight { from, .. } | Op::Use(from) => self.consume(from),
            Op::Select {
                then, otherwise, ..
            } => {
                let choices = [self.source(then), self.source(otherwise)];
                let merged = choices[0].merged(choices[1], Edge::Forward);
                choices
                    .into_iter()
                    .for_each(|choice| self.escape_unless_kept(choice, &merged));
                merged
            }
            Op::Load { to, memory, size } => self.load(memory, size, address, to.is_some()),
            Op::Store { memory, size, from } => return self.store(memory, size, address, from),
            Op::Return => {
                return registers(results(self.program.abi))
                    .for_each(|result| self.escape(self.registers[result]));
            }
            _ => Value::UNKNOWN,
        };
        if let Some(to) = op.result() {
            self.registers[to.index()] = value;
            self.valid |= bit(to);
        }
    }

    fn source(&self, source: Source) -> Value {
        match source {
            Source::Reg(register) => self.registers[register.index()],
            Source::Const(constant) => self.program.immediate(constant),
        }
    }

    /// The register as an index. A pointer used so can no longer be followed.
    fn number(&mut self, register: Reg) -> Offsets {
        match self.registers[register.index()] {
            value if value.is_pointer() => self.consume(register).offsets,
            value => value.offsets,
        }
    }

    fn consume(&mut self, register: Reg) -> Value {
        self.escape(self.registers[register.index()]);
        Value::UNKNOWN
    }

    fn sum(&mut self, left: Value, right: Value) -> Value {
        match (left.is_pointer(), right.is_pointer()) {
            (_, false) => left.plus(right.offsets),
            (false, true) => right.plus(left.offsets),
            (true, true) => {
                self.escape(left);
                self.escape(right);
                Value::UNKNOWN
            }
        }
    }

    fn address(&mut self, memory: Memory) -> Value {
        let base = memory.base.map(|base| self.registers[base.index()]);
        let index = memory.index.map(|index| match memory.scale {
            1 => self.registers[index.index()],
            scale => Value::number(self.number(index).times(scale.into())),
        });
        let variable = match (base, index) {
            (Some(base), Some(index)) => self.sum(base, index),
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => return Value::at(Base::Image, memory.displacement),
        };
        match variable.is_pointer() {
            true => variable.plus(Offsets::exactly(memory.displacement)),
            false => self.sum(variable, self.program.immediate(memory.displacement as u64)),
        }
    }

    fn load(&mut self, memory: Memory, size: u8, address: u64, is_followed: bool) -> Value {
        if size != 8 && self.observer.is_none() {
            return Value::UNKNOWN;
        }
        let at = self.address(memory);
        let is_whole = size == 8 && is_followed;
        let spilled = at
            .frame_offset()
            .and_then(|offset| self.slots.iter().find(|slot| slot.0 == offset));
        let spilled = spilled.filter(|_| is_whole).map(|slot| slot.1);
        if self.observer.is_some() {
            self.access(&at, size, address, false);
            if at.base == Base::Frame {
                self.reload(&at, size, spilled.is_some());
            }
        }
        if !is_whole {
            return Value::UNKNOWN;
        }
        let value = spilled
            .or_else(|| self.program.got_entry(&at))
            .unwrap_or(Value::UNKNOWN);
        let pointee =
            self.holder(&at, address)
                .and_then(|(shape, offsets)| match shape.by_value() {
                    Some(record) => {
                        let records = &self.program.debug.records;
                        let pointee = |offset| {
                            records.pointee_at(
                                record,
                                records.wrap(record, offset, offsets.is_unknown)?,
                            )
                        };
                        pointee(offsets.first).filter(|&first| {
                            offsets
                                .iter()
                                .skip(1)
                                .all(|other| pointee(other) == Some(first))
                        })
                    }
                    None => shape.pointee(),
                });
        pointee.map_or(value, |pointee| self.declared(value, pointee, 0))
    }

    /// Spilled pointers that a load copies, other than whole into a register, are lost.
    fn reload(&mut self, at: &Value, size: u8, is_whole: bool) {
        for position in 0..self.slots.len() {
            let (offset, value) = self.slots[position];
            match at.frame_offset() {
                Some(start) if is_whole && start == offset => {
                    self.observe(|observer| observer.reloaded(offset))
                }
                Some(start) if !(-7..i64::from(size)).contains(&offset.wrapping_sub(start)) => {}
                _ => self.escape(value),
            }
        }
    }

    fn store(&mut self, memory: Memory, size: u8, address: u64, from: Option<Source>) {
        let at = self.address(memory);
        let value = from.map_or(Value::UNKNOWN, |from| self.source(from));
        let Some(offset) = at.frame_offset() else {
            self.access(&at, size, address, true);
            return self.escape(value);
        };
        if value.base == Base::Saved {
            self.observe(|observer| observer.saved(offset));
        } else if self.observer.is_some() && memory.base == Some(self.program.abi.stack_pointer) {
            self.outgoing.push((offset, value));
        }
        self.access(&at, size, address, true);
        self.slots
            .retain(|slot| !(-7..i64::from(size)).contains(&slot.0.wrapping_sub(offset)));
        if value.is_pointer() && size == 8 && offset < 0 && self.slots.len() < Self::MAX_SLOTS {
            self.slots.insert(
                self.slots.partition_point(|slot| slot.0 < offset),
                (offset, value),
            );
            self.observe(|observer| observer.spilled(offset, value));
        } else {
            self.escape(value);
        }
    }

    fn call(&mut self, target: Value, position: u32) {
        let abi = self.program.abi;
        let argument =
            |number: u8| self.registers[abi.arguments[usize::from(number)].index()].constant();
        let callee = self.program.callee(&target);
        let result = match callee {
            Callee::Allocates { size, count } => {
                let size = argument(size)
                    .and_then(|size| size.checked_mul(count.map_or(Some(1), argument)?));
                self.observe(|observer| observer.allocated(position, size));
                Value::at(Base::Heap(position), 0)
            }
            Callee::Frees => Value::UNKNOWN,
            Callee::Returns(pointee) => {
                self.escape_arguments();
                Value::pointing_to(pointee)
            }
        };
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
    }

    fn escape_arguments(&mut self) {
        let (abi, Some(observer)) = (self.program.abi, &mut self.observer) else {
            return;
        };
        abi.arguments
            .iter()
            .for_each(|argument| observer.escape(&self.registers[argument.index()]));
        // The only copy of a pointer, in the result register, may be meant to outlive the call.
        let old_result = &self.registers[abi.result.index()];
        let kept = registers(self.valid).filter(|&register| abi.preserves(Reg(register as u8)));
        let mut copies = kept
            .map(|register| &self.registers[register])
            .chain(self.slots.iter().map(|slot| &slot.1));
        if self.valid & bit(abi.result) != 0
            && old_result.has_object()
            && !copies.any(|copy| copy.base == old_result.base)
        {
            observer.escape(old_result);
        }
        // Arguments on the stack start at the stack pointer.
        let stack = self.registers[abi.stack_pointer.index()];
        if self
            .outgoing
            .iter()
            .any(|&(offset, _)| Some(offset) == stack.frame_offset())
        {
            observer.passed_on_stack(stack.offsets.first);
            self.outgoing
                .iter()
                .for_each(|(_, value)| observer.escape(value));
        }
    }

    fn escape(&mut self, value: Value) {
        self.observe(|observer| observer.escape(&value));
    }

    fn access(&mut self, at: &Value, size: u8, address: u64, is_write: bool) {
        if self.observer.is_some() {
            let holder = self.holder(at, address);
            self.observe(|observer| {
                observer.access(&Access {
                    at,
                    holder,
                    size,
                    address,
                    is_write,
                })
            });
        }
    }

    /// The type of the memory that `at` points into. What an object is declared as comes first.
    fn holder(&self, at: &Value, address: u64) -> Option<(Shape, Offsets)> {
        let viewed = if let View::Into(shape, offsets) = at.view {
            Some((shape, offsets))
        } else {
            None
        };
        let declared = || {
            let (start, shape) = match at.base {
                Base::Image => {
                    let (_, global) = self.program.globals.at(at.offsets.first as u64)?;
                    (global.address as i64, global.object?.shape?)
                }
                Base::Frame => {
                    let (_, local) = self.locals.at(at.offsets.first, address)?;
                    (local.offset, local.object.shape?)
                }
                Base::Heap(site) if viewed.is_none() => (
                    0,
                    Shape {
                        record: *self.heap_types.get(&site)?,
                        pointers: 0,
                    },
                ),
                _ => return None,
            };
            let offsets = at.offsets.shifted(start.wrapping_neg());
            let size = shape
                .by_value()
                .map(|record| i64::from(self.program.debug.records[record].size));
            // In an array, count from the element.
            let element = size.filter(|&size| size > 0 && !matches!(at.base, Base::Heap(_)));
            Some((
                shape,
                element.map_or(offsets, |size| {
                    offsets.shifted(-(offsets.first / size * size))
                }),
            ))
        };
        declared().or(viewed)
    }

    fn declared(&mut self, value: Value, pointee: Shape, offset: i64) -> Value {
        let (view, cast) = refine(&self.program.debug.records, value.view, pointee, offset);
        if let (Some(cast), Some(observer)) = (cast, &mut self.observer) {
            observer.cast(cast);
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
            let records = &self.program.debug.records;
            let known = self.heap_types.entry(site).or_insert(record);
            if records[record].size > records[*known].size {
                *known = record;
            }
        }
        Value { view, ..value }
    }
}

fn extended(number: Offsets, bits: u8, signed: bool) -> Offsets {
    let spare = 64 - u32::from(bits.clamp(1, 64));
    let extend = |value: i64| {
        if signed {
            value << spare >> spare
        } else {
            ((value as u64) << spare >> spare) as i64
        }
    };
    match number.single() {
        Some(value) => Offsets::exactly(extend(value)),
        None if number.iter().all(|value| extend(value) == value) => number,
        None => Value::UNKNOWN.offsets,
    }
}
