//! Reads profiles of every kind, and lays their counts on a binary's graphs.
//!
//! Reading is four steps. `bolt` and [`perf`] *parse* a file. [`translate`] turns its names, block
//! numbers or mappings into addresses. [`attribute`] lays those on each family's graph. [`infer`]
//! works out what was not recorded.

mod attribute;
mod counts;
mod error;
mod graph;
pub mod hashing;
mod infer;
mod merge;
mod optimised;
mod perf;
mod reader;
pub mod splitting;
pub mod stale;
mod summary;
mod translate;
mod write;

use std::io::Cursor;

use crate::analysis::context::{BinaryContext, Function};
pub(crate) use crate::bolt::text::{lines, without_byte_order_mark};
use counts::Families;
pub use counts::FamilyCounts;
pub(crate) use counts::merge;
pub use error::ProfileError;
pub(crate) use graph::{counted_edges, entry_blocks};
pub(crate) use optimised::refuse_optimised;
pub use reader::ProfileReader;
pub use summary::{Dropped, Format, SourceSummary};

/// Limits on [`Profile::unseen_share`]. Below the first, the benchmark's gain from a timer levels off.
/// The second is a guess: its stacks leave 0.3% at most, and keep all of the gain.
const MAX_UNSEEN_SAMPLES: f64 = 0.12;
const MAX_UNSEEN_RUNS: f64 = 0.01;
/// Fewer say too little of what they missed.
const MIN_SAMPLES: u64 = 1000;

/// The counts of a profile, on the graphs of the binary that it was taken from.
#[derive(Debug)]
pub struct Profile {
    families: Families,
    kind: ProfileKind,
    sources: Vec<SourceSummary>,
    unseen_share: Option<f64>,
    untranslated_share: Option<f64>,
}

/// What a profile's counts rest on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ProfileKind {
    /// Counts of branches in fdata or YAML, which do not say whether they are exact or sampled.
    Branches,
    /// A recording with branch stacks. Counts are true only in proportion to one another.
    BranchStacks,
    /// Samples of addresses alone, as a timer gives. All counts are inferred, on a scale of their own.
    Samples,
    /// Profiles of several kinds, merged.
    Mixed,
}

impl Profile {
    /// Reads one profile of `context`'s binary: `perf.data`, fdata, YAML or pre-aggregated text.
    ///
    /// Edges that samples or BOLT's instrumentation leave out are inferred. [`ProfileReader`]
    /// streams, merges, and reads recordings of BOLT's output.
    pub fn read(bytes: &[u8], context: &BinaryContext<'_>) -> Result<Self, ProfileError> {
        let mut reader = ProfileReader::new(context);
        reader.add(Cursor::new(bytes), None)?;
        reader.finish()
    }

    /// What the counts rest on.
    pub fn kind(&self) -> ProfileKind {
        self.kind
    }

    /// How many samples in this binary stand behind the counts, if they are known to be sampled.
    pub fn samples(&self) -> Option<u64> {
        let mut used = self.sources.iter().map(|source| source.used_samples);
        used.try_fold(0u64, |sum, used| Some(sum.saturating_add(used?)))
    }

    /// What was made of each file, in the order in which they were added.
    pub fn sources(&self) -> &[SourceSummary] {
        &self.sources
    }

    /// For a sampled profile, an estimate of how much of the execution is on paths that no sample
    /// shows: the share of the observations that were made only once.
    pub fn unseen_share(&self) -> Option<f64> {
        self.unseen_share
    }

    /// For a sampled profile, whether more samples would add little.
    pub fn has_enough_samples(&self) -> Option<bool> {
        let limit = if self.kind == ProfileKind::Samples {
            MAX_UNSEEN_SAMPLES
        } else {
            MAX_UNSEEN_RUNS
        };
        let are_many = self.samples().is_none_or(|samples| samples >= MIN_SAMPLES);
        self.unseen_share.map(|share| are_many && share <= limit)
    }

    /// For a recording of BOLT's output, the share of its counts that have no place in the input.
    pub fn untranslated_share(&self) -> Option<f64> {
        self.untranslated_share
    }

    /// How many families have counts.
    pub fn families(&self) -> usize {
        self.families.len()
    }

    /// The counts of the family that `function` is in, if any of it ran.
    pub fn counts(&self, function: Function<'_>) -> Option<&FamilyCounts> {
        self.families.get(&function.leader().id())
    }
}
