//! Finds the functions that Rust code reaches without naming them in a call.

use rustc_hash::FxHashMap;

use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::{Instruction, InstructionKind, Memory, Op, Reg, Source};
use crate::profile::counted_edges;
use crate::profile::hashing::{Code, Meaning, Referent, Referents};

/// Tables lie back to back, so only their first entries are sure to be their own.
const TABLE_WORDS: u64 = 24;

type Registers = [Option<FunctionId>; Reg::COUNT];

/// The functions in the table at `address`, if it is one for a trait object: a destructor, a size,
/// an alignment and the methods. Only that tells apart the copies of a method that no call names.
pub fn methods(program: &Program<'_>, address: u64) -> impl Iterator<Item = FunctionId> {
    let word = move |index: u64| {
        program
            .image
            .pointer(address.wrapping_add(8 * index))?
            .address()
    };
    let function = move |index| program.functions.starting_at(word(index)?);
    let alignment = program.image.integer(address.wrapping_add(16), 8);
    let is_table = alignment.is_some_and(|it| it.is_power_of_two() && it <= 4096)
        && (word(0) == Some(0) || function(0).is_some());
    let functions = is_table.then(|| {
        function(0)
            .into_iter()
            .chain((3..TABLE_WORDS).map_while(function))
    });
    functions.into_iter().flatten()
}

/// The callee of each call through a register that holds an entry of the GOT, by the call's address.
///
/// Rust calls other crates through the GOT, and loads the entry once for a loop or for several
/// calls. Whether it does so changes from build to build, so these must count as direct calls.
/// A block inherits the registers of whichever predecessor is visited first: a register that is
/// called holds the same entry on every path.
pub fn held_callees(referents: &Referents<'_>, code: &Code<'_>) -> FxHashMap<u64, FunctionId> {
    let (program, mut callees) = (referents.context.program(), FxHashMap::default());
    let is_slot = |address: u64| program.scanner.ranges.got.contains(&address);
    let loads = |(it, meaning): (&Instruction, &Meaning)| {
        meaning.function.is_some() && !meaning.calls && it.reference.is_some_and(is_slot)
    };
    if !code
        .all()
        .any(|(it, _)| it.kind == Some(InstructionKind::CallIndirect))
        || !code.all().any(loads)
    {
        return callees;
    }
    let mut seen = vec![false; code.cfg.blocks().len()];
    let mut pending: Vec<(_, Registers)> = vec![(code.blocks[0], [None; Reg::COUNT])];
    let mut operations = Vec::new();
    while let Some((id, mut registers)) = pending.pop() {
        let block = &code.cfg[id];
        if registers.iter().any(Option::is_some) || code.instructions(id).any(loads) {
            program.decoder().lower(
                program.image.bytes(block.address, block.size.into()),
                block.address,
                &mut operations,
            );
        }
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
