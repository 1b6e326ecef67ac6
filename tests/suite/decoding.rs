//! x86-64 graphs against capstone, a second decoder: blocks hold whole instructions, only the
//! last one branches, and its edge goes where capstone says.

use std::fs;

use boltlite::{Architecture, Binary, BinaryContext, EdgeKind, Exit};
use capstone::arch::{BuildsCapstone, x86::ArchMode};
use capstone::{Capstone, InsnGroupType as Group};
use goblin::elf::{Elf, program_header::PT_LOAD};

use crate::support::inputs;

#[test]
fn capstone_agrees_on_boundaries_and_branches() {
    let capstone = Capstone::new()
        .x86()
        .mode(ArchMode::Mode64)
        .detail(true)
        .build()
        .unwrap();
    let mut compared = 0;
    for path in inputs() {
        let (binary, file) = (Binary::open(&path).unwrap(), fs::read(&path).unwrap());
        let context = BinaryContext::analyze(&binary).unwrap();
        if context.architecture() != Architecture::X86_64 {
            continue;
        }
        let segments = Elf::parse(&file).unwrap().program_headers;
        let bytes_from = |address: u64| {
            let holder = segments
                .iter()
                .find(|it| it.p_type == PT_LOAD && it.vm_range().contains(&(address as usize)));
            &file[holder.map(|it| address - it.p_vaddr + it.p_offset).unwrap() as usize..]
        };
        for leader in context.functions().filter(|it| it.leader().id() == it.id()) {
            let cfg = context.cfg(leader.id());
            for id in cfg
                .block_ids()
                .filter(|&id| cfg[id].is_reachable && cfg[id].exit != Exit::Data)
            {
                let (block, place) = (
                    &cfg[id],
                    format!("{} {:#x}", path.display(), cfg[id].address),
                );
                let code = &bytes_from(block.address)[..block.size as usize];
                let decoded = capstone.disasm_all(code, block.address).unwrap();
                if block.exit == Exit::Undecodable {
                    let known: usize = decoded.iter().map(|it| it.len()).sum();
                    assert_eq!(
                        block.address + known as u64,
                        cfg.last_instruction(id),
                        "{place}"
                    );
                    continue;
                }
                let (last, rest) = decoded.split_last().expect(&place);
                assert_eq!(last.address(), cfg.last_instruction(id), "{place}");
                assert_eq!(last.address() + last.len() as u64, block.end(), "{place}");
                let leaves = |instruction| {
                    let detail = capstone.insn_detail(instruction).unwrap();
                    let groups = detail.groups().iter().map(|group| u32::from(group.0));
                    groups
                        .into_iter()
                        .any(|group| matches!(group, Group::CS_GRP_JUMP | Group::CS_GRP_RET))
                };
                assert!(!rest.iter().any(leaves), "{place}");
                let branches = matches!(
                    block.exit,
                    Exit::Branch | Exit::Jump | Exit::Indirect | Exit::Return
                );
                // A retpoline starts with a call that never comes back.
                let is_retpoline = branches && last.mnemonic() == Some("call");
                assert_eq!(leaves(last) || is_retpoline, branches, "{place}");
                for edge in cfg
                    .successors(id)
                    .filter(|edge| edge.kind == EdgeKind::Taken)
                {
                    let target = u64::from_str_radix(&last.op_str().unwrap()[2..], 16).unwrap();
                    assert_eq!(cfg.block_containing(target), Some(edge.to), "{place}");
                }
                compared += decoded.len();
            }
        }
    }
    assert!(compared > 2000, "only {compared} instructions");
}
