//! What goes into each hash. Lists of blocks are in the order of [`Code::blocks`].

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::{BlockHashes, Code};
use crate::analysis::cfg::{BlockId, EdgeKind};
use crate::arch::InstructionKind;
use crate::binary::elf::Architecture;

/// Room for most blocks.
const BUFFER: usize = 512;

pub(super) fn strict(code: &Code<'_>, architecture: Architecture) -> Vec<BlockHashes> {
    let mut bytes = Vec::with_capacity(BUFFER);
    let block = |&id: &BlockId| {
        bytes.clear();
        for (instruction, meaning) in code.instructions(id) {
            // An x86 jump is encoded by how far it goes.
            if architecture == Architecture::X86_64
                && matches!(
                    instruction.kind,
                    Some(InstructionKind::Branch | InstructionKind::Jump)
                )
            {
                bytes.extend_from_slice(&meaning.mnemonic.to_le_bytes());
            } else {
                // A copy of fixed size needs no call.
                let end = bytes.len() + usize::from(instruction.size);
                bytes.extend_from_slice(&instruction.encoding);
                bytes.truncate(end);
            }
            if meaning.names != 0 {
                bytes.extend_from_slice(&meaning.names.to_le_bytes());
            }
        }
        BlockHashes {
            address: code.cfg[id].address,
            strict: xxh3_64(&bytes),
            ..BlockHashes::default()
        }
    };
    code.blocks.iter().map(block).collect()
}

pub(super) fn function(code: &Code<'_>, blocks: &[BlockHashes]) -> u64 {
    // Blocks of nops come and go with alignment, so each takes the number of the next.
    let mut numbers = vec![None; code.cfg.blocks().len()];
    let mut number = 0u32;
    for &id in &code.blocks {
        numbers[id.index()] = Some(number);
        number += u32::from(code.instructions(id).len() > 0);
    }
    let mut bytes = Vec::with_capacity(16 * blocks.len());
    let mut first_users = FxHashMap::default();
    for (&id, block) in code.blocks.iter().zip(blocks) {
        if code.instructions(id).len() > 0 {
            bytes.extend_from_slice(&block.strict.to_le_bytes());
        }
        let mut jump_to = |to: BlockId| {
            if let Some(number) = numbers[to.index()] {
                bytes.extend_from_slice(&number.to_le_bytes());
            }
        };
        let jumps = code
            .cfg
            .own_edges(id)
            .filter(|edge| edge.kind != EdgeKind::FallThrough);
        jumps.for_each(|edge| jump_to(edge.to));
        for table in code.cfg.tables_of(id) {
            // A table is spelled out once, however many jumps share it.
            let first_user = *first_users.entry(table).or_insert(id);
            if first_user != id {
                jump_to(first_user);
                continue;
            }
            code.cfg
                .table_targets(table)
                .iter()
                .copied()
                .for_each(&mut jump_to);
        }
    }
    xxh3_64(&bytes)
}

/// Fills in the opcode, call and loose hashes.
pub(crate) fn add_looser(code: &Code<'_>, blocks: &mut [BlockHashes]) {
    let mut words: Vec<[u8; 8]> = Vec::with_capacity(BUFFER / 8);
    let mut loose = code.loose.borrow_mut();
    let sort = |words: &mut [[u8; 8]]| words.sort_unstable_by_key(|&word| u64::from_le_bytes(word));
    for (&id, block) in code.blocks.iter().zip(blocks) {
        words.clear();
        let mut has_calls = false;
        words.extend(code.instructions(id).map(|(_, meaning)| {
            has_calls |= meaning.calls;
            meaning.mnemonic.to_le_bytes()
        }));
        block.opcode = xxh3_64(words.as_flattened());

        let jumps = code
            .instructions(id)
            .next_back()
            .is_some_and(|(last, meaning)| {
                last.kind == Some(InstructionKind::Jump) && !meaning.calls
            });
        block.loose = *loose.get((block.opcode, jumps), || {
            words.truncate(words.len() - usize::from(jumps));
            words.dedup();
            sort(&mut words);
            words.dedup();
            xxh3_64(words.as_flattened())
        });
        if !has_calls {
            continue;
        }

        words.clear();
        let calls = code
            .instructions(id)
            .filter(|(_, meaning)| meaning.calls && meaning.names != 0);
        words.extend(calls.map(|(_, meaning)| meaning.names.to_le_bytes()));
        if !words.is_empty() {
            sort(&mut words);
            block.call = xxh3_64(words.as_flattened());
        }
    }
}

pub(super) fn add_neighbours(code: &Code<'_>, blocks: &mut [BlockHashes]) {
    let positions = code.positions();
    let position = |id: BlockId| positions[id.index()].map(|position| position as usize);
    let targets = |table| {
        code.cfg
            .table_targets(table)
            .iter()
            .filter_map(|&to| position(to))
    };
    // For each table, the hash of its targets and that of its jumps: their pairs could be quadratic.
    let mut tables: FxHashMap<usize, (u64, u64)> = FxHashMap::default();
    for (from, &id) in code.blocks.iter().enumerate() {
        for to in code.cfg.own_edges(id).filter_map(|edge| position(edge.to)) {
            blocks[from].successors = add_neighbour(blocks[from].successors, blocks[to].loose);
            blocks[to].predecessors = add_neighbour(blocks[to].predecessors, blocks[from].loose);
        }
        for table in code.cfg.tables_of(id) {
            let hash_targets = || {
                targets(table)
                    .map(|to| blocks[to].loose)
                    .fold(0, add_neighbour)
            };
            let (successors, jumps) = tables.entry(table).or_insert_with(|| (hash_targets(), 0));
            blocks[from].successors = add_neighbour(blocks[from].successors, *successors);
            *jumps = add_neighbour(*jumps, blocks[from].loose);
        }
    }
    for (table, (_, jumps)) in tables {
        for to in targets(table) {
            blocks[to].predecessors = add_neighbour(blocks[to].predecessors, jumps);
        }
    }
}

/// Adds a neighbour's hash to the hash of the others. The order does not matter.
pub(crate) fn add_neighbour(others: u64, hash: u64) -> u64 {
    others.wrapping_add(hash)
}
