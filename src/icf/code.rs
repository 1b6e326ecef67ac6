//! Writes the shape of one family: its code, its jump tables and its unwind data.

use rustc_hash::FxHashSet;

use super::places::{self, Places, Positions};
use super::shape::{Draft, Referent, Shape, Use};
use super::{anchors, exceptions};
use crate::analysis::cfg::{BlockId, Exit};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::code::run_on::Ends;
use crate::code::{Encoding, FamilyCode, Instruction, Reference, ReferenceKind, Via};

/// The buffers that one thread reuses from family to family.
pub(super) struct Writer<'c> {
    context: &'c BinaryContext<'c>,
    positions: &'c Positions,
    code: FamilyCode<'c>,
    draft: Draft,
}

impl<'c> Writer<'c> {
    pub fn new(context: &'c BinaryContext<'c>, positions: &'c Positions) -> Self {
        Self {
            context,
            positions,
            code: FamilyCode::default(),
            draft: Draft::default(),
        }
    }

    /// `None` if the family cannot be told apart from others with certainty.
    pub fn shape(&mut self, leader: FunctionId) -> Option<Shape> {
        let context = self.context;
        self.code.load(context, leader);
        self.draft.clear();
        let places = Places::new(context, self.code.cfg(), self.positions);
        let mut family = Family {
            places: &places,
            code: &self.code,
            draft: &mut self.draft,
            ends: Ends::new(context.inputs()),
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
        (sites.is_empty() || anchors::only_serve_jumps(context, self.code.cfg(), &sites))
            .then(|| self.draft.finish(members[0]))
    }
}

struct Family<'w, 'c> {
    places: &'w Places<'w, 'c>,
    code: &'w FamilyCode<'c>,
    draft: &'w mut Draft,
    ends: Ends<'c>,
    /// Whether it loads constants from among its own code.
    reads_itself: bool,
    /// The instructions that name one of its own labels or tables.
    anchor_sites: FxHashSet<u64>,
}

impl<'c> Family<'_, 'c> {
    fn member(&mut self, id: FunctionId) -> Option<()> {
        let (context, cfg) = (self.places.context, self.places.cfg);
        let function = context.function(id);
        self.draft.number(function.kind().is_fragment());
        self.draft.number(function.size());
        let section = context.image().section_at(function.address())?;
        // A program may unmap, protect or measure a section of its own.
        self.draft.number(section.address);
        let mut last = None;
        for block in self.blocks(id) {
            last = Some(block);
            self.draft.number(cfg[block].size);
            self.draft.number(cfg[block].exit == Exit::Data);
            if cfg[block].exit == Exit::Data {
                (!cfg[block].is_reachable).then_some(())?;
                self.draft.bytes(self.bytes_of(block));
            }
            (self.code.block(block).iter()).try_for_each(|it| self.instruction(it))?;
        }
        let next = self.ends.after_block(cfg, last?);
        let next = next.map_or(Referent::Nothing, |next| self.places.destination(next));
        self.draft.referent(next);
        Some(())
    }

    fn instruction(&mut self, it: &Instruction<'_>) -> Option<()> {
        let references = self.code.references_of(it);
        self.draft.count(references.len());
        if references.is_empty() {
            self.draft.bytes(it.bytes);
            return Some(());
        }
        self.draft.bytes(&self.code.blanked(it)[..it.bytes.len()]);
        for reference in references {
            let referent = self.referent(it.address, reference)?;
            if matches!(referent, Referent::Table(_)) {
                self.anchor_sites.insert(it.address);
            }
            self.draft.referent(referent);
        }
        Some(())
    }

    fn referent(&mut self, site: u64, it: &Reference) -> Option<Referent> {
        let (places, address) = (self.places, it.target);
        let table_or_fixed = || places.table(address).unwrap_or(Referent::Fixed(address));
        Some(match (it.encoding, it.kind) {
            (Encoding::Page, _) if self.code.is_loose_page(site) => {
                Referent::Fixed(address & !0xfff)
            }
            (Encoding::Page, _) => Referent::Nothing,
            (Encoding::PageOffset { page }, _) if self.code.is_loose_page(page) => {
                Referent::Fixed(address)
            }
            (Encoding::Distance { base, .. }, _) => Referent::Fixed(address.wrapping_sub(base)),
            (_, kind) if kind.is_transfer() => self.transfer(site, it)?,
            (Encoding::Absolute, ReferenceKind::Address) => self
                .value(site, address)
                .unwrap_or(Referent::Fixed(address)),
            // A displacement from a register, or a number that only looks like an address.
            (Encoding::Absolute, _) => table_or_fixed(),
            (_, ReferenceKind::Address) => self.value(site, address)?,
            _ => match places.own(address) {
                Some(own) => {
                    self.reads_itself = true;
                    (!places.cfg.is_reachable(address)).then_some(own)?
                }
                None => places
                    .slot(address, Use::Address)
                    .unwrap_or_else(table_or_fixed),
            },
        })
    }

    fn transfer(&mut self, site: u64, it: &Reference) -> Option<Referent> {
        let (places, address) = (self.places, it.target);
        let is_call = it.kind == ReferenceKind::Call;
        Some(match it.via {
            Via::Got => (places.slot(address, Use::Transfer)).unwrap_or(Referent::Fixed(address)),
            Via::Thunk => places.destination(it.destination),
            _ if it.kind == ReferenceKind::Branch && places.is_empty_fragment(address) => {
                Referent::EmptyFragment
            }
            _ if !is_call && places.end_of_member(address).is_some() => {
                let from = places.cfg.member_containing(site)?.id;
                match self.ends.beyond(from, site, address) {
                    Some(next) => places.destination(next),
                    None => places.end_of_member(address)?,
                }
            }
            // A call to a label is a way to learn its address, and to reach data from there.
            _ if is_call && places.site(address).is_some_and(|site| site.1 > 0) => return None,
            _ => places.destination(address),
        })
    }

    /// `None` for a pointer to what may be inline data, whose meaning can depend on its position.
    fn value(&mut self, site: u64, address: u64) -> Option<Referent> {
        let cfg = self.places.cfg;
        let referent = self.places.value(address);
        if let Some(block) = cfg.block_containing(address) {
            self.anchor_sites.insert(site);
            // The origin of a table may be the padding before the first case.
            let is_code =
                cfg[block].is_reachable || !self.places.tables.is_empty() && cfg.is_padding(block);
            (is_code || matches!(referent, Referent::Table(_))).then_some(())?;
        }
        Some(referent)
    }

    fn tables(&mut self) {
        let places = self.places;
        self.draft.count(places.tables.len());
        for table in &places.tables {
            self.draft.number(table.entry_size);
            self.draft.number(table.first_index as u64);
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
        self.places.context.bytes(block.address, block.size.into())
    }
}
