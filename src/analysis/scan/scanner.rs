//! Scans one function: steps over marked data, and looks through the linker's stubs.

use std::borrow::Cow;
use std::ops::Range;

use super::Scan;
use crate::analysis::functions::Functions;
use crate::arch::{self, AddressRanges, Decoder, InstructionKind, Record, Stub, Sweep};
use crate::binary::elf::Image;
use crate::support::bits;

pub(crate) struct Scanner {
    pub decoder: &'static dyn Decoder,
    pub ranges: AddressRanges,
    /// What mapping symbols mark as data among the code, in address order.
    pub(super) data: Vec<Range<u64>>,
}

impl Scanner {
    pub(super) fn new(image: &Image<'_>) -> Self {
        let decoder = arch::decoder(image.architecture);
        Self {
            decoder,
            ranges: AddressRanges::of(image),
            data: decoder.mapped_data(image),
        }
    }

    /// Whether mapping symbols mark any byte of `range` as data.
    pub fn has_data(&self, range: Range<u64>) -> bool {
        let next = self.data.partition_point(|data| data.end <= range.start);
        self.data
            .get(next)
            .is_some_and(|data| data.start < range.end)
    }

    /// Whether mapping symbols mark the byte at `address` as data.
    pub fn is_data(&self, address: u64) -> bool {
        self.has_data(address..address.saturating_add(1))
    }

    pub(super) fn scan(
        &self,
        image: &Image<'_>,
        range: Range<u64>,
        sync_points: &[u64],
        out: &mut Sweep<'_>,
    ) {
        let bytes = image.bytes_from(range.start);
        let mut data = &self.data[self.data.partition_point(|data| data.end <= range.start)..];
        let mut at = range.start;
        while at < range.end {
            if let [next, rest @ ..] = data
                && next.start <= at
            {
                out.data(at..next.end.min(range.end));
                (at, data) = (next.end, rest);
                continue;
            }
            let sync = sync_points.get(sync_points.partition_point(|&point| point <= at));
            let end = [sync, data.first().map(|next| &next.start)]
                .into_iter()
                .flatten()
                .fold(range.end, |a, &b| a.min(b));
            self.decoder.sweep(
                &bytes[(at - range.start) as usize..(end - range.start) as usize],
                at,
                &self.ranges,
                out,
            );
            at = end;
        }
    }

    pub(super) fn scan_alone(
        &self,
        image: &Image<'_>,
        functions: &Functions<'_>,
        range: Range<u64>,
        sync_points: &[u64],
    ) -> Scan<'static> {
        let (mut records, mut boundaries) = (
            Vec::new(),
            vec![0; bits::words_for((range.end - range.start) as usize)],
        );
        let data_references = &mut Vec::new();
        let mut sweep = Sweep {
            base: range.start,
            boundaries: &mut boundaries,
            records: &mut records,
            data_references,
        };
        self.scan(image, range.clone(), sync_points, &mut sweep);
        records.retain_mut(|record| self.look_through(image, functions, &range, record));
        Scan {
            records: Cow::Owned(records),
            boundaries: Cow::Owned(boundaries),
        }
    }

    /// Aims a branch past any thunk. False if it only detours through an erratum veneer.
    pub(super) fn look_through(
        &self,
        image: &Image<'_>,
        functions: &Functions<'_>,
        own: &Range<u64>,
        record: &mut Record,
    ) -> bool {
        const MAX_HOPS: usize = 3;
        for _ in 0..MAX_HOPS {
            let may_be_stub = self.decoder.has_short_branches()
                && matches!(record.kind, InstructionKind::Jump | InstructionKind::Call)
                && !own.contains(&record.target)
                && functions
                    .containing(record.target)
                    .is_none_or(|id| functions[id].is_thunk);
            match may_be_stub
                .then(|| self.decoder.stub(image, record.target))
                .flatten()
            {
                Some(Stub::Forwards(target)) => record.target = target,
                Some(Stub::Displaces(back)) => return back != own.start + u64::from(record.end()),
                None => break,
            }
        }
        true
    }
}
