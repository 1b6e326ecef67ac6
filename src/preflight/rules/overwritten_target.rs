//! Without relocations, llvm-bolt rewrites a function where it is. A table entry, pad or label
//! that it does not know of then points at other code, or at code that it dropped as dead.

use crate::analysis::functions::FunctionId;
use crate::arch::{InstructionKind, Record};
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
    let functions = bolt.functions;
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
    let hidden = |(site, it): (u64, Record)| {
        let is_hidden = it.kind == InstructionKind::Address && !is_seen_address(program, site, &it);
        let owner = is_hidden.then(|| bolt.functions.containing(it.target))??;
        let is_inside =
            bolt.functions[owner].address != it.target && !program.scanner.is_data(it.target);
        is_inside.then(|| (bolt.leader(owner), (it.target, owner)))
    };
    let sites = bolt.functions.ids().flat_map(|id| program.sites(id));
    let taken = distinct(sites.filter_map(hidden));
    let problems = taken.chunk_by(|a, b| a.0 == b.0).filter_map(|family| {
        let (leader, labels) = (family[0].0, family.iter().map(|it| it.1));
        let cfg = context.cfg(leader);
        let apart = labels.filter(|label| !cfg.is_reachable(label.0));
        check(bolt, leader, "a label", apart)
    });
    problems.collect()
}

fn check(
    bolt: &Bolt<'_>,
    source: FunctionId,
    what: &'static str,
    targets: impl Iterator<Item = (u64, FunctionId)>,
) -> Option<Problem> {
    let is_overwritten = |&(target, id): &(u64, FunctionId)| {
        target != bolt.functions[id].address && bolt.overwrites(id)
    };
    let targets = distinct(targets.filter(is_overwritten));
    let first = targets.first()?.0;
    Some(Problem {
        also_skipped: targets.iter().map(|target| target.1).collect(),
        ..RULE.of_function(source, move |context| {
            let name = context.function(source).display_name();
            let place = context.describe_address(first);
            format!("{what} of `{name}` is at `{place}`")
        })
    })
}
