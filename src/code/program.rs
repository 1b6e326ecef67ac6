//! A scanned program's code, for those who need no graph.

use std::ops::Range;

use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::{Decoded, InstructionKind, Record, exact_decoder};

impl<'a> Program<'a> {
    pub(crate) fn code_of(&self, id: FunctionId) -> &'a [u8] {
        let extent = &self.functions[id];
        self.image.bytes(extent.address, extent.size.into())
    }

    /// The function's calls, branches and references to code, each with its address.
    pub(crate) fn sites(&self, id: FunctionId) -> impl Iterator<Item = (u64, Record)> {
        let (start, records) = (self.functions[id].address, self.scan_of(id).records);
        (0..records.len()).map(move |at| (start + u64::from(records[at].offset), records[at]))
    }

    /// How many of the next `limit` bytes pass before the first that is no padding.
    pub(crate) fn padding_at(&self, address: u64, limit: u64) -> u64 {
        self.decoder().padding(self.image.bytes(address, limit)) as u64
    }

    /// Whether padding starts at `address`, or the section has ended. Past a function, that is
    /// where compilers aim the cases that cannot happen.
    pub(crate) fn is_filler(&self, address: u64) -> bool {
        self.image.bytes_from(address).is_empty() || self.padding_at(address, 16) > 0
    }

    /// Whether a function may be of the large code model. Far cheaper to tell than to decode it.
    pub(crate) fn may_be_wide(&self, id: FunctionId) -> bool {
        let is_own_label = |it: &Record| {
            it.kind == InstructionKind::Address && self.functions[id].contains(it.target)
        };
        let names_own_label = self.scan_of(id).records.iter().any(is_own_label);
        let decoder = exact_decoder(self.image.architecture);
        decoder.may_be_wide(self.code_of(id), names_own_label, &self.scanner.ranges)
    }

    /// Appends the instructions in `range`, and the references that each holds by itself.
    pub(super) fn decode(&self, range: Range<u64>, out: &mut Decoded<'a>) {
        let code = self.image.bytes(range.start, range.end - range.start);
        exact_decoder(self.image.architecture).decode(code, range.start, &self.scanner.ranges, out);
    }
}
