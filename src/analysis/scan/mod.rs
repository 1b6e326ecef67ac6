//! The scan: one parallel decoding pass that leaves compact records for every later stage.

mod frames;
mod gaps;
mod pass;
mod referenced;
pub(crate) mod retpolines;
mod scanner;
mod store;

pub(crate) use frames::Frames;
pub(crate) use store::Scan;

use crate::analysis::functions::{FunctionId, Functions};
use crate::arch::{Decoder, Instruction, InstructionKind, Syntax};
use crate::binary::elf::Image;
use crate::binary::unwind::{CallSite, Fde, Lsdas, Unwind};
use crate::support::timing::Timings;
use crate::symbols::names::FunctionKind;
use gaps::Coverage;
use referenced::ReferencedAddresses;
pub(crate) use scanner::Scanner;
use store::Scans;

/// A binary with its functions found and scanned.
pub(crate) struct Program<'a> {
    pub image: Image<'a>,
    pub unwind: Unwind<'a>,
    pub lsdas: Lsdas,
    pub functions: Functions<'a>,
    pub scanner: Scanner,
    /// Addresses that something refers to; a table of unknown size ends at the next.
    pub referenced: ReferencedAddresses,
    pub coverage: Coverage,
    scans: Scans,
}

impl<'a> Program<'a> {
    pub fn scan(image: Image<'a>, unwind: Unwind<'a>, timings: &mut Timings) -> Self {
        let (mut functions, (lsdas, mut referenced, scanner)) = timings.time("discover", || {
            rayon::join(
                || Functions::declared(&image, &unwind.fdes),
                || {
                    (
                        Lsdas::read(&image, &unwind.fdes),
                        ReferencedAddresses::of_data(&image),
                        Scanner::new(&image),
                    )
                },
            )
        });
        let (scans, coverage) = timings.time("scan", || {
            let mut scans = Scans::default();
            let loose_ends = scans.complete(&image, &functions, &scanner, &mut referenced);
            let (found, coverage) = gaps::discover(&image, &functions, &scanner, loose_ends);
            if !found.is_empty() {
                functions.insert(&found);
                scans.complete(&image, &functions, &scanner, &mut referenced);
            }
            scans.see_through_retpolines(&image);
            (scans, coverage)
        });
        Self {
            image,
            unwind,
            lsdas,
            functions,
            scanner,
            referenced,
            coverage,
            scans,
        }
    }

    pub fn decoder(&self) -> &'static dyn Decoder {
        self.scanner.decoder
    }

    #[inline]
    pub fn scan_of(&self, id: FunctionId) -> Scan<'_> {
        self.scans.of(id)
    }

    /// Scans a function again, making an instruction start at each of the sorted `sync_points`.
    pub fn rescan(&self, id: FunctionId, sync_points: &[u64]) -> Scan<'static> {
        let extent = &self.functions[id];
        let range = extent.address..extent.end();
        let mut scan = (self.scanner).scan_alone(&self.image, &self.functions, range, sync_points);
        retpolines::see_through(
            &self.image,
            extent.address,
            &scan.boundaries,
            scan.records.to_mut(),
        );
        scan
    }

    /// Whether a plain call leads to the function from one that is sure to be live.
    pub fn is_called(&self, id: FunctionId) -> bool {
        self.scans.is_called(id)
    }

    /// Whether the function holds a retpoline or a return thunk, inline or as all that it is.
    pub fn holds_retpoline(&self, id: FunctionId) -> bool {
        self.scans.holds_retpoline(id)
    }

    /// The slot of the GOT that a PLT stub jumps through.
    pub fn stub_slot(&self, id: FunctionId) -> Option<u64> {
        if self.functions[id].declared_kind != FunctionKind::Plt {
            return None;
        }
        let scan = self.scan_of(id);
        let jump = scan
            .records
            .iter()
            .find(|it| it.kind == InstructionKind::JumpSlot);
        jump.map(|jump| jump.target)
    }

    pub fn instruction_count(&self, id: FunctionId) -> u64 {
        self.scans.instruction_count(id)
    }

    pub fn fde(&self, id: FunctionId) -> Option<&Fde> {
        self.functions[id]
            .fde
            .map(|position| &self.unwind.fdes[position as usize])
    }

    /// The addresses at which the function builds and drops its frame, by turns.
    pub fn frame_changes(&self, id: FunctionId) -> Vec<u64> {
        self.fde(id)
            .map_or_else(Vec::new, |fde| self.unwind.frame_changes(fde, u64::MAX))
    }

    /// The function's call-site table, in address order.
    pub fn call_sites(&self, id: FunctionId) -> impl Iterator<Item = CallSite> {
        self.fde(id)
            .filter(|fde| fde.lsda != 0)
            .into_iter()
            .flat_map(|&fde| self.lsdas.call_sites(fde))
    }

    /// Whether the scan found an instruction at `address`.
    pub fn is_boundary(&self, id: FunctionId, address: u64) -> bool {
        self.scan_of(id)
            .is_boundary(address - self.functions[id].address)
    }

    /// Appends the instructions in the `size` bytes at `address` to `out`.
    pub fn describe(&self, address: u64, size: u64, out: &mut Vec<Instruction>) {
        let code = self.image.bytes(address, size);
        self.decoder()
            .describe(code, address, &self.scanner.ranges, out);
    }

    /// Whether the `size` bytes at `address` are all padding.
    pub fn is_padding(&self, address: u64, size: u64) -> bool {
        let code = self.image.bytes(address, size);
        self.decoder().padding(code) == code.len()
    }

    /// The instruction at `address` in assembly syntax.
    pub fn instruction_text(&self, address: u64) -> String {
        self.instruction_text_in(address, Syntax::default())
    }

    pub fn instruction_text_in(&self, address: u64, syntax: Syntax) -> String {
        self.decoder()
            .text(self.image.bytes(address, 16), address, syntax)
    }
}
