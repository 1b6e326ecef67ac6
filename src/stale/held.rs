//! Finds the callees of calls through a register that holds an entry of the GOT.
//!
//! Rust calls other crates through the GOT, and loads the entry once for a loop or for several
//! calls. Whether it does so changes from build to build, so these must count as direct calls.

use rustc_hash::FxHashMap;

use crate::arch::{Flow, Memory, Op, Reg, Source};
use crate::functions::FunctionId;
use crate::hashing::{Code, Referent, Referents};
use crate::profile::counted_edges;

type Registers = [Option<FunctionId>; Reg::COUNT];

/// The callee of each such call, by the call's address.
///
/// A block inherits the registers of whichever predecessor is visited first: a register that is
/// called holds the same entry on every path.
pub fn held_callees(referents: &Referents<'_>, code: &Code<'_>) -> FxHashMap<u64, FunctionId> {
    let (program, mut callees) = (&referents.context.program, FxHashMap::default());
    let instructions = || {
        code.blocks
            .iter()
            .flat_map(|&block| code.instructions(block))
    };
    let is_slot = |address: u64| program.scanner.ranges.got.contains(&address);
    if !instructions().any(|(it, meaning)| {
        meaning.function.is_some() && !meaning.calls && it.reference.is_some_and(is_slot)
    }) || !instructions().any(|(it, _)| it.flow == Some(Flow::CallIndirect))
    {
        return callees;
    }
    let mut seen = vec![false; code.cfg.blocks().len()];
    let mut pending: Vec<(_, Registers)> = vec![(code.blocks[0], [None; Reg::COUNT])];
    let mut operations = Vec::new();
    while let Some((id, mut registers)) = pending.pop() {
        let block = &code.cfg[id];
        program.decoder().lower(
            program.image.bytes(block.address, block.size.into()),
            block.address,
            &mut operations,
        );
        for lowered in operations.drain(..) {
            let value = match lowered.op {
                Op::Call(target) => {
                    if let Source::Reg(register) = target {
                        callees.extend(
                            registers[register.index()].map(|callee| (lowered.address, callee)),
                        );
                    }
                    (0..)
                        .zip(&mut registers)
                        .filter(|(number, _)| !program.decoder().abi().preserves(Reg(*number)))
                        .for_each(|(_, held)| *held = None);
                    None
                }
                Op::Load {
                    memory:
                        Memory {
                            base: None,
                            index: None,
                            displacement,
                            ..
                        },
                    ..
                } if is_slot(displacement as u64) => match referents.at(displacement as u64) {
                    Referent::Function(callee, _) => Some(callee),
                    _ => None,
                },
                Op::Move {
                    from: Source::Reg(register),
                    ..
                } => registers[register.index()],
                _ => None,
            };
            if let Some(register) = lowered.op.result() {
                registers[register.index()] = value;
            }
        }
        let unseen = counted_edges(&code.cfg, id)
            .filter(|edge| !std::mem::replace(&mut seen[edge.to.index()], true));
        pending.extend(unseen.map(|edge| (edge.to, registers)));
    }
    callees
}
