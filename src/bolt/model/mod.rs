//! A model of how llvm-bolt 22 sees a file when it processes every function.

mod edits;
mod entries;
mod exceptions;
mod families;
mod listing;
mod tables;

pub(crate) use edits::SymbolEdits;
pub(crate) use entries::is_seen_address;
pub(crate) use exceptions::Reading;
pub(crate) use families::Failure;
pub(crate) use listing::Listing;
pub(crate) use tables::Table;

use std::sync::OnceLock;

use rayon::prelude::*;

use crate::analysis::cfg::JumpTable;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::InstructionKind;
use crate::binary::elf::{Architecture, Symbol};
use crate::bolt::naming::Naming;
use crate::support::sorted::{distinct, run_of};
use crate::symbols::names::FunctionKind;
use families::Families;

pub(crate) struct Bolt<'c> {
    pub context: &'c BinaryContext<'c>,
    pub program: &'c Program<'c>,
    /// With relocations, functions move and their old bytes stay. Without, they are overwritten.
    pub has_relocations: bool,
    pub families: Families<'c>,
    /// Every jump through a table, in address order.
    pub dispatches: Vec<(u64, &'c JumpTable)>,
    /// The x86-64 tables that are not plainly one function's own, in address order.
    pub tables: Vec<Table<'c>>,
    naming: Naming<'c>,
    /// The functions that own a table which spans fragments, in address order.
    split_table_owners: Vec<FunctionId>,
    /// The functions that are entered past their start, in address order.
    multi_entry: Vec<FunctionId>,
    /// These two are by function id, and worked out on demand.
    gets_graph: Vec<OnceLock<bool>>,
    is_understood: Vec<OnceLock<bool>>,
}

impl<'c> Bolt<'c> {
    pub fn new(context: &'c BinaryContext<'c>) -> Self {
        let program = context.program();
        let has_relocations = program.image.section(".rela.text").is_some();
        let mut dispatches: Vec<_> = context
            .family_results()
            .tables()
            .flat_map(|table| table.jumps.iter().map(move |&jump| (jump, table)))
            .collect();
        dispatches.sort_by_key(|dispatch| dispatch.0);
        let naming = Naming::of(program);
        let (families, multi_entry) = rayon::join(
            || Families::find(program, &naming),
            || {
                if has_relocations {
                    Vec::new()
                } else {
                    entries::entered_midway(program)
                }
            },
        );
        let mut bolt = Self {
            context,
            program,
            has_relocations,
            families,
            dispatches,
            tables: Vec::new(),
            naming,
            split_table_owners: Vec::new(),
            multi_entry,
            gets_graph: vec![OnceLock::new(); program.functions.len()],
            is_understood: vec![OnceLock::new(); program.functions.len()],
        };
        bolt.tables = tables::read(&bolt);
        let split = bolt.tables.iter().filter(|table| table.is_split);
        bolt.split_table_owners = distinct(split.flat_map(|table| table.owners.clone()));
        bolt
    }

    pub fn architecture(&self) -> Architecture {
        self.program.image.architecture
    }

    /// The functions that `test` finds something in, with what it finds, in address order.
    pub fn find_in_functions<T: Send>(
        &self,
        test: impl Fn(FunctionId) -> Option<T> + Sync + Send,
    ) -> Vec<T> {
        self.program.functions.par_ids().filter_map(test).collect()
    }

    /// Whether a symbol or an FDE declares the function; llvm-bolt looks no further.
    pub fn knows(&self, id: FunctionId) -> bool {
        let extent = &self.program.functions[id];
        extent.declared_kind != FunctionKind::Plt
            && (extent.fde.is_some() || self.symbol(id).is_some())
    }

    /// A symbol that llvm-bolt knows the function by.
    pub fn symbol(&self, id: FunctionId) -> Option<&'c Symbol<'c>> {
        self.naming.symbol(id)
    }

    /// An address that stands for the functions which llvm-bolt relates to this one.
    pub fn family_of(&self, id: FunctionId) -> u64 {
        self.families.leader(self.program.functions[id].address)
    }

    pub fn has_table_jump(&self, id: FunctionId) -> bool {
        let extent = &self.program.functions[id];
        let first = self.dispatches.partition_point(|it| it.0 < extent.address);
        self.dispatches
            .get(first)
            .is_some_and(|it| extent.contains(it.0))
    }

    /// The function's `adr`s and literal loads that lead out of it, each with its target.
    pub fn near_references(&self, id: FunctionId) -> impl Iterator<Item = (u64, u64)> {
        let (program, extent) = (self.program, &self.program.functions[id]);
        let code = program.image.bytes(extent.address, extent.size.into());
        let is_data = |address: u64| program.scanner.is_data(address);
        let references = program.decoder().near_references(code, extent.address);
        references.into_iter().filter(move |&(site, target)| {
            let is_table_base = target == extent.end() && self.has_table_jump(id);
            // An `adr` of a page is a linker's fix for an erratum, and becomes `adrp` again in place.
            let is_page = target % 4096 == 0;
            !(extent.contains(target)
                || is_table_base
                || is_page
                || is_data(site)
                || is_data(target))
        })
    }

    /// Whether the AArch64 instruction at `address` is a `nop`.
    pub fn is_nop(&self, address: u64) -> bool {
        self.program
            .decoder()
            .padding(self.program.image.bytes(address, 4))
            > 0
    }

    pub fn owns_split_table(&self, id: FunctionId) -> bool {
        self.split_table_owners.binary_search(&id).is_ok()
    }

    /// Whether only relocations would let llvm-bolt rewrite the function.
    pub fn is_pinned(&self, id: FunctionId) -> bool {
        self.families.is_member(self.program.functions[id].address)
            || self.multi_entry.binary_search(&id).is_ok()
    }

    /// Whether llvm-bolt builds the function's graph. With relocations, it then moves it.
    pub fn gets_graph(&self, id: FunctionId) -> bool {
        *self.gets_graph[id.index()].get_or_init(|| {
            let records = self.program.scan_of(id).records;
            self.knows(id)
                && (self.has_relocations || !self.is_pinned(id))
                && records
                    .iter()
                    .all(|it| it.kind != InstructionKind::Undecodable)
        })
    }

    /// Whether llvm-bolt takes itself to know all paths through the function, and so reorders
    /// its blocks and drops those that seem dead. Its word for that is "simple".
    pub fn is_understood(&self, id: FunctionId) -> bool {
        *self.is_understood[id.index()].get_or_init(|| {
            self.gets_graph(id)
                && !self.owns_split_table(id)
                && self.foreign_pad(id).is_none()
                && self.follows_indirect_jumps(id)
        })
    }

    /// Whether llvm-bolt puts other bytes where the function's are now.
    pub fn overwrites(&self, id: FunctionId) -> bool {
        !self.has_relocations && self.is_understood(id)
    }

    /// Whether each indirect jump passes for a table's or a tail call, and no label escapes.
    pub fn follows_indirect_jumps(&self, id: FunctionId) -> bool {
        let (extent, records) = (
            &self.program.functions[id],
            self.program.scan_of(id).records,
        );
        let is_label = |target: u64| {
            extent.contains(target)
                && target != extent.address
                && !self.program.scanner.is_data(target)
        };
        let is_indirect = |flow| {
            matches!(
                flow,
                InstructionKind::JumpIndirect | InstructionKind::JumpSlot
            )
        };
        if records
            .iter()
            .any(|it| is_seen_address(self.program, id, it) && is_label(it.target))
        {
            return false;
        } else if !records.iter().any(|it| is_indirect(it.kind)) {
            return true;
        }
        let listing = Listing::of(self.program, id);
        let is_followed = |block: listing::Block<'_>| {
            let last = block.last();
            let mut tables = run_of(&self.dispatches, |it| it.0, last.address).iter();
            !last.kind.is_some_and(is_indirect)
                || block.is_epilogue(self.program)
                || tables.any(|(_, table)| self.follows(block, table))
        };
        listing.blocks().count() == 1 || listing.blocks().all(is_followed)
    }

    fn follows(&self, block: listing::Block<'_>, table: &JumpTable) -> bool {
        let is_recognised = || {
            let read = run_of(&self.tables, |it| it.table.address, table.address);
            read.iter().all(|it| !it.owners.is_empty())
        };
        // A jump through an array of pointers that is no table passes for a tail call.
        tables::may_be_read(self, table)
            && block.dispatches(table)
            && (table.entry_size == 8 || is_recognised())
    }
}
