//! Runs the scan in parallel and keeps its results in a few large vectors.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::{ReferencedAddresses, Scanner};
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
    ) -> Vec<Record> {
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
            records: Cow::Borrowed(&chunk.records[records.start as usize..records.end as usize]),
            boundaries: Cow::Borrowed(
                &chunk.boundaries[boundaries.start as usize..boundaries.end as usize],
            ),
        }
    }

    pub fn instruction_count(&self, id: FunctionId) -> u64 {
        self.spans[id.index()].instructions.into()
    }
}

fn scan_batch(
    image: &Image<'_>,
    functions: &Functions<'_>,
    scanner: &Scanner,
    marks: &ReferencedAddresses,
    batch: &[&Extent],
    chunk: u32,
) -> (Chunk, Vec<Span>, Vec<Record>) {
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
        for record in &mut records[first_record..] {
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
                None => loose_ends.push(*record),
            }
        }
        spans.push(Span {
            address: extent.address,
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
