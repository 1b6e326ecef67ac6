//! What a check reports.

use crate::analysis::functions::FunctionId;
use crate::support::codes::codes;

/// How serious a finding is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Severity {
    /// Something that the analysis could not work out.
    Note,
    /// The program may run, but a rewriter can break it.
    Warning,
    /// The program's own metadata is wrong.
    Error,
}

impl Severity {
    /// The name used in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

codes! {
    /// How serious its findings are.
    fn severity -> Severity;

    /// A jump, call or address operand reaches a fragment of another family.
    UnrelatedFragmentReference = "unrelated-fragment-reference", Warning;
    /// An entry of a proved table lies outside the family, or unrelated functions share a table.
    JumpTableEscapesFamily = "jump-table-escapes-family", Error;
    /// A landing pad lies in an unrelated function, or in none.
    LandingPadOutsideFamily = "landing-pad-outside-family", Error;
    /// A landing pad is not on an instruction boundary.
    LandingPadNotInstruction = "landing-pad-not-instruction", Error;
    /// A reachable branch lands inside an instruction.
    BranchIntoInstruction = "branch-into-instruction", Warning;
    /// A fragment has no parent by name or by flow.
    OrphanFragment = "orphan-fragment", Warning;
    /// A fragment has several possible parents and no evidence for any.
    AmbiguousParent = "ambiguous-parent", Warning;
    /// Over a tenth of the executable bytes are in no function that was found.
    UnanalyzedCode = "unanalyzed-code", Warning;
    /// Dynamic relocations could not be read.
    UnreadRelocations = "unread-relocations", Warning;
    /// An indirect jump is neither through a known table nor a tail call.
    UnresolvedIndirectJump = "unresolved-indirect-jump", Note;
    /// Reachable bytes are no known instruction.
    UndecodableInstruction = "undecodable-instruction", Note;
    /// An FDE or an exception table could not be read.
    DamagedUnwindData = "damaged-unwind-data", Note;
    /// A function was joined to a fragment that gold folded with its own.
    FoldedFragment = "folded-fragment", Note;
    /// In a stripped file, a branch reaches the first byte of another family's fragment.
    PossibleEmptyFragment = "possible-empty-fragment", Note;
}

/// One reference that a finding is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Site {
    /// The instruction that refers; for a landing pad, the start of its call-site range.
    pub from: u64,
    /// The address that it refers to; the same as `from` where there is none.
    pub to: u64,
}

/// One cause for concern. [`BinaryContext::explain`](crate::BinaryContext::explain) words it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Finding {
    /// The narrowest place that it is about.
    pub address: u64,
    /// Its kind.
    pub code: Code,
    /// The function that it is about.
    pub function: Option<FunctionId>,
    /// The other function involved.
    pub other: Option<FunctionId>,
    /// The references, in address order.
    pub sites: Vec<Site>,
}

/// A finding in words. Names are demangled and safe to print.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Explanation {
    /// A headline that stands alone.
    pub message: String,
    /// The evidence.
    pub notes: Vec<String>,
    /// What to do.
    pub help: String,
}
