//! llvm-bolt refuses a file without `.symtab`. If told to go on, it relates no fragments.

use crate::bolt::model::Bolt;
use crate::preflight::problem::{Outcome, Problem, Remedy, Rule};

pub(super) static RULE: Rule = Rule {
    code: "stripped",
    outcome: Outcome::Refuses,
    headline: "stripped binaries are not supported",
    cause: "the file has no `.symtab`, and llvm-bolt reads no separate debug file",
    help: "use the file from before it was stripped, or pass `--allow-stripped`",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    let is_stripped = bolt.image.section(".symtab").is_none();
    let problem = || Problem {
        added_option: Some("--allow-stripped"),
        ..RULE.of_file(Remedy::AllowStripped)
    };
    Vec::from_iter((is_stripped && !bolt.options.is_on("allow-stripped")).then(problem))
}
