//! The masks against LLVM's disassembler, over every class of the control group.

use std::process::Command;

use super::*;

/// Every value of the top 11 bits, with seeded and extreme values in the fields below. Branches
/// through a register are told apart by their low bits too, so they get every value there.
fn sample() -> Vec<u32> {
    let mut count = 0u64;
    let mut random = |below: u64| {
        count += 1;
        xxhash_rust::xxh3::xxh3_64(&count.to_le_bytes()) % below
    };
    let mut sample = Vec::new();
    let tops = (0..1u32 << 11).map(|top| Word {
        bits: top << 21,
        address: 0,
    });
    for top in tops.filter(|top| top.is_control_group() || top.is_unallocated()) {
        for _ in 0..if top.is_control_group() { 600 } else { 20 } {
            let fields = [(16, 5), (10, 6), (5, 5), (0, 5)].map(|(low, width): (u32, u32)| {
                let choices = [0, (1 << width) - 1, random(4), random(1 << width)];
                (choices[random(4) as usize] as u32) << low
            });
            sample.push(top.bits | fields.into_iter().sum::<u32>());
        }
        if top.bits >> 25 == 0xd6 >> 1 {
            sample.extend((0..1 << 16).map(|low| top.bits | 0x1f << 16 | low));
        }
    }
    sample
}

fn kind_of(mnemonic: &str, word: Word) -> Option<InstructionKind> {
    let starts = |stems: &[&str]| stems.iter().any(|stem| mnemonic.starts_with(stem));
    Some(match mnemonic {
        "b" => InstructionKind::Jump,
        "bl" => InstructionKind::Call,
        "brk" if word.bits == DEBUG_TRAP => return None,
        "brk" | "hlt" | "udf" => InstructionKind::Trap,
        "<unknown>" if word.bits == LLD_FILLER => InstructionKind::Trap,
        // LLVM lacks some system instructions, of which none branches.
        "<unknown>" if word.bits >> 23 == 0xd500_0000 >> 23 => return None,
        // These switch protection domains, which no analysis here can follow.
        "<unknown>" | "tenter" | "tchangef" | "tchangeb" => InstructionKind::Undecodable,
        _ if starts(&["b.", "bc.", "cb", "tb"]) => InstructionKind::Branch,
        _ if starts(&["blr"]) => InstructionKind::CallIndirect,
        _ if starts(&["br"]) && !starts(&["brb"]) => InstructionKind::JumpIndirect,
        _ if starts(&["ret", "eret", "drps", "texit"]) => InstructionKind::Return,
        _ => return None,
    })
}

#[test]
#[ignore = "needs LLVM 22"]
fn control_flow_agrees_with_llvm_objdump() {
    let (sample, file) = (sample(), tempfile::NamedTempFile::new().unwrap());
    let code: Vec<u8> = sample.iter().flat_map(|bits| bits.to_le_bytes()).collect();
    std::fs::write(&file, &code).unwrap();
    let run = |tool, options: &[&str]| {
        let output = Command::new(tool)
            .args(options)
            .arg(file.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{tool}");
        String::from_utf8(output.stdout).unwrap()
    };
    run(
        "llvm-objcopy-22",
        &["-I", "binary", "-O", "elf64-littleaarch64"],
    );
    let listing = run("llvm-objdump-22", &["-Dz", "-j.data", "--no-show-raw-insn"]);
    let lines: Vec<&str> = listing
        .lines()
        .filter(|line| line.starts_with(' '))
        .collect();
    assert_eq!(lines.len(), sample.len());
    for (word, line) in words(&code, 0).zip(lines) {
        let parts: Vec<&str> = line.split_whitespace().collect();
        let expected = kind_of(parts[1], word).map(|kind| match kind {
            InstructionKind::Jump | InstructionKind::Call | InstructionKind::Branch => {
                let target = parts.iter().rev().find_map(|part| part.strip_prefix("0x"));
                (kind, u64::from_str_radix(target.unwrap(), 16).unwrap())
            }
            _ => (kind, 0),
        });
        assert_eq!(word.control_flow(), expected, "{:#010x} {line}", word.bits);
    }
}

#[test]
fn newer_branches_and_returns_are_no_plain_instructions() {
    let flow = |bits| {
        Word {
            bits,
            address: 0x100,
        }
        .control_flow()
    };
    // cbhi w0, #3, .+8; retaasppc .; a word that no extension defines yet.
    assert_eq!(flow(0x7541_8040), Some((InstructionKind::Branch, 0x108)));
    assert_eq!(flow(0x5500_001f), Some((InstructionKind::Return, 0)));
    assert_eq!(flow(0x5600_0000), Some((InstructionKind::Undecodable, 0)));
}

/// Words of every class. Some aliases need one register twice, or one of the last three.
pub fn with_repeated_registers() -> impl Iterator<Item = Word> {
    const REGISTERS: [u32; 8] = [0, 0, 1, 7, 7, 29, 30, 31];
    (0..200_000u64).map(|step| {
        let noise = xxhash_rust::xxh3::xxh3_64(&step.to_le_bytes());
        let mut bits = noise as u32;
        for (low, choice) in [0, 5, 10, 16].into_iter().zip((noise >> 32).to_le_bytes()) {
            if choice & 8 == 0 {
                bits = bits & !(31 << low) | REGISTERS[usize::from(choice % 8)] << low;
            }
        }
        Word { bits, address: 0 }
    })
}
