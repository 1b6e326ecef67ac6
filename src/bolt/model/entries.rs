//! The ways into the middle of a function that llvm-bolt sees.

use rayon::prelude::*;

use super::Bolt;
use crate::analysis::functions::FunctionId;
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
    let sources = functions.par_ids();
    let found = sources.fold(Vec::new, |mut found, source| {
        let may_enter = |record: &&Record| match record.kind {
            InstructionKind::Call | InstructionKind::Jump | InstructionKind::Branch => {
                !functions[source].contains(record.target)
            }
            _ => is_seen_address(program, source, record),
        };
        let records = program.scan_of(source).records;
        found.extend(
            records
                .iter()
                .filter(may_enter)
                .filter_map(|it| entered(it.target)),
        );
        found
    });
    let by_symbol = functions.labels.iter().filter_map(|it| entered(it.address));
    distinct(by_symbol.chain(found.flatten_iter().collect::<Vec<_>>()))
}

/// Whether the record is of an address that one instruction holds, unlike `adrp` and `add`.
pub(crate) fn is_seen_address(program: &Program<'_>, id: FunctionId, record: &Record) -> bool {
    let site = program.functions[id].address + u64::from(record.offset);
    record.kind == InstructionKind::Address
        && (program.image.architecture == Architecture::X86_64
            || !program
                .decoder()
                .near_references(program.image.bytes(site, 4), site)
                .is_empty())
}

impl Bolt<'_> {
    /// It reads the loader's relocations before it has sized any function by an FDE or a neighbour.
    pub(super) fn add_relocated_entries(&mut self) {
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
}
