//! llvm-bolt refuses its own output, which it knows by the names of the sections.

use crate::binary::elf::Image;
use crate::preflight::problem::{Outcome, Problem, Remedy, Rule};

pub(super) static RULE: Rule = Rule {
    code: "already-rewritten",
    outcome: Outcome::Refuses,
    headline: "the file was already processed by BOLT",
    cause: "it has a `.bolt.org` or `.bolt.text` section",
    help: "run llvm-bolt on the file that the linker wrote",
};

pub(super) fn find(image: &Image<'_>) -> Option<Problem> {
    image
        .is_bolt_output()
        .then(|| RULE.of_file(Remedy::Rebuild))
}
