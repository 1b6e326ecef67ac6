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
mod stale;
mod static_relocations;
mod tables;
mod unwind;

pub(crate) use computed::{computed_jumps, constant_callees};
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
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::{InstructionKind, Record};
use crate::binary::elf::{Architecture, Image, RelocationKind, Symbol};
use crate::bolt::names::BoltNames;
use crate::bolt::naming::Naming;
use crate::support::sorted::{distinct, run_of};
use crate::symbols::names::FunctionKind;
use dynamic::DynamicTables;
use families::Families;

pub(crate) struct Bolt<'c> {
    pub context: &'c BinaryContext<'c>,
    pub program: &'c Program<'c>,
    pub options: &'c BoltOptions,
    /// With relocations, functions move and their old bytes stay. Without, they are overwritten.
    pub has_relocations: bool,
    pub families: Families<'c>,
    pub dynamic: DynamicTables<'c>,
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
    exception_tables: OnceLock<Vec<(FunctionId, Reading)>>,
    /// These two are by function id, and worked out on demand.
    has_cfg: Vec<OnceLock<bool>>,
    is_simple: Vec<OnceLock<bool>>,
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
        let mut dispatches: Vec<_> = context
            .family_results()
            .tables()
            .flat_map(|table| table.jumps.iter().map(move |&jump| (jump, table)))
            .collect();
        dispatches.sort_by_key(|dispatch| dispatch.0);
        let naming = Naming::of(program);
        let (families, dynamic) = rayon::join(
            || Families::find(program, &naming),
            || DynamicTables::of(&program.image),
        );
        let mut bolt = Self {
            context,
            program,
            options,
            has_relocations,
            families,
            dynamic,
            dispatches,
            tables: Vec::new(),
            unwind_faults: unwind::faults(program),
            stale: Vec::new(),
            excluded: Vec::new(),
            is_static: is_static(&program.image),
            naming,
            split_table_owners: Vec::new(),
            secondary_entries: entries::secondary_entries(program),
            exception_tables: OnceLock::new(),
            has_cfg: vec![OnceLock::new(); program.functions.len()],
            is_simple: vec![OnceLock::new(); program.functions.len()],
        };
        bolt.excluded = bolt.find_excluded();
        bolt.add_relocated_entries();
        bolt.tables = tables::read(&bolt);
        let split = bolt.tables.iter().filter(|table| table.is_split);
        bolt.split_table_owners = distinct(split.flat_map(|table| table.owners.clone()));
        bolt.stale = stale::references(&bolt);
        bolt
    }

    /// Whether llvm-bolt writes every function anew, even those that it is told to skip.
    pub fn processes_all(&self) -> bool {
        self.has_relocations && self.options.is_on("strict") || self.uses_old_text()
    }

    /// Whether llvm-bolt leaves alone the functions that are not in the profile.
    pub fn is_lite(&self) -> bool {
        let by_default = self.architecture() == Architecture::X86_64 && !self.processes_all();
        self.options.has_profile() && self.options.setting("lite").unwrap_or(by_default)
    }

    pub fn uses_old_text(&self) -> bool {
        self.has_relocations && self.options.is_on("use-old-text") && !self.options.is_on("lite")
    }

    fn find_excluded(&self) -> Vec<FunctionId> {
        let options = self.options;
        if !(options.skips_functions() || options.chooses_functions()) || self.processes_all() {
            return Vec::new();
        }
        let names = BoltNames::new(self.context);
        let is_fragment = |id| {
            self.families
                .is_fragment(self.program.functions[id].address)
        };
        let families = distinct(self.find_in_functions(|id| {
            let spellings = match self.symbol(id) {
                Some(_) => names.spellings(id).collect(),
                None => vec![names.by_address(id)],
            };
            // A fragment is chosen with its parent.
            let is_judged = options.skips_functions() || !is_fragment(id);
            (is_judged && options.excludes(&spellings)).then(|| self.family_of(id))
        }));
        self.find_in_functions(|id| {
            (self.knows(id) && families.binary_search(&self.family_of(id)).is_ok()).then_some(id)
        })
    }

    /// It reads the loader's relocations before it has sized any function by an FDE or a neighbour.
    fn add_relocated_entries(&mut self) {
        let functions = &self.program.functions;
        let is_seen = |&target: &u64| {
            functions.containing(target).is_some_and(|id| {
                let extent = &functions[id];
                let is_sized = |it: &Symbol<'_>| it.size > 0 || extent.fde.is_some();
                extent.address != target && self.symbol(id).is_some_and(is_sized)
            })
        };
        let explicit = self.dynamic.explicit();
        let relative = explicit.filter(|it| it.kind == RelocationKind::Relative);
        let targets = relative.map(|it| it.addend).filter(is_seen);
        self.secondary_entries = distinct(targets.chain(self.secondary_entries.iter().copied()));
    }

    pub fn is_secondary_entry(&self, address: u64) -> bool {
        self.secondary_entries.binary_search(&address).is_ok()
    }

    /// The function that holds `address`. To llvm-bolt, one without a size reaches to the next.
    pub fn function_containing(&self, address: u64) -> Option<FunctionId> {
        let (image, functions) = (&self.program.image, &self.program.functions);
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
            && (self.program.fde(id).is_some_and(|it| it.is_loaded()) || self.symbol(id).is_some())
    }

    /// A symbol that llvm-bolt knows the function by.
    pub fn symbol(&self, id: FunctionId) -> Option<&'c Symbol<'c>> {
        self.naming
            .symbol(id)
            .filter(|_| self.program.image.has_own_symbols)
    }

    /// An address that stands for the functions which llvm-bolt relates to this one.
    pub fn family_of(&self, id: FunctionId) -> u64 {
        self.families.leader(self.program.functions[id].address)
    }

    pub fn dispatches_in(&self, id: FunctionId) -> &[(u64, &'c JumpTable)] {
        let extent = &self.program.functions[id];
        let position = |address| self.dispatches.partition_point(|it| it.0 < address);
        &self.dispatches[position(extent.address)..position(extent.end())]
    }

    pub fn has_table_jump(&self, id: FunctionId) -> bool {
        !self.dispatches_in(id).is_empty()
    }

    /// How many entries of a table of offsets llvm-bolt takes for its own, and so updates.
    pub fn claimed_entries(&self, table: &JumpTable) -> usize {
        tables::claimed_entries(self, table)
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
        let extent = &self.program.functions[id];
        let next = (self.secondary_entries).partition_point(|&it| it < extent.address);
        self.families.is_member(extent.address)
            || (self.secondary_entries.get(next)).is_some_and(|&it| extent.contains(it))
    }

    /// Whether llvm-bolt builds the function's graph.
    pub fn has_cfg(&self, id: FunctionId) -> bool {
        *self.has_cfg[id.index()].get_or_init(|| {
            let faults = run_of(
                &self.unwind_faults,
                |it| it.0,
                self.program.functions[id].address,
            );
            let lacks_rules = faults.iter().any(|it| it.1 == UnwindFault::Unsupported);
            self.knows(id)
                && self.excluded.binary_search(&id).is_err()
                && !self.is_static_init(id)
                && (self.has_relocations || !self.is_pinned(id) && !lacks_rules)
                && (self.processes_all() || self.unsupported_instruction(id).is_none())
        })
    }

    /// llvm-bolt leaves a static program's global `_init` alone, since data may end where it starts.
    fn is_static_init(&self, id: FunctionId) -> bool {
        let is_init = |it: &Symbol<'_>| !it.is_local && it.name == b"_init";
        self.is_static && self.program.functions.symbols(id).iter().any(is_init)
    }

    /// The first instruction that makes llvm-bolt leave the function alone: one that does not
    /// decode, or an x86-64 branch that has no opposite.
    pub fn unsupported_instruction(&self, id: FunctionId) -> Option<u64> {
        let (program, start) = (self.program, self.program.functions[id].address);
        let (code, decoder) = (program.image.bytes_from(start), program.decoder());
        let site = |record: &Record| start + u64::from(record.offset);
        let is_unsupported = |record: &&Record| match record.kind {
            InstructionKind::Undecodable => true,
            InstructionKind::Branch => decoder.counts_in_register(&code[record.offset as usize..]),
            _ => false,
        };
        program
            .scan_of(id)
            .records
            .iter()
            .find(is_unsupported)
            .map(site)
    }

    /// Whether llvm-bolt takes itself to know all paths through the function, and so reorders
    /// its blocks and drops those that seem dead.
    pub fn is_simple(&self, id: FunctionId) -> bool {
        *self.is_simple[id.index()].get_or_init(|| {
            self.has_cfg(id)
                && !self.owns_split_table(id)
                && self.foreign_pad(id).is_none()
                && self.follows_indirect_jumps(id)
        })
    }

    /// Whether the function gets a new address.
    pub fn moves(&self, id: FunctionId) -> bool {
        self.has_relocations && self.has_cfg(id)
    }

    /// Whether llvm-bolt writes the function anew, here or elsewhere.
    pub fn emits(&self, id: FunctionId) -> bool {
        self.moves(id) || self.overwrites(id)
    }

    /// Whether llvm-bolt puts other bytes where the function's are now.
    pub fn overwrites(&self, id: FunctionId) -> bool {
        !self.has_relocations && self.is_simple(id)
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
            match tables.find(|(_, table)| self.matches(&listing, last.address, table)) {
                // It matches again within the block, and gives up on the function if that fails.
                Some((_, table)) => block.dispatches(table),
                None => {
                    let mut tables = run_of(&self.dispatches, |it| it.0, last.address).iter();
                    !last.kind.is_some_and(is_indirect)
                        || block.is_epilogue()
                        || tables.any(|(_, table)| self.passes_for_pointers(block, table))
                }
            }
        };
        !listing.calls_label()
            && (listing.blocks().count() == 1 || listing.blocks().all(is_followed))
    }

    /// Whether a table whose index does not start at 0 passes for an array of function pointers.
    /// Relocations would show that its entries are labels.
    fn passes_for_pointers(&self, block: listing::Block<'_>, table: &JumpTable) -> bool {
        !self.has_relocations
            && (table.entry_size, table.origin) == (8, 0)
            && !self.program.image.is_position_independent
            && self.architecture() == Architecture::X86_64
            && block.0.iter().any(|it| it.reference == Some(table.base()))
    }

    /// Whether llvm-bolt takes `jump` for one through `table` as it first decodes the function.
    pub fn matches(&self, listing: &Listing, jump: u64, table: &JumpTable) -> bool {
        let is_recognised = || {
            let read = run_of(&self.tables, |it| it.table.address, table.address);
            read.iter().all(|it| !it.owners.is_empty())
        };
        tables::may_be_read(self, table)
            && listing.leading_to(jump).dispatches(table)
            && (table.entry_size == 8 || is_recognised())
    }
}
