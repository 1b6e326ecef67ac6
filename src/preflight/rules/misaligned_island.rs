//! llvm-bolt aligns the data inside AArch64 code to 8 bytes, and a 16-byte load needs 16.

use goblin::elf::reloc::R_AARCH64_LDST128_ABS_LO12_NC;

use crate::binary::elf::Architecture;
use crate::bolt::model::{Bolt, static_relocations};
use crate::preflight::problem::{Outcome, Problem, Rule};

pub(super) static RULE: Rule = Rule {
    code: "misaligned-island",
    outcome: Outcome::Aborts,
    headline: "JITLink may fail: PAGEOFF12 target is not aligned",
    cause: "llvm-bolt copies a 16-byte constant that lies in code to a place that is aligned to only 8",
    help: "compile without `-mcmodel=large`, or move the constant to `.rodata`",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    if !bolt.has_relocations || bolt.architecture() != Architecture::AArch64 {
        return Vec::new();
    }
    let loads = static_relocations(bolt.image, |_, it| it == R_AARCH64_LDST128_ABS_LO12_NC);
    let problems = loads.iter().filter_map(|load| {
        let user = bolt.functions.containing(load.site)?;
        (bolt.program.scanner.is_data(load.value()) && bolt.moves(user)).then(|| Problem {
            also_skipped: Vec::from_iter(bolt.functions.last_before(load.value())),
            ..RULE.of_site(user, "the load at", load.site)
        })
    });
    problems.collect()
}
