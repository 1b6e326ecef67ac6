//! Advice on the order of fields, from how the code uses them.
//!
//! Pointers are followed through each family (`follow`). Their `usage` is gathered into
//! `allocations` and split into `bins`, on which the code makes `demands`. The field access `graph`
//! orders the bins, `place` gives them offsets, `advice` judges the result, and `source` writes it.

mod advice;
mod allocations;
mod bins;
mod demands;
mod follow;
mod graph;
mod model;
mod naming;
mod place;
mod refusals;
mod source;
mod usage;

pub use crate::binary::dwarf::DwarfError;
pub use model::{Allocation, AllocationKind, Bin, Coverage, Edge, Layouts, Pin, Refusal, Verdict};
pub(crate) use place::LINE;

use crate::analysis::context::BinaryContext;
use crate::binary::dwarf::{DebugInfo, Sections};
use crate::profile::Profile;
use follow::Program;

/// What to analyse, and by which weights.
#[derive(Debug, Default, Clone, Copy)]
pub struct Options<'o> {
    /// Block counts for the same context. Without them, loop depth stands in.
    pub profile: Option<&'o Profile>,
    /// Only allocations of this name or type. Namespaces may be left out.
    pub name: Option<&'o str>,
}

impl Layouts {
    /// Follows the pointers of every family, on the current rayon thread pool.
    ///
    /// ```
    /// use boltlite::layout::{Layouts, Options, Verdict};
    ///
    /// let binary = boltlite::Binary::open("inputs/three-way-split/bin")?;
    /// let context = boltlite::BinaryContext::analyze(&binary)?;
    /// for allocation in Layouts::analyze(&context, Options::default())?.allocations {
    ///     if allocation.verdict == Verdict::Reorder {
    ///         println!("{} saves {}", allocation.display_name, allocation.gain());
    ///     }
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn analyze(context: &BinaryContext<'_>, options: Options<'_>) -> Result<Self, DwarfError> {
        let image = &context.program().image;
        let sections = Sections::of(image)?;
        let debug = DebugInfo::read(&sections, |address| image.is_code(address));
        let mut program = Program::new(context, debug);
        let families = follow::observe(&mut program, options.profile);
        let mut warnings = program.debug.gaps();
        let mut all_sections = image.sections.iter().chain(&image.debug_sections);
        if all_sections.any(|section| matches!(section.name, b".gnu_debugaltlink" | b".debug_sup"))
        {
            warnings.push("types that dwz moved to a supplementary file are not read".to_owned());
        }
        let is_profiled = options.profile.is_some();
        Ok(Self {
            allocations: allocations::gather(&program, &families, is_profiled, options.name),
            coverage: families
                .iter()
                .fold(Coverage::default(), |sum, family| sum.plus(family.coverage)),
            is_profiled,
            has_debug_info: !program.debug.is_empty(),
            warnings,
        })
    }
}
