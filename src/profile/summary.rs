//! What was made of each file of a profile.

use serde::Serialize;

use super::ProfileKind;

/// The format of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// What `perf record` writes.
    PerfData,
    /// What `perf2bolt --pa` reads.
    PreAggregated,
    /// BOLT's fdata.
    Fdata,
    /// BOLT's YAML.
    Yaml,
}

/// What was used of one file, and what was not.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SourceSummary {
    /// Its format.
    pub format: Format,
    /// What it records.
    pub kind: ProfileKind,
    /// Whether it was recorded on the optimised binary.
    pub is_of_optimised: bool,
    /// How many of its samples were used, if it says how many it has.
    pub used_samples: Option<u64>,
    /// The other samples.
    pub dropped_samples: Dropped,
    /// The sum of its counts of branches that start or end in the binary.
    pub branches: u64,
    /// Of those, how many the code has no such branch for.
    pub mismatched_branches: u64,
    /// How many straight runs between two branches the code does not allow.
    pub impossible_runs: u64,
    /// How many entries of branch stacks only repeated the one before, as Skylake's do.
    pub repeated_entries: u64,
}

/// Samples that were not used, by cause.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Dropped {
    /// Taken in another program or library.
    pub in_other_files: u64,
    /// Taken in the kernel.
    pub in_kernel: u64,
    /// Taken where the recording shows no mapping.
    pub unmapped: u64,
    /// Of a less telling event than the one that was used, or without the branch stack that the others have.
    pub of_other_events: u64,
    /// In the binary, but in no function.
    pub outside_functions: u64,
    /// In a function, but not at the start of an instruction.
    pub mismatched: u64,
    /// Never written, because perf fell behind.
    pub lost: u64,
}

impl SourceSummary {
    pub(super) fn new(format: Format) -> Self {
        Self {
            format,
            kind: ProfileKind::Branches,
            is_of_optimised: false,
            used_samples: None,
            dropped_samples: Dropped::default(),
            branches: 0,
            mismatched_branches: 0,
            impossible_runs: 0,
            repeated_entries: 0,
        }
    }
}
