//! Loading: the mapped file, and the tables in it that the analysis reads.

mod android;
mod binary;
mod compression;
mod debug_file;
mod dynamic;
mod error;
mod got;
mod headers;
mod image;
mod relocation_tables;
mod relocations;
mod segments;
mod symbols;
mod versions;

pub(crate) use binary::with_sections;
pub use binary::{Binary, DebugFile};
pub(crate) use compression::debug_section;
pub use dynamic::DynamicEntry;
pub use error::{LoadError, LoadFailure};
pub(crate) use got::Got;
pub(crate) use headers::build_id;
pub use headers::{Architecture, Section};
pub(crate) use image::Image;
pub use relocation_tables::{RelocationFormat, RelocationTable};
pub use relocations::{DynamicRelocation, Pointer, RelocationKind};
pub use segments::Segment;
pub use symbols::DynamicSymbol;
pub(crate) use symbols::{Symbol, SymbolKind};
pub use versions::SymbolVersion;

/// A record or a table that could not be read, or not all of it.
#[derive(Debug, Clone)]
pub(crate) struct Damage {
    /// Where the record is.
    pub address: u64,
    pub cause: String,
}

impl Damage {
    pub fn new(address: u64, cause: impl ToString) -> Self {
        let cause = cause.to_string();
        Self { address, cause }
    }
}
