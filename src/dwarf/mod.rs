//! DWARF: the sections, and the types and variables that they describe.

mod index;
mod info;
mod lines;
mod members;
mod records;
mod sections;
mod spelling;
mod types;
mod units;
mod variables;

pub(crate) use info::DebugInfo;
pub(crate) use lines::{SourceLine, source_lines};
pub(crate) use records::{
    MAX_ALTERNATIVES, MAX_NESTING, Member, MemberKind, Record, RecordId, RecordKind, Records, Shape,
};
pub use sections::DwarfError;
pub(crate) use sections::{Reader, Sections};
pub(crate) use units::DieRef;
pub(crate) use variables::{FrameBase, Object, RegisterVariable};
