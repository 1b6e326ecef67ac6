//! Without relocations, llvm-bolt rewrites a function where it is. A table entry or landing pad
//! that it does not know of then points at other code, or at code that it dropped as dead.

use crate::functions::FunctionId;
use crate::preflight::bolt::Bolt;
use crate::preflight::problem::{Outcome, Problem, Rule};
use crate::sorted::distinct;

static RULE: Rule = Rule {
    code: "overwritten-target",
    outcome: Outcome::Breaks,
    headline: "a jump table entry or landing pad will point into code that has been rewritten",
    cause: "without relocations, llvm-bolt rewrites a function in place, and it does not see this way in",
    help: "skip both ends, or link with `-Wl,--emit-relocs` and keep the symbols",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    if bolt.has_relocations {
        return Vec::new();
    }
    let functions = &bolt.program.functions;
    let mut problems = bolt.find_in_functions(|id| {
        bolt.foreign_pad(id)?;
        let pads = bolt.program.call_sites(id).filter_map(|site| site.pad);
        let pads = pads.filter_map(|pad| Some((pad, functions.containing(pad)?)));
        check(bolt, id, "a landing pad", pads)
    });
    problems.extend(bolt.tables.iter().filter_map(|read| {
        let source = functions.containing(*read.table.jumps.first()?)?;
        let entries = read.lost(bolt).map(|(_, target, id)| (target, id));
        check(bolt, source, "a table entry", entries)
    }));
    problems
}

fn check(
    bolt: &Bolt<'_>,
    source: FunctionId,
    what: &'static str,
    targets: impl Iterator<Item = (u64, FunctionId)>,
) -> Option<Problem> {
    let is_overwritten = |&(target, id): &(u64, FunctionId)| {
        target != bolt.program.functions[id].address && bolt.overwrites(id)
    };
    let targets = distinct(targets.filter(is_overwritten));
    let first = targets.first()?.0;
    Some(Problem {
        also_skipped: targets.iter().map(|target| target.1).collect(),
        ..RULE.of_function(source, move |context| {
            let name = context.function(source).display_name();
            format!(
                "{what} of `{name}` is at `{}`",
                context.describe_address(first)
            )
        })
    })
}
