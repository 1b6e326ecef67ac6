//! Unwind entries and exception tables.

mod actions;
mod entry;
mod fields;
mod frames;
mod lsda;
mod opcodes;
mod rows;
mod table;

pub use actions::{Action, ExceptionTable};
pub use entry::UnwindEntry;
pub use fields::EncodedPointer;
use fields::FieldReader;
pub(crate) use frames::{Fde, Unwind};
pub use lsda::CallSite;
pub(crate) use lsda::{Lsda, Lsdas};
pub use rows::{UnwindRow, UnwindRule};
