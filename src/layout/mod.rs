//! Advice on the order of fields, from how the code uses them.
//!
//! Each family is lowered (`lowering`, `body`) and its pointers are followed (`pointers`,
//! `machine`, `value`), with types from DWARF (`hints`, `frame`). What they access (`observer`)
//! is gathered by allocation (`allocations`) and split into `bins`. The field access `graph`
//! orders the bins, `place` gives them offsets, and `advice` judges the result.

mod advice;
mod allocations;
mod bins;
mod body;
mod frame;
mod globals;
mod graph;
mod hints;
mod lowering;
mod machine;
mod model;
mod observer;
mod place;
mod pointers;
mod program;
mod source;
mod usage;
mod value;

pub use model::{Allocation, AllocationKind, Bin, Coverage, Edge, Layouts, Pin, Refusal, Verdict};
pub use place::LINE;

use rayon::prelude::*;

use crate::cfg::Cfg;
use crate::context::BinaryContext;
use crate::dwarf::{DebugInfo, DwarfError, Sections};
use crate::profile::Profile;
use program::Program;

/// What to analyse, and by which weights.
#[derive(Default, Clone, Copy)]
pub struct Options<'o> {
    /// Block counts for the same context. Without them, loop depth stands in.
    pub profile: Option<&'o Profile>,
    /// Only allocations of this name or type. Namespaces may be left out.
    pub name: Option<&'o str>,
}

impl Layouts {
    /// Follows the pointers of every family, on the current rayon thread pool.
    pub fn analyze(context: &BinaryContext<'_>, options: Options<'_>) -> Result<Self, DwarfError> {
        let (image, abi) = (&context.program.image, context.program.decoder().abi());
        let sections = Sections::of(image)?;
        let debug = DebugInfo::read(
            &sections,
            [abi.stack_pointer.0, abi.frame_pointer.0],
            |address| image.is_code(address),
        );
        let program = Program::new(context, debug);
        let follow = |cfg: &mut Cfg<'_>, leader| {
            let counts = options.profile.map(|profile| {
                let counts = profile.counts(context.function(leader));
                counts.map_or(&[][..], |counts| &counts.blocks)
            });
            let body = lowering::lower(context, cfg, counts);
            pointers::follow(
                &program,
                &body,
                context
                    .function(context.relations.main_of(leader))
                    .address(),
            )
        };
        let families: Vec<_> = context
            .family_leaders()
            .into_par_iter()
            .map_init(Cfg::default, |cfg, leader| {
                context.rebuild_cfg(cfg, leader);
                follow(cfg, leader)
            })
            .collect();
        let is_profiled = options.profile.is_some();
        Ok(Self {
            allocations: allocations::gather(&program, &families, is_profiled, options.name),
            coverage: families
                .iter()
                .fold(Coverage::default(), |sum, family| sum.plus(family.coverage)),
            is_profiled,
            has_debug_info: !program.debug.is_empty(),
            warnings: program.debug.gaps(),
        })
    }
}
