//! `adrp` counts in pages from its own. Without relocations llvm-bolt keeps that count, wherever in
//! the function it puts the instruction.

use crate::arch::PAGE_BYTES;
use crate::binary::elf::Architecture;
use crate::bolt::model::Bolt;
use crate::preflight::problem::{Outcome, Problem, Rule};

pub(super) static RULE: Rule = Rule {
    code: "adrp-changes-page",
    outcome: Outcome::Breaks,
    headline: "an `adrp` may move to another page, and then name the wrong one",
    cause: "without relocations llvm-bolt does not update it, and this function spans pages",
    help: "link with `-Wl,--emit-relocs`",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    if bolt.has_relocations || bolt.architecture() != Architecture::AArch64 {
        return Vec::new();
    }
    let is_reordered = bolt.options.may_reorder_blocks();
    bolt.find_in_functions(|id| {
        let extent = &bolt.functions[id];
        if extent.address / PAGE_BYTES == (extent.end() - 1) / PAGE_BYTES || !bolt.overwrites(id) {
            return None;
        }
        // In the same order, an instruction moves back only by the padding before it.
        let mut dropped = 0;
        let site = (extent.address..extent.end()).step_by(4).find(|&site| {
            dropped += 4 * u64::from(bolt.is_nop(site));
            (is_reordered || site % PAGE_BYTES < dropped) && bolt.sets_page(site)
        })?;
        Some(RULE.of_site(id, "at", site))
    })
}
