//! The ways in which a file can be unfit for analysis.

use std::path::{Path, PathBuf};

/// A file that cannot be analysed, and why.
#[derive(Debug, thiserror::Error)]
#[error("{}: {failure}", path.display())]
pub struct LoadError {
    /// The file at fault.
    pub path: PathBuf,
    /// What is wrong with it.
    pub failure: LoadFailure,
}

/// The cause of a [`LoadError`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadFailure {
    /// The system refused to open or map the file.
    #[error("{0}")]
    Io(#[from] std::io::Error),
    /// The path names a directory.
    #[error("is a directory, not a file")]
    Directory,
    /// The path names a pipe, a socket or a device.
    #[error("is not a regular file")]
    NotRegular,
    /// The file has no bytes.
    #[error("the file is empty")]
    Empty,
    /// The file is text that tells the linker which libraries to use.
    #[error("is a linker script, not an ELF file; analyse the library that it names")]
    LinkerScript,
    /// The file is a static library.
    #[error("is an archive of object files; link it first")]
    Archive,
    /// The file does not begin with the ELF magic number.
    #[error("not an ELF file")]
    NotElf,
    /// The file ends before the named part does.
    #[error("the file is truncated: it ends before its {0}")]
    Truncated(&'static str),
    /// The headers contradict themselves.
    #[error("the file is damaged: {0}")]
    Damaged(String),
    /// The file is a relocatable object.
    #[error("is a relocatable object file; link it first")]
    ObjectFile,
    /// The file is a core dump or of an unknown type.
    #[error("is an ELF file of type {0}, not an executable or a shared object")]
    NotLinked(&'static str),
    /// The file is for another processor.
    #[error("unsupported architecture {0}: only 64-bit little-endian x86-64 and AArch64 are read")]
    Architecture(String),
    /// The file holds symbols and DWARF, but no code.
    #[error("is a debug-only file with no code; analyse the binary and pass this as --debug-file")]
    DebugOnly,
    /// The code is past the stated limit.
    #[error("has more than 2 GiB of code, which is the limit")]
    TooLarge,
    /// A debug file does not belong to the named binary.
    #[error("is the debug file of another build than {}", .0.display())]
    OtherBuild(PathBuf),
}

impl LoadFailure {
    pub(super) fn of(self, path: &Path) -> LoadError {
        LoadError {
            path: path.to_owned(),
            failure: self,
        }
    }
}
