//! What goes into each hash. Lists of blocks are in the order of [`Code::blocks`].

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::{BlockHashes, Code, Collector};
use crate::analysis::cfg::{BlockId, EdgeKind};
use crate::support::memo::Memo;

/// Works out the hashes of one family after another, in the same buffers.
#[derive(Default)]
pub(crate) struct Levels {
    pub blocks: Vec<BlockHashes>,
    /// Loose hashes, by the opcode hash and whether the last instruction is a plain jump.
    loose: Memo<(u64, bool), u64>,
    numbers: Vec<Option<u32>>,
    bytes: Vec<u8>,
    words: Vec<[u8; 8]>,
}

impl Levels {
    /// Starts the blocks with their strict hashes, and returns the function's hash.
    pub fn strict(&mut self, code: &Code<'_, impl Collector>) -> u64 {
        self.blocks.clear();
        self.blocks
            .extend(code.blocks.iter().map(|&id| BlockHashes {
                address: code.cfg[id].address,
                strict: xxh3_64(code.bytes(id)),
                ..BlockHashes::default()
            }));
        self.function(code)
    }

    fn function(&mut self, code: &Code<'_, impl Collector>) -> u64 {
        let Self {
            blocks,
            numbers,
            bytes,
            ..
        } = self;
        // Blocks of nops come and go with alignment, so each takes the number of the next.
        numbers.clear();
        numbers.resize(code.cfg.blocks().len(), None);
        let mut number = 0u32;
        for &id in &code.blocks {
            numbers[id.index()] = Some(number);
            number += u32::from(!code.mnemonics(id).is_empty());
        }
        bytes.clear();
        let mut first_users = FxHashMap::default();
        for (&id, block) in code.blocks.iter().zip(blocks) {
            if !code.mnemonics(id).is_empty() {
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
        xxh3_64(bytes)
    }

    /// Fills in the opcode, call and loose hashes.
    pub fn add_looser(&mut self, code: &Code<'_, impl Collector>) {
        let words = &mut self.words;
        let sort =
            |words: &mut [[u8; 8]]| words.sort_unstable_by_key(|&word| u64::from_le_bytes(word));
        for (&id, block) in code.blocks.iter().zip(&mut self.blocks) {
            let (mnemonics, jumps) = (code.mnemonics(id), code.ends_in_plain_jump(id));
            block.opcode = xxh3_64(mnemonics.as_flattened());
            block.loose = *self.loose.get((block.opcode, jumps), || {
                words.clear();
                words.extend(&mnemonics[..mnemonics.len() - usize::from(jumps)]);
                words.dedup();
                sort(words);
                words.dedup();
                xxh3_64(words.as_flattened())
            });

            words.clear();
            let calls = code
                .sites(id)
                .iter()
                .filter(|site| site.calls && site.names != 0);
            words.extend(calls.map(|site| site.names.to_le_bytes()));
            if !words.is_empty() {
                sort(words);
                block.call = xxh3_64(words.as_flattened());
            }
        }
    }

    pub(super) fn add_neighbours(&mut self, code: &Code<'_>) {
        let (blocks, positions) = (&mut self.blocks, &code.positions);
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
                blocks[to].predecessors =
                    add_neighbour(blocks[to].predecessors, blocks[from].loose);
            }
            for table in code.cfg.tables_of(id) {
                let hash_targets = || {
                    targets(table)
                        .map(|to| blocks[to].loose)
                        .fold(0, add_neighbour)
                };
                let (successors, jumps) =
                    tables.entry(table).or_insert_with(|| (hash_targets(), 0));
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
}

/// Adds a neighbour's hash to the hash of the others. The order does not matter.
pub(crate) fn add_neighbour(others: u64, hash: u64) -> u64 {
    others.wrapping_add(hash)
}
