//! A landing pad's offset of zero means that there is none, so GCC puts a `nop` before a pad that
//! opens a cold part. llvm-bolt removes the `nop`, and checks only whether the first block is a pad.

use crate::binary::elf::Architecture;
use crate::bolt::model::Bolt;
use crate::preflight::problem::{Outcome, Problem, Rule};

pub(super) static RULE: Rule = Rule {
    code: "pad-after-nop",
    outcome: Outcome::Breaks,
    headline: "exceptions will miss a landing pad that follows only a `nop`",
    cause: "llvm-bolt removes the `nop`, which leaves the pad at offset zero, and that means no pad",
    help: "pass `--keep-nops`, or compile with `-fno-reorder-blocks-and-partition`",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    let (program, options) = (bolt.program, bolt.options);
    // Reversal puts the pad last.
    let is_reversed = options.value("reorder-blocks") == Some(b"reverse");
    if options.is_on("keep-nops") {
        return Vec::new();
    }
    bolt.find_in_functions(|id| {
        let extent = &program.functions[id];
        program.fde(id).filter(|fde| fde.lsda != 0)?;
        let pad = extent.address + program.padding_at(extent.address, extent.size.into());
        let is_lost = pad != extent.address
            && program.call_sites(id).any(|site| site.pad == Some(pad))
            && bolt.emits(id)
            && !bolt.owns_split_table(id)
            && match bolt.is_simple(id) {
                true => !is_reversed,
                false => bolt.architecture() == Architecture::X86_64,
            };
        is_lost.then(|| RULE.of_named(id))
    })
}
