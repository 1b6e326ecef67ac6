//! Instructions, and every reference in code and data: what a rewriter needs beyond the graphs.
//!
//! ```
//! use boltlite::{Binary, BinaryContext, code::ReferenceKind};
//!
//! let binary = Binary::open("inputs/three-way-split/bin")?;
//! let context = BinaryContext::analyze(&binary)?;
//! let cold = context.functions_named("route.cold")[0];
//! let references = context.references();
//! let ways_in = references.to(cold.address()..cold.address() + cold.size());
//! let kinds: Vec<_> = ways_in.map(|it| it.kind).collect();
//! assert_eq!(kinds, [ReferenceKind::Branch, ReferenceKind::TableEntry, ReferenceKind::Unwind]);
//! assert_eq!(references.mobility(cold.id()).family, None);
//! # Ok::<(), boltlite::LoadError>(())
//! ```

pub(crate) mod dataflow;
mod family;
mod file;
mod lowered;
mod mobility;
pub(crate) mod outside;
mod pages;
mod program;
mod reads;
mod references;
pub(crate) mod run_on;
pub(crate) mod stored;
mod virtual_tables;

pub use crate::arch::InstructionKind;
pub use crate::arch::public::*;
pub use family::FamilyCode;

pub(crate) use lowered::LoweredBlocks;
pub(crate) use mobility::opaque_functions;
pub use mobility::{Mobility, Obstacle, ObstacleKind};
pub use references::References;
pub(crate) use virtual_tables::VirtualTables;
