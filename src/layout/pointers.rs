//! Follows pointers through a family's graph to a fixed point, then goes over it once more to observe.

use std::collections::BTreeSet;

use super::body::{Block, Body, registers};
use super::frame::Locals;
use super::hints::hints;
use super::machine::{Machine, Slots};
use super::observer::{Observations, Observer};
use super::program::Program;
use super::value::{Base, Edge, Value};
use crate::arch::{Op, Reg};

/// What holds where a block starts.
#[derive(Clone)]
struct State {
    /// One value for each live register.
    registers: Vec<Value>,
    slots: Slots,
}

/// `function` is the address that names the family.
pub(super) fn follow(program: &Program<'_>, body: &Body, function: u64) -> Observations {
    let hints = hints(body, &program.debug, program.abi);
    let locals = Locals::of(body, &program.debug, program.abi);
    let mut machine = Machine::new(program, body, &hints, &locals);
    let states = solve(program, body, &mut machine);
    machine.observer = Some(Observer::new(program, body, &locals, function));
    for &index in &body.order {
        let block = body.block(index);
        let Some(state) = &states[index as usize] else {
            continue;
        };
        machine.observe(|observer| observer.enter(block));
        run(&mut machine, block, state);
        machine.observe(|observer| observer.leave(block));
        for next in body.followers(block) {
            let Some(merged) = &states[next as usize] else {
                continue;
            };
            for (register, merged) in registers(body.block(next).live).zip(&merged.registers) {
                machine.escape_unless_kept(machine.registers[register], merged);
            }
            for position in 0..machine.slots.len() {
                let (offset, value) = machine.slots[position];
                let kept = merged.slots.iter().find(|slot| slot.0 == offset);
                machine.escape_unless_kept(value, kept.map_or(&Value::UNKNOWN, |slot| &slot.1));
            }
        }
    }
    let touches_memory = |&index: &u32| {
        let mut ops = body.ops[body.block(index).ops.clone()].iter();
        ops.any(|lowered| matches!(lowered.op, Op::Load { .. } | Op::Store { .. } | Op::Call(_)))
    };
    // Code that no known edge reaches may do anything with the pointers of the rest.
    if body.order[body.reached as usize..]
        .iter()
        .any(touches_memory)
    {
        machine.observe(Observer::escape_everything);
    }
    machine.finish()
}

fn solve(program: &Program<'_>, body: &Body, machine: &mut Machine<'_, '_>) -> Vec<Option<State>> {
    let initial = |block: &Block| {
        let value = |register: usize| match Reg(register as u8) {
            _ if !block.is_entry => Value::UNKNOWN,
            stack if stack == program.abi.stack_pointer => {
                Value::at(Base::Frame, program.abi.entry_stack_offset)
            }
            argument if program.abi.arguments.contains(&argument) => Value::UNKNOWN,
            _ => Value {
                base: Base::Saved,
                ..Value::UNKNOWN
            },
        };
        State {
            registers: registers(block.live).map(value).collect(),
            slots: Slots::new(),
        }
    };
    let mut states: Vec<_> = body
        .blocks
        .iter()
        .map(|block| block.is_entry.then(|| initial(block)))
        .collect();
    let mut is_pending = vec![true; body.blocks.len()];
    let mut pending: BTreeSet<u32> = BTreeSet::new();
    // Whole sweeps in reverse postorder: the first visits every block, later ones only what changed.
    let (mut is_first_sweep, mut next_rank) = (true, 0);
    loop {
        is_first_sweep &= (next_rank as usize) < body.order.len();
        let later = || {
            pending
                .range(next_rank..)
                .next()
                .or(pending.first())
                .copied()
        };
        let Some(rank) = is_first_sweep.then_some(next_rank).or_else(later) else {
            return states;
        };
        next_rank = rank + 1;
        pending.remove(&rank);
        is_pending[rank as usize] = false;
        let index = body.order[rank as usize];
        let block = body.block(index);
        run(
            machine,
            block,
            states[index as usize].get_or_insert_with(|| initial(block)),
        );
        for next in body.followers(block) {
            let target = body.block(next);
            let edge = if target.rank <= rank {
                Edge::Back
            } else {
                Edge::Forward
            };
            if merge(&mut states[next as usize], machine, target.live, edge)
                && !std::mem::replace(&mut is_pending[target.rank as usize], true)
            {
                pending.insert(target.rank);
            }
        }
    }
}

fn run(machine: &mut Machine<'_, '_>, block: &Block, state: &State) {
    for (register, value) in registers(block.live).zip(&state.registers) {
        machine.registers[register] = *value;
    }
    machine.slots.clone_from(&state.slots);
    machine.run(block);
}

/// Whether the state changed.
fn merge(state: &mut Option<State>, machine: &Machine<'_, '_>, live: u64, edge: Edge) -> bool {
    let arriving = registers(live).map(|register| &machine.registers[register]);
    let Some(state) = state else {
        let mut registers = Vec::with_capacity(live.count_ones() as usize);
        registers.extend(arriving);
        *state = Some(State {
            registers,
            slots: machine.slots.clone(),
        });
        return true;
    };
    let merge_into = |old: &mut Value, new: &Value| {
        old != new && std::mem::replace(old, old.merged(*new, edge)) != *old
    };
    let mut has_changed = false;
    for (old, new) in state.registers.iter_mut().zip(arriving) {
        has_changed |= merge_into(old, new);
    }
    // A slot that only some paths fill is either dead or may hold what they put there.
    for (offset, new) in &machine.slots {
        match state.slots.binary_search_by_key(offset, |slot| slot.0) {
            Ok(position) => has_changed |= merge_into(&mut state.slots[position].1, new),
            Err(position) if state.slots.len() < Machine::MAX_SLOTS => {
                state.slots.insert(position, (*offset, *new));
                has_changed = true;
            }
            Err(_) => {}
        }
    }
    has_changed
}
