//! Reads `perf.data` in one pass, and counts what ran in each file that may be the binary.
//!
//! Nothing here knows the binary's code. Addresses become offsets into the file that was mapped.

mod events;
mod file;
mod framing;
mod processes;
mod tally;
mod timeline;

use std::io::{self, Read, Seek};
use std::ops::Range;

pub(super) use tally::{End, FileOffset, Tally};

pub(super) const MAGIC: &[u8; 8] = b"PERFILE2";

/// perf keeps this much of a build id, and old versions pad a shorter one with zeros.
const BUILD_ID_SIZE: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct BuildId(pub [u8; BUILD_ID_SIZE]);

impl BuildId {
    pub fn new(bytes: &[u8]) -> Self {
        let byte = |at| bytes.get(at).copied().unwrap_or(0);
        Self(std::array::from_fn(byte))
    }
}

/// A file that some process had mapped as code.
#[derive(Debug, Default)]
pub(super) struct MappedFile {
    pub path: Vec<u8>,
    /// Several only if the recording lists several for the path.
    pub build_ids: Vec<BuildId>,
    /// How many samples were taken while its code ran.
    pub samples: u64,
    /// Kept for the files that were wanted.
    pub tally: Option<Box<Tally>>,
}

impl MappedFile {
    /// The path before the file was removed or replaced.
    pub fn former_path(&self) -> &[u8] {
        self.path.strip_suffix(b" (deleted)").unwrap_or(&self.path)
    }
}

#[derive(Debug, Default)]
pub(super) struct Recording {
    pub files: Vec<MappedFile>,
    pub samples: u64,
    /// Of those, how many were taken in the kernel, or in no known mapping, and were in no tally.
    pub in_kernel: u64,
    pub unmapped: u64,
    /// How many more the kernel could not deliver.
    pub lost: u64,
    /// Whether it holds a trace that only `perf inject` can decode.
    pub has_hardware_trace: bool,
}

/// A mapping that has just been made, of a file that has no tally yet.
pub(super) struct Candidate<'a> {
    pub file: &'a MappedFile,
    /// The mapped part of the file.
    pub offsets: Range<u64>,
    /// Whether the recording may yet give the file a build id.
    pub build_id_may_follow: bool,
}

/// Says which files to tally.
pub(super) type Wanted<'a> = &'a dyn Fn(Candidate<'_>) -> bool;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Damaged(String),
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::Damaged(cause)
    }
}

impl From<&str> for Failure {
    fn from(cause: &str) -> Self {
        Self::Damaged(cause.into())
    }
}

/// Reads a recording from just after its [`MAGIC`]. `input` need not be able to seek.
pub(super) fn read(input: impl Read + Seek, wanted: Wanted<'_>) -> Result<Recording, Failure> {
    let mut timeline = timeline::Timeline::new(wanted);
    file::read(input, &mut timeline)?;
    Ok(timeline.finish())
}

/// The little-endian word at a byte offset.
#[inline]
fn word(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}
