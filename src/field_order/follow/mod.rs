//! Follows pointers through each family, to find what the code does with each allocation.
//!
//! A family is lowered (`lowering`, `body`), and the `solver` runs its blocks on a `machine` of
//! abstract `value`s, with types from DWARF (`hints`, `frame`). The `observer` gives each access
//! to its allocations, the `trail` links accesses that run close together, and `escapes` keeps
//! track of what other code can reach.

mod body;
mod callees;
mod escapes;
mod frame;
mod globals;
mod hints;
mod lowering;
mod machine;
mod observer;
mod program;
mod solver;
mod trail;
mod value;

pub(super) use observer::Observations;
pub(super) use program::Program;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::analysis::cfg::Cfg;
use crate::binary::dwarf::Variables;
use crate::profile::Profile;
use body::Body;
use frame::Locals;
use hints::TypeAnnotations;
use machine::Machine;

/// What each family does. Globals that some family lets go are marked in `program`.
pub(super) fn observe(program: &mut Program<'_>, profile: Option<&Profile>) -> Vec<Observations> {
    let (context, shared) = (program.context, &*program);
    let follow = |(cfg, body, variables, spare): &mut (_, Body, Variables, _), leader| {
        context.rebuild_cfg(cfg, leader);
        let counts = profile.map(|profile| {
            let counts = profile.counts(context.function(leader));
            counts.map_or(&[][..], |counts| &counts.blocks)
        });
        let main = context.function(context.relations().main_of(leader));
        lowering::lower(body, shared, cfg, main.address(), counts);
        let stack_registers = [shared.abi.stack_pointer.0, shared.abi.frame_pointer.0];
        variables.read(&shared.debug, &body.code, stack_registers);
        let hints = TypeAnnotations::new(body, &variables.in_registers, shared.abi);
        let locals = Locals::of(body, &variables.on_stack, shared.abi);
        let mut machine = Machine::new(shared, body, &hints, &locals);
        solver::solve(body, shared.abi, &mut machine, spare);
        machine.finish()
    };
    let leaders = context.family_leaders().into_par_iter();
    let (mut families, leaks): (Vec<_>, Vec<_>) = leaders
        .map_init(<(Cfg<'_>, _, _, _)>::default, follow)
        .unzip();

    let each = families.iter().zip(&leaks);
    let irregular: FxHashSet<u64> = each
        .filter(|(_, leaks)| leaks.breaks_convention)
        .map(|(family, _)| family.function)
        .collect();
    for (family, leaks) in families.iter_mut().zip(&leaks) {
        program.globals.expose(&leaks.globals);
        if leaks.is_total
            || leaks
                .callees
                .iter()
                .any(|callee| irregular.contains(callee))
        {
            let held = leaks.held_globals(program);
            program.globals.expose(&held);
            family.lose_objects();
        }
    }
    families
}
