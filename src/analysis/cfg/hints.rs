//! What a family's graph needs beyond the scan's records.

use crate::analysis::fragments::LinkKind;

/// How the number of a table's entries is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TableBound {
    /// From a guard, a mask or the width of the index.
    Proved,
    /// From where the next data begins, or from the first entry that is no target.
    Guessed,
}

impl TableBound {
    /// The name used in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Proved => "proved",
            Self::Guessed => "guessed",
        }
    }
}

/// A table of branch targets.
#[derive(Debug, Clone)]
pub struct JumpTable {
    /// The address of the first entry.
    pub address: u64,
    /// The size of an entry in bytes.
    pub entry_size: u8,
    /// How the number of entries is known.
    pub bound: TableBound,
    /// The addresses of the jumps that use it.
    pub jumps: Vec<u64>,
    /// One address per entry.
    pub targets: Vec<u64>,
}

/// One address that refers to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reference {
    /// The instruction; for a pad, the start of the call-site range.
    pub site: u64,
    pub target: u64,
    pub kind: LinkKind,
}

#[derive(Debug, Default)]
pub(crate) struct ResolvedTargets {
    /// The jumps of each are in the order in which they were solved.
    pub tables: Vec<JumpTable>,
    /// Indirect jumps that can only go to one place, with that place; in address order.
    pub fixed_jumps: Vec<(u64, u64)>,
    /// Where decoding must start afresh, past inline data; in the order of the targets.
    pub sync_points: Vec<Reference>,
    /// Live transfers from other families into the middle of a member.
    pub entries: Vec<Reference>,
}
