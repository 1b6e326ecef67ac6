//! Runs a family's blocks in reverse postorder, and observes each one once.
//!
//! A block outside loops has heard from all its predecessors when its turn comes. A stretch of
//! the order that holds loops is first run to a fixed point, unobserved.

use std::ops::Range;

use super::body::{Block, Body, registers};
use super::machine::{MAX_SLOTS, Machine, Slots};
use super::value::{Direction, Value};
use crate::support::bits;

/// What holds where a block starts.
#[derive(Clone, Default)]
pub(super) struct State {
    /// One value for each live register.
    registers: Vec<Value>,
    slots: Slots,
}

struct Solver<'s, 'm, 'd> {
    body: &'s Body<'s>,
    machine: &'s mut Machine<'m, 'd>,
    /// By rank.
    states: Vec<Option<State>>,
    spare: &'s mut Vec<State>,
    /// Whether the machine holds the state of the next block, which then needs none of its own.
    is_continued: bool,
}

/// `spare` holds the states of finished blocks, for the sake of their memory.
pub(super) fn solve(body: &Body<'_>, machine: &mut Machine<'_, '_>, spare: &mut Vec<State>) {
    let states = vec![None; body.blocks.len()];
    let mut solver = Solver {
        body,
        machine,
        states,
        spare,
        is_continued: false,
    };
    for block in body.blocks.iter().filter(|block| block.entry.is_some()) {
        solver.machine.reset(block.entry);
        solver.merge(block, Direction::Forward);
    }
    let mut done = 0;
    for stretch in &body.cyclic {
        (done..stretch.start).for_each(|rank| solver.observe(rank, 0));
        solver.iterate(stretch.clone());
        for rank in stretch.clone() {
            solver.observe(rank, stretch.end);
        }
        done = stretch.end;
    }
    (done..body.order.len() as u32).for_each(|rank| solver.observe(rank, 0));
}

impl Solver<'_, '_, '_> {
    /// Whole sweeps: the first visits every block, later ones only what changed.
    fn iterate(&mut self, stretch: Range<u32>) {
        self.machine.is_observed = false;
        let mut pending = vec![0; bits::words_for(stretch.len())];
        (0..stretch.len()).for_each(|position| bits::set(&mut pending, position));
        let mut position = 0;
        while let Some(next) = bits::next(&pending, position).or_else(|| bits::next(&pending, 0)) {
            pending[next / 64] &= !(1 << (next % 64));
            position = next + 1;
            let rank = stretch.start + next as u32;
            self.run(rank);
            for target in self.body.followers(rank).filter(|it| it.rank < stretch.end) {
                let direction = match target.rank <= rank {
                    true => Direction::Back,
                    false => Direction::Forward,
                };
                if self.merge(target, direction) {
                    bits::set(&mut pending, (target.rank - stretch.start) as usize);
                }
            }
        }
    }

    /// The states of blocks before `settled` are final already.
    fn observe(&mut self, rank: u32, settled: u32) {
        self.machine.is_observed = true;
        self.run(rank);
        self.spare.extend(self.states[rank as usize].take());
        for target in self.body.followers(rank).filter(|it| it.rank >= settled) {
            let has_one_way_in = target.predecessors == 1 && target.entry.is_none();
            if settled == 0 && target.rank == rank + 1 && has_one_way_in {
                self.is_continued = true;
            } else {
                self.merge(target, Direction::Forward);
            }
        }
    }

    fn run(&mut self, rank: u32) {
        let block = self.body.ranked(rank);
        match &self.states[rank as usize] {
            _ if std::mem::take(&mut self.is_continued) => {}
            Some(state) => {
                for (register, value) in registers(block.live).zip(&state.registers) {
                    self.machine.registers[register] = *value;
                }
                self.machine.slots.clone_from(&state.slots);
            }
            None => {
                self.machine.reset(None);
                self.merge(block, Direction::Forward);
            }
        }
        self.machine.run(self.body.order[rank as usize], block);
    }

    /// Whether the target's state changed.
    fn merge(&mut self, target: &Block<'_>, direction: Direction) -> bool {
        let (values, slots) = (&self.machine.registers, &self.machine.slots);
        let Some(state) = &mut self.states[target.rank as usize] else {
            let mut state = self.spare.pop().unwrap_or_default();
            let live = registers(target.live).map(|register| values[register]);
            state.registers.clear();
            state.registers.reserve(target.live.count_ones() as usize);
            state.registers.extend(live);
            state.slots.clone_from(slots);
            self.states[target.rank as usize] = Some(state);
            return true;
        };
        let mut has_changed = false;
        let mut merge_into = |old: &mut Value, new: &Value| {
            if old != new {
                let merged = old.merged(*new, direction);
                has_changed |= std::mem::replace(old, merged) != merged;
            }
        };
        for (old, register) in state.registers.iter_mut().zip(registers(target.live)) {
            merge_into(old, &values[register]);
        }
        // A slot that only some paths fill is either dead or may hold what they put there.
        let (count, mut position) = (state.slots.len(), 0);
        for (offset, new) in slots {
            let rest = state.slots[position..].iter();
            position += rest.take_while(|slot| slot.0 < *offset).count();
            let has_room = state.slots.len() < MAX_SLOTS;
            match state.slots.get_mut(position) {
                Some((at, old)) if at == offset => merge_into(old, new),
                _ if has_room => state.slots.insert(position, (*offset, *new)),
                _ => {}
            }
        }
        has_changed || state.slots.len() > count
    }
}
