//! llvm-bolt never reads the exception table of a function whose jump table spans fragments, and
//! moves the function without it. GCC makes such a function of any `switch` with a cold case.

use crate::bolt::model::Bolt;
use crate::preflight::problem::{Outcome, Problem, Rule};

pub(super) static RULE: Rule = Rule {
    code: "dropped-exception-table",
    outcome: Outcome::Breaks,
    headline: "exceptions will pass through a function without running its handlers and destructors",
    cause: "llvm-bolt drops the exception table of a function whose jump table spans fragments",
    help: "compile with `-fno-reorder-blocks-and-partition` (GCC) or without `-fsplit-machine-functions` (clang)",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    bolt.find_in_functions(|id| {
        let is_dropped = bolt.owns_split_table(id)
            && bolt.moves(id)
            && bolt.program.call_sites(id).any(|site| site.pad.is_some());
        is_dropped.then(|| RULE.of_named(id))
    })
}
