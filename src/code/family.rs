//! The instructions of one family, and what each refers to.

use std::ops::Range;

use super::reads::inline_reads;
use super::{Encoding, Instruction, Reference, ReferenceKind, Via, pages};
use crate::analysis::cfg::{Block, BlockId, Cfg, Exit, JumpTable};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::{Decoded, InstructionKind, Stub, exact_decoder, relaxed_pair};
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
    /// The address of each jump to an erratum veneer, with the instruction that it stands for.
    veneers: Vec<(u64, Instruction<'c>)>,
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

    /// For a jump to an erratum veneer, the instruction that it stands for.
    pub(super) fn displaced(&self, jump: &Instruction<'_>) -> Option<&Instruction<'c>> {
        let found = self.veneers.binary_search_by_key(&jump.address, |it| it.0);
        Some(&self.veneers[found.ok()?].1)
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
        self.decoded.instructions.clear();
        self.decoded.references.clear();
        let is_code = |block: &Block| !matches!(block.exit, Exit::Data | Exit::Undecodable);
        let runs =
            blocks.chunk_by(|a, b| a.function == b.function && is_code(a) && b.exit != Exit::Data);
        for run in runs.filter(|run| run[0].exit != Exit::Data).map(span) {
            program.decode(run, &mut self.decoded);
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
        let (program, decoder) = (context.program(), exact_decoder(context.architecture()));
        let mut added = Vec::new();
        let section = |name| program.image.section(name);
        let got = || Some(section(".got.plt").or(section(".got"))?.address);
        decoder.wide_references(&self.decoded, &program.scanner.ranges, &got, &mut added);
        self.veneers.clear();
        self.loose_pages.clear();
        if decoder.has_pages() {
            self.find_veneers(context, &mut added);
            let pairing = pages::pair(context, self);
            added.extend(pairing.references);
            self.loose_pages = pairing.loose;
            let relaxed = self.references().iter().filter_map(|it| self.unrelax(it));
            added.extend(relaxed.flatten());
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

    /// The references of `adrp; add`, if a linker made `nop; adr` of them and `it` is the `adr`'s.
    fn unrelax(&self, it: &Reference) -> Option<[Reference; 2]> {
        if it.kind != ReferenceKind::Address
            || it.encoding == Encoding::Page
            || self.cfg.member_containing(it.target).is_some()
        {
            return None;
        }
        let nop = self.instruction_at(it.from.checked_sub(4)?)?;
        relaxed_pair(nop, self.instruction_at(it.from)?)
            .filter(|_| self.cfg.block_at(it.from).is_none())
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
                let mut veneer = Decoded::default();
                program.decode(jump.target..jump.target + 8, &mut veneer);
                added.extend(veneer.references);
                self.veneers.push((jump.from, veneer.instructions[0]));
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
        let has_thunks = context.program().decoder().has_short_branches();
        for it in references
            .iter_mut()
            .filter(|it| self.cfg.member_containing(it.target).is_none())
        {
            if has_thunks
                && matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump)
                && let Some(target) = self.recorded_target(it.from)
                && target != it.target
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
            let lies_before =
                |next: usize, end| references.get(next).is_some_and(|it| it.from < end);
            while lies_before(next, it.address) {
                next += 1;
            }
            let first = next;
            while lies_before(next, it.end()) {
                next += 1;
            }
            (it.first_reference, it.references) = (first as u32, (next - first) as u8);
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
        .referenced
        .room_after(range.start.wrapping_sub(1), size + 1)
        <= size
}

/// Whether bytes that may be data must be a call or a jump: a long one hits the start of a function.
pub(super) fn is_beyond_chance(program: &Program<'_>, it: &Reference) -> bool {
    matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump)
        && it.field.width() >= 26
        && program.functions.starting_at(it.target).is_some()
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
        program.stub_slot(stub)
    } else {
        None
    };
    let held = slot.and_then(|slot| program.image.pointer(slot)?.address());
    reference.destination = held.filter(|&it| it != 0).unwrap_or(next);
}
