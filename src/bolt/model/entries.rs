//! The ways into the middle of a function that llvm-bolt sees.

use rayon::prelude::*;

use super::Bolt;

use crate::analysis::scan::Program;
use crate::arch::{InstructionKind, Record};
use crate::binary::elf::{Architecture, RelocationKind, Symbol};
use crate::support::sorted::distinct;

/// The places past a function's start that a symbol, an address operand or another's branch names.
pub(super) fn secondary_entries(program: &Program<'_>) -> Vec<u64> {
    let functions = &program.functions;
    let entered = |target: u64| {
        let id = functions.containing(target)?;
        (functions[id].address != target && !program.scanner.is_data(target)).then_some(target)
    };
    let entered_from = |source| {
        let may_enter = |(site, it): &(u64, Record)| {
            !it.is_plain_call
                && match it.kind {
                    InstructionKind::Call | InstructionKind::Jump | InstructionKind::Branch => {
                        !functions[source].contains(it.target)
                    }
                    _ => is_seen_address(program, *site, it),
                }
        };
        let sites = program.sites(source).filter(may_enter);
        Vec::from_iter(sites.filter_map(|(_, it)| entered(it.target)))
    };
    let by_code = functions.par_ids().flat_map_iter(entered_from);
    let by_symbol = functions.labels.iter().filter_map(|it| entered(it.address));
    distinct(by_symbol.chain(by_code.collect::<Vec<_>>()))
}

/// Whether the record is of an address that one instruction holds, unlike `adrp` and `add`.
pub(crate) fn is_seen_address(program: &Program<'_>, site: u64, record: &Record) -> bool {
    let near = || {
        program
            .decoder()
            .near_references(program.image.bytes(site, 4), site)
    };
    record.kind == InstructionKind::Address
        && (program.image.architecture == Architecture::X86_64 || !near().is_empty())
}

impl Bolt<'_> {
    /// It reads the loader's relocations before it has sized any function by an FDE or a neighbour.
    pub(super) fn add_relocated_entries(&mut self) {
        let functions = self.functions;
        let is_seen = |&target: &u64| {
            functions.containing(target).is_some_and(|id| {
                let extent = &functions[id];
                let is_sized = |it: &Symbol<'_>| it.size > 0 || extent.fde.is_some();
                extent.address != target && self.symbol(id).is_some_and(is_sized)
            })
        };
        if !self.image.relocated_addresses().any(|it| is_seen(&it)) {
            return;
        }
        let explicit = self.dynamic().explicit();
        let relative = explicit.filter(|it| it.kind == RelocationKind::Relative);
        let targets = relative.map(|it| it.addend).filter(is_seen);
        self.secondary_entries = distinct(targets.chain(self.secondary_entries.iter().copied()));
    }

    /// Whether one of them is in an AArch64 function's own data.
    pub fn has_entry_in_data(&self) -> bool {
        (self.secondary_entries.iter()).any(|&it| self.program.scanner.is_data(it))
    }

    pub fn is_secondary_entry(&self, address: u64) -> bool {
        self.secondary_entries.binary_search(&address).is_ok()
    }
}
