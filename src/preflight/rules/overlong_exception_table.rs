//! When clang splits a function, each fragment's call-site table declares a length that runs over
//! the later fragments' tables. The unwinder stops in time; llvm-bolt reads on.

use crate::bolt::model::{Bolt, Reading};
use crate::preflight::problem::{Outcome, Problem, Rule};

pub(super) static FATAL: Rule = Rule {
    code: "overlong-exception-table",
    outcome: Outcome::Crashes,
    headline: "llvm-bolt will crash or hang in an exception table that clang split",
    cause: "it reads past the end of one fragment's call sites, into the next fragment's header",
    help: "compile without `-fbasic-block-sections` and `-fsplit-machine-functions`",
};

pub(super) static SURVIVED: Rule = Rule {
    code: "misread-exception-table",
    outcome: Outcome::Breaks,
    headline: "llvm-bolt will misread an exception table that clang split",
    ..FATAL
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    let tables = bolt.unsound_exception_tables().iter();
    let problems = tables.filter_map(|&(id, reading)| {
        let rule = match reading {
            Reading::DiesInOverrun => &FATAL,
            Reading::SurvivesOverrun if bolt.has_relocations => &SURVIVED,
            _ => return None,
        };
        Some(rule.of_table(id, bolt.program.fde(id)?.lsda))
    });
    problems.collect()
}
