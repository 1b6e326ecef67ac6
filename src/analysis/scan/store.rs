//! Runs the scan in parallel and keeps its results in a few large vectors.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::gaps::LooseEnd;
use super::{ReferencedAddresses, Scanner, retpolines};
use crate::analysis::functions::{Extent, FunctionId, Functions};
use crate::arch::{InstructionKind, Record, Sweep};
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
struct Chunk {
    records: Vec<Record>,
    boundaries: Vec<u64>,
}

/// Where one function's results are.
struct Span {
    address: u64,
    size: u32,
    holds_retpoline: bool,
    chunk: u32,
    records: Range<u32>,
    boundaries: Range<u32>,
    instructions: u32,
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
        marks: &ReferencedAddresses,
    ) -> Vec<LooseEnd> {
        let is_current = |span: &Span| {
            functions
                .starting_at(span.address)
                .is_some_and(|id| functions[id].size == span.size)
        };
        self.spans.retain(is_current);
        let mut done = self.spans.iter().peekable();
        let pending: Vec<&Extent> = functions
            .extents()
            .iter()
            .filter(|extent| {
                done.next_if(|span| span.address == extent.address)
                    .is_none()
            })
            .collect();
        let mut bytes = 0;
        let batches: Vec<_> = (pending.split_inclusive(|extent| {
            bytes = if bytes >= CHUNK_BYTES { 0 } else { bytes } + extent.size as usize;
            bytes >= CHUNK_BYTES
        }))
        .collect();
        let first = self.chunks.len();
        let scan = |(index, batch): (usize, &&[&Extent])| {
            scan_batch(
                image,
                functions,
                scanner,
                marks,
                batch,
                (first + index) as u32,
            )
        };
        let results: Vec<_> = batches
            .par_iter()
            .enumerate()
            .with_max_len(1)
            .map(scan)
            .collect();
        let mut loose_ends = Vec::new();
        self.spans.reserve(pending.len());
        for (chunk, spans, loose) in results {
            self.chunks.push(chunk);
            self.spans.extend(spans);
            loose_ends.extend(loose);
        }
        self.spans.sort_by_key(|span| span.address);
        loose_ends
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

/// Whether control can pass the function's last byte, into bytes that are no padding.
fn runs_on(image: &Image<'_>, scanner: &Scanner, extent: &Extent, records: &[Record]) -> bool {
    let last = records
        .iter()
        .rfind(|it| it.kind.ends_block() || it.kind.is_call());
    let tail = extent.address + last.map_or(0, |last| u64::from(last.end()))..extent.end();
    let is_entered = || match last {
        // One byte after a call is a trap.
        Some(last) if last.kind.is_call() => tail.end - tail.start > 1,
        Some(last) if !last.kind.falls_through() => {
            last.kind != InstructionKind::Data
                && !tail.is_empty()
                && records
                    .iter()
                    .any(|it| it.kind.ends_block() && tail.contains(&it.target))
        }
        _ => true,
    };
    let padding = |address, size| scanner.decoder.padding(image.bytes(address, size)) as u64;
    is_entered()
        && padding(tail.end, 16) == 0
        && (tail.is_empty() || padding(tail.start, tail.end - tail.start) < tail.end - tail.start)
}

fn scan_batch(
    image: &Image<'_>,
    functions: &Functions<'_>,
    scanner: &Scanner,
    marks: &ReferencedAddresses,
    batch: &[&Extent],
    chunk: u32,
) -> (Chunk, Vec<Span>, Vec<LooseEnd>) {
    let words: usize = batch
        .iter()
        .map(|extent| bits::words_for(extent.size as usize))
        .sum();
    // Typical code has four records per word of boundaries.
    let (mut records, mut boundaries) = (Vec::with_capacity(6 * words), vec![0; words]);
    let (mut spans, mut loose_ends, mut data_references) =
        (Vec::with_capacity(batch.len()), Vec::new(), Vec::new());
    let mut word = 0;
    for extent in batch {
        let (first_record, own_words) = (
            records.len(),
            word..word + bits::words_for(extent.size as usize),
        );
        word = own_words.end;
        let own = &mut boundaries[own_words.clone()];
        let mut sweep = Sweep {
            base: extent.address,
            boundaries: own,
            records: &mut records,
            data_references: &mut data_references,
        };
        scanner.scan(
            image,
            functions,
            extent.address..extent.end(),
            &[],
            &mut sweep,
        );
        let mut instructions = own.iter().map(|word| word.count_ones()).sum();
        let mut holds_retpoline = false;
        for record in &mut records[first_record..] {
            if retpolines::is_short_call(extent.address, record) {
                holds_retpoline |= retpolines::stands_for(image, record).is_some();
            }
            instructions -= u32::from(record.kind == InstructionKind::Data);
            if !(scanner.ranges.code.contains(&record.target) & !extent.contains(record.target)) {
                continue;
            }
            let is_next_door =
                record.target == extent.end() && record.kind != InstructionKind::Call;
            match functions.starting_at(record.target) {
                Some(id) => {
                    record.is_plain_call = (record.kind == InstructionKind::Call)
                        & !functions[id].declared_kind.is_fragment()
                }
                None if is_next_door || functions.containing(record.target).is_some() => {}
                None => loose_ends.push(LooseEnd {
                    site: extent.address + u64::from(record.offset),
                    target: record.target,
                    kind: Some(record.kind),
                }),
            }
        }
        if extent.is_sized_by_fde() && runs_on(image, scanner, extent, &records[first_record..]) {
            loose_ends.push(LooseEnd {
                site: extent.address,
                target: extent.end(),
                kind: None,
            });
        }
        spans.push(Span {
            address: extent.address,
            size: extent.size,
            holds_retpoline,
            chunk,
            records: first_record as u32..records.len() as u32,
            boundaries: own_words.start as u32..own_words.end as u32,
            instructions,
        });
    }
    marks.add(data_references.into_iter());
    (
        Chunk {
            records,
            boundaries,
        },
        spans,
        loose_ends,
    )
}
