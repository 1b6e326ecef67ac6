//! How far llvm-bolt gets with a function: whether it builds a graph, trusts it, and writes it anew.

use super::{Bolt, Listing, UnwindFault, is_seen_address, listing, tables};
use crate::analysis::cfg::JumpTable;
use crate::analysis::functions::FunctionId;
use crate::arch::{InstructionKind, Record};
use crate::binary::elf::{Architecture, Symbol};
use crate::support::sorted::run_of;

impl Bolt<'_> {
    /// Whether only relocations would let llvm-bolt rewrite the function.
    pub fn is_pinned(&self, id: FunctionId) -> bool {
        self.families.is_member(self.program.functions[id].address) || self.is_multi_entry(id)
    }

    pub fn is_multi_entry(&self, id: FunctionId) -> bool {
        let extent = &self.program.functions[id];
        let next = (self.secondary_entries).partition_point(|&it| it < extent.address);
        (self.secondary_entries.get(next)).is_some_and(|&it| extent.contains(it))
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
    fn unsupported_instruction(&self, id: FunctionId) -> Option<u64> {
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
        if records.iter().any(|it| {
            is_label(it.target)
                && (it.kind == InstructionKind::Call || is_seen_address(self.program, id, it))
        }) {
            return false;
        } else if !records.iter().any(|it| is_indirect(it.kind)) {
            return true;
        }
        let listing = Listing::before_indirect_jumps(self.program, id);
        let is_one_block = records.iter().filter(|it| it.kind.ends_block()).count() == 1;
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
        !listing.calls_label() && (is_one_block || listing.blocks().all(is_followed))
    }

    /// Whether a table whose index does not start at 0 passes for an array of function pointers.
    /// Relocations would show that its entries are labels.
    fn passes_for_pointers(&self, block: listing::Block<'_>, table: &JumpTable) -> bool {
        let (image, functions) = (&self.program.image, &self.program.functions);
        let first = image
            .integer(table.base(), 8)
            .and_then(|it| functions.containing(it));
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
