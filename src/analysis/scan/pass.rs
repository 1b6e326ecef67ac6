//! Scans a batch of functions, and notes where their references lead.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::gaps::LooseEnd;
use super::store::{Chunk, Span};
use super::{ReferencedAddresses, Scanner, retpolines};
use crate::analysis::functions::{Extent, FunctionId, Functions};
use crate::arch::{InstructionKind, Record, Sweep};
use crate::binary::elf::Image;

/// What all batches share.
pub(super) struct Pass<'p, 'a> {
    pub image: &'p Image<'a>,
    pub functions: &'p Functions<'a>,
    pub scanner: &'p Scanner,
    pub referenced: Mutex<&'p mut ReferencedAddresses>,
    pub is_called: &'p [AtomicBool],
}

impl Pass<'_, '_> {
    pub fn scan(&self, batch: &[FunctionId]) -> (Chunk, Vec<Span>, Vec<LooseEnd>) {
        let extents = || batch.iter().map(|&id| &self.functions[id]);
        let mut pieces = Vec::with_capacity(batch.len());
        extents()
            .for_each(|it| (self.scanner).cut(self.image, it.address..it.end(), &[], &mut pieces));
        let Sweep {
            boundaries,
            mut records,
            mut starts,
            data_references,
            ..
        } = self.scanner.decoder.sweep(&pieces, &self.scanner.ranges);
        (self.referenced.lock().expect("no other batch has panicked"))
            .add(data_references.into_iter());
        starts.push((boundaries.len(), records.len()));
        let mut loose_ends = Vec::new();
        let span = |(extent, ends): (&Extent, &[(usize, usize)])| {
            let (words, first) = (ends[0].0..ends[1].0, ends[0].1);
            let mut span = Span {
                address: extent.address,
                size: extent.size,
                boundaries: words.start as u32..words.end as u32,
                instructions: boundaries[words].iter().map(|it| it.count_ones()).sum(),
                ..Span::default()
            };
            let own = &mut records[first..ends[1].1];
            let veneers = self.survey(extent, own, &mut span, &mut loose_ends);
            if !veneers.is_empty() {
                own.sort_by_key(|record| veneers.binary_search(&record.offset).is_ok());
            }
            span.records = first as u32..(first + own.len() - veneers.len()) as u32;
            span
        };
        let spans = extents().zip(starts.windows(2)).map(span).collect();
        (
            Chunk {
                records,
                boundaries,
            },
            spans,
            loose_ends,
        )
    }

    /// Notes a function's data, retpolines and calls, and its ways into code that is in no function.
    /// Gives the offsets of the jumps that only detour through an erratum veneer.
    fn survey(
        &self,
        extent: &Extent,
        records: &mut [Record],
        span: &mut Span,
        loose_ends: &mut Vec<LooseEnd>,
    ) -> Vec<u32> {
        let (code, mut veneers) = (&self.scanner.ranges.code, Vec::new());
        for run in records.chunks_mut(64) {
            // Picked out without branching, since which records leave cannot be predicted.
            let mut leaving = 0u64;
            for (position, record) in run.iter().enumerate() {
                span.instructions -= u32::from(record.kind == InstructionKind::Data);
                let is_code = record.target.wrapping_sub(code.start) < code.end - code.start;
                leaving |= u64::from(
                    is_code & !extent.contains(record.target)
                        | (record.kind == InstructionKind::Call),
                ) << position;
            }
            while leaving != 0 {
                let record = &mut run[leaving.trailing_zeros() as usize];
                leaving &= leaving - 1;
                if retpolines::is_short_call(extent.address, record) {
                    span.holds_retpoline |= retpolines::stands_for(self.image, record).is_some();
                }
                if self.note_ordinary(extent, record) {
                    continue;
                }
                if !(self.scanner).look_through(
                    self.image,
                    self.functions,
                    &(extent.address..extent.end()),
                    record,
                ) {
                    veneers.push(record.offset);
                } else if !self.note_ordinary(extent, record) {
                    loose_ends.extend(self.loose_end(extent, record));
                }
            }
        }
        if extent.is_sized_by_fde() && runs_on(self.image, self.scanner, extent, records) {
            loose_ends.push(LooseEnd {
                site: extent.address,
                target: extent.end(),
                kind: None,
            });
        }
        veneers
    }

    /// Whether the record leads to the start of an ordinary function.
    #[inline]
    fn note_ordinary(&self, extent: &Extent, record: &mut Record) -> bool {
        let Some(callee) = self.functions.ordinary_at(record.target) else {
            return false;
        };
        record.is_plain_call = record.kind == InstructionKind::Call;
        let is_called = &self.is_called[callee.index()];
        if record.is_plain_call & !is_called.load(Relaxed) && !extent.may_be_dead() {
            is_called.store(true, Relaxed);
        }
        true
    }

    fn loose_end(&self, extent: &Extent, record: &Record) -> Option<LooseEnd> {
        let (site, target) = (extent.address + u64::from(record.offset), record.target);
        // A case that cannot happen is sent to the end, but there may be code where only an FDE ends.
        let may_run_on = || {
            record.kind == InstructionKind::Branch
                && extent.is_sized_by_fde()
                && self.scanner.decoder.padding(self.image.bytes(target, 16)) == 0
        };
        if extent.may_be_dead() && record.kind == InstructionKind::Branch {
            return None;
        }
        let is_next_door =
            target == extent.end() && record.kind != InstructionKind::Call && !may_run_on();
        (!is_next_door && self.functions.containing(target).is_none()).then_some(LooseEnd {
            site,
            target,
            kind: Some(record.kind),
        })
    }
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
