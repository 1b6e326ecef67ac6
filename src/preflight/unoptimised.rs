//! The code that llvm-bolt leaves as it is. Each function counts once, for the first reason.

use rustc_hash::FxHashSet;

use super::{Outcome, Rule};
use crate::analysis::functions::FunctionId;
use crate::binary::elf::Architecture;
use crate::bolt::model::Bolt;

/// The functions that llvm-bolt will not improve for one reason.
#[derive(Debug)]
#[non_exhaustive]
pub struct Unoptimised {
    /// The reason.
    pub rule: &'static Rule,
    /// Functions and fragments, in address order.
    pub functions: Vec<FunctionId>,
    /// Their size.
    pub bytes: u64,
}

pub(super) static ALL: [&Rule; 7] = [
    &SKIPPED,
    &NO_RELOCATIONS,
    &UNSUPPORTED,
    &ACROSS_FRAGMENTS,
    &AARCH64_TABLE,
    &NOT_SIMPLE,
    &OLD_COPY,
];

static SKIPPED: Rule = Rule {
    code: "skipped",
    outcome: Outcome::Works,
    headline: "the functions on the skip list will stay as they are",
    cause: "a problem or the options name them, or a member of their family",
    help: "remove the causes, so that the list is not needed",
};

static NO_RELOCATIONS: Rule = Rule {
    code: "no-relocations",
    outcome: Outcome::Works,
    headline: "without relocations no function moves, and those that are split or entered in the middle stay as they are",
    cause: "llvm-bolt cannot be sure to find every reference to them",
    help: "link with `-Wl,--emit-relocs`",
};

static UNSUPPORTED: Rule = Rule {
    code: "unsupported-function",
    outcome: Outcome::Works,
    headline: "a function that llvm-bolt cannot read stays as it is",
    cause: "it holds data, an instruction such as `loop` that cannot be inverted, or an unwind rule that cannot be rebuilt",
    help: "if it is hot, move its data to `.rodata` and use ordinary branches",
};

static ACROSS_FRAGMENTS: Rule = Rule {
    code: "table-across-fragments",
    outcome: Outcome::Works,
    headline: "a family whose jump table spans its fragments keeps the order of its blocks",
    cause: "llvm-bolt builds one graph for each fragment",
    help: "compile with `-fno-reorder-blocks-and-partition` (GCC) or without `-fsplit-machine-functions` (clang)",
};

static AARCH64_TABLE: Rule = Rule {
    code: "aarch64-table",
    outcome: Outcome::Works,
    headline: "an AArch64 function that has a jump table keeps the order of its blocks",
    cause: "llvm-bolt reads no AArch64 table",
    help: "compile with `-fno-jump-tables`, if that costs less than it gains",
};

static NOT_SIMPLE: Rule = Rule {
    code: "unfollowed-jump",
    outcome: Outcome::Works,
    headline: "a function with a jump table that llvm-bolt cannot follow keeps the order of its blocks",
    cause: "it follows only a few sequences of instructions, within one block, and no computed `goto`",
    help: "if it is hot, try `--strict`, or a `switch` in place of the computed `goto`",
};

static OLD_COPY: Rule = Rule {
    code: "old-copy-runs",
    outcome: Outcome::Works,
    headline: "some references will go on leading to the old, unoptimised copy of a function",
    cause: "llvm-bolt updates neither the large code model's offsets, nor distances in data, nor most packed relocations",
    help: "build without `-mcmodel=large`, and link without `-z pack-relative-relocs` and `--pack-dyn-relocs`",
};

pub(super) fn tally(bolt: &Bolt<'_>, skipped: &[FunctionId]) -> Vec<Unoptimised> {
    let crossing: FxHashSet<u64> = (bolt.tables.iter().filter(|table| table.is_split))
        .flat_map(|table| &table.owners)
        .map(|&id| bolt.family_of(id))
        .collect();
    let stale: FxHashSet<FunctionId> = (bolt.stale.iter())
        .filter_map(|it| it.moved_function(bolt))
        .collect();
    let is_listed =
        |id| skipped.binary_search(&id).is_ok() || bolt.excluded.binary_search(&id).is_ok();
    let reason = |id| match bolt.architecture() {
        _ if !bolt.knows(id) => None,
        _ if is_listed(id) => Some(&SKIPPED),
        _ if !bolt.has_relocations && bolt.is_pinned(id) => Some(&NO_RELOCATIONS),
        _ if !bolt.has_cfg(id) => Some(&UNSUPPORTED),
        _ if !crossing.is_empty() && crossing.contains(&bolt.family_of(id)) => {
            Some(&ACROSS_FRAGMENTS)
        }
        Architecture::AArch64 if bolt.has_table_jump(id) => Some(&AARCH64_TABLE),
        _ if bolt.has_table_jump(id) && !bolt.processes_all() && !bolt.is_simple(id) => {
            Some(&NOT_SIMPLE)
        }
        _ => stale.contains(&id).then_some(&OLD_COPY),
    };
    let found = bolt.find_in_functions(|id| Some((reason(id)?.code, id)));
    let tallies = ALL.iter().map(|&rule| {
        let functions = Vec::from_iter(found.iter().filter(|it| it.0 == rule.code).map(|it| it.1));
        let sizes = functions.iter().map(|&id| bolt.context.function(id).size());
        Unoptimised {
            rule,
            bytes: sizes.sum(),
            functions,
        }
    });
    // The lack of relocations rules out function reordering even where it pins nothing.
    let is_told = |it: &Unoptimised| {
        !it.functions.is_empty() || it.rule.code == NO_RELOCATIONS.code && !bolt.has_relocations
    };
    tallies.filter(is_told).collect()
}
