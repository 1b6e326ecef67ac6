//! llvm-bolt takes for granted that a function holds each relocation in code. GNU `strip
//! --strip-unneeded` keeps `.rela.init` but removes `_init`, which has no FDE either.

use rustc_hash::FxHashSet;

use crate::binary::elf::Section;
use crate::bolt::model::Bolt;
use crate::preflight::problem::{Outcome, Problem, Rule};
use crate::support::sorted::distinct;
use crate::symbols::names::printable;

pub(super) static RULE: Rule = Rule {
    code: "relocation-outside-functions",
    outcome: Outcome::Crashes,
    headline: "llvm-bolt will crash on a relocation in code that no function holds",
    cause: "the section's symbols were stripped, but its relocations were not",
    help: "use the file from before it was stripped",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    if !bolt.has_relocations {
        return Vec::new();
    }
    let (image, functions) = (bolt.image, bolt.functions);
    let relocated: FxHashSet<&[u8]> = (image.sections.iter())
        .filter(|section| section.size > 0)
        .filter_map(|section| section.name.strip_prefix(b".rela"))
        .collect();
    let known = functions.ids().filter(|&id| bolt.knows(id));
    let starts = known.map(|id| functions[id].address);
    let starts = distinct(starts.chain(functions.labels.iter().map(|label| label.address)));
    let is_bare = |section: &&Section<'_>| {
        let first = starts.get(starts.partition_point(|&start| start < section.address));
        section.is_code()
            && !section.is_plt()
            && relocated.contains(section.name)
            && first.is_none_or(|&start| !section.contains(start))
    };
    let problem = |it: &Section<'_>| RULE.of_build(format!("the section `{}`", printable(it.name)));
    image.sections.iter().filter(is_bare).map(problem).collect()
}
