//! How far llvm-bolt gets with a function: whether it builds a graph, trusts it, and writes it anew.

use super::listing::{Block, is_indirect_jump};
use super::{Bolt, Listing, UnwindFault, is_seen_address, tables};
use crate::analysis::cfg::JumpTable;
use crate::analysis::functions::FunctionId;
use crate::arch::{InstructionKind, Record};
use crate::binary::elf::{Architecture, Symbol};
use crate::support::sorted::run_of;

impl Bolt<'_> {
    /// Whether only relocations would let llvm-bolt rewrite the function.
    pub fn is_pinned(&self, id: FunctionId) -> bool {
        self.families.is_member(self.functions[id].address) || self.is_multi_entry(id)
    }

    pub fn is_multi_entry(&self, id: FunctionId) -> bool {
        self.states[id.index()].is_multi_entry
    }

    /// Whether llvm-bolt builds the function's graph.
    pub fn has_cfg(&self, id: FunctionId) -> bool {
        *self.states[id.index()].has_cfg.get_or_init(|| {
            let faults = run_of(&self.unwind_faults, |it| it.0, self.functions[id].address);
            let lacks_rules = faults.iter().any(|it| it.1 == UnwindFault::Unsupported);
            self.knows(id)
                && self.excluded.binary_search(&id).is_err()
                && !self.is_static_init(id)
                && (self.has_relocations || !self.is_pinned(id) && !lacks_rules)
                && (self.processes_all() || !self.has_unsupported_instruction(id))
        })
    }

    /// llvm-bolt leaves a static program's global `_init` alone, since data may end where it starts.
    fn is_static_init(&self, id: FunctionId) -> bool {
        let is_init = |it: &Symbol<'_>| !it.is_local && it.name == b"_init";
        self.is_static && self.functions.symbols(id).iter().any(is_init)
    }

    /// One that does not decode, or an x86-64 branch that has no opposite.
    fn has_unsupported_instruction(&self, id: FunctionId) -> bool {
        let (code, decoder) = (self.program.code_of(id), self.program.decoder());
        self.program.sites(id).any(|(_, it)| match it.kind {
            InstructionKind::Undecodable => true,
            InstructionKind::Branch => decoder.counts_in_register(&code[it.offset as usize..]),
            _ => false,
        })
    }

    /// Whether llvm-bolt takes itself to know all paths through the function, and so reorders
    /// its blocks and drops those that seem dead.
    pub fn is_simple(&self, id: FunctionId) -> bool {
        *self.states[id.index()].is_simple.get_or_init(|| {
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
        let (program, extent) = (self.program, &self.functions[id]);
        let takes_label = |(site, it): (u64, Record)| {
            (it.kind == InstructionKind::Call || is_seen_address(program, site, &it))
                && extent.contains(it.target)
                && it.target != extent.address
                && !program.scanner.is_data(it.target)
        };
        let records = program.scan_of(id).records;
        if program.sites(id).any(takes_label) {
            return false;
        } else if !records.iter().any(|it| is_indirect_jump(it.kind)) {
            return true;
        }
        let listing = Listing::before_indirect_jumps(self.program, id);
        let is_one_block = records.iter().filter(|it| it.kind.ends_block()).count() == 1;
        let is_followed = |block: Block<'_>| {
            let last = block.last();
            let mut tables = run_of(&self.dispatches, |it| it.0, last.address).iter();
            match tables
                .clone()
                .find(|(_, table)| self.matches(&listing, last.address, table))
            {
                // It matches again within the block, and gives up on the function if that fails.
                Some((_, table)) => block.dispatches(table),
                None => {
                    !last.kind.is_some_and(is_indirect_jump)
                        || block.is_epilogue()
                        || tables.any(|(_, table)| self.passes_for_pointers(block, table))
                }
            }
        };
        !listing.calls_label() && (is_one_block || listing.blocks().all(is_followed))
    }

    /// Whether a table whose index does not start at 0 passes for an array of function pointers.
    /// Relocations would show that its entries are labels.
    fn passes_for_pointers(&self, block: Block<'_>, table: &JumpTable) -> bool {
        let (image, functions) = (self.image, self.functions);
        let first = (image.integer(table.base(), 8)).and_then(|it| functions.containing(it));
        !self.has_relocations
            && first != functions.containing(block.last().address)
            && (table.entry_size, table.origin) == (8, 0)
            && !image.is_position_independent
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
