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

use super::facts::Observations;
use crate::analysis::cfg::Cfg;
use crate::analysis::context::BinaryContext;
use crate::binary::dwarf::{DebugInfo, Variables};
use crate::code::LoweredBlocks;
use crate::profile::Profile;
use annotations::TypeAnnotations;
use body::Body;
use frame::Locals;
use machine::Machine;
use program::Program;

/// What each family  does.
pub(super) fn observe(
    context: &BinaryContext<'_>,
    debug: &DebugInfo<'_>,
    profile: Option<&Profile>,
) -> Vec<Observations> {
    let program = Program::new(context, debug);
    let abi = program.abi;
    let follow = |(cfg, variables, spare): &mut (_, Variables, _), leader| {
        let function = context
            .function(context.relations().main_of(leader))
            .address();
        let signature = program
            .is_followed(function)
            .then(|| debug.signatures_at(function).next())?;
        context.rebuild_cfg(cfg, leader);
        let counts = profile.map(|profile| {
            let counts = profile.counts(context.function(leader));
            counts.map_or(&[][..], |counts| &counts.blocks)
        });
        let lowered = LoweredBlocks::of(context.program(), cfg);
        let body = Body::new(context, cfg, &lowered, counts);
        let code = cfg
            .members()
            .iter()
            .map(|member| member.address..member.end());
        variables.read(debug, code, [abi.stack_pointer.0, abi.frame_pointer.0]);
        let annotations = TypeAnnotations::new(&body, &variables.in_registers, abi);
        let locals = Locals::of(&body, &variables.on_stack, abi);
        let mut machine = Machine::new(&program, (function, signature), &annotations, &locals);
        solver::solve(&body, &mut machine, spare);
        let is_partial = variables.is_damaged || !context.unknowns(leader).is_empty();
        Some(Observations {
            is_partial,
            ..machine.finish()
        })
    };
    let leaders = context.family_leaders().into_par_iter();
    leaders
        .map_init(<(Cfg<'_>, _, _)>::default, follow)
        .flatten_iter()
        .collect()
}
