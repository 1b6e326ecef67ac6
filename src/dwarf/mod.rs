//! DWARF: the sections, and the types and variables that they describe.

mod sections;

pub use sections::DwarfError;
#[allow(unused_imports)]
pub(crate) use sections::{Reader, Sections};
