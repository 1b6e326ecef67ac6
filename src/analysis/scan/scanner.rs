//! Scans one function: steps over marked data, and looks through the linker's stubs.

use std::borrow::Cow;
use std::ops::Range;

use super::Scan;
use crate::analysis::functions::Functions;
use crate::arch::{self, AddressRanges, Decoder, InstructionKind, Piece, Record, Stub};
use crate::binary::elf::Image;
use crate::support::sorted::{any_contains, first_overlap};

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
        first_overlap(&self.data, range).is_some()
    }

    /// Whether mapping symbols mark the byte at `address` as data.
    pub fn is_data(&self, address: u64) -> bool {
        any_contains(&self.data, address)
    }

    /// Cuts a function at its marked data, and at each of the sorted `sync_points`.
    pub(super) fn cut<'a>(
        &self,
        image: &Image<'a>,
        range: Range<u64>,
        sync_points: &[u64],
        pieces: &mut Vec<Piece<'a>>,
    ) {
        let bytes = image.bytes_from(range.start);
        let mut address = range.start;
        while address < range.end {
            let data = first_overlap(&self.data, address..range.end);
            let is_data = data.is_some_and(|data| data.start <= address);
            let sync = sync_points.get(sync_points.partition_point(|&point| point <= address));
            let ends = match data {
                Some(data) if is_data => [Some(&data.end), None],
                _ => [sync, data.map(|data| &data.start)],
            };
            let end = ends.into_iter().flatten().fold(range.end, |a, &b| a.min(b));
            let offset = (address - range.start) as usize;
            pieces.push(Piece {
                rest: &bytes[offset..],
                address,
                size: (end - address) as usize,
                offset,
                is_data,
            });
            address = end;
        }
    }

    pub(super) fn scan_alone(
        &self,
        image: &Image<'_>,
        functions: &Functions<'_>,
        range: Range<u64>,
        sync_points: &[u64],
    ) -> Scan<'static> {
        let mut pieces = Vec::new();
        self.cut(image, range.clone(), sync_points, &mut pieces);
        let mut sweep = self.decoder.sweep(&pieces, &self.ranges);
        (sweep.records).retain_mut(|record| self.look_through(image, functions, &range, record));
        Scan {
            records: Cow::Owned(sweep.records),
            boundaries: Cow::Owned(sweep.boundaries),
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
