//! Finds the functions of an ELF binary and their `.cold` and `.warm` fragments, groups them into
//! families, and validates jump tables and landing pads across each family. It reads x86-64 and
//! AArch64, with or without symbols, and never writes to a binary.
//!
//! [`BinaryContext`] is the entry point. This lists each fragment with its parent:
//!
//! ```
//! use boltlite::{Binary, BinaryContext};
//!
//! let binary = Binary::open("inputs/three-way-split/bin")?;
//! let context = BinaryContext::analyze(&binary)?;
//! let mut pairs = Vec::new();
//! for function in context.functions() {
//!     for link in function.parents() {
//!         assert!(context.are_related_fragments(function.id(), link.parent));
//!         pairs.push(format!("{} of {}", function.display_name(), context.function(link.parent).display_name()));
//!     }
//! }
//! pairs.sort();
//! assert_eq!(pairs, ["route.cold of route", "route.warm of route"]);
//! # Ok::<(), boltlite::LoadError>(())
//! ```
//!
//! This puts a finding into words, and walks the graph of the function at fault:
//!
//! ```
//! use boltlite::{Binary, BinaryContext, Code};
//!
//! let binary = Binary::open("inputs/bad-jump-into-cold/bin")?;
//! let context = BinaryContext::analyze(&binary)?;
//! let finding = &context.findings()[0];
//! assert_eq!(finding.code, Code::UnrelatedFragmentReference);
//! println!("{}", context.explain(finding).message);
//!
//! let cfg = context.cfg(finding.function.unwrap());
//! let block = cfg.block_containing(finding.address).unwrap();
//! assert!(cfg[block].is_reachable);
//! assert_eq!(cfg.successors(block).count(), 1, "the taken branch leaves the family");
//! # Ok::<(), boltlite::LoadError>(())
//! ```
//!
//! The other analyses start from a context:
//!
//! | to | call |
//! |---|---|
//! | find identical functions | [`icf::Folding::find`] |
//! | get advice on the order of fields | [`layout::Layouts::analyze`] |
//! | hash functions and blocks | [`hashing::Hasher::new`] |
//! | read a profile | [`profile::Profile::read`] |
//! | carry it to a new build | [`stale::ProfiledBuild::carry_to`] |

// Some queries serve only the reports.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod analysis;
mod arch;
mod binary;
mod bolt;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod code;
mod field_order;
pub mod icf;
pub mod preflight;
pub mod profile;
#[cfg(feature = "cli")]
mod report;
mod support;
mod symbols;
pub mod verify;

/// Advice on the order of the fields of structures.
pub mod layout {
    pub use crate::field_order::*;
}

/// The parts of an ELF file that [`BinaryContext`] lists.
pub mod elf {
    pub use crate::binary::elf::{
        DynamicEntry, DynamicRelocation, DynamicSymbol, Pointer, RelocationFormat, RelocationKind,
        RelocationTable, Section, Segment, SymbolVersion,
    };
}

/// Unwind entries and exception tables, as [`BinaryContext::unwind_entry`] and its neighbours give them.
pub mod unwind {
    pub use crate::binary::unwind::{
        Action, CallSite, EncodedPointer, ExceptionTable, UnwindEntry, UnwindRow, UnwindRule,
    };
}

pub use analysis::cfg::{Block, BlockId, Cfg, Edge, EdgeKind, Exit, JumpTable, TableBound};
pub use analysis::checks::{Code, Explanation, Finding, Severity, Site};
pub use analysis::context::{BinaryContext, Function, LandingPad};
pub use analysis::fragments::{Evidence, Parent};
pub use analysis::functions::FunctionId;
pub use analysis::summary::{Summary, Tally};
pub use analysis::unknowns::{Unknown, UnknownKind};
pub use binary::elf::{Architecture, Binary, DebugFile, LoadError, LoadFailure};
pub use profile::{hashing, stale};
pub use support::equivalence::EquivalenceClasses;
pub use support::timing::Timings;
pub use symbols::names::FunctionKind;
