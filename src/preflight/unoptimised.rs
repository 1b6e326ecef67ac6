//! The code that llvm-bolt leaves as it is. Each function counts once, for the first reason.

use rustc_hash::FxHashSet;

use crate::analysis::functions::FunctionId;
use crate::binary::elf::Architecture;
use crate::bolt::model::Bolt;

pub(crate) struct Unoptimised {
    pub code: &'static str,
    pub headline: &'static str,
    pub help: &'static str,
    pub functions: u64,
    pub bytes: u64,
}

pub(super) fn tally(bolt: &Bolt<'_>, skipped: &[FunctionId]) -> Vec<Unoptimised> {
    let functions = &bolt.program.functions;
    let mut is_counted = vec![false; functions.len()];
    let mut count = |code, headline, help, applies: &dyn Fn(FunctionId) -> bool| {
        let mut tally = Unoptimised {
            code,
            headline,
            help,
            functions: 0,
            bytes: 0,
        };
        for id in functions.ids().filter(|&id| applies(id)) {
            if !std::mem::replace(&mut is_counted[id.index()], true) {
                tally.functions += 1;
                tally.bytes += u64::from(functions[id].size);
            }
        }
        tally
    };
    let crossing: FxHashSet<u64> = (bolt.tables.iter().filter(|table| table.is_split))
        .flat_map(|table| &table.owners)
        .map(|&id| bolt.family_of(id))
        .collect();
    let mut tallies = vec![
        count(
            "skipped",
            "the functions on the skip list will stay as they are",
            "remove the causes above",
            &|id| skipped.binary_search(&id).is_ok(),
        ),
        count(
            "no-relocations",
            "without relocations no function moves, and those that are split or entered in the middle stay as they are",
            "link with `-Wl,--emit-relocs`",
            &|id| !bolt.has_relocations && bolt.knows(id) && bolt.is_pinned(id),
        ),
        count(
            "table-across-fragments",
            "a family whose jump table spans its fragments keeps the order of its blocks",
            "compile with `-fno-reorder-blocks-and-partition` (GCC) or without `-fsplit-machine-functions` (clang)",
            &|id| !crossing.is_empty() && crossing.contains(&bolt.family_of(id)),
        ),
        count(
            "aarch64-table",
            "an AArch64 function that has a jump table keeps the order of its blocks",
            "compile with `-fno-jump-tables`, if that costs less than it gains",
            &|id| bolt.architecture() == Architecture::AArch64 && bolt.has_table_jump(id),
        ),
    ];
    // The lack of relocations rules out function reordering even where it pins nothing.
    tallies.retain(|it| it.functions > 0 || it.code == "no-relocations" && !bolt.has_relocations);
    tallies
}
