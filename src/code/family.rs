//! The instructions of one family, and what each refers to.

use std::ops::Range;

use super::reads::inline_reads;
use super::{Instruction, Reference, ReferenceKind, Via, pages};
use crate::analysis::cfg::{Block, BlockId, Cfg, Exit, JumpTable};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::{Decoded, InstructionKind, Record, Stub, exact_decoder, relaxed_pair};
use crate::support::sorted::{first_overlap, run_within};
use crate::symbols::names::FunctionKind;

/// A family's code, decoded. [`BinaryContext::code`] makes it.
#[derive(Default)]
pub struct FamilyCode<'c> {
    cfg: Cfg<'c>,
    decoded: Decoded<'c>,
    tables: &'c [JumpTable],
    /// By block, and one more: the position of its first instruction.
    starts: Vec<u32>,
    /// Each jump to an erratum veneer, with the address and bytes of the instruction that it stands for.
    veneers: Vec<(u64, (u64, &'c [u8]))>,
    loose_pages: Vec<u64>,
}

impl BinaryContext<'_> {
    /// Decodes the family that `id` is in.
    pub fn code(&self, id: FunctionId) -> FamilyCode<'_> {
        let mut code = FamilyCode::default();
        code.load(self, id);
        code
    }
}

impl<'c> FamilyCode<'c> {
    /// The family's graph.
    pub fn cfg(&self) -> &Cfg<'c> {
        &self.cfg
    }

    /// The instructions of every member in address order, dead code and padding included.
    pub fn instructions(&self) -> &[Instruction<'c>] {
        &self.decoded.instructions
    }

    /// The instructions of one block; none if it is data.
    pub fn block(&self, id: BlockId) -> &[Instruction<'c>] {
        &self.instructions()[self.starts[id.index()] as usize..self.starts[id.index() + 1] as usize]
    }

    /// The instruction that covers `address`.
    pub fn instruction_at(&self, address: u64) -> Option<&Instruction<'c>> {
        let after = self
            .instructions()
            .partition_point(|it| it.address <= address);
        self.instructions()[..after]
            .last()
            .filter(|it| address < it.end())
    }

    /// The references that its instructions hold, its own branches included, in address order.
    /// Those in an erratum veneer count as the family's.
    pub fn references(&self) -> &[Reference] {
        &self.decoded.references
    }

    /// The references of one of its instructions: at most two.
    pub fn references_of(&self, instruction: &Instruction<'_>) -> &[Reference] {
        &self.references()[instruction.first_reference as usize..][..instruction.references.into()]
    }

    /// Its jump tables. Others may share one.
    pub fn jump_tables(&self) -> &'c [JumpTable] {
        self.tables
    }

    /// An instruction's bytes with zeros in the fields of its references, and past its end.
    pub(crate) fn blanked(&self, instruction: &Instruction<'_>) -> [u8; 15] {
        let mut bytes = [0; 15];
        bytes[..instruction.bytes.len()].copy_from_slice(instruction.bytes);
        for it in self.references_of(instruction) {
            it.field
                .blank(&mut bytes[(it.from - instruction.address) as usize..]);
        }
        bytes
    }

    /// Whether the page of the `adrp` at `address` may matter beyond what its partners name.
    pub(crate) fn is_loose_page(&self, address: u64) -> bool {
        self.loose_pages.binary_search(&address).is_ok()
    }

    /// For a jump to an erratum veneer: the address and bytes of the instruction that it stands for.
    pub(crate) fn displaced(&self, jump: &Instruction<'_>) -> Option<(u64, &'c [u8])> {
        let found = self.veneers.binary_search_by_key(&jump.address, |it| it.0);
        Some(self.veneers[found.ok()?].1)
    }

    /// As [`BinaryContext::code`], but reusing the buffers of an earlier family.
    pub(crate) fn load(&mut self, context: &'c BinaryContext<'c>, id: FunctionId) {
        context.rebuild_cfg(&mut self.cfg, id);
        self.tables = context.tables_of(id);
        self.decode(context);
        self.add_steps(context);
        self.doubt_inline_data(context);
        self.resolve(context);
    }

    fn decode(&mut self, context: &'c BinaryContext<'c>) {
        let (program, blocks) = (context.program(), self.cfg.blocks());
        let (decoder, ranges) = (
            exact_decoder(context.architecture()),
            &program.scanner.ranges,
        );
        self.decoded.instructions.clear();
        self.decoded.references.clear();
        let is_code = |block: &Block| !matches!(block.exit, Exit::Data | Exit::Undecodable);
        let runs =
            blocks.chunk_by(|a, b| a.function == b.function && is_code(a) && b.exit != Exit::Data);
        for run in runs.filter(|run| run[0].exit != Exit::Data).map(span) {
            let code = program.image.bytes(run.start, run.end - run.start);
            decoder.decode(code, run.start, ranges, &mut self.decoded);
        }
        self.starts.clear();
        let mut next = 0;
        for block in blocks {
            next += (self.decoded.instructions[next..].iter())
                .take_while(|it| it.address < block.address)
                .count();
            self.starts.push(next as u32);
        }
        self.starts.push(self.decoded.instructions.len() as u32);
        self.index();
    }

    /// Adds the references that take several instructions.
    fn add_steps(&mut self, context: &'c BinaryContext<'c>) {
        let program = context.program();
        let (decoder, ranges) = (
            exact_decoder(context.architecture()),
            &program.scanner.ranges,
        );
        let mut added = Vec::new();
        let got = || {
            [".got.plt", ".got"]
                .iter()
                .find_map(|name| Some(program.image.section(name)?.address))
        };
        decoder.wide_references(&self.decoded, ranges, &got, &mut added);
        self.veneers.clear();
        self.loose_pages.clear();
        if decoder.has_pages() {
            self.find_veneers(context, &mut added);
            let pairing = pages::pair(context, self);
            added.extend(pairing.references);
            self.loose_pages = pairing.loose;
            let is_foreign = |it: &&Reference| {
                it.kind == ReferenceKind::Address && self.cfg.member_containing(it.target).is_none()
            };
            let pairs = self
                .references()
                .iter()
                .filter(is_foreign)
                .filter_map(|it| {
                    let nop = self.instruction_at(it.from.checked_sub(4)?)?;
                    relaxed_pair(nop, self.instruction_at(it.from)?)
                        .filter(|_| self.cfg.block_at(it.from).is_none())
                });
            added.extend(pairs.flatten());
        }
        if !added.is_empty() {
            // Of two for one field, the added one knows more.
            added.append(&mut self.decoded.references);
            added.sort_by_key(|it| it.from);
            added.dedup_by_key(|it| it.from);
            self.decoded.references = added;
            self.index();
        }
    }

    fn find_veneers(&mut self, context: &'c BinaryContext<'c>, added: &mut Vec<Reference>) {
        let program = context.program();
        let leaves = |it: &&Reference| {
            it.kind == ReferenceKind::Jump && self.cfg.member_containing(it.target).is_none()
        };
        for jump in self.decoded.references.iter().filter(leaves) {
            if program.decoder().stub(&program.image, jump.target)
                == Some(Stub::Displaces(jump.from + 4))
                && self.recorded_target(jump.from).is_none()
            {
                let (code, mut veneer) = (program.image.bytes(jump.target, 8), Decoded::default());
                exact_decoder(context.architecture()).decode(
                    code,
                    jump.target,
                    &program.scanner.ranges,
                    &mut veneer,
                );
                added.extend(veneer.references);
                self.veneers.push((jump.from, (jump.target, &code[..4])));
            }
        }
    }

    /// Where the scan saw the direct call or jump that covers `address` lead, past any thunk.
    fn recorded_target(&self, address: u64) -> Option<u64> {
        let member = self.cfg.member_containing(address)?;
        let (records, offset) = (&member.scan.records, (address - member.address) as u32);
        let record = records.get(records.partition_point(|it| it.end() <= offset))?;
        let is_direct = matches!(record.kind, InstructionKind::Call | InstructionKind::Jump);
        (record.offset <= offset && is_direct).then_some(record.target)
    }

    /// Unreachable bytes that something names may be data, whatever they decode to. Those that
    /// the family reads are.
    fn doubt_inline_data(&mut self, context: &BinaryContext<'_>) {
        let (program, blocks) = (context.program(), self.cfg.blocks());
        let runs =
            blocks.chunk_by(|a, b| a.function == b.function && a.is_reachable == b.is_reachable);
        let is_suspect = |run: &&[Block]| {
            let range = span(run);
            !run[0].is_reachable
                && !run_within(self.references(), |it| it.from, &range).is_empty()
                && (is_named(program, &range) || run.iter().any(|it| it.exit == Exit::Undecodable))
        };
        let suspects: Vec<_> = runs.filter(is_suspect).map(span).collect();
        if suspects.is_empty() {
            return;
        }
        let reads = inline_reads(context, self);
        self.decoded.references.retain_mut(|it| {
            first_overlap(&suspects, it.from..it.from + 1).is_none_or(|run| {
                it.is_certain = is_beyond_chance(program, it);
                it.is_certain || run_within(&reads, |&it| it, run).is_empty()
            })
        });
        self.index();
    }

    fn resolve(&mut self, context: &BinaryContext<'_>) {
        let mut references = std::mem::take(&mut self.decoded.references);
        for it in references
            .iter_mut()
            .filter(|it| self.cfg.member_containing(it.target).is_none())
        {
            if matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump)
                && let Some(target) = self
                    .recorded_target(it.from)
                    .filter(|&target| target != it.target)
            {
                (it.destination, it.via) = (target, Via::Thunk);
            }
            follow_linkage(context, it);
        }
        self.decoded.references = references;
    }

    /// Tells each instruction where its references are.
    fn index(&mut self) {
        let (references, mut next) = (&self.decoded.references, 0);
        for it in &mut self.decoded.instructions {
            let before = |next: usize, end| {
                references[next..]
                    .iter()
                    .take_while(|it| it.from < end)
                    .count()
            };
            next += before(next, it.address);
            (it.first_reference, it.references) = (next as u32, before(next, it.end()) as u8);
            next += usize::from(it.references);
        }
    }
}

fn span(blocks: &[Block]) -> Range<u64> {
    blocks[0].address..blocks[blocks.len() - 1].end()
}

/// Whether an operand, a pointer or a symbol of data names any address in `range`.
pub(super) fn is_named(program: &Program<'_>, range: &Range<u64>) -> bool {
    let size = range.end - range.start;
    program
        .marks
        .room_after(range.start.wrapping_sub(1), size + 1)
        <= size
}

/// Whether bytes that may be data must be a call or a jump: a long one hits the start of a function.
pub(super) fn is_beyond_chance(program: &Program<'_>, it: &Reference) -> bool {
    matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump)
        && it.field.width() >= 26
        && program.functions.starting_at(it.target).is_some()
}

/// Whether a function may be of the large code model. Far cheaper to tell than to decode it.
pub(crate) fn may_be_wide(program: &Program<'_>, id: FunctionId) -> bool {
    let (extent, decoder) = (
        &program.functions[id],
        exact_decoder(program.image.architecture),
    );
    let names_own_label =
        |it: &Record| it.kind == InstructionKind::Address && extent.contains(it.target);
    let code = program.image.bytes(extent.address, extent.size.into());
    program.scan_of(id).records.iter().any(names_own_label)
        || decoder.may_be_wide(code, &program.scanner.ranges)
}

/// Moves the destination on through a PLT stub or a GOT slot.
pub(super) fn follow_linkage(context: &BinaryContext<'_>, reference: &mut Reference) {
    let (program, next) = (context.program(), reference.destination);
    let slot = if program.scanner.ranges.got.contains(&next) {
        reference.via = Via::Got;
        Some(next)
    } else if let Some(stub) = program.functions.starting_at(next)
        && program.functions[stub].declared_kind == FunctionKind::Plt
    {
        reference.via = Via::Plt;
        let records = program.scan_of(stub).records;
        records
            .iter()
            .find(|it| it.kind == InstructionKind::JumpSlot)
            .map(|it| it.target)
    } else {
        None
    };
    let held = slot.and_then(|slot| program.image.pointer(slot)?.address());
    reference.destination = held.filter(|&it| it != 0).unwrap_or(next);
}
