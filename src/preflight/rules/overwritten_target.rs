//! Without relocations, llvm-bolt rewrites a function where it is. A table entry, pad or label
//! that it does not know of then points at other code, or at code that it dropped as dead.

use crate::analysis::functions::FunctionId;
use crate::arch::InstructionKind;
use crate::binary::elf::Architecture;
use crate::bolt::model::{Bolt, is_seen_address};
use crate::preflight::problem::{Outcome, Problem, Rule};
use crate::support::sorted::distinct;

pub(super) static RULE: Rule = Rule {
    code: "overwritten-target",
    outcome: Outcome::Breaks,
    headline: "a jump table entry, landing pad or label will point into code that has been rewritten",
    cause: "without relocations, llvm-bolt rewrites a function in place, and it does not see this way in",
    help: "link with `-Wl,--emit-relocs` and keep the symbols",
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
    problems.extend(hidden_entries(bolt));
    problems
}

/// AArch64 code that only an `adrp` and `add` lead to, as in the C library's `_start`.
fn hidden_entries(bolt: &Bolt<'_>) -> Vec<Problem> {
    let (program, context) = (bolt.program, bolt.context);
    if bolt.architecture() != Architecture::AArch64 {
        return Vec::new();
    }
    let taken = bolt.find_in_functions(|id| {
        let records = program.scan_of(id).records;
        let hidden = records
            .iter()
            .filter(|it| it.kind == InstructionKind::Address && !is_seen_address(program, id, it));
        let places = hidden.filter_map(|it| {
            let owner = program.functions.containing(it.target)?;
            let is_inside = program.functions[owner].address != it.target
                && !program.scanner.is_data(it.target);
            is_inside.then(|| (context.relations().leader(owner), it.target, owner))
        });
        Some(Vec::from_iter(places)).filter(|places| !places.is_empty())
    });
    let taken = distinct(taken.concat());
    let check_family = |places: &[(FunctionId, u64, FunctionId)]| {
        let cfg = context.cfg(places[0].0);
        let apart = places.iter().filter(|place| !cfg.is_reachable(place.1));
        check(
            bolt,
            places[0].0,
            "a label",
            apart.map(|place| (place.1, place.2)),
        )
    };
    taken
        .chunk_by(|a, b| a.0 == b.0)
        .filter_map(check_family)
        .collect()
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
