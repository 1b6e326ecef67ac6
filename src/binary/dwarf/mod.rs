//! DWARF: the sections, and the types and variables that they describe.

mod declarations;
mod entries;
mod files;
mod index;
mod info;
mod lines;
mod locations;
mod members;
mod records;
mod sections;
mod spelling;
mod types;
mod units;
mod variables;

pub(crate) use declarations::{Object, Signature};
pub(crate) use files::DebugFiles;
pub(crate) use info::DebugInfo;
pub(crate) use lines::{SourceLine, source_lines};
pub(crate) use locations::FrameBase;
pub(crate) use records::{
    Held, Language, MAX_ALTERNATIVES, MAX_NESTING, Member, MemberKind, Record, RecordId,
    RecordKind, Records, Shape, Spacing,
};
pub use sections::DwarfError;
pub(crate) use sections::{Reader, Sections};
pub(crate) use variables::{RegisterVariable, StackVariable, Variables};
