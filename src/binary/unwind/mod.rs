//! Unwind entries and exception tables.

mod frames;
mod lsda;

pub(crate) use frames::{Fde, Unwind};
pub(crate) use lsda::{CallSite, FieldReader, Lsda, Lsdas};
