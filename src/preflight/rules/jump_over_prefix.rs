//! Hand-written code skips a `lock` when no other thread runs. llvm-bolt makes a block of the
//! prefix alone, and reordering then parts it from its instruction.

use crate::arch::{InstructionKind, Record};
use crate::binary::elf::Architecture;
use crate::bolt::model::Bolt;
use crate::preflight::problem::{Outcome, Problem, Rule};

const SHORT_JUMP_BYTES: u64 = 2;

pub(super) static RULE: Rule = Rule {
    code: "jump-over-prefix",
    outcome: Outcome::Breaks,
    headline: "`--reorder-blocks` may part a prefix from its instruction",
    cause: "a branch skips the prefix, so llvm-bolt takes it for a block of its own",
    help: "write the instruction out twice",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    if bolt.architecture() != Architecture::X86_64 || !bolt.options.may_reorder_blocks() {
        return Vec::new();
    }
    let program = bolt.program;
    let skips_prefix = |(site, it): &(u64, Record)| {
        let next = site + u64::from(it.size);
        it.target == next + 1
            && it.kind == InstructionKind::Branch
            && program.decoder().is_prefix(bolt.image.bytes(next, 1))
    };
    bolt.find_in_functions(|id| {
        let (site, _) = program.sites(id).find(skips_prefix)?;
        // Without relocations, a function that outgrows its place stays as it was.
        let has_room = bolt.has_relocations
            || program.padding_at(bolt.functions[id].end(), 16) >= SHORT_JUMP_BYTES;
        (has_room && bolt.is_simple(id)).then(|| RULE.of_site(id, "the branch at", site))
    })
}
