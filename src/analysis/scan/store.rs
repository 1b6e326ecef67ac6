//! Runs the scan in parallel and keeps its results in a few large vectors.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::AtomicBool;

use rayon::prelude::*;

use super::gaps::LooseEnd;
use super::pass::Pass;
use super::{ReferencedAddresses, Scanner, retpolines};
use crate::analysis::functions::{FunctionId, Functions};
use crate::arch::Record;
use crate::binary::elf::Image;
use crate::support::bits;

/// The bytes of code in one unit of parallel work.
const CHUNK_BYTES: usize = 256 * 1024;

/// What the scan found in one function.
pub(crate) struct Scan<'s> {
    /// In address order.
    pub records: Cow<'s, [Record]>,
    /// One bit per byte, set where an instruction or a run of data starts.
    pub boundaries: Cow<'s, [u64]>,
}

impl Scan<'_> {
    #[inline]
    pub fn is_boundary(&self, offset: u64) -> bool {
        bits::get(&self.boundaries, offset as usize)
    }
}

#[derive(Default)]
pub(super) struct Chunk {
    pub records: Vec<Record>,
    pub boundaries: Vec<u64>,
}

/// Where one function's results are.
#[derive(Default)]
pub(super) struct Span {
    pub address: u64,
    pub size: u32,
    pub holds_retpoline: bool,
    /// Whether a function other than an old copy or a thunk has a plain call to it.
    pub is_called: bool,
    pub chunk: u32,
    pub records: Range<u32>,
    pub boundaries: Range<u32>,
    pub instructions: u32,
}

#[derive(Default)]
pub(super) struct Scans {
    chunks: Vec<Chunk>,
    /// By function id.
    spans: Vec<Span>,
}

impl Scans {
    /// Scans the functions that have no results yet. Gives their references to code in no function.
    pub fn complete(
        &mut self,
        image: &Image<'_>,
        functions: &Functions<'_>,
        scanner: &Scanner,
        referenced: &mut ReferencedAddresses,
    ) -> Vec<LooseEnd> {
        let is_called: Vec<AtomicBool> = functions.ids().map(|_| AtomicBool::new(false)).collect();
        // Those that have results keep their order, so they move up in place.
        let mut done = self.spans.len();
        self.spans.reserve(if done == 0 {
            functions.len() * 9 / 8
        } else {
            0
        });
        self.spans.resize_with(functions.len(), Span::default);
        let mut pending = Vec::new();
        for id in (0..functions.len()).rev().map(FunctionId::new) {
            if done > 0 && self.spans[done - 1].address == functions[id].address {
                done -= 1;
                self.spans.swap(done, id.index());
            }
            // A function is new, or has grown.
            pending.extend((self.spans[id.index()].size != functions[id].size).then_some(id));
        }
        pending.reverse();
        let mut bytes = 0;
        let batches: Vec<_> = (pending.split_inclusive(|&id| {
            bytes = if bytes >= CHUNK_BYTES { 0 } else { bytes } + functions[id].size as usize;
            bytes >= CHUNK_BYTES
        }))
        .collect();
        let pass = Pass {
            image,
            functions,
            scanner,
            referenced: referenced.into(),
            is_called: &is_called,
        };
        let results: Vec<_> = batches
            .par_iter()
            .with_max_len(1)
            .map(|batch| pass.scan(batch))
            .collect();
        let mut loose_ends = Vec::new();
        for (batch, (chunk, spans, loose)) in batches.into_iter().zip(results) {
            for (id, span) in batch.iter().zip(spans) {
                let slot = &mut self.spans[id.index()];
                *slot = Span {
                    chunk: self.chunks.len() as u32,
                    is_called: slot.is_called,
                    ..span
                };
            }
            self.chunks.push(chunk);
            loose_ends.extend(loose);
        }
        for (span, is_called) in self.spans.iter_mut().zip(is_called) {
            span.is_called |= is_called.into_inner();
        }
        loose_ends
    }

    pub fn is_called(&self, id: FunctionId) -> bool {
        self.spans[id.index()].is_called
    }

    #[inline]
    pub fn of(&self, id: FunctionId) -> Scan<'_> {
        let Span {
            chunk,
            records,
            boundaries,
            ..
        } = &self.spans[id.index()];
        let chunk = &self.chunks[*chunk as usize];
        Scan {
            records: Cow::Borrowed(&chunk.records[widen(records)]),
            boundaries: Cow::Borrowed(&chunk.boundaries[widen(boundaries)]),
        }
    }

    /// Looking behind every call costs a cache miss each, so it waits until a retpoline is seen.
    pub fn see_through_retpolines(&mut self, image: &Image<'_>) {
        if !self.spans.iter().any(|span| span.holds_retpoline) {
            return;
        }
        for span in &self.spans {
            let chunk = &mut self.chunks[span.chunk as usize];
            let boundaries = &chunk.boundaries[widen(&span.boundaries)];
            retpolines::see_through(
                image,
                span.address,
                boundaries,
                &mut chunk.records[widen(&span.records)],
            );
        }
    }

    pub fn holds_retpoline(&self, id: FunctionId) -> bool {
        self.spans[id.index()].holds_retpoline
    }

    pub fn instruction_count(&self, id: FunctionId) -> u64 {
        self.spans[id.index()].instructions.into()
    }
}

fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
