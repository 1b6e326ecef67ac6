//! What stands beside a block's label and beside each instruction.

use std::cmp::Reverse;

use super::places::{CROSSING, heat, plain};
use super::{Listing, MAX_SOURCES, tables};
use crate::analysis::cfg::{BlockId, EdgeKind, Exit};
use crate::analysis::functions::FunctionId;
use crate::arch::{InstructionKind, Record};
use crate::binary::unwind::CallSite;
use crate::code::{Reference, ReferenceKind, Via};
use crate::report::disassembly::{Label, Line, named_place};
use crate::report::execution::{Counts, total};
use crate::report::text::{DIM, abridged, counted, number, percent};
use crate::support::sorted::run_of;

impl Listing<'_> {
    pub(super) fn block_remarks(&mut self, id: BlockId) -> Vec<String> {
        let (cfg, mut remarks) = (self.cfg, Vec::new());
        let block = &cfg[id];
        let state = match block.exit {
            Exit::Data => Some("data"),
            _ if cfg.is_padding(id) => Some("padding"),
            _ => (!block.is_reachable).then_some("no known path leads here"),
        };
        if let Some((counts, execution)) = self.counts.zip(self.execution) {
            let share = counts.execution(cfg, id) / execution.splitting.total;
            let ran = format!("ran {}", counted(counts.block(id), "time"));
            remarks.extend(match (counts.block(id), share > 0.0) {
                (0, false) => state.is_none().then(|| format!("{DIM}never ran{DIM:#}")),
                (_, false) => Some(heat(ran)),
                (_, true) => Some(heat(format_args!("{ran}, {} of execution", percent(share)))),
            });
        }
        let is_in = |list: &[u64]| list.binary_search(&block.address).is_ok();
        let roles = [
            state,
            is_in(&self.pads).then_some("landing pad"),
            is_in(&self.table_targets).then_some("jump table target"),
        ];
        remarks.extend(roles.into_iter().flatten().map(plain));
        let sources = run_of(&self.crossings, |crossing| crossing.0, id);
        let hidden = sources.len().saturating_sub(MAX_SOURCES);
        let shown: Vec<BlockId> = sources.iter().take(MAX_SOURCES).map(|it| it.1).collect();
        for run in shown.chunk_by(|&a, &b| cfg[a].function == cfg[b].function) {
            let labels: Vec<String> = run.iter().map(|&it| Label(it).to_string()).collect();
            let (labels, name) = (labels.join(", "), self.places.name(cfg[run[0]].function));
            remarks.push(format!("{CROSSING}<= {labels} in {name}{CROSSING:#}"));
        }
        remarks.extend((hidden > 0).then(|| format!("{CROSSING}<= {hidden} more{CROSSING:#}")));
        remarks
    }

    /// `records` are those of the line, and `sites` the call sites of its fragment.
    pub(super) fn line_remarks<'r>(
        &mut self,
        block: BlockId,
        line: &Line<'_>,
        records: impl Iterator<Item = &'r Record>,
        sites: &[CallSite],
    ) -> Vec<String> {
        let references = line.references.iter();
        let mut remarks = Vec::from_iter(references.filter_map(|it| self.reference(block, it)));
        for record in records {
            let tables = run_of(&self.dispatches, |dispatch| dispatch.0, line.address);
            remarks.extend(tables.iter().map(|it| plain(tables::heading(it.1))));
            if let Some(counts) = self.counts.filter(|it| it.block(block) > 0) {
                remarks.extend(self.outcomes(counts, block, line, record).map(heat));
            }
            if record.kind.is_call() {
                let block = &self.cfg[block];
                let is_final = block.exit == Exit::NoReturnCall && line.end == block.end();
                remarks.extend(is_final.then(|| plain("never returns")));
                remarks.extend(self.unwinding(block.function, sites, line));
            }
        }
        remarks
    }

    /// Where an instruction leads, or what it names.
    fn reference(&mut self, block: BlockId, reference: &Reference) -> Option<String> {
        let (from, to) = (Some(self.cfg[block].function), named_place(reference));
        let is_jump = matches!(reference.kind, ReferenceKind::Jump | ReferenceKind::Branch);
        let function = self.context.function_containing(to);
        // A number that only looks like an address rarely falls on the start of something.
        let is_start = || function.map_or_else(|| self.names.is_start(to), |it| it.address() == to);
        if is_jump && reference.via != Via::Got {
            Some(self.places.destination(from, to))
        } else if self.table_addresses.binary_search(&to).is_ok() {
            Some(plain(format_args!("jump table at {to:#x}")))
        } else if !reference.is_certain && !reference.kind.is_transfer() && !is_start() {
            None
        } else if function.is_some() {
            Some(plain(self.places.location(from, to)))
        } else if let Some(name) = self.names.name(to) {
            Some(plain(name))
        } else {
            let section = super::section_name(self.context, to).map(|it| format!(" in {it}"));
            let section = section.unwrap_or_default();
            Some(format!("{DIM}{to:#x}{section}{DIM:#}"))
        }
    }

    /// Which way a branch went, or which functions an indirect call reached.
    fn outcomes(
        &self,
        counts: Counts<'_>,
        block: BlockId,
        line: &Line<'_>,
        record: &Record,
    ) -> Option<String> {
        match record.kind {
            InstructionKind::Branch => {
                let along = |kind| {
                    let edge = self.cfg.own_edges(block).find(|edge| edge.kind == kind)?;
                    counts.edge(block, edge)
                };
                let leaving = || total(counts.calls_at(line.address).map(|call| call.1));
                let taken = along(EdgeKind::Taken).unwrap_or_else(leaving);
                let passed = along(EdgeKind::FallThrough).unwrap_or(0);
                let share = percent(taken as f64 / (taken as f64 + passed as f64).max(1.0));
                let text = format!("taken {} ({share}), not {}", number(taken), number(passed));
                (taken > 0 || passed > 0).then_some(text)
            }
            InstructionKind::CallIndirect | InstructionKind::JumpIndirect => {
                let calls = counts.calls_at(line.address);
                let mut calls: Vec<_> =
                    calls.filter_map(|(to, count)| Some((to?, count))).collect();
                calls.sort_by_key(|call| Reverse(call.1));
                let named = calls.iter().take(MAX_SOURCES).map(|&(to, count)| {
                    let callee = abridged(&self.context.describe_address(to));
                    format!("{} to {callee}", number(count))
                });
                let hidden = calls.len().saturating_sub(MAX_SOURCES) as u64;
                let more = (hidden > 0).then(|| counted(hidden, "more target"));
                named.chain(more).reduce(|a, b| format!("{a}, {b}"))
            }
            _ => None,
        }
    }

    fn unwinding(
        &mut self,
        member: FunctionId,
        sites: &[CallSite],
        call: &Line<'_>,
    ) -> Option<String> {
        // The unwinder looks up the byte before the return address.
        let site = sites[..sites.partition_point(|site| site.start < call.end)].last()?;
        let pad = site.pad.filter(|_| call.end <= site.end)?;
        let destination = self.places.destination(Some(member), pad);
        Some(format!("{} {destination}", plain("unwinds")))
    }
}
