//! What a comparison reports.

use crate::analysis::checks::Severity;
use crate::analysis::functions::FunctionId;
use crate::support::codes::codes;

/// What is known of one family. The later ones are worse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// It does the same in both files.
    Proved,
    /// It may do the same, but that could not be shown.
    Unproved,
    /// A difference was found that no change of layout explains.
    Differs,
}

impl Verdict {
    /// The name used in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Proved => "proved",
            Self::Unproved => "unproved",
            Self::Differs => "differs",
        }
    }
}

codes! {
    /// What it makes of the family that it is about.
    fn verdict -> Verdict;

    /// Two instructions that run in the same state are not the same.
    InstructionDiffers = "instruction-differs", Differs;
    /// An operand, a call or a pointer leads to something else.
    TargetDiffers = "target-differs", Differs;
    /// An exception that passes through a call is handled otherwise.
    HandlerDiffers = "handler-differs", Differs;
    /// The unwinder would find other rules for an instruction, or none.
    UnwindDiffers = "unwind-differs", Differs;
    /// Bytes of data changed that are no pointer to code.
    DataDiffers = "data-differs", Differs;
    /// The loader is told something else: a relocation, an export, a tag or a segment.
    LoadingDiffers = "loading-differs", Differs;
    /// Code was rewritten by an option that does more than lay it out.
    UnprovedRewrite = "unproved-rewrite", Unproved;
    /// A family with a jump that is not understood has a new layout.
    UnprovedJump = "unproved-jump", Unproved;
    /// Code cannot be followed: it is unknown, or runs past its function's end.
    UnprovedCode = "unproved-code", Unproved;
    /// A function has two addresses, or what may be a pointer to it was not updated.
    UnprovedAddress = "unproved-address", Unproved;
    /// Tables that describe the code cannot be read, or were not updated.
    UnprovedMetadata = "unproved-metadata", Unproved;
    /// Families have no symbol in the optimised file, and no proved code leads to them.
    UnprovedUnreached = "unproved-unreached", Unproved;
    /// An exception that would have ended the program now goes on to the caller.
    LostTerminate = "lost-terminate", Proved;
    /// A backtrace can be wrong, where no exception is affected.
    ImpreciseUnwind = "imprecise-unwind", Proved;
    /// Old code takes the old address of a function, and no comparison with it was found.
    SplitAddress = "split-address", Proved;
    /// An indirect jump faults if indirect branch tracking is enforced.
    LostNotrack = "lost-notrack", Proved;
}

impl Code {
    /// How serious its findings are: whatever is not proved is an error.
    pub fn severity(self) -> Severity {
        match self.verdict() {
            Verdict::Proved => Severity::Warning,
            _ => Severity::Error,
        }
    }
}

/// One side of a finding.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Place {
    /// An address in that file.
    pub address: u64,
    /// What is there: an instruction, a rule or a value. Safe to print.
    pub text: String,
}

/// One thing that differs, or that could not be proved.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub code: Code,
    /// The function of the original that it counts against; none for data and the loader's tables.
    pub function: Option<FunctionId>,
    /// What is wrong, as a phrase.
    pub cause: String,
    /// The place in the original.
    pub original: Place,
    /// The place in the optimised file.
    pub optimised: Place,
    /// Further evidence.
    pub notes: Vec<String>,
}

/// An address in the original, and one in the optimised file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Pair {
    pub original: u64,
    pub optimised: u64,
}

impl Pair {
    pub fn new(original: u64, optimised: u64) -> Self {
        Self {
            original,
            optimised,
        }
    }

    pub fn same(address: u64) -> Self {
        Self::new(address, address)
    }

    pub fn is_same(self) -> bool {
        self.original == self.optimised
    }

    pub fn plus(self, offset: u64) -> Self {
        self.sum(Self::same(offset))
    }

    pub fn sum(self, other: Self) -> Self {
        Self::new(
            self.original.wrapping_add(other.original),
            self.optimised.wrapping_add(other.optimised),
        )
    }

    pub fn as_hex(self) -> [String; 2] {
        [self.original, self.optimised].map(|value| format!("{value:#x}"))
    }
}

impl Finding {
    pub(super) fn new(
        code: Code,
        at: Pair,
        cause: impl Into<String>,
        texts: [impl Into<String>; 2],
    ) -> Self {
        let [original, optimised] = texts.map(Into::into);
        let place = |address, text| Place { address, text };
        Self {
            code,
            function: None,
            cause: cause.into(),
            original: place(at.original, original),
            optimised: place(at.optimised, optimised),
            notes: Vec::new(),
        }
    }
}
