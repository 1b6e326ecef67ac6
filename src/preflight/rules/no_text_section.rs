//! llvm-bolt needs section headers, with a `.text` among them.

use crate::binary::elf::Image;
use crate::preflight::problem::{Outcome, Problem, Remedy, Rule};

pub(super) static RULE: Rule = Rule {
    code: "no-text-section",
    outcome: Outcome::Refuses,
    headline: "the file has no `.text` section",
    cause: "llvm-bolt finds the code through the section headers",
    help: "use a build that keeps its section headers and has a `.text` section",
};

pub(super) fn find(image: &Image<'_>) -> Option<Problem> {
    let is_missing = image.section(".text").is_none();
    is_missing.then(|| RULE.of_file(Remedy::Rebuild))
}
