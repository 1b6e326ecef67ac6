//! What a family's graph needs beyond the scan's records.

use super::JumpTable;
use crate::analysis::fragments::LinkKind;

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
