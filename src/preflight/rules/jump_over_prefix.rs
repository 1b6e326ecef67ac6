//! Hand-written code skips a `lock` when no other thread runs. llvm-bolt makes a block of the
//! prefix alone, and reordering then parts it from its instruction.

use crate::arch::{InstructionKind, Record};
use crate::binary::elf::Architecture;
use crate::bolt::model::Bolt;
use crate::preflight::problem::{Outcome, Problem, Rule};

const SHORT_JUMP_BYTES: usize = 2;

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
    let (image, decoder) = (&bolt.program.image, bolt.program.decoder());
    bolt.find_in_functions(|id| {
        let extent = &bolt.program.functions[id];
        let skips_prefix = |record: &&Record| {
            let next = extent.address + u64::from(record.end());
            record.target == next + 1
                && record.kind == InstructionKind::Branch
                && decoder.is_prefix(image.bytes(next, 1))
        };
        let branch = *bolt.program.scan_of(id).records.iter().find(skips_prefix)?;
        // Without relocations, a function that outgrows its place stays as it was.
        let has_room = bolt.has_relocations
            || decoder.padding(image.bytes(extent.end(), 16)) >= SHORT_JUMP_BYTES;
        (has_room && bolt.is_simple(id)).then(|| {
            let site = extent.address + u64::from(branch.offset);
            RULE.of_function(id, move |context| {
                format!("the branch at `{}`", context.describe_address(site))
            })
        })
    })
}
