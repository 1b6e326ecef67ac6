//! Builds the model of one family's graph.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::describe::Describer;
use super::features::{self, Kind};
use super::indirect::held_callees;
use super::model::{Block, Body, Call, Edge, End};
use crate::analysis::cfg::{self, BlockId, EdgeKind, Exit};
use crate::analysis::functions::FunctionId;
use crate::arch::InstructionKind;
use crate::profile::hashing::{BlockHashes, Code};
use crate::profile::{FamilyCounts, counted_edges, entry_blocks};
use crate::support::graph::csr::Csr;
use crate::support::sorted::run_of;

/// Where the parts of a [`Body`] are in the binary.
#[derive(Default)]
pub struct Addresses {
    /// Each block's start and last instruction; `None` for the block of a conditional tail call.
    pub blocks: Vec<Option<(u64, u64)>>,
    /// Whether BOLT has each edge. It has none that runs off the end of a fragment.
    pub is_written: Vec<bool>,
    /// Each call's instruction, and its target unless that is in a register.
    pub calls: Vec<(u64, Option<u64>)>,
}

/// `hashes` and `features` are in the order of the code's blocks.
pub fn build(
    describer: &Describer<'_>,
    code: &Code<'_>,
    hashes: &[BlockHashes],
    features: &Csr,
    counts: Option<&FamilyCounts>,
) -> (Body, Addresses) {
    let size = code.blocks.len();
    let calls = code.all().filter(|(_, meaning)| meaning.calls).count();
    let mut builder = Builder {
        describer,
        code,
        counts,
        positions: code.positions(),
        held: held_callees(&describer.hasher.referents, code),
        body: Body {
            blocks: Vec::with_capacity(size),
            edges: Vec::with_capacity(size * 7 / 4),
            calls: Vec::with_capacity(calls),
        },
        addresses: Addresses {
            blocks: Vec::with_capacity(size),
            is_written: Vec::with_capacity(size * 7 / 4),
            calls: Vec::with_capacity(calls),
        },
        branches_out: Vec::new(),
        edges: Vec::new(),
    };
    let is_entry = entry_blocks(describer.context, &code.cfg);
    for ((position, &id), hashes) in (0..).zip(&code.blocks).zip(hashes) {
        builder.add_block(
            id,
            hashes,
            features.of(position),
            position == 0 || is_entry[id.index()],
        );
    }
    builder.finish()
}

struct Builder<'a, 'c> {
    describer: &'a Describer<'c>,
    code: &'a Code<'a>,
    counts: Option<&'a FamilyCounts>,
    /// Each block's position in the body.
    positions: Vec<Option<u32>>,
    held: FxHashMap<u64, FunctionId>,
    /// The edges out of the block being added.
    edges: Vec<cfg::Edge>,
    body: Body,
    addresses: Addresses,
    /// Conditional tail calls. Each gets a block after the real ones, so that a branch has two edges.
    branches_out: Vec<(Call, (u64, Option<u64>))>,
}

impl Builder<'_, '_> {
    fn add_block(&mut self, id: BlockId, hashes: &BlockHashes, own: &[u32], is_entry: bool) {
        let (code, from) = (self.code, self.body.blocks.len() as u32);
        let &BlockHashes {
            strict,
            opcode,
            call,
            loose,
            ..
        } = hashes;
        let entered = is_entry.then(|| self.counts.map_or(0, |counts| counts.entered[id.index()]));
        let mut block = Block {
            features: SmallVec::from_slice(own),
            strict,
            opcode,
            call,
            loose,
            entered,
            ..Block::default()
        };
        let first_edge = self.body.edges.len();
        self.edges.clear();
        counted_edges(&code.cfg, id).for_each(|edge| self.edges.push(edge));
        self.edges.dedup_by_key(|edge| edge.to);
        let has_edges = !self.edges.is_empty();
        for (instruction, meaning) in code.instructions(id) {
            if meaning.calls
                || instruction.kind == Some(InstructionKind::JumpIndirect) && !has_edges
            {
                let is_direct = matches!(
                    instruction.kind,
                    Some(InstructionKind::Call | InstructionKind::Jump | InstructionKind::Branch)
                );
                let named = meaning
                    .function
                    .filter(|_| instruction.kind != Some(InstructionKind::CallIndirect));
                let callee = named.or_else(|| self.held.get(&instruction.address).copied());
                let target = callee
                    .map(|id| self.describer.context.function(id).address())
                    .or(instruction.reference.filter(|_| is_direct));
                let call = self.call(
                    from,
                    instruction.address,
                    callee,
                    !instruction.kind.is_some_and(InstructionKind::is_call),
                );
                if instruction.kind == Some(InstructionKind::Branch) {
                    let to = (code.blocks.len() + self.branches_out.len()) as u32;
                    self.body.edges.push(Edge {
                        from,
                        to,
                        count: call.count,
                    });
                    self.addresses.is_written.push(false);
                    self.branches_out
                        .push((Call { block: to, ..call }, (instruction.address, target)));
                } else {
                    self.body.calls.push(call);
                    self.addresses.calls.push((instruction.address, target));
                }
            }
        }
        self.add_edges(id, from);
        block.end = match code.cfg[id].exit {
            Exit::Indirect if has_edges => End::Switch,
            Exit::Return | Exit::Jump | Exit::Indirect if !has_edges => End::Return,
            _ => End::Plain,
        };
        if self.body.edges.len() == first_edge + 2
            && let Some((condition, end, test)) = features::branch(code.instructions(id))
        {
            (block.end, block.test) = (end, test);
            block.features.push(test);
            if !condition.taken_first {
                self.body.edges.swap(first_edge, first_edge + 1);
                self.addresses.is_written.swap(first_edge, first_edge + 1);
            }
        }
        self.body.blocks.push(block);
        self.addresses
            .blocks
            .push(Some((code.cfg[id].address, code.cfg.last_instruction(id))));
    }

    fn add_edges(&mut self, id: BlockId, from: u32) {
        let cfg = &self.code.cfg;
        let ran = self.counts.filter(|counts| counts.blocks[id.index()] > 0);
        for edge in &self.edges {
            let Some(to) = self.positions[edge.to.index()] else {
                continue;
            };
            self.body.edges.push(Edge {
                from,
                to,
                count: ran.map_or(0, |counts| counts.edge(id, edge.to)),
            });
            self.addresses.is_written.push(
                edge.kind != EdgeKind::FallThrough || cfg[id].function == cfg[edge.to].function,
            );
        }
    }

    fn call(&self, block: u32, site: u64, callee: Option<FunctionId>, tail: bool) -> Call {
        let records = self
            .counts
            .map_or(&[][..], |counts| run_of(&counts.calls, |call| call.0, site));
        let callee = callee.and_then(|id| self.describer.index_of(id));
        let target = |&(_, to, count): &(u64, Option<u64>, u64)| {
            Some((
                self.describer.index_of(
                    self.describer
                        .context
                        .program()
                        .functions
                        .starting_at(to?)?,
                )?,
                count,
            ))
        };
        let targets = records
            .iter()
            .filter(|_| callee.is_none())
            .filter_map(target)
            .collect();
        Call {
            block,
            callee,
            tail,
            count: records
                .iter()
                .fold(0, |sum, record| sum.saturating_add(record.2)),
            targets,
        }
    }

    fn finish(mut self) -> (Body, Addresses) {
        for (call, addresses) in self.branches_out {
            self.body.blocks.push(Block {
                end: End::Return,
                ..Block::default()
            });
            self.addresses.blocks.push(None);
            self.body.calls.push(call);
            self.addresses.calls.push(addresses);
        }
        // The arms of a switch often look alike, but for the case that leads to them.
        let mut is_labelled = vec![false; self.body.blocks.len()];
        for table in self
            .describer
            .context
            .tables_of(self.code.cfg.members()[0].id)
        {
            for (case, &target) in (0..).zip(&table.targets) {
                let Some(position) = self
                    .code
                    .cfg
                    .block_at(target)
                    .and_then(|id| self.positions[id.index()])
                else {
                    continue;
                };
                if !std::mem::replace(&mut is_labelled[position as usize], true) {
                    self.body.blocks[position as usize]
                        .features
                        .push(features::feature(Kind::Case, [case]));
                }
            }
        }
        self.body
            .blocks
            .iter_mut()
            .for_each(|block| block.features.sort_unstable());
        (self.body, self.addresses)
    }
}
