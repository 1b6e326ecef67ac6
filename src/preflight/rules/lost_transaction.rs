//! Compilers make `xbegin` resume at the next instruction. llvm-bolt then sees a jump to the next
//! block, and adds none for the path on which the transaction starts.

use crate::arch::{Instruction, InstructionKind, Record};
use crate::binary::elf::Architecture;
use crate::bolt::model::{Bolt, Listing};
use crate::preflight::problem::{Outcome, Problem, Rule};

pub(super) static RULE: Rule = Rule {
    code: "transaction-start",
    outcome: Outcome::Breaks,
    headline: "`--reorder-blocks` may part `xbegin` from its transaction",
    cause: "llvm-bolt does not know that `xbegin` falls through when it also resumes at the next instruction",
    help: "keep the code that starts transactions in a shared library, as linking glibc dynamically does",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    if bolt.architecture() != Architecture::X86_64 || !bolt.options.may_reorder_blocks() {
        return Vec::new();
    }
    let goes_next = |(site, it): &(u64, Record)| {
        it.target == site + u64::from(it.size) && it.kind == InstructionKind::Branch
    };
    // Of the branches that have no opposite, it is the only one that llvm-bolt accepts.
    let is_xbegin = |it: &Instruction| it.predicate.is_none_or(|it| it.inverted().is_none());
    bolt.find_in_functions(|id| {
        let mut sites = bolt.program.sites(id).filter(goes_next).peekable();
        let listing = (sites.peek().is_some() && bolt.is_simple(id))
            .then(|| Listing::of(bolt.program, id))?;
        let is_at_risk =
            sites.any(|(site, _)| listing.within(site..site + 1).iter().any(is_xbegin));
        is_at_risk.then(|| RULE.of_named(id))
    })
}
