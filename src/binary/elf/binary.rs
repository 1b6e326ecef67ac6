//! A binary's bytes, with those of its separate debug file.

use std::fmt;
use std::fs::File;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use memmap2::{Mmap, UncheckedAdvice};

use super::headers::{Headers, bare_sections};
use super::{LoadError, LoadFailure, Section, debug_file};

/// Where to take symbols and DWARF from when they were moved out of the binary.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub enum DebugFile {
    /// Look by build id and `.gnu_debuglink`, as debuggers do.
    #[default]
    Search,
    /// Use this file, which must be of the same build.
    At(PathBuf),
    /// Use the binary alone.
    Ignore,
}

/// An ELF file, mapped read-only. A [`BinaryContext`](crate::BinaryContext) borrows from it.
pub struct Binary {
    pub(super) file: Contents,
    pub(super) debug: Option<Contents>,
    /// `.gnu_debugdata`, once it has been unpacked.
    pub(super) embedded: OnceLock<Option<Result<Vec<u8>, String>>>,
}

impl Binary {
    /// Maps the file at `path`, and its separate debug file if one is installed.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        Self::open_with(path, &DebugFile::Search)
    }

    /// Maps the file at `path`, and the debug file that `debug` selects.
    pub fn open_with(path: impl AsRef<Path>, debug: &DebugFile) -> Result<Self, LoadError> {
        let file = Contents::map(path.as_ref())?;
        let headers = file.headers()?;
        let debug = match debug {
            DebugFile::Search => debug_file::search(&file.path, &headers),
            DebugFile::At(path) => Some(debug_file::open(path, &file.path, &headers)?),
            DebugFile::Ignore => None,
        };
        let embedded = OnceLock::new();
        Ok(Self {
            file,
            debug,
            embedded,
        })
    }

    /// Wraps a file that is already in memory; `name` stands for it in messages.
    pub fn from_bytes(name: impl Into<PathBuf>, bytes: Vec<u8>) -> Self {
        Self {
            file: Contents {
                path: name.into(),
                bytes: Bytes::Owned(bytes),
            },
            debug: None,
            embedded: OnceLock::new(),
        }
    }

    /// The path that the binary was opened by.
    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.file.bytes
    }

    /// The path of the separate debug file in use.
    pub fn debug_path(&self) -> Option<&Path> {
        self.debug.as_ref().map(|debug| debug.path.as_path())
    }
}

impl fmt::Debug for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Binary").field(&self.path()).finish()
    }
}

/// Maps an ELF file that need not be linked, such as a `.dwo`, and hands `read` its sections.
pub(crate) fn with_sections<T>(
    path: &Path,
    read: impl FnOnce(&[Section<'_>]) -> T,
) -> Result<T, LoadError> {
    let file = Contents::map(path)?;
    Ok(read(
        &bare_sections(&file.bytes).map_err(|failure| failure.of(path))?,
    ))
}

pub(super) struct Contents {
    pub path: PathBuf,
    pub bytes: Bytes,
}

pub(super) enum Bytes {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(mapping) => mapping,
            Self::Owned(bytes) => bytes,
        }
    }
}

impl Bytes {
    /// Gives back the memory of a section that has been copied. It can still be read.
    pub fn release(&self, section: &Section<'_>) {
        if let Self::Mapped(mapping) = self
            && mapping.as_ptr_range().contains(&section.bytes.as_ptr())
        {
            let (offset, size) = (
                section.bytes.as_ptr().addr() - mapping.as_ptr().addr(),
                section.bytes.len(),
            );
            // SAFETY: the pages of a file that is only read come back with the same bytes.
            _ = unsafe { mapping.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, size) };
        }
    }
}

impl Contents {
    pub fn map(path: &Path) -> Result<Self, LoadError> {
        let map = || {
            // Checked before opening, which would block on a pipe.
            match path.metadata()? {
                metadata if metadata.is_dir() => return Err(LoadFailure::Directory),
                metadata if !metadata.is_file() => return Err(LoadFailure::NotRegular),
                metadata if metadata.len() == 0 => return Err(LoadFailure::Empty),
                _ => {}
            }
            // SAFETY: the mapping is only read. As with any linker, the file must not be
            // rewritten in place meanwhile.
            Ok(unsafe { Mmap::map(&File::open(path)?) }?)
        };
        let bytes = Bytes::Mapped(map().map_err(|failure| failure.of(path))?);
        Ok(Self {
            path: path.to_owned(),
            bytes,
        })
    }

    pub fn headers(&self) -> Result<Headers<'_>, LoadError> {
        Headers::parse(&self.bytes).map_err(|failure| failure.of(&self.path))
    }
}
