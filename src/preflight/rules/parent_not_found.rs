//! llvm-bolt exits when it finds no parent for what it takes to be a fragment: `cache.warmup`
//! without a `cache`, a `scan.cold` whose `scan` was renamed, or two `helper`s after `strip -g`.

use crate::bolt::model::{Bolt, Failure};
use crate::preflight::problem::{Outcome, Problem, Remedy, Rule};
use crate::symbols::names::{demangle, split_fragment};

pub(super) static NOT_A_FRAGMENT: Rule = Rule {
    code: "not-a-fragment",
    outcome: Outcome::Refuses,
    headline: "parent function not found for a name that merely contains `.cold` or `.warm`",
    cause: "llvm-bolt takes every such function for a fragment",
    help: "rename the symbol",
};

pub(super) static MISSING_PARENT: Rule = Rule {
    code: "missing-parent",
    outcome: Outcome::Refuses,
    headline: "parent function not found for a fragment",
    cause: "llvm-bolt goes by names alone, and the parent's symbol was renamed or removed",
    help: "rename the fragment, so that it passes for a function of its own",
};

pub(super) static NAMESAKE_PARENTS: Rule = Rule {
    code: "namesake-parents",
    outcome: Outcome::Refuses,
    headline: "a fragment has several possible parents, and no FILE symbol tells them apart",
    cause: "`strip -g` removes FILE symbols",
    help: "strip with `--keep-file-symbols`, or rename the fragment",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    let failures = (bolt.families.fragments.iter()).filter_map(|it| Some((it, it.parent.err()?)));
    let problems = failures.map(|(fragment, failure)| {
        let symbol = fragment.symbol;
        let rule = match failure {
            _ if split_fragment(symbol.name).is_none() => &NOT_A_FRAGMENT,
            Failure::NoParent => &MISSING_PARENT,
            Failure::Namesakes => &NAMESAKE_PARENTS,
        };
        // objcopy ends the old name at the first `=`.
        let remedy = if symbol.name.contains(&b'=') {
            Remedy::Rebuild
        } else {
            Remedy::Objcopy
        };
        let (name, address) = (symbol.name.to_vec(), symbol.address);
        let parent_length = fragment.parent_name.len();
        Problem {
            function: bolt.functions.starting_at(address),
            ..rule.of_file(remedy).with_detail(move |_| {
                let (own, parent) = (demangle(&name), demangle(&name[..parent_length]));
                format!("`{own}` at {address:#x}, taken for a part of `{parent}`")
            })
        }
    });
    problems.collect()
}
