//! gold and lld write the versions `f@V1` and `f@@V2` of a symbol to `.symtab` as two globals `f`.

use crate::bolt::model::Bolt;
use crate::preflight::problem::{Outcome, Problem, Remedy, Rule};
use crate::symbols::names::demangle;

pub(super) static RULE: Rule = Rule {
    code: "duplicate-global",
    outcome: Outcome::Refuses,
    headline: "bad input binary, a global symbol is not unique",
    cause: "gold and lld give all versions of a symbol one name in `.symtab`",
    help: "make the symbol local in `.symtab`, which the loader does not read",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    let problem = |name: &&[u8]| {
        RULE.of_file(Remedy::Objcopy)
            .with_text(format!("`{}`", demangle(name)))
    };
    bolt.families.edits.localised.iter().map(problem).collect()
}
