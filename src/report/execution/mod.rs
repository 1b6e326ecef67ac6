//! What a profile adds to the reports: counts, and how well the program was split.

pub(super) mod json;
pub(super) mod text;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::analysis::cfg::{BlockId, Cfg, Edge, EdgeKind};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::profile::splitting::Splitting;
use crate::profile::{FamilyCounts, Profile, ProfileKind};
use crate::support::sorted::run_of;
use crate::symbols::names::FunctionKind;

/// A profile with its sums, which is what every report of counts needs.
pub(crate) struct Execution {
    profile: Profile,
    pub splitting: Splitting,
}

impl Execution {
    pub fn new(context: &BinaryContext<'_>, profile: Profile) -> Self {
        let splitting = Splitting::of(context, &profile);
        Self { profile, splitting }
    }

    /// Those of the family that `id` is in. One that never ran has none.
    pub fn counts(&self, context: &BinaryContext<'_>, id: FunctionId) -> Counts<'_> {
        Counts(self.profile.counts(context.function(id)))
    }

    /// What a reader must know of the counts.
    pub fn caveat(&self) -> Option<&'static str> {
        match self.profile.kind() {
            ProfileKind::Branches => None,
            ProfileKind::Samples => Some(
                "counts are inferred from samples, so only their ratios hold, and rare code looks idle",
            ),
            _ => Some("counts are sampled, so only their ratios hold, and rare code looks idle"),
        }
    }

    fn shares(&self, context: &BinaryContext<'_>) -> Shares {
        let of = |kind| self.splitting.share_of_kind(kind);
        let parts = self.splitting.parts.iter();
        let unsplit = parts.filter(|it| {
            it.kind == FunctionKind::Main && context.function(it.function).family().nth(1).is_none()
        });
        Shares {
            main: of(FunctionKind::Main),
            warm: of(FunctionKind::Warm),
            cold: of(FunctionKind::Cold),
            part: of(FunctionKind::Part),
            original: of(FunctionKind::Original),
            plt: of(FunctionKind::Plt),
            unsplit: unsplit.fold(0.0, |sum, part| sum + part.share),
        }
    }
}

/// The counts of one family, or zeros.
#[derive(Clone, Copy)]
pub(crate) struct Counts<'p>(Option<&'p FamilyCounts>);

impl<'p> Counts<'p> {
    pub fn block(self, id: BlockId) -> u64 {
        self.0.map_or(0, |counts| counts.blocks[id.index()])
    }

    /// On the scale of `Splitting::total`.
    pub fn execution(self, cfg: &Cfg<'_>, id: BlockId) -> f64 {
        self.0.map_or(0.0, |counts| counts.execution(cfg, id))
    }

    /// `None` for the edges of exceptions and calls, which no profile counts.
    pub fn edge(self, from: BlockId, edge: Edge) -> Option<u64> {
        let is_counted = !matches!(edge.kind, EdgeKind::Pad | EdgeKind::LocalCall);
        is_counted.then(|| self.0.map_or(0, |counts| counts.edge(from, edge.to)))
    }

    /// The edges that were taken from a block.
    pub fn edges_from(self, from: BlockId) -> impl Iterator<Item = (BlockId, u64)> {
        let edges = self.0.map_or(&[][..], |counts| &counts.edges);
        let edges = run_of(edges, |edge| edge.0, from);
        edges.iter().map(|&(_, to, count)| (to, count))
    }

    /// How often each block was reached from one of `sources`.
    pub fn arrivals_from(self, sources: &[BlockId]) -> FxHashMap<BlockId, u64> {
        let mut arrivals = FxHashMap::<BlockId, u64>::default();
        for (to, count) in sources.iter().flat_map(|&from| self.edges_from(from)) {
            let sum = arrivals.entry(to).or_default();
            *sum = sum.saturating_add(count);
        }
        arrivals
    }

    /// Where the call or tail call at `site` went, if that is known, and how often.
    pub fn calls_at(self, site: u64) -> impl Iterator<Item = (Option<u64>, u64)> {
        let calls = self.0.map_or(&[][..], |counts| &counts.calls);
        let calls = run_of(calls, |call| call.0, site);
        calls.iter().map(|&(_, to, count)| (to, count))
    }
}

/// Saturating, as a profile may hold any count.
pub(crate) fn total(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

#[derive(Serialize)]
struct Shares {
    main: f64,
    warm: f64,
    cold: f64,
    part: f64,
    original: f64,
    plt: f64,
    /// Part of `main`.
    unsplit: f64,
}
