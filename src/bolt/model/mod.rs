//! A model of how llvm-bolt 22 sees a file when it processes every function.

mod computed;
mod distances;
mod dynamic;
mod edits;
mod entries;
mod exceptions;
mod families;
mod listing;
mod options;
mod selection;
mod simple;
mod stale;
mod static_relocations;
mod tables;
mod unwind;

pub(crate) use computed::{ComputedJump, computed_jumps, constant_callees};
pub(crate) use dynamic::is_static;
pub(crate) use edits::SymbolEdits;
pub(crate) use entries::is_seen_address;
pub(crate) use exceptions::Reading;
pub(crate) use families::Failure;
pub(crate) use listing::Listing;
pub(crate) use options::skip_pattern;
pub use options::{BoltOptions, OptionError};
pub(crate) use stale::{ComparableSlots, StaleKind, StaleReference};
pub(crate) use static_relocations::static_relocations;
pub(crate) use tables::Table;
pub(crate) use unwind::UnwindFault;

use std::sync::OnceLock;

use rayon::prelude::*;

use crate::analysis::cfg::JumpTable;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::{FunctionId, Functions};
use crate::analysis::scan::Program;
use crate::arch::{PAGE_BYTES, PageRole, page_role};
use crate::binary::elf::{Architecture, Image, Symbol};
use crate::bolt::naming::Naming;
use crate::support::sorted::{distinct, run_within};
use crate::symbols::names::FunctionKind;
use dynamic::DynamicTables;
use families::Families;

pub(crate) struct Bolt<'c> {
    pub context: &'c BinaryContext<'c>,
    pub program: &'c Program<'c>,
    pub image: &'c Image<'c>,
    pub functions: &'c Functions<'c>,
    pub options: &'c BoltOptions,
    /// With relocations, functions move and their old bytes stay. Without, they are overwritten.
    pub has_relocations: bool,
    pub families: Families<'c>,

    /// Every jump through a table, in address order.
    pub dispatches: Vec<(u64, &'c JumpTable)>,
    /// The x86-64 tables that are not plainly one function's own, in address order.
    pub tables: Vec<Table<'c>>,
    /// By the address of the code, in order.
    pub unwind_faults: Vec<(u64, UnwindFault)>,
    /// In the order of their sites.
    pub stale: Vec<StaleReference>,
    /// The functions that the options leave out, in address order.
    pub excluded: Vec<FunctionId>,
    is_static: bool,
    naming: Naming<'c>,
    /// The functions that own a table which spans fragments, in address order.
    split_table_owners: Vec<FunctionId>,
    /// The places past a function's start that llvm-bolt keeps as entries, in address order.
    secondary_entries: Vec<u64>,
    dynamic: OnceLock<DynamicTables<'c>>,
    exception_tables: OnceLock<Vec<(FunctionId, Reading)>>,
    /// By function id.
    states: Vec<FunctionState>,
}

/// What every rule asks of a function. The last two are worked out on demand.
#[derive(Clone, Default)]
struct FunctionState {
    has_table_jump: bool,
    is_multi_entry: bool,
    has_cfg: OnceLock<bool>,
    is_simple: OnceLock<bool>,
}

/// `.symtab`. llvm-bolt reads neither a debug file nor `.gnu_debugdata`.
pub(crate) fn own_symbols<'i, 'a>(image: &'i Image<'a>) -> &'i [Symbol<'a>] {
    if image.has_own_symbols {
        &image.symbols
    } else {
        &[]
    }
}

impl<'c> Bolt<'c> {
    pub fn new(context: &'c BinaryContext<'c>, options: &'c BoltOptions) -> Self {
        let program = context.program();
        let has_relocations = program.image.section(".rela.text").is_some()
            && options.setting("relocs") != Some(false);
        let tables = context.family_results().tables();
        let mut dispatches =
            Vec::from_iter(tables.flat_map(|it| it.jumps.iter().map(move |&jump| (jump, it))));
        dispatches.sort_by_key(|dispatch| dispatch.0);
        let naming = Naming::of(program);
        let mut bolt = Self {
            context,
            program,
            image: &program.image,
            functions: &program.functions,
            options,
            has_relocations,
            families: Families::find(program, &naming),
            dispatches,
            tables: Vec::new(),
            unwind_faults: unwind::faults(program),
            stale: Vec::new(),
            excluded: Vec::new(),
            is_static: is_static(&program.image),
            naming,
            split_table_owners: Vec::new(),
            secondary_entries: entries::secondary_entries(program),
            dynamic: OnceLock::new(),
            exception_tables: OnceLock::new(),
            states: vec![FunctionState::default(); program.functions.len()],
        };
        bolt.excluded = bolt.find_excluded();
        bolt.add_relocated_entries();
        let holder = |&address: &u64| program.functions.containing(address);
        for id in bolt.dispatches.iter().filter_map(|it| holder(&it.0)) {
            bolt.states[id.index()].has_table_jump = true;
        }
        for id in bolt.secondary_entries.iter().filter_map(holder) {
            bolt.states[id.index()].is_multi_entry = true;
        }
        bolt.tables = tables::read(&bolt);
        let split = bolt.tables.iter().filter(|table| table.is_split);
        bolt.split_table_owners = distinct(split.flat_map(|table| table.owners.clone()));
        bolt.stale = stale::references(&bolt);
        bolt
    }

    /// Read on demand: they are large, and matter little where no function moves.
    pub fn dynamic(&self) -> &DynamicTables<'c> {
        self.dynamic.get_or_init(|| DynamicTables::of(self.image))
    }

    /// The leader of the family that `id` is really in.
    pub fn leader(&self, id: FunctionId) -> FunctionId {
        self.context.relations().leader(id)
    }

    /// The function that holds `address`. To llvm-bolt, one without a size reaches to the next.
    pub fn function_containing(&self, address: u64) -> Option<FunctionId> {
        let (image, functions) = (self.image, self.functions);
        let section = image.section_at(address).filter(|it| it.is_code())?;
        let mut id = functions.last_before(address + 1)?;
        while !self.knows(id) && section.contains(functions[id].address) {
            id = functions.last_before(functions[id].address)?;
        }
        let extent = &functions[id];
        let is_unsized =
            extent.fde.is_none() && functions.symbols(id).iter().all(|it| it.size == 0);
        (section.contains(extent.address) && (is_unsized || extent.contains(address))).then_some(id)
    }

    pub fn architecture(&self) -> Architecture {
        self.image.architecture
    }

    /// The functions that `test` finds something in, with what it finds, in address order.
    pub fn find_in_functions<T: Send>(
        &self,
        test: impl Fn(FunctionId) -> Option<T> + Sync + Send,
    ) -> Vec<T> {
        self.functions.par_ids().filter_map(test).collect()
    }

    /// Whether a symbol or an FDE declares the function; llvm-bolt looks no further.
    pub fn knows(&self, id: FunctionId) -> bool {
        let extent = &self.functions[id];
        extent.declared_kind != FunctionKind::Plt
            && (self.program.fde(id).is_some_and(|it| it.is_loaded()) || self.symbol(id).is_some())
    }

    /// A symbol that llvm-bolt knows the function by.
    pub fn symbol(&self, id: FunctionId) -> Option<&'c Symbol<'c>> {
        self.naming
            .symbol(id)
            .filter(|_| self.image.has_own_symbols)
    }

    /// An address that stands for the functions which llvm-bolt relates to this one.
    pub fn family_of(&self, id: FunctionId) -> u64 {
        self.families.leader(self.functions[id].address)
    }

    pub fn dispatches_in(&self, id: FunctionId) -> &[(u64, &'c JumpTable)] {
        let extent = &self.functions[id];
        run_within(&self.dispatches, |it| it.0, &(extent.address..extent.end()))
    }

    pub fn has_table_jump(&self, id: FunctionId) -> bool {
        self.states[id.index()].has_table_jump
    }

    /// The function's `adr`s and literal loads that lead out of it, each with its target.
    pub fn near_references(&self, id: FunctionId) -> impl Iterator<Item = (u64, u64)> {
        let (program, extent) = (self.program, &self.functions[id]);

        let is_data = |address: u64| program.scanner.is_data(address);
        let references = program
            .decoder()
            .near_references(program.code_of(id), extent.address);
        references.into_iter().filter(move |&(site, target)| {
            let is_table_base = target == extent.end() && self.has_table_jump(id);
            // An `adr` of a page is a linker's fix for an erratum, and becomes `adrp` again in place.
            let is_page = target % PAGE_BYTES == 0;
            !(extent.contains(target)
                || is_table_base
                || is_page
                || is_data(site)
                || is_data(target))
        })
    }

    /// Whether the AArch64 instruction at `address` is a `nop`.
    pub fn is_nop(&self, address: u64) -> bool {
        self.program.padding_at(address, 4) > 0
    }

    /// Whether the AArch64 instruction at `address` is `adrp`, or a linker's stand-in for one.
    pub fn sets_page(&self, address: u64) -> bool {
        let role = page_role(self.image.bytes(address, 4), address);
        matches!(role, Some(PageRole::Sets { .. }))
    }

    pub fn owns_split_table(&self, id: FunctionId) -> bool {
        self.split_table_owners.binary_search(&id).is_ok()
    }
}
