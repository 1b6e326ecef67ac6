//! Advice on the order of fields, from how the code uses them.
//!
//! Following the pointers of each family (`follow`) gives `observations`, which show the `hazards`
//! of a change. A type is split into `bins`, on which the code makes `demands`. For the `advice`, a
//! `search` finds the cheapest order, and `source` writes it.

mod advice;
mod bins;
mod demands;
mod follow;
mod hazards;
mod model;
mod observations;
mod search;
mod source;

pub use crate::binary::dwarf::DwarfError;
pub use model::{Allocation, Bin, Coverage, Edge, Layouts, Pin, Refusal, Verdict};

use rustc_hash::FxHashSet;

use crate::analysis::context::BinaryContext;
use crate::binary::dwarf::{DebugFiles, DebugInfo, Record, RecordId};
use crate::binary::elf::Image;
use crate::profile::Profile;
use crate::symbols::names::printable;
use advice::Adviser;
use hazards::Hazards;

/// The size of a cache line in bytes.
pub(crate) const LINE: u32 = 64;

/// What to analyse, and by which weights.
#[derive(Debug, Default, Clone, Copy)]
pub struct Options<'o> {
    /// Block counts for the same context. Without them, loop depth stands in.
    pub profile: Option<&'o Profile>,
    /// Only the types of this name, or that of the global of this name. Namespaces may be left out.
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
        let image = context.image();
        let files = DebugFiles::open(context.binary(), image)?;
        let imports = image.dynamic_symbols().filter(|symbol| !symbol.is_defined);
        let imports: FxHashSet<_> = imports.map(|symbol| symbol.name).collect();
        let debug = DebugInfo::read(
            &files,
            |address| image.is_code(address),
            |name| imports.contains(name),
        );
        let families = match debug.records.len() {
            0 => Vec::new(),
            _ => follow::observe(context, &debug, options.profile),
        };
        let is_profiled = options.profile.is_some();
        let adviser = Adviser {
            debug: &debug,
            hazards: Hazards::find(image, &debug, &families),
            is_profiled,
        };
        let wanted = options.name.map(|name| selection(image, &debug, name));
        Ok(Self {
            allocations: adviser.advise_all(&families, wanted),
            coverage: families.iter().map(|family| family.coverage).sum(),
            is_profiled,
            has_debug_info: !debug.is_empty(),
            warnings: debug.gaps.clone(),
        })
    }
}

/// The types that a name selects. Namespaces and the keyword may be left out.
fn selection(image: &Image<'_>, debug: &DebugInfo<'_>, wanted: &str) -> FxHashSet<RecordId> {
    let keywords = ["struct ", "class ", "union "];
    let bare = keywords.iter().find_map(|it| wanted.strip_prefix(it));
    let is_called = |name: &[u8]| {
        let name = printable(name);
        let outer = name.strip_suffix(bare.unwrap_or(wanted));
        outer.is_some_and(|outer| outer.is_empty() || outer.ends_with("::"))
    };
    let is_named = |record: &Record<'_>| record.name.as_deref().is_some_and(is_called);
    let symbols = image.symbols.iter();
    let globals = symbols.filter(|symbol| symbol.name == wanted.as_bytes());
    let of_globals = globals.filter_map(|it| debug.global_at(it.address)?.2.shape?.by_value());
    debug.records.matching(is_named).chain(of_globals).collect()
}
