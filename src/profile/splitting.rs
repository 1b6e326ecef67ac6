//! How well a program was split: where its profile says that execution lies.
//!
//! ```
//! use boltlite::profile::{Profile, splitting::Splitting};
//! use boltlite::{Binary, BinaryContext, FunctionKind};
//!
//! let binary = Binary::open("inputs/three-way-split/bin")?;
//! let context = BinaryContext::analyze(&binary)?;
//! let profile = Profile::read(b"no_lbr\n1 route.cold/1 0 25\n", &context)?;
//! let splitting = Splitting::of(&context, &profile);
//! assert!(splitting.share_of_kind(FunctionKind::Cold) > 0.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;

use super::{FamilyCounts, Profile};
use crate::analysis::cfg::{BlockId, Cfg, EdgeKind};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::symbols::names::FunctionKind;

/// LLVM, too, calls the blocks hot that make up this share of execution.
const HOT_SHARE: f64 = 0.99;
const PAGE: u64 = 4 << 10;
const HUGE_PAGE: u64 = 2 << 20;

/// A profile, summed by function and fragment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Splitting {
    /// Every function and fragment that ran, in address order. With a timer's profile, those
    /// that have samples.
    pub parts: Vec<PartUsage>,
    /// The transfers from one fragment of a family to another, the heaviest first.
    pub crossings: Vec<Crossing>,
    /// The memory under all the blocks that ran.
    pub executed: Footprint,
    /// The memory under the busiest blocks, which make up 99% of execution.
    pub hot: Footprint,
    /// The sum of [`FamilyCounts::execution`] over all blocks.
    pub total: f64,
}

/// What a profile says of one function or fragment.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct PartUsage {
    /// The function or fragment.
    pub function: FunctionId,
    /// What it is to its family.
    pub kind: FunctionKind,
    /// Its share of the program's execution, from 0 to 1.
    pub share: f64,
    /// How often a call, an exception or a jump from another fragment entered it.
    pub entries: u64,
    /// The bytes of its blocks that ran.
    pub executed_bytes: u64,
    /// The bytes of those that did not. Padding counts as neither.
    pub idle_bytes: u64,
}

/// A branch, jump or call from one fragment to another of its family.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Crossing {
    /// The address of the instruction.
    pub from: u64,
    /// Where it led.
    pub to: u64,
    /// How it got there.
    pub kind: EdgeKind,
    /// How often.
    pub count: u64,
}

/// The memory that some blocks touch.
#[derive(Debug, Clone, Copy, serde::Serialize)]
#[non_exhaustive]
pub struct Footprint {
    /// Their size.
    pub bytes: u64,
    /// The pages of 4 KiB that hold them.
    pub pages: u64,
    /// How many would, if the blocks lay side by side.
    pub packed_pages: u64,
    /// The pages of 2 MiB that hold them.
    pub huge_pages: u64,
}

impl Splitting {
    /// Sums `profile`, which must have been read for `context`.
    pub fn of(context: &BinaryContext<'_>, profile: &Profile) -> Self {
        let leaders = context.functions().filter(|it| it.leader().id() == it.id());
        let counted = Vec::from_iter(leaders.filter_map(|it| Some((it.id(), profile.counts(it)?))));
        let families: Vec<Sums> = counted
            .par_iter()
            .map_init(Cfg::default, |cfg, &(leader, counts)| {
                context.rebuild_cfg(cfg, leader);
                Sums::of(context, cfg, counts)
            })
            .collect();
        let mut all = Sums::default();
        for family in families {
            all.parts.extend(family.parts);
            all.crossings.extend(family.crossings);
            all.blocks.extend(family.blocks);
        }
        let total: f64 = all.parts.iter().map(|part| part.share).sum();
        for part in &mut all.parts {
            part.share /= total.max(f64::MIN_POSITIVE);
        }
        all.parts.sort_unstable_by_key(|part| part.function);
        all.crossings
            .sort_unstable_by_key(|it| (Reverse(it.count), it.from, it.to));
        all.blocks
            .par_sort_by(|a, b| b.density().total_cmp(&a.density()));
        let mut covered = 0.0;
        let hot = all.blocks.iter().take_while(|block| {
            let is_needed = covered < HOT_SHARE * total;
            covered += block.execution;
            is_needed
        });
        Self {
            hot: Footprint::of(hot),
            executed: Footprint::of(all.blocks.iter()),
            total,
            parts: all.parts,
            crossings: all.crossings,
        }
    }

    /// `None` if the function or fragment never ran.
    pub fn part(&self, function: FunctionId) -> Option<&PartUsage> {
        let position = self.parts.binary_search_by_key(&function, |it| it.function);
        Some(&self.parts[position.ok()?])
    }

    /// The share of execution in one function or fragment, from 0 to 1.
    pub fn share_of(&self, function: FunctionId) -> f64 {
        self.part(function).map_or(0.0, |part| part.share)
    }

    /// The share of execution in all the parts of one kind, from 0 to 1.
    pub fn share_of_kind(&self, kind: FunctionKind) -> f64 {
        let parts = self.parts.iter().filter(|part| part.kind == kind);
        parts.fold(0.0, |sum, part| sum + part.share)
    }

    /// The cold fragments that ran, the busiest first.
    pub fn running_cold_fragments(&self) -> Vec<&PartUsage> {
        let cold = self.parts.iter().filter(|it| it.kind == FunctionKind::Cold);
        let mut cold: Vec<_> = cold.collect();
        cold.sort_by(|a, b| b.share.total_cmp(&a.share));
        cold
    }

    /// The parts that ran and are not cold, those with the most idle bytes first.
    pub fn hot_parts(&self) -> Vec<&PartUsage> {
        let hot = self.parts.iter().filter(|it| it.kind != FunctionKind::Cold);
        let mut hot: Vec<_> = hot.collect();
        hot.sort_by_key(|part| Reverse(part.idle_bytes));
        hot
    }
}

impl Footprint {
    fn of<'b>(blocks: impl Iterator<Item = &'b RunBlock>) -> Self {
        let mut spans: Vec<&Range<u64>> = blocks.map(|block| &block.span).collect();
        spans.par_sort_unstable_by_key(|span| span.start);
        let pages = |size: u64| {
            let mut next = 0;
            let fresh = spans.iter().map(|span| {
                let first = (span.start / size).max(next);
                next = span.end.div_ceil(size);
                next - first
            });
            fresh.sum()
        };
        let bytes: u64 = spans.iter().map(|span| span.end - span.start).sum();
        Self {
            bytes,
            pages: pages(PAGE),
            packed_pages: bytes.div_ceil(PAGE),
            huge_pages: pages(HUGE_PAGE),
        }
    }
}

struct RunBlock {
    span: Range<u64>,
    execution: f64,
}

impl RunBlock {
    fn density(&self) -> f64 {
        self.execution / (self.span.end - self.span.start) as f64
    }
}

/// Until the total is known, a part's `share` is its execution.
#[derive(Default)]
struct Sums {
    parts: Vec<PartUsage>,
    crossings: Vec<Crossing>,
    blocks: Vec<RunBlock>,
}

impl Sums {
    fn of(context: &BinaryContext<'_>, cfg: &Cfg<'_>, counts: &FamilyCounts) -> Self {
        let mut sums = Self::default();
        let mut entered = counts.entered.clone();
        for &(from, to, count) in &counts.edges {
            if count > 0 && cfg[from].function != cfg[to].function {
                entered[to.index()] = entered[to.index()].saturating_add(count);
                let own = cfg.own_edges(from).find(|edge| edge.to == to);
                sums.crossings.push(Crossing {
                    from: cfg.last_instruction(from),
                    to: cfg[to].address,
                    kind: own.map_or(EdgeKind::Table, |edge| edge.kind),
                    count,
                });
            }
        }
        // clang's outlined `.cold.1` is entered by a call.
        let calls = counts.calls.iter().filter_map(|&(from, to, count)| {
            let (to, caller) = (to?, cfg.member_containing(from)?.id);
            let callee = context.function(cfg.member_containing(to)?.id);
            let crosses = count > 0 && callee.id() != caller && callee.kind().is_fragment();
            crosses.then_some(Crossing {
                from,
                to,
                kind: EdgeKind::LocalCall,
                count,
            })
        });
        sums.crossings.extend(calls);
        let blocks: Vec<BlockId> = cfg.block_ids().collect();
        for blocks in blocks.chunk_by(|&a, &b| cfg[a].function == cfg[b].function) {
            let (function, earlier) = (cfg[blocks[0]].function, sums.blocks.len());
            let mut part = PartUsage {
                function,
                kind: context.function(function).kind(),
                share: 0.0,
                entries: 0,
                executed_bytes: 0,
                idle_bytes: 0,
            };
            for &id in blocks {
                let block = &cfg[id];
                part.entries = part.entries.saturating_add(entered[id.index()]);
                let (span, execution) = (block.address..block.end(), counts.execution(cfg, id));
                // Inference may leave a block with a few samples at zero.
                if counts.blocks[id.index()] > 0 || execution > 0.0 {
                    part.share += execution;
                    part.executed_bytes += u64::from(block.size);
                    sums.blocks.push(RunBlock { span, execution });
                } else if !cfg.is_padding(id) {
                    part.idle_bytes += u64::from(block.size);
                }
            }
            // Inference may send counts through a fragment that no sample fell in.
            if part.share > 0.0 {
                sums.parts.push(part);
            } else {
                sums.blocks.truncate(earlier);
            }
        }
        let ran = |address| {
            let member = cfg.member_containing(address).map(|it| it.id);
            let found = sums
                .parts
                .binary_search_by_key(&member, |it| Some(it.function));
            found.is_ok()
        };
        sums.crossings.retain(|it| ran(it.from) && ran(it.to));
        sums
    }
}
