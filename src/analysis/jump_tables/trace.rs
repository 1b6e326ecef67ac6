//! Runs lowered instructions along one path, with symbols for what the path starts with.

use super::bounds::{Bound, Fact};
use crate::arch::{Abi, Condition, Memory, Op, Reg, Source};

/// How many recent stores a load is compared with.
const STORES_SEARCHED: usize = 48;
/// How deep expressions are compared and taken apart.
pub(super) const DEPTH: u8 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Value(u32);

#[derive(Debug, Clone, Copy)]
pub(super) enum Node {
    Const(u64),
    /// What a register held at the start of the path.
    Input(Reg),
    Unknown,
    /// An unknown value with a known bound.
    Bounded(Bound),
    /// A register that a call may clobber. GCC keeps a table's address in one across a callee
    /// that it knows to leave it alone.
    AfterCall(Value),
    Add(Value, Value),
    Scale(Value, u64),
    ShiftRight(Value, u8),
    Mask(Value, u64),
    Extend {
        value: Value,
        bits: u8,
        signed: bool,
    },
    /// `calls` counts those that came before, since each may change memory.
    Load {
        address: Value,
        size: u8,
        calls: u16,
    },
}

/// Somewhere a value is kept between blocks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Register(Reg),
    /// Eight bytes at an offset from the stack or frame pointer.
    Slot(Reg, i64),
}

pub(super) struct Trace {
    pub abi: &'static Abi,
    nodes: Vec<Node>,
    registers: [Value; Reg::COUNT],
    /// The address and value of each store.
    stores: Vec<(Value, Value)>,
    flags: Option<(Value, Value, u8)>,
    calls: u16,
    /// What the branches on the path imply.
    pub facts: Vec<Fact>,
    /// How many conditional branches the path has passed.
    pub branches: u32,
    /// The operand of the last jump.
    pub jump: Option<Value>,
}

impl Trace {
    pub fn new(abi: &'static Abi) -> Self {
        let nodes = (0..Reg::COUNT as u8)
            .map(|number| Node::Input(Reg(number)))
            .collect();
        let registers = [Value(0); Reg::COUNT];
        Self {
            abi,
            nodes,
            registers,
            stores: Vec::new(),
            flags: None,
            calls: 0,
            facts: Vec::new(),
            branches: 0,
            jump: None,
        }
    }

    pub fn restart(&mut self) {
        self.nodes.truncate(Reg::COUNT);
        self.registers = std::array::from_fn(|number| Value(number as u32));
        self.stores.clear();
        self.facts.clear();
        (self.flags, self.calls, self.branches, self.jump) = (None, 0, 0, None);
    }

    pub fn node(&self, value: Value) -> Node {
        self.nodes[value.0 as usize]
    }

    /// Runs one operation. `is_taken` says which way a conditional branch goes, if that is known.
    pub fn step(&mut self, op: Op, is_taken: Option<bool>) {
        let result = match op {
            Op::Move { from, .. } => self.source(from),
            Op::Add { left, right, .. } => {
                let sum = Node::Add(self.source(left), self.source(right));
                self.push(sum)
            }
            Op::Subtract { left, right, .. } => {
                let (left, right) = (self.source(left), self.source(right));
                let negated = self.push(match self.node(right) {
                    Node::Const(constant) => Node::Const(constant.wrapping_neg()),
                    _ => Node::Scale(right, u64::MAX),
                });
                self.push(Node::Add(left, negated))
            }
            Op::AddressOf { memory, .. } => self.address(memory),
            Op::ShiftLeft { from, by, .. } => {
                self.push(Node::Scale(self.get(from), 1u64.wrapping_shl(by.into())))
            }
            Op::ShiftRight { from, by, .. } => self.push(Node::ShiftRight(self.get(from), by % 64)),
            Op::Mask { from, mask, .. } => self.push(match self.constant(self.get(from), DEPTH) {
                Some(constant) => Node::Const(constant & mask),
                None => Node::Mask(self.get(from), mask),
            }),
            Op::Extend {
                from, bits, signed, ..
            } => self.push(Node::Extend {
                value: self.get(from),
                bits,
                signed,
            }),
            Op::Select {
                condition,
                then,
                otherwise,
                ..
            } => self.select(condition, then, otherwise),
            Op::Load {
                to: Some(_),
                memory,
                size,
            } => {
                let address = self.address(memory);
                self.load(address, size)
            }
            Op::Clobber(_) => self.push(Node::Unknown),
            _ => return self.effect(op, is_taken),
        };
        if let Some(register) = op.result() {
            self.registers[register.index()] = result;
        }
    }

    fn effect(&mut self, op: Op, is_taken: Option<bool>) {
        match op {
            Op::Store { memory, from, .. } => {
                let value = match from {
                    Some(from) => self.source(from),
                    None => self.push(Node::Unknown),
                };
                let address = self.address(memory);
                self.stores.push((address, value));
            }
            Op::Compare { left, right, bits } => {
                self.flags = Some((self.source(left), self.source(right), bits))
            }
            Op::ClobberFlags => self.flags = None,
            Op::Call(_) => self.call(),
            Op::Branch(condition) => {
                self.branches += 1;
                let held = is_taken.map(|is_taken| {
                    if is_taken {
                        condition
                    } else {
                        condition.negated()
                    }
                });
                self.facts
                    .extend(held.and_then(|condition| self.fact(condition)));
            }
            Op::Jump(target) => self.jump = Some(self.source(target)),
            _ => {}
        }
    }

    fn call(&mut self) {
        (self.flags, self.calls) = (None, self.calls.saturating_add(1));
        for register in (0..Reg::TEMP.0)
            .map(Reg)
            .filter(|&register| !self.abi.preserves(register))
        {
            let before = self.registers[register.index()];
            let after = match self.nodes[before.0 as usize] {
                _ if register == self.abi.result => Node::Unknown,
                Node::AfterCall(original) => Node::AfterCall(original),
                _ => Node::AfterCall(before),
            };
            self.registers[register.index()] = Value(self.nodes.len() as u32);
            self.nodes.push(after);
        }
        let mut stores = std::mem::take(&mut self.stores);
        stores.drain(..stores.len().saturating_sub(STORES_SEARCHED));
        stores.retain(|&(address, _)| self.slot(address).is_some());
        self.stores = stores;
    }

    fn fact(&self, condition: Condition) -> Option<Fact> {
        let (left, right, bits) = self.flags?;
        Fact::new(self, (left, right), bits, condition)
    }

    fn select(&mut self, condition: Condition, then: Source, otherwise: Source) -> Value {
        let [then, otherwise] =
            [(then, condition), (otherwise, condition.negated())].map(|(source, holds)| {
                let (value, known) = (self.source(source), self.facts.len());
                self.facts.extend(self.fact(holds));
                let bound = self.bound(value);
                self.facts.truncate(known);
                bound
            });
        self.push(then.zip(otherwise).map_or(Node::Unknown, |(a, b)| {
            Node::Bounded(a.either(b).loosened())
        }))
    }

    /// What `place` holds now.
    pub fn read(&mut self, place: Place) -> Value {
        match place {
            Place::Register(register) => self.get(register),
            Place::Slot(base, offset) => {
                let address = self.address(Memory::at(base, offset));
                self.load(address, 8)
            }
        }
    }

    /// Where `value` was at the start of the path, if it has only been moved since.
    pub fn origin(&self, value: Value) -> Option<Place> {
        match self.node(value) {
            Node::Input(register) => Some(Place::Register(register)),
            Node::AfterCall(before) => self.origin(before),
            Node::Load {
                address, size: 8, ..
            } => self.slot(address),
            _ => None,
        }
    }

    fn slot(&self, address: Value) -> Option<Place> {
        let (base, offset) = self.split_offset(address);
        match self.node(base?) {
            Node::Input(base)
                if base == self.abi.stack_pointer || base == self.abi.frame_pointer =>
            {
                Some(Place::Slot(base, offset as i64))
            }
            _ => None,
        }
    }

    /// `value` as something plus a constant. Changes of width are ignored: a compiler that tests
    /// 32 bits and indexes with 64 knows that the rest are zero.
    pub fn split_offset(&self, mut value: Value) -> (Option<Value>, u64) {
        let mut offset = 0u64;
        for _ in 0..8 * DEPTH {
            value = match self.node(value) {
                Node::Const(constant) => return (None, offset.wrapping_add(constant)),
                Node::Extend { value, .. }
                | Node::Mask(value, 0xff | 0xffff | 0xffff_ffff)
                | Node::Scale(value, 1) => value,
                Node::Add(left, right) => {
                    let Node::Const(constant) = self.node(right) else {
                        break;
                    };
                    offset = offset.wrapping_add(constant);
                    left
                }
                _ => break,
            };
        }
        (Some(value), offset)
    }

    /// A constant that was put together piece by piece, as `movk` does.
    fn constant(&self, value: Value, depth: u8) -> Option<u64> {
        let inner = |value| self.constant(value, depth.checked_sub(1)?);
        match self.node(value) {
            Node::Const(constant) => Some(constant),
            Node::Add(left, right) => Some(inner(left)?.wrapping_add(inner(right)?)),
            Node::Extend {
                value,
                bits: 32,
                signed: false,
            } => Some(inner(value)? & 0xffff_ffff),
            _ => None,
        }
    }

    /// `a - b`, if the two differ by a constant.
    pub fn difference(&self, a: Value, b: Value, depth: u8) -> Option<u64> {
        let ((a, a_offset), (b, b_offset)) = (self.split_offset(a), self.split_offset(b));
        let same = |a, b| {
            depth > 0
                && self
                    .difference(a, b, depth - 1)
                    .is_some_and(|gap| gap as u32 == 0)
        };
        let is_same = a == b
            || match (self.node(a?), self.node(b?)) {
                (Node::Add(a, b), Node::Add(c, d)) => same(a, c) && same(b, d),
                (Node::Scale(a, x), Node::Scale(b, y)) | (Node::Mask(a, x), Node::Mask(b, y)) => {
                    x == y && same(a, b)
                }
                (Node::ShiftRight(a, x), Node::ShiftRight(b, y)) => x == y && same(a, b),
                (
                    Node::Load {
                        address: a,
                        calls: x,
                        ..
                    },
                    Node::Load {
                        address: b,
                        calls: y,
                        ..
                    },
                ) => (x == y || self.slot(a).is_some()) && same(a, b),
                _ => false,
            };
        is_same.then(|| a_offset.wrapping_sub(b_offset))
    }

    fn load(&mut self, address: Value, size: u8) -> Value {
        let mut recent = self.stores.iter().rev().take(STORES_SEARCHED);
        match recent.find(|store| self.difference(store.0, address, 2) == Some(0)) {
            Some(&(_, value)) if size == 8 => value,
            Some(&(_, value)) => self.push(Node::Extend {
                value,
                bits: 8 * size.min(8),
                signed: false,
            }),
            None => self.push(Node::Load {
                address,
                size,
                calls: self.calls,
            }),
        }
    }

    fn address(&mut self, memory: Memory) -> Value {
        let index = memory
            .index
            .map(|index| self.push(Node::Scale(self.get(index), memory.scale.into())));
        let variable = match (memory.base.map(|base| self.get(base)), index) {
            (Some(base), Some(index)) => Some(self.push(Node::Add(base, index))),
            (base, index) => base.or(index),
        };
        match variable {
            Some(variable) if memory.displacement == 0 => variable,
            _ => {
                let constant = self.push(Node::Const(memory.displacement as u64));
                variable.map_or(constant, |variable| {
                    self.push(Node::Add(variable, constant))
                })
            }
        }
    }

    fn get(&self, register: Reg) -> Value {
        self.registers[register.index()]
    }

    fn source(&mut self, source: Source) -> Value {
        match source {
            Source::Reg(register) => self.get(register),
            Source::Const(constant) => self.push(Node::Const(constant)),
        }
    }

    fn push(&mut self, node: Node) -> Value {
        self.nodes.push(node);
        Value(self.nodes.len() as u32 - 1)
    }
}

#[cfg(test)]
mod tests;
