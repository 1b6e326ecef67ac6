//! Follows pointers through each family, to find what the code does with each type.
//!
//! A family is lowered (`body`), and the `solver` runs its blocks on a `machine` of abstract
//! `value`s, with types from DWARF (`annotations`, `frame`).

mod annotations;
mod body;
mod callees;
mod frame;
mod machine;
mod program;
mod solver;
mod value;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::observations::{Effect, Node, Observations};
use crate::analysis::cfg::Cfg;
use crate::analysis::context::BinaryContext;
use crate::binary::dwarf::{DebugInfo, Variables};
use crate::code::LoweredBlocks;
use crate::profile::Profile;

use body::Body;
use frame::Locals;
use machine::{Function, Machine};
use program::Program;

/// Code without DWARF is followed for so many calls. What lies deeper counts as outside.
const MAX_UNDESCRIBED_DEPTH: usize = 3;

/// Buffers that serve one family after another.
#[derive(Default)]
struct Scratch<'c> {
    cfg: Cfg<'c>,
    variables: Variables,
    states: Vec<solver::State>,
    found: Observations,
}

/// What each family does that DWARF describes, or that those hand pointers to.
pub(super) fn observe<'c>(
    context: &'c BinaryContext<'c>,
    debug: &DebugInfo<'_>,
    profile: Option<&Profile>,
) -> Vec<Observations> {
    let program = Program::new(context, debug);
    let abi = program.abi;
    let main = |leader| {
        context
            .function(context.relations().main_of(leader))
            .address()
    };
    let follow = |scratch: &mut Scratch<'c>, leader| {
        let Scratch {
            cfg,
            variables,
            states,
            found,
        } = scratch;
        let function = main(leader);
        let signature = debug.signatures_at(function).next();
        context.rebuild_cfg(cfg, leader);
        let counts = profile.map(|profile| {
            let counts = profile.counts(context.function(leader));
            counts.map_or(&[][..], |counts| &counts.blocks)
        });
        let lowered = LoweredBlocks::of(context.program(), cfg);
        let body = Body::new(context, cfg, &lowered, counts);
        let code = cfg.members().iter().map(|it| it.address..it.end());
        variables.read(debug, code, [abi.stack_pointer.0, abi.frame_pointer.0]);
        let function = Function {
            address: function as u32,
            signature,
            variables,
            annotations: annotations::annotate(&body, &variables.in_registers, abi),
            locals: Locals::of(&body, &variables.on_stack, abi),
        };
        let mut machine = Machine::new(&program, &function, found);
        solver::solve(&body, &mut machine, states);
        found.take(variables.is_damaged || !context.unknowns(leader).is_empty())
    };
    let is_described = |&leader: &_| debug.signatures_at(main(leader)).next().is_some();
    let (mut due, rest): (Vec<_>, Vec<_>) =
        context.family_leaders().into_iter().partition(is_described);
    let mut waiting: FxHashMap<_, _> = rest.into_iter().map(|it| (main(it) as u32, it)).collect();
    let mut families: Vec<Observations> = Vec::new();
    for _ in 0..=MAX_UNDESCRIBED_DEPTH {
        let done = families.len();
        families.par_extend(due.par_drain(..).map_init(Scratch::default, follow));
        let effects = families[done..].iter().flat_map(|family| &family.effects);
        let called = effects.filter_map(Effect::callee);
        due.extend(called.filter_map(|function| waiting.remove(&function)));
    }
    let mut beyond = Observations::default();
    for function in due.into_iter().map(|leader| main(leader) as u32) {
        let escapes =
            |position| Effect::Flows(Node::Parameter(function, position), Node::Outside, None);
        beyond.effects.extend((0..program.arity(None)).map(escapes));
    }
    families.push(beyond);
    families
}
