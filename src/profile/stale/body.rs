//! Builds the model of one family's graph.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::describe::{Decoded, Describer};
use super::dispatch::{self, SharedTable};
use super::features::{self, Extractor, Kind};
use super::indirect::held_callees;
use super::model::{Block, Body, Call, Edge, End, Table};
use crate::analysis::cfg::{BlockId, EdgeKind, Exit};
use crate::analysis::functions::FunctionId;
use crate::arch::InstructionKind;
use crate::binary::elf::Pointer;
use crate::profile::hashing::{Code, Site};
use crate::profile::{FamilyCounts, counted_edges, entry_blocks};
use crate::support::sorted::{distinct, run_of};

/// Where the parts of a [`Body`] are in the binary.
#[derive(Default)]
pub struct Addresses {
    /// The start and last instruction of each block. Those that stand for no code come after these.
    pub blocks: Vec<(u64, u64)>,
    /// The blocks that run off the end of their fragment, with the next. BOLT has no such edge.
    pub run_ons: Vec<(u32, u32)>,
    /// Each call's instruction, and its target unless that is in a register.
    pub calls: Vec<(u64, Option<u64>)>,
}

pub fn build(
    describer: &Describer<'_>,
    decoded: &Decoded<'_>,
    counts: Option<&FamilyCounts>,
) -> (Body, Addresses) {
    let code = &decoded.code;
    let size = code.blocks.len();
    let calls = code.all_sites().iter().filter(|site| site.calls).count();
    let mut builder = Builder {
        describer,
        code,
        counts,
        held: held_callees(&describer.hasher.referents, code),
        body: Body {
            blocks: Vec::with_capacity(size),
            edges: Vec::with_capacity(size * 7 / 4),
            calls: Vec::with_capacity(calls),
            dispatched: Vec::new(),
            tables: Vec::new(),
            first_line: describer.lines.opening(code.cfg[code.blocks[0]].address),
        },
        addresses: Addresses {
            blocks: Vec::with_capacity(size),
            run_ons: Vec::new(),
            calls: Vec::with_capacity(calls),
        },
        branches_out: Vec::new(),
    };
    let shared = builder.shared_tables();
    let sharers = distinct(shared.iter().flat_map(|table| &table.jumps).copied());
    let is_entry = entry_blocks(describer.context, &code.cfg);
    for ((position, &id), hashes) in (0..).zip(&code.blocks).zip(&decoded.levels.blocks) {
        let (own, named) = (code.collector().of(id), decoded.named.of(position));
        let mut features = SmallVec::with_capacity(own.len() + named.len() + 1);
        features.extend_from_slice(own);
        features.extend_from_slice(named);
        let is_entry = position == 0 || is_entry[id.index()];
        let block = Block {
            strict: hashes.strict,
            opcode: hashes.opcode,
            call: hashes.call,
            loose: hashes.loose,
            features,
            entered: is_entry.then(|| counts.map_or(0, |counts| counts.entered[id.index()])),
            ..Block::default()
        };
        builder.add_block(id, block, sharers.binary_search(&position).is_ok());
    }
    builder.finish(shared)
}

struct Builder<'a, 'c> {
    describer: &'a Describer<'c>,
    code: &'a Code<'a, Extractor>,
    counts: Option<&'a FamilyCounts>,
    held: FxHashMap<u64, FunctionId>,
    body: Body,
    addresses: Addresses,
    /// Conditional tail calls. Each gets a block after the real ones, so that a branch has two edges.
    branches_out: Vec<(Call, (u64, Option<u64>))>,
}

impl Builder<'_, '_> {
    fn position(&self, id: BlockId) -> Option<u32> {
        self.code.positions[id.index()]
    }

    fn shared_tables(&self) -> Vec<SharedTable> {
        let cfg = &self.code.cfg;
        let jumps = (0..)
            .zip(&self.code.blocks)
            .filter(|(_, id)| cfg[**id].exit == Exit::Indirect);
        let keyed = jumps.map(|(position, &id)| (position, Vec::from_iter(cfg.tables_of(id))));
        dispatch::shared_tables(keyed.filter(|(_, tables)| !tables.is_empty()), |tables| {
            let targets = tables.iter().flat_map(|&table| cfg.table_targets(table));
            targets.filter_map(|&to| self.position(to)).collect()
        })
    }

    fn add_block(&mut self, id: BlockId, mut block: Block, shares_table: bool) {
        let (code, from) = (self.code, self.body.blocks.len() as u32);
        let first_edge = self.body.edges.len();
        let has_edges = counted_edges(&code.cfg, id).next().is_some();
        for site in code.sites(id) {
            if site.calls || site.kind == Some(InstructionKind::JumpIndirect) && !has_edges {
                self.add_call(from, site);
            }
        }
        if shares_table {
            self.add_dispatched(id, from);
        } else {
            self.add_edges(id, from);
        }
        block.end = match code.cfg[id].exit {
            Exit::Indirect if has_edges => End::Switch,
            Exit::Return | Exit::Jump | Exit::Indirect if !has_edges => End::Return,
            _ => End::Plain,
        };
        if self.body.edges.len() == first_edge + 2
            && let Some((condition, end, test)) = code.collector().branch(id)
        {
            (block.end, block.test) = (end, test);
            block.features.push(test);
            if !condition.taken_first {
                self.body.edges.swap(first_edge, first_edge + 1);
            }
        }
        let (start, last) = (code.cfg[id].address, code.cfg.last_instruction(id));
        block.last_line = self.describer.lines.at(last);
        self.body.blocks.push(block);
        self.addresses.blocks.push((start, last));
    }

    fn add_edges(&mut self, id: BlockId, from: u32) {
        let cfg = &self.code.cfg;
        let ran = self.counts.filter(|counts| counts.blocks[id.index()] > 0);
        let mut last = None;
        counted_edges(cfg, id).for_each(|edge| {
            let is_repeated = last.replace(edge.to) == Some(edge.to);
            let Some(to) = self.position(edge.to).filter(|_| !is_repeated) else {
                return;
            };
            let count = ran.map_or(0, |counts| counts.edge(id, edge.to));
            self.body.edges.push(Edge { from, to, count });
            if edge.kind == EdgeKind::FallThrough && cfg[id].function != cfg[edge.to].function {
                self.addresses.run_ons.push((from, to));
            }
        });
    }

    fn add_dispatched(&mut self, id: BlockId, from: u32) {
        let taken =
            (self.counts).map_or(&[][..], |counts| run_of(&counts.edges, |edge| edge.0, id));
        for &(_, to, count) in taken {
            let edge = self.position(to).map(|to| Edge { from, to, count });
            self.body.dispatched.extend(edge);
        }
    }

    fn add_call(&mut self, block: u32, site: &Site) {
        use InstructionKind::{Branch, CallIndirect, Jump};
        let (describer, cfg) = (self.describer, &self.code.cfg);
        let is_direct = matches!(site.kind, Some(InstructionKind::Call | Jump | Branch));
        // The slot of an IFUNC names its resolver, and holds whichever function that picks.
        let slot = site.target.filter(|_| !is_direct);
        let pointer = slot.and_then(|slot| describer.context.image().pointer(slot));
        let is_chosen =
            site.kind == Some(CallIndirect) || matches!(pointer, Some(Pointer::Resolved(_)));
        let named = site.function.filter(|_| !is_chosen);
        let callee = named.or_else(|| self.held.get(&site.address).copied());
        let target = callee.map(|id| describer.context.function(id).address());
        let addresses = (site.address, target.or(site.target.filter(|_| is_direct)));
        let callee = callee.and_then(|id| describer.index_of(id));

        let records = (self.counts).map_or(&[][..], |counts| {
            run_of(&counts.calls, |call| call.0, site.address)
        });
        let reached = |&(_, to, count): &(u64, Option<u64>, u64)| {
            let id = describer.context.program().functions.starting_at(to?)?;
            Some((describer.index_of(id)?, count))
        };
        let call = Call {
            block,
            callee,
            name: if site.kind == Some(CallIndirect) {
                0
            } else {
                site.names as u32
            },
            tail: !site.kind.is_some_and(InstructionKind::is_call),
            count: records
                .iter()
                .fold(0, |sum, record| sum.saturating_add(record.2)),
            targets: records
                .iter()
                .filter(|_| callee.is_none())
                .filter_map(reached)
                .collect(),
            pad: cfg.pad_of(site.address).and_then(|pad| self.position(pad)),
            unwound: 0,
        };
        if site.kind == Some(Branch) {
            let to = (self.code.blocks.len() + self.branches_out.len()) as u32;
            self.body.edges.push(Edge {
                from: block,
                to,
                count: call.count,
            });
            self.branches_out
                .push((Call { block: to, ..call }, addresses));
        } else {
            self.body.calls.push(call);
            self.addresses.calls.push(addresses);
        }
    }

    fn finish(mut self, shared: Vec<SharedTable>) -> (Body, Addresses) {
        self.label_cases();
        for (call, addresses) in self.branches_out {
            self.body.blocks.push(Block {
                end: End::Return,
                ..Block::default()
            });
            self.body.calls.push(call);
            self.addresses.calls.push(addresses);
        }
        dispatch::add_blocks(&mut self.body, shared);
        (self.body.blocks.iter_mut()).for_each(|block| block.features.sort_unstable());
        if self.counts.is_some() {
            self.body.settle();
        }
        (self.body, self.addresses)
    }

    /// The arms of a switch often look alike, but for the case that leads to them.
    fn label_cases(&mut self) {
        let tables = self
            .describer
            .context
            .tables_of(self.code.cfg.members()[0].id);
        let mut is_labelled = vec![
            false;
            if tables.is_empty() {
                0
            } else {
                self.body.blocks.len()
            }
        ];
        let position = |id: Option<BlockId>| self.code.positions[id?.index()];
        for table in tables {
            let cases = table
                .targets
                .iter()
                .map(|&target| position(self.code.cfg.block_at(target)));
            for (case, at) in (0..).zip(cases.clone()) {
                if let Some(at) =
                    at.filter(|&at| !std::mem::replace(&mut is_labelled[at as usize], true))
                {
                    let label = features::feature(Kind::Case, [case]);
                    self.body.blocks[at as usize].features.push(label);
                }
            }
            let jump = table
                .jumps
                .first()
                .and_then(|&jump| position(self.code.cfg.block_containing(jump)));
            self.body.tables.extend(jump.map(|block| Table {
                block,
                cases: cases.map(|at| at.unwrap_or(block)).collect(),
            }));
        }
    }
}
