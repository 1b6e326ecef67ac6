//! llvm-bolt stops reading an exception table at a pad in another function or fragment. With
//! relocations it moves the function all the same, so exceptions no longer find their handlers.

use crate::bolt::model::{Bolt, Reading};
use crate::preflight::problem::{Outcome, Problem, Rule};

pub(super) static ELSEWHERE: Rule = Rule {
    code: "foreign-landing-pad",
    outcome: Outcome::Breaks,
    headline: "exceptions will miss a landing pad that is in another fragment or function",
    cause: "llvm-bolt moves the function without the rest of its exception table",
    help: "compile without `-fbasic-block-sections` and `-fsplit-machine-functions`",
};

pub(super) static NOWHERE: Rule = Rule {
    code: "stray-landing-pad",
    outcome: Outcome::Crashes,
    headline: "llvm-bolt will crash on a landing pad that is in no function",
    cause: "it takes for granted that some function holds the pad",
    help: "correct the exception table",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    let tables = bolt.unsound_exception_tables().iter();
    let problems = tables.filter_map(|&(id, reading)| {
        let (rule, pad) = match reading {
            Reading::StopsAtPad(pad) if bolt.has_relocations => (&ELSEWHERE, pad),
            Reading::DiesAtPad(pad) => (&NOWHERE, pad),
            _ => return None,
        };
        Some(rule.of_function(id, move |context| {
            let name = context.function(id).display_name();
            format!("`{name}` unwinds to `{}`", context.describe_address(pad))
        }))
    });
    problems.collect()
}
