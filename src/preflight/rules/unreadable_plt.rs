//! llvm-bolt cuts an x86-64 PLT into entries of a fixed size, and needs the first indirect jump
//! of each to name its slot.

use crate::arch::{Class, InstructionKind};
use crate::binary::elf::{Architecture, Section};
use crate::bolt::model::Bolt;
use crate::preflight::problem::{Outcome, Problem, Rule};
use crate::symbols::names::printable;

const ENTRY_SIZES: [(&str, u64); 4] = [
    (".plt", 16),
    (".plt.got", 8),
    (".plt.sec", 8),
    (".iplt", 16),
];
const LONGEST_INSTRUCTION: u64 = 15;

pub(super) static RULE: Rule = Rule {
    code: "unreadable-plt",
    outcome: Outcome::Refuses,
    headline: "llvm-bolt cannot read an entry of the PLT",
    cause: "it takes each entry to be of the usual size, and to jump straight through its slot",
    help: "link without `-z retpolineplt`, or with `-z now` as well",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    if bolt.architecture() != Architecture::X86_64 {
        return Vec::new();
    }
    let problems = ENTRY_SIZES.iter().filter_map(|&(name, entry_size)| {
        let section = bolt.image.section(name).filter(|it| it.is_code())?;
        let address = first_unreadable(bolt, section, entry_size)?;
        let text = bolt.program.instruction_text(address);
        let detail = format!("`{text}` at {address:#x}, in `{}`", printable(section.name));
        Some(RULE.of_build(detail))
    });
    problems.collect()
}

fn first_unreadable(bolt: &Bolt<'_>, section: &Section<'_>, mut entry_size: u64) -> Option<u64> {
    let (mut start, mut instructions) = (section.address, Vec::new());
    while start + entry_size <= section.end() {
        instructions.clear();
        (bolt.program).describe(start, entry_size + LONGEST_INSTRUCTION, &mut instructions);
        if start == section.address && instructions.first()?.class == Class::BranchTarget {
            entry_size = 16;
        }
        let end = start + entry_size;
        for it in instructions.iter().take_while(|it| it.address < end) {
            match it.kind {
                Some(InstructionKind::Undecodable) => return Some(it.address),
                Some(InstructionKind::JumpIndirect | InstructionKind::JumpSlot) => {
                    if it.reference.is_none() && it.address + u64::from(it.size) <= end {
                        return Some(it.address);
                    }
                    break;
                }
                _ => {}
            }
        }
        start = end;
    }
    None
}
