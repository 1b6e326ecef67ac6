//! Why a profile cannot be used.

use crate::bolt::text::SyntaxError;

/// Why a profile cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProfileError {
    /// The input could not be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// A line is not in the format.
    #[error("line {line}: {cause}")]
    Malformed {
        /// Counted from 1.
        line: usize,
        /// What is wrong with it.
        cause: String,
    },
    /// The file is another of the files that go with a profile, or is packed.
    #[error("it is no profile but {0}")]
    OtherFile(&'static str),
    /// A `perf.data` file is damaged or cut short.
    #[error("the recording cannot be read: {0}")]
    Damaged(String),
    /// A recording has no sample in the binary, or is of another build.
    #[error("{cause}{holds}")]
    NotRecorded {
        /// What is amiss, and what to do if that is known.
        cause: String,
        /// Lines that list the files which the recording has samples in.
        holds: String,
    },
    /// The binary is llvm-bolt's output, which llvm-bolt takes no profile for.
    #[error(
        "{0} is llvm-bolt's output, and llvm-bolt needs a profile of its input: give the binary from before llvm-bolt in its place, and add `--optimised {0}`"
    )]
    AlreadyOptimised(String),
    /// The optimised binary was not made from the other one.
    #[error("{0}")]
    Unrelated(String),
    /// Nothing in the binary has a count.
    #[error("the profile has no counts")]
    Empty,
    /// The profile was taken from another binary, or from another build of this one.
    #[error(
        "the profile does not belong to {binary}: {misfits} of {records} records do not fit its code, the heaviest in `{example}`"
    )]
    Foreign {
        /// The path of the binary.
        binary: String,
        /// How many records name no function, branch or edge of it.
        misfits: usize,
        /// How many records there are.
        records: usize,
        /// The function of the misfit with the highest count.
        example: String,
    },
}

impl From<SyntaxError> for ProfileError {
    fn from(SyntaxError { line, cause }: SyntaxError) -> Self {
        Self::Malformed { line, cause }
    }
}
