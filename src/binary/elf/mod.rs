//! Loading: the mapped file, and the tables in it that the analysis reads.

mod binary;
mod debug_file;
mod error;
mod headers;
mod image;
mod relocations;
mod segments;
mod symbols;

pub use binary::{Binary, DebugFile};
pub use error::{LoadError, LoadFailure};
pub use headers::Architecture;
pub(crate) use headers::Section;
pub(crate) use image::Image;
pub(crate) use relocations::Pointer;
pub(crate) use symbols::{Symbol, SymbolKind};

/// An unwind entry or exception table that could not be read.
#[derive(Debug, Clone)]
pub(crate) struct Damage {
    /// Where the record is.
    pub address: u64,
    pub cause: String,
}
