//! Writes the shape of one family: its code, its jump tables and its unwind data.

use rustc_hash::{FxHashMap, FxHashSet};

use super::pages::{self, PageUse};
use super::places::{self, Places, Positions};
use super::registers::Body;
use super::run_on::Ends;
use super::shape::{Draft, Referent, Shape, Use};
use super::{anchors, exceptions};
use crate::analysis::cfg::{BlockId, Cfg, Exit};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::arch::{Instruction, InstructionKind, PageRole, Record, page_roles, undo_relaxation};
use crate::binary::elf::Architecture;

/// The buffers that one thread reuses from family to family.
pub(super) struct Writer<'c> {
    context: &'c BinaryContext<'c>,
    positions: &'c Positions,
    cfg: Cfg<'c>,
    draft: Draft,
    instructions: Vec<Instruction>,
}

impl<'c> Writer<'c> {
    pub fn new(context: &'c BinaryContext<'c>, positions: &'c Positions) -> Self {
        Self {
            context,
            positions,
            cfg: Cfg::default(),
            draft: Draft::default(),
            instructions: Vec::new(),
        }
    }

    /// `None` if the family cannot be told apart from others with certainty.
    pub fn shape(&mut self, leader: FunctionId) -> Option<Shape> {
        let context = self.context;
        context.rebuild_cfg(&mut self.cfg, leader);
        self.draft.clear();
        let places = Places::new(context, &self.cfg, self.positions);
        let mut family = Family {
            places: &places,
            draft: &mut self.draft,
            instructions: &mut self.instructions,
            pages: pages::uses(context.facts(), &self.cfg).unwrap_or_default(),
            ends: Ends::new(context.facts()),
            reads_itself: false,
            anchor_sites: FxHashSet::default(),
        };
        let members = places::members(context, leader);
        family.draft.count(members.len());
        for &id in &members {
            family.member(id)?;
            exceptions::write(&places, id, family.draft)?;
        }
        family.tables();
        family.inline_data(&members)?;
        let sites = family.anchor_sites;
        (sites.is_empty()
            || anchors::only_serve_jumps(&Body::lower(context.facts(), &self.cfg), &sites))
        .then(|| self.draft.finish())
    }
}

struct Family<'w, 'c> {
    places: &'w Places<'w, 'c>,
    draft: &'w mut Draft,
    instructions: &'w mut Vec<Instruction>,
    pages: FxHashMap<u64, PageUse>,
    ends: Ends<'c>,
    /// Whether it loads constants from among its own code.
    reads_itself: bool,
    /// The instructions that name one of its own labels or tables.
    anchor_sites: FxHashSet<u64>,
}

impl<'c> Family<'_, 'c> {
    fn member(&mut self, id: FunctionId) -> Option<()> {
        let (context, cfg) = (self.places.context, self.places.cfg);
        self.draft
            .number(context.relations().kind(id).is_fragment());
        self.draft.number(context.program().functions[id].size);
        let mut last = None;
        let mut instructions = std::mem::take(self.instructions);
        for block in self.blocks(id) {
            last = Some(block);
            self.draft.number(cfg[block].size);
            self.draft.number(cfg[block].exit == Exit::Data);
            if cfg[block].exit == Exit::Data {
                (!cfg[block].is_reachable).then_some(())?;
                self.draft.bytes(self.bytes_of(block));
                continue;
            }
            self.describe(
                cfg[block].address,
                cfg[block].size.into(),
                &mut instructions,
            );
            if context.architecture() == Architecture::AArch64 {
                undo_relaxation(&mut instructions);
            }
            let mut records = cfg.records(block).peekable();
            for instruction in &instructions {
                while records.next_if(|it| it.0 < instruction.address).is_some() {}
                let record = records.peek().filter(|it| it.0 == instruction.address);
                self.instruction(instruction, record.map(|it| it.1))?;
            }
        }
        let next = self.ends.after_block(cfg, last?);
        let next = next.map_or(Referent::Nothing, |next| self.places.destination(next));
        self.draft.referent(next);
        *self.instructions = instructions;
        Some(())
    }

    fn instruction(&mut self, it: &Instruction, record: Option<&Record>) -> Option<()> {
        let program = self.places.context.program();
        let mut encoding = &it.encoding[..it.size.into()];
        let role = match program.image.architecture {
            Architecture::AArch64 => {
                page_roles(program.image.bytes(it.address, 4), it.address).next()
            }
            Architecture::X86_64 => None,
        };
        let page_use = self.pages.get(&it.address).copied();
        let referent = match (&role, page_use) {
            (Some((_, PageRole::Sets { .. })), Some(PageUse::Paired)) => Referent::Nothing,
            (Some((_, PageRole::Sets { page, .. })), _) => Referent::Fixed(*page),
            (Some((_, PageRole::Offsets { blanked, .. })), Some(PageUse::Whole(address))) => {
                encoding = blanked;
                self.operand(it, address)?
            }
            (Some(_), _) => {
                encoding = program.image.bytes(it.address, 4);
                Referent::Nothing
            }
            (None, _) => match it.reference {
                Some(address) => self.reference(it, address, record)?,
                None => Referent::Nothing,
            },
        };
        let second = match (page_use, it.constant_reference) {
            (Some(PageUse::Bare(page)), _) => Referent::Fixed(page),
            // Any other instruction does arithmetic, on a number that only looks like an address.
            (_, Some(value)) if matches!(it.mnemonic, "mov" | "push" | "cmp") => {
                self.value(it, value).unwrap_or(Referent::Fixed(value))
            }
            (_, Some(value)) => Referent::Fixed(value),
            (_, None) => Referent::Nothing,
        };
        if matches!(referent, Referent::Table(_)) || matches!(second, Referent::Table(_)) {
            self.anchor_sites.insert(it.address);
        }
        self.draft.bytes(encoding);
        self.draft.referent(referent);
        self.draft.referent(second);
        Some(())
    }

    fn reference(
        &mut self,
        it: &Instruction,
        address: u64,
        record: Option<&Record>,
    ) -> Option<Referent> {
        let places = self.places;
        let fixed = Referent::Fixed(address);
        Some(match it.kind {
            Some(InstructionKind::Branch) if places.is_empty_fragment(address) => {
                Referent::EmptyFragment
            }
            Some(InstructionKind::Branch | InstructionKind::Jump)
                if places.end_of_member(address).is_some()
                    && record.is_some_and(|it| it.target == address) =>
            {
                let from = places.cfg.member_containing(it.address)?.id;
                match self.ends.beyond(from, it.address, address) {
                    Some(next) => places.destination(next),
                    None => places.end_of_member(address)?,
                }
            }
            Some(InstructionKind::Branch) => places.destination(address),
            // A call to a label is a way to learn its address, and to reach data from there.
            Some(InstructionKind::Call) if places.site(address).is_some_and(|site| site.1 > 0) => {
                return None;
            }
            // The scan has looked through any thunk.
            Some(InstructionKind::Call | InstructionKind::Jump) => {
                places.destination(record.map_or(address, |it| it.target))
            }
            Some(InstructionKind::CallSlot | InstructionKind::JumpSlot) => {
                places.slot(address, Use::Transfer).unwrap_or(fixed)
            }
            Some(_) => places.table(address).unwrap_or(fixed),
            // A displacement from a register.
            None if record
                .is_some_and(|it| it.kind == InstructionKind::Constant && it.target == address) =>
            {
                places.table(address).unwrap_or(fixed)
            }
            None => self.operand(it, address)?,
        })
    }

    /// An address that the instruction computes, reads or writes.
    fn operand(&mut self, it: &Instruction, address: u64) -> Option<Referent> {
        let places = self.places;
        if matches!(
            (places.context.architecture(), it.mnemonic),
            (Architecture::X86_64, "lea") | (Architecture::AArch64, "adr" | "add")
        ) {
            return self.value(it, address);
        }
        if let Some(own) = places.own(address) {
            self.reads_itself = true;
            return (!places.cfg.is_reachable(address)).then_some(own);
        }
        let known = (places.table(address)).or_else(|| places.slot(address, Use::Address));
        Some(known.unwrap_or(Referent::Fixed(address)))
    }

    /// `None` for a pointer to what may be inline data, whose meaning can depend on its position.
    fn value(&mut self, it: &Instruction, address: u64) -> Option<Referent> {
        let (program, cfg) = (self.places.context.program(), self.places.cfg);
        let referent = self.places.value(address);
        if let Some(block) = cfg.block_containing(address) {
            self.anchor_sites.insert(it.address);
            // The origin of a table may be the padding before the first case.
            let is_code = cfg[block].is_reachable
                || !self.places.tables.is_empty()
                    && program.is_padding(cfg[block].address, cfg[block].size.into());
            (is_code || matches!(referent, Referent::Table(_))).then_some(())?;
        }
        Some(referent)
    }

    fn tables(&mut self) {
        let places = self.places;
        self.draft.count(places.tables.len());
        for table in &places.tables {
            self.draft.number(table.entry_size);
            self.draft.count(table.targets.len());
            for &target in &table.targets {
                self.draft.referent(places.label(target));
            }
        }
    }

    /// Constants among the code compare as bytes, whatever they would decode to.
    fn inline_data(&mut self, members: &[FunctionId]) -> Option<()> {
        if self.reads_itself {
            // Added to a label, a constant means something else in each copy.
            self.anchor_sites.is_empty().then_some(())?;
            for &id in members {
                for block in self.blocks(id) {
                    if !self.places.cfg[block].is_reachable {
                        self.draft.bytes(self.bytes_of(block));
                    }
                }
            }
        }
        Some(())
    }

    fn blocks(&self, id: FunctionId) -> impl Iterator<Item = BlockId> + use<> {
        let blocks = self.places.cfg.blocks();
        let start = blocks.partition_point(|block| block.function < id);
        let end = blocks.partition_point(|block| block.function <= id);
        (start as u32..end as u32).map(BlockId)
    }

    fn bytes_of(&self, block: BlockId) -> &'c [u8] {
        let block = &self.places.cfg[block];
        (self.places.context.program().image).bytes(block.address, block.size.into())
    }

    fn describe(&self, address: u64, size: u64, out: &mut Vec<Instruction>) {
        out.clear();
        self.places.context.program().describe(address, size, out);
    }
}
