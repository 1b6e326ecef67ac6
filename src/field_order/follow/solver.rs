//! Runs a family's blocks in reverse postorder, and observes each one once.
//!
//! A block outside loops has heard from all its predecessors when its turn comes. A stretch of
//! the order that holds loops is first run to a fixed point, unobserved.

use std::collections::BTreeSet;
use std::ops::Range;

use super::body::{Block, Body, registers};
use super::escapes::Escapes;
use super::machine::{MAX_SLOTS, Machine, Slots};
use super::value::{Base, Edge, Value};
use crate::arch::{Abi, Op, Reg};

/// What holds where a block starts.
#[derive(Clone, Default)]
pub(super) struct State {
    /// One value for each live register.
    registers: Vec<Value>,
    slots: Slots,
}

impl State {
    fn recycled(
        spare: &mut Vec<Self>,
        block: &Block,
        value: impl Fn(usize) -> Value,
        slots: &[(i64, Value)],
    ) -> Self {
        let mut state = spare.pop().unwrap_or_default();
        state.registers.clear();
        state
            .registers
            .reserve_exact(block.live.count_ones() as usize);
        state.registers.extend(registers(block.live).map(value));
        slots.clone_into(&mut state.slots);
        state
    }
}

struct Solver<'s, 'm, 'p> {
    body: &'s Body,
    abi: &'s Abi,
    machine: &'s mut Machine<'m, 'p>,
    /// By rank.
    states: Vec<Option<State>>,
    spare: &'s mut Vec<State>,
    /// Whether the machine holds the state of the next block, which then needs none of its own.
    is_continued: bool,
}

/// `spare` holds the states of finished blocks, for the sake of their memory.
pub(super) fn solve(body: &Body, abi: &Abi, machine: &mut Machine<'_, '_>, spare: &mut Vec<State>) {
    let touches_memory = |&index: &u32| {
        let mut ops = body.ops[body.block(index).ops.clone()].iter();
        ops.any(|lowered| matches!(lowered.op, Op::Load { .. } | Op::Store { .. } | Op::Call(_)))
    };
    // Code that no known edge reaches may do anything with the pointers of the rest.
    machine.escapes.leaks.is_total = body.order[body.reached as usize..]
        .iter()
        .any(touches_memory);
    let states = vec![None; body.blocks.len()];
    let mut solver = Solver {
        body,
        abi,
        machine,
        states,
        spare,
        is_continued: false,
    };
    for block in body.blocks.iter().filter(|block| block.is_entry) {
        solver.states[block.rank as usize] = Some(initial(block, abi, solver.spare));
    }
    let mut done = 0;
    for stretch in &body.cyclic {
        (done..stretch.start).for_each(|rank| solver.observe(rank, 0));
        solver.iterate(stretch.clone());
        stretch
            .clone()
            .for_each(|rank| solver.observe(rank, stretch.end));
        done = stretch.end;
    }
    (done..body.order.len() as u32).for_each(|rank| solver.observe(rank, 0));
}

impl<'s> Solver<'s, '_, '_> {
    /// Whole sweeps: the first visits every block, later ones only what changed.
    fn iterate(&mut self, stretch: Range<u32>) {
        self.machine.is_observed = false;
        let mut pending = BTreeSet::new();
        let (mut unvisited, mut rank) = (stretch.clone(), 0);
        let next_pending = |pending: &mut BTreeSet<u32>, after: u32| {
            let next = *pending.range(after + 1..).next().or(pending.first())?;
            pending.take(&next)
        };
        while let Some(current) = unvisited
            .next()
            .or_else(|| next_pending(&mut pending, rank))
        {
            rank = current;
            let block = self.run(rank);
            for target in self
                .body
                .followers(block)
                .filter(|target| target.rank < stretch.end)
            {
                let edge = if target.rank <= rank {
                    Edge::Back
                } else {
                    Edge::Forward
                };
                if self.merge(target, edge) && !unvisited.contains(&target.rank) {
                    pending.insert(target.rank);
                }
            }
        }
    }

    /// The states of blocks before `settled` are final already.
    fn observe(&mut self, rank: u32, settled: u32) {
        self.machine.is_observed = true;
        self.machine.observer.enter(self.body.order[rank as usize]);
        let block = self.run(rank);
        self.machine.observer.leave(block);
        self.spare.extend(self.states[rank as usize].take());
        for target in self
            .body
            .followers(block)
            .filter(|target| target.rank >= settled)
        {
            if settled == 0
                && target.rank == rank + 1
                && target.predecessors == 1
                && !target.is_entry
            {
                self.is_continued = true;
            } else {
                self.merge(target, Edge::Forward);
            }
        }
    }

    fn run(&mut self, rank: u32) -> &'s Block {
        let block = self.body.block(self.body.order[rank as usize]);
        if !std::mem::take(&mut self.is_continued) {
            let state = self.states[rank as usize]
                .get_or_insert_with(|| initial(block, self.abi, self.spare));
            for (register, value) in registers(block.live).zip(&state.registers) {
                self.machine.registers[register] = *value;
            }
            self.machine.slots.clone_from(&state.slots);
        }
        self.machine.run(block);
        block
    }

    /// Whether the target's state changed.
    fn merge(&mut self, target: &Block, edge: Edge) -> bool {
        let Machine {
            registers: values,
            slots,
            escapes,
            ..
        } = self.machine;
        let Some(state) = &mut self.states[target.rank as usize] else {
            let state = State::recycled(self.spare, target, |register| values[register], slots);
            self.states[target.rank as usize] = Some(state);
            return true;
        };
        let mut has_changed = false;
        let mut merge_into =
            |old: &mut Value, new: &Value, escapes: &mut Escapes<'_, '_>, is_read| {
                let merged = old.merged(*new, edge);
                for value in [&*old, new].into_iter().filter(|value| value.has_object()) {
                    escapes.merge(value, &merged, is_read);
                }
                has_changed |= std::mem::replace(old, merged) != merged;
            };
        for (old, register) in state.registers.iter_mut().zip(registers(target.live)) {
            if *old != values[register] {
                merge_into(
                    old,
                    &values[register],
                    escapes,
                    target.read >> register & 1 != 0,
                );
            }
        }
        // A slot that only some paths fill is either dead or may hold what they put there.
        let (count, mut position) = (state.slots.len(), 0);
        for &(offset, new) in slots.iter() {
            position += state.slots[position..]
                .iter()
                .take_while(|slot| slot.0 < offset)
                .count();
            let has_room = state.slots.len() < MAX_SLOTS;
            match state
                .slots
                .get_mut(position)
                .filter(|slot| slot.0 == offset)
            {
                Some((_, old)) if *old == new => {}
                Some((_, old)) => merge_into(old, &new, escapes, true),
                None if has_room => state.slots.insert(position, (offset, new)),
                None => escapes.lose(&new),
            }
        }
        has_changed || state.slots.len() > count
    }
}

fn initial(block: &Block, abi: &Abi, spare: &mut Vec<State>) -> State {
    let value = |register: usize| match Reg(register as u8) {
        _ if !block.is_entry => Value::UNKNOWN,
        stack if stack == abi.stack_pointer => Value::at(Base::Frame, abi.entry_stack_offset),
        argument if abi.arguments.contains(&argument) => Value::UNKNOWN,
        _ => Value {
            base: Base::Saved,
            ..Value::UNKNOWN
        },
    };
    State::recycled(spare, block, value, &[])
}
