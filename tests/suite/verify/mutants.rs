//! Flips single bits of a right rewrite. A mutant that is still proved must mean the same, by the
//! judgement of others: capstone for instructions, gimli for unwind rows, and running it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use boltlite::verify::{Code, Verification};
use boltlite::{Architecture, Binary, BinaryContext};
use capstone::Capstone;
use capstone::arch::{BuildsCapstone, arm64, x86};
use gimli::{BaseAddresses, EhFrame, EhFrameHdr, LittleEndian, UnwindContext, UnwindSection};
use goblin::elf::Elf;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::{offset, section, shuffled};
use crate::support::{Run, seeded};

const DATA: [&str; 8] = [
    ".rodata",
    ".data",
    ".data.rel.ro",
    ".rela.dyn",
    ".gcc_except_table",
    ".eh_frame",
    ".eh_frame_hdr",
    ".plt",
];

/// An instruction that can run, and is no no-op.
struct Live {
    address: u64,
    offset: usize,
    size: usize,
    has_target: bool,
}

/// Those of the sections that the rewriter wrote.
fn live_instructions(context: &BinaryContext<'_>, file: &[u8]) -> Vec<Live> {
    let written =
        [".text", ".text.cold", ".text.warm"].map(|name| section(file, name).unwrap_or_default());
    let mut all = Vec::new();
    for leader in context.functions().filter(|it| it.leader().id() == it.id()) {
        let code = context.code(leader.id());
        for it in code.instructions().iter().filter(|it| !it.is_nop) {
            let (cfg, offset) = (code.cfg(), offset(file, it.address));
            if cfg[cfg.block_containing(it.address).unwrap()].is_reachable
                && written.iter().any(|part| part.contains(&offset))
            {
                let has_target = !code.references_of(it).is_empty();
                all.push(Live {
                    address: it.address,
                    offset,
                    size: it.bytes.len(),
                    has_target,
                });
            }
        }
    }
    all
}

fn disassembly(architecture: Architecture, file: &[u8], it: &Live) -> Option<String> {
    let capstone = match architecture {
        Architecture::X86_64 => Capstone::new().x86().mode(x86::ArchMode::Mode64).build(),
        _ => Capstone::new().arm64().mode(arm64::ArchMode::Arm).build(),
    };
    let capstone = capstone.unwrap();
    let decoded = capstone
        .disasm_all(&file[it.offset..][..it.size], it.address)
        .unwrap();
    // A SIB byte may spell out that there is no index.
    let text = format!(
        "{} {}",
        decoded.first()?.mnemonic()?,
        decoded.first()?.op_str()?
    );
    Some(["*2", "*4", "*8", ""].iter().fold(text, |text, scale| {
        text.replace(&format!(" + riz{scale}"), "")
    }))
}

/// The rules at each instruction, as an unwinder finds them through `.eh_frame_hdr`.
fn unwind_rules(file: &[u8], addresses: &[u64]) -> Vec<String> {
    let elf = Elf::parse(file).unwrap();
    let [index, frames] = [".eh_frame_hdr", ".eh_frame"].map(|name| {
        let header = elf
            .section_headers
            .iter()
            .rfind(|it| &elf.shdr_strtab[it.sh_name] == name)
            .unwrap();
        (header.sh_addr, &file[header.file_range().unwrap()])
    });
    let bases = BaseAddresses::default()
        .set_eh_frame_hdr(index.0)
        .set_eh_frame(frames.0);
    let (mut section, mut context) = (EhFrame::new(frames.1, LittleEndian), UnwindContext::new());
    section.set_vendor(gimli::Vendor::AArch64);
    let index = EhFrameHdr::new(index.1, LittleEndian)
        .parse(&bases, 8)
        .unwrap();
    let rules = |&address: &u64| {
        let found = index
            .table()?
            .lookup(address, &bases)
            .ok()?
            .pointer()
            .wrapping_sub(frames.0);
        let fde = section
            .fde_from_offset(&bases, (found as usize).into(), EhFrame::cie_from_offset)
            .ok()?;
        let row = fde
            .unwind_info_for_address(&section, &bases, &mut context, address)
            .ok()?;
        let saved = row
            .registers()
            .filter(|it| it.1 != gimli::RegisterRule::SameValue);
        Some(format!(
            "{:?} {:?}",
            row.cfa(),
            BTreeMap::from_iter(saved.cloned())
        ))
    };
    addresses
        .iter()
        .map(rules)
        .map(Option::unwrap_or_default)
        .collect()
}

fn behaviour(architecture: Architecture, path: &Path) -> (i32, String) {
    let is_native = (architecture == Architecture::X86_64) == cfg!(target_arch = "x86_64");
    let runner = if is_native {
        ""
    } else {
        "qemu-aarch64 -L /usr/aarch64-linux-gnu"
    };
    // The copy is a file that no thread of this process has open for writing.
    let script = format!("cp \"$0\" \"$0.run\" && timeout 10 {runner} \"$0.run\"; exit $?");
    let run = Run::of(Command::new("sh").args(["-c", &script]).arg(path));
    (run.status, run.stdout)
}

/// Makes `count` mutants of the code, and a quarter as many of each other part.
pub(super) fn check(original: &Path, optimised: &Path, count: usize) {
    let (binaries, good) = (
        [original, optimised].map(|path| Binary::open(path).unwrap()),
        fs::read(optimised).unwrap(),
    );
    let [context, rewritten] = binaries
        .each_ref()
        .map(|binary| BinaryContext::analyze(binary).unwrap());
    let findings = |bytes: &[u8]| {
        let verification =
            Verification::of(&context, &Binary::from_bytes("mutant", bytes.to_vec())).ok()?;
        let places = verification
            .findings()
            .iter()
            .map(|it| (it.code, it.optimised.clone()));
        verification.is_proved().then(|| places.collect::<Vec<_>>())
    };
    let (architecture, warnings) = (
        context.architecture(),
        findings(&good).expect("the rewrite is proved"),
    );
    let live = live_instructions(&rewritten, &good);
    // Only the first imprecise row of a function is reported, so a second can hide behind it.
    let imprecise = warnings.iter().filter(|it| it.0 == Code::ImpreciseUnwind);
    let imprecise: Vec<_> = imprecise
        .filter_map(|it| Some(rewritten.function_containing(it.1.address)?.leader().id()))
        .collect();
    let is_exact = |&address: &u64| {
        !imprecise.contains(
            &rewritten
                .function_containing(address)
                .unwrap()
                .leader()
                .id(),
        )
    };
    let addresses: Vec<u64> = live.iter().map(|it| it.address).filter(is_exact).collect();
    let (rules, expected) = (
        unwind_rules(&good, &addresses),
        behaviour(architecture, original),
    );
    let (mut runner, path) = (
        TestRunner::new(seeded(1)),
        optimised.with_extension("mutant"),
    );
    let data = DATA
        .iter()
        .filter_map(|&name| Some((name, section(&good, name)?, count / 4)));
    for (name, part, count) in [("code", 0..0, count)].into_iter().chain(data) {
        let mut survivors = 0;
        for _ in 0..count {
            let (which, byte, bit) = (any::<Index>(), any::<Index>(), 0..8)
                .new_tree(&mut runner)
                .unwrap()
                .current();
            let instruction = part.is_empty().then(|| which.get(&live));
            let part = instruction.map_or(part.clone(), |it| it.offset..it.offset + it.size);
            let (mut bytes, at) = (good.clone(), part.start + byte.index(part.len()));
            bytes[at] ^= 1u8 << bit;
            if findings(&bytes).as_ref() != Some(&warnings) {
                continue;
            }
            survivors += 1;
            let what = format!("bit {bit} at offset {at:#x}, in {name}");
            // A target may move over no-ops, or to the same code elsewhere: only a run can tell.
            if let Some(it) = instruction.filter(|it| !it.has_target) {
                assert_eq!(
                    disassembly(architecture, &bytes, it),
                    disassembly(architecture, &good, it),
                    "{what}"
                );
            }
            assert!(
                !name.starts_with(".eh_frame") || unwind_rules(&bytes, &addresses) == rules,
                "{what}"
            );
            fs::write(&path, bytes).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
            assert_eq!(behaviour(architecture, &path), expected, "{what}");
        }
        println!("{name}: {survivors} of {count} mutants are proved, and mean the same");
        assert!(name != "code" || 10 * survivors < count);
    }
}

#[test]
fn no_mutant_of_a_shuffled_program_passes_unless_it_means_the_same() {
    let (program, output) = shuffled();
    check(&program.path(), &output, 400);
}
