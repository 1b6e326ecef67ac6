//! What an address means to one family: a place of its own, a function, or just that address.

use goblin::elf::section_header::SHF_WRITE;
use rustc_hash::FxHashMap;

use super::shape::{Referent, Use};
use crate::analysis::cfg::{Cfg, JumpTable, TableBound};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::analysis::jump_tables::Targets;
use crate::analysis::scan::Program;
use crate::binary::elf::Pointer;

/// The members of a family in an order that does not depend on where the linker put each kind.
pub(super) fn members(context: &BinaryContext<'_>, id: FunctionId) -> Vec<FunctionId> {
    let mut members = context.relations().family(id).to_vec();
    members.sort_by_key(|&id| {
        let kind = context.relations().kind(id);
        (kind.is_fragment(), kind as u8)
    });
    members
}

/// For each member of a split family, the first of `members` and its own position among them.
pub(super) struct Positions(FxHashMap<FunctionId, (FunctionId, u32)>);

impl Positions {
    pub fn of(context: &BinaryContext<'_>) -> Self {
        let mut positions = FxHashMap::default();
        for family in context.split_families() {
            let members = members(context, family[0]);
            positions.extend((members.iter().zip(0..)).map(|(&id, at)| (id, (members[0], at))));
        }
        Self(positions)
    }

    pub fn locate(&self, id: FunctionId) -> (FunctionId, u32) {
        self.0.get(&id).copied().unwrap_or((id, 0))
    }
}

pub(super) struct Places<'p, 'c> {
    pub context: &'c BinaryContext<'c>,
    pub cfg: &'p Cfg<'c>,
    positions: &'p Positions,
    /// In the order of their first jumps.
    pub tables: Vec<&'c JumpTable>,
    /// By the address that code names, for the tables that compare by their entries. The others compare as data.
    table_positions: FxHashMap<u64, u32>,
}

impl<'p, 'c> Places<'p, 'c> {
    pub fn new(context: &'c BinaryContext<'c>, cfg: &'p Cfg<'c>, positions: &'p Positions) -> Self {
        let mut places = Self {
            context,
            cfg,
            positions,
            tables: Vec::new(),
            table_positions: FxHashMap::default(),
        };
        let mut tables: Vec<_> = context.tables_of(cfg.members()[0].id).iter().collect();
        tables.sort_by_cached_key(|table| table.jumps.iter().map(|&jump| places.site(jump)).min());
        let constant =
            (tables.iter().zip(0..)).filter(|(table, _)| stands_alone(context.program(), table));
        places.table_positions = constant.map(|(table, at)| (table.base(), at)).collect();
        places.tables = tables;
        places
    }

    /// The member that holds `address`, by position, and the offset in it.
    pub fn site(&self, address: u64) -> Option<(u32, u32)> {
        let member = self.cfg.member_containing(address)?;
        let position = self.positions.locate(member.id).1;
        Some((position, (address - member.address) as u32))
    }

    pub fn own(&self, address: u64) -> Option<Referent> {
        let (member, offset) = self.site(address)?;
        Some(Referent::Own { member, offset })
    }

    /// Where a call or a jump goes. An entry compares by class even in the family itself, since
    /// `f` that calls itself equals a `g` that calls `f`.
    pub fn destination(&self, address: u64) -> Referent {
        let id = self.context.program().functions.containing(address);
        (self.entry(address, Use::Transfer))
            .or_else(|| self.own(address))
            .or_else(|| Some(self.function(id?, address, Use::Transfer)))
            .unwrap_or(Referent::Fixed(address))
    }

    /// Whether `address` is that of the family's own fragment of no size.
    pub fn is_empty_fragment(&self, address: u64) -> bool {
        let targets = Targets {
            inputs: self.context.inputs(),
            cfg: self.cfg,
        };
        self.site(address).is_none() && targets.is_own_empty_fragment(address)
    }

    /// Where a table entry or a landing pad leads. One next door is no tail call.
    pub fn label(&self, address: u64) -> Referent {
        let program = self.context.program();
        let has_no_stray_code =
            |_: &_| program.functions.starting_at(address).is_some() || program.is_filler(address);
        match (self.own(address)).or_else(|| self.end_of_member(address).filter(has_no_stray_code))
        {
            Some(own) => own,
            None if self.is_empty_fragment(address) => Referent::EmptyFragment,
            None => self.destination(address),
        }
    }

    /// An address that is computed as a value.
    pub fn value(&self, address: u64) -> Referent {
        (self.table(address))
            .or_else(|| self.entry(address, Use::Address))
            .or_else(|| self.own(address))
            .unwrap_or(Referent::Fixed(address))
    }

    pub fn table(&self, address: u64) -> Option<Referent> {
        let position = self.table_positions.get(&address)?;
        Some(Referent::Table(*position))
    }

    /// The function in a slot of the GOT. A symbol that the loader looks up may be interposed,
    /// so its slot equals no other.
    pub fn slot(&self, slot: u64, usage: Use) -> Option<Referent> {
        let program = self.context.program();
        if !program.scanner.ranges.got.contains(&slot) {
            return None;
        }
        match program.image.pointer(slot)? {
            Pointer::Address(address) => self.entry(address, usage),
            _ => None,
        }
    }

    fn entry(&self, address: u64, usage: Use) -> Option<Referent> {
        let id = self.context.program().functions.starting_at(address)?;
        (!self.context.relations().kind(id).is_fragment())
            .then(|| self.function(id, address, usage))
    }

    fn function(&self, id: FunctionId, address: u64, usage: Use) -> Referent {
        let (main, member) = self.positions.locate(id);
        Referent::Function {
            main,
            member,
            offset: (address - self.context.program().functions[id].address) as u32,
            usage,
        }
    }

    /// Compilers send the cases that cannot happen there.
    pub fn end_of_member(&self, address: u64) -> Option<Referent> {
        let member = self.cfg.member_ending_at(address)?;
        Some(Referent::Own {
            member: self.positions.locate(member.id).1,
            offset: member.size,
        })
    }
}

/// Whether a table is constant, known to its end, and no part of a larger object.
fn stands_alone(program: &Program<'_>, table: &JumpTable) -> bool {
    const MAX_PADDING: u64 = 64;
    let (image, start) = (&program.image, table.address);
    let Some(section) = image.section_at(start) else {
        return false;
    };
    let size = table.end() - start;
    let room = program.referenced.room_after(start, size + MAX_PADDING);
    if section.name.starts_with(b".data.rel.ro") {
        // An array of labels from the source, which may be one field of a structure.
        let is_zero = |offset| image.pointer(start + offset) == Some(Pointer::Address(0));
        return room < size + MAX_PADDING && (size..room).step_by(8).all(is_zero);
    }
    // A guess stops at the first entry that leaves the family, though the jump may take it.
    let next_entry = image
        .integer(table.end(), table.entry_size)
        .filter(|&it| it != 0);
    let next_target = next_entry.map(|it| table.origin.wrapping_add(table.distance(it)));
    let may_go_on = table.bound == TableBound::Guessed
        && room > size
        && next_target.is_some_and(|target| program.functions.containing(target).is_some());
    !section.has(SHF_WRITE) && !may_go_on
}
