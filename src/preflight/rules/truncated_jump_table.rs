//! llvm-bolt ends a table at an entry that escapes, or that points at the end of another fragment,
//! as an unreachable case does. It copies what it has read, so later cases jump to garbage.

use crate::bolt::model::{Bolt, Table};
use crate::preflight::problem::{Outcome, Problem, Rule};

pub(super) static RULE: Rule = Rule {
    code: "truncated-jump-table",
    outcome: Outcome::Breaks,
    headline: "a jump table will lose entries",
    cause: "llvm-bolt ends a table at the first entry outside the function and the fragments that it knows of",
    help: "compile it with `-fno-jump-tables`",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    // Tables of pointers are patched where they are, unless there is any table of offsets.
    let has_offsets = bolt.dispatches.iter().any(|it| it.1.entry_size == 4);
    if !has_offsets && !bolt.options.is_on("instrument") {
        return Vec::new();
    }
    let check = |read: &Table<'_>| {
        read.lost(bolt).next()?;
        let is_written = |&&id: &&_| bolt.emits(id);
        let &owner = read.owners.iter().find(is_written)?;
        let (address, kept, targets) = (read.table.address, read.kept, &read.table.targets);
        let (all, next) = (targets.len(), targets[kept]);
        Some(RULE.of_function(owner, move |context| {
            let name = context.function(owner).display_name();
            let next = context.describe_address(next);
            format!("the table at {address:#x} of `{name}` keeps {kept} of {all} entries; the next leads to `{next}`")
        }))
    };
    bolt.tables.iter().filter_map(check).collect()
}
