//! The first pass over a family: where blocks start, and which references need a closer look.

use std::ops::Range;

use super::{AnalysisInputs, Cfg, EdgeKind, Member, Reference, ResolvedTargets, member_containing};
use crate::analysis::fragments::LinkKind;
use crate::arch::{InstructionKind, Record};
use crate::support::bits;

/// Places in the family are positions in `bits`.
#[derive(Default)]
pub(super) struct Leaders {
    /// One bit per byte of the family, set where a block starts.
    pub bits: Vec<u64>,
    pub roots: Vec<usize>,
    /// The calls that never return.
    pub dead_ends: Vec<usize>,
    /// The branches to another member, or past a prefix, with their targets.
    pub far_branches: Vec<(usize, usize)>,
    /// The calls that have a landing pad, in order, with their pads.
    pub pads: Vec<(usize, usize)>,
    /// The edges of local calls, and of indirect jumps with one target.
    pub edges: Vec<(usize, usize, EdgeKind)>,
    /// For each table, its part of `table_targets`.
    pub tables: Vec<Range<usize>>,
    pub table_targets: Vec<usize>,
    pub outward: Vec<Reference>,
    pub misaligned_targets: Vec<Reference>,
    pub has_local_calls: bool,
    /// Whether there is an indirect jump, an undecodable byte or data.
    pub has_odd_exits: bool,
}

impl<'c> Cfg<'c> {
    /// Marks the members' own records and pads, and the ways in from other families.
    pub(super) fn mark_members(&mut self, inputs: AnalysisInputs<'c>, entries: &[Reference]) {
        let words = self.members.iter().map(|it| it.scan.boundaries.len());
        self.leaders.reset(words.sum());
        let mut marker = self.marker(inputs);
        for member in marker.members {
            bits::set(&mut marker.leaders.bits, member.bit(member.address));
            marker.leaders.roots.push(member.bit(member.address));
            marker.mark_records(member);
            marker.mark_pads(member);
        }
        for &entry in entries {
            marker.mark_root(entry);
        }
    }

    /// Marks where indirect jumps go. Only once after `mark_members`.
    pub(crate) fn mark_tables(&mut self, inputs: AnalysisInputs<'c>, resolved: &ResolvedTargets) {
        self.marker(inputs).mark_tables(resolved);
    }

    fn marker(&mut self, inputs: AnalysisInputs<'c>) -> Marker<'_, 'c> {
        Marker {
            members: &self.members,
            inputs,
            leaders: &mut self.leaders,
        }
    }
}

impl Leaders {
    /// Keeps the buffers.
    fn reset(&mut self, words: usize) {
        self.bits.clear();
        self.bits.resize(words, 0);
        self.dead_ends.clear();
        self.roots.clear();
        self.outward.clear();
        self.misaligned_targets.clear();
        (self.has_local_calls, self.has_odd_exits) = (false, false);
        self.far_branches.clear();
        self.pads.clear();
        self.edges.clear();
        self.tables.clear();
        self.table_targets.clear();
    }
}

struct Marker<'m, 'c> {
    members: &'m [Member<'c>],
    inputs: AnalysisInputs<'c>,
    leaders: &'m mut Leaders,
}

impl Marker<'_, '_> {
    fn mark_tables(&mut self, resolved: &ResolvedTargets) {
        let entry = |site, target| Reference {
            site,
            target,
            kind: LinkKind::Table,
        };
        for table in &resolved.tables {
            let start = self.leaders.table_targets.len();
            for &target in &table.targets {
                let bit = self.mark_target(entry(table.jumps[0], target));
                self.leaders.table_targets.extend(bit);
            }
            self.leaders
                .tables
                .push(start..self.leaders.table_targets.len());
        }
        for &(jump, target) in &resolved.fixed_jumps {
            let ends =
                member_containing(self.members, jump).zip(self.mark_target(entry(jump, target)));
            self.leaders
                .edges
                .extend(ends.map(|(member, to)| (member.bit(jump), to, EdgeKind::Table)));
        }
    }

    fn mark_pads(&mut self, member: &Member<'_>) {
        let records = member.scan.records.iter();
        let mut calls = records.filter(|record| record.kind.is_call()).peekable();
        // The unwinder looks up the byte before the return address.
        let key = |call: &Record| member.address + u64::from(call.end()) - 1;
        let sites = self
            .inputs
            .program
            .call_sites(member.id)
            .filter_map(|site| Some((site, site.pad?)));
        for (site, target) in sites {
            let pad = self.mark_root(Reference {
                site: site.start,
                target,
                kind: LinkKind::Pad,
            });
            while let Some(call) = calls.next_if(|call| key(call) < site.end) {
                let from = member.bit(member.address + u64::from(call.offset));
                let pad = pad.filter(|_| key(call) >= site.start);
                self.leaders.pads.extend(pad.map(|to| (from, to)));
            }
        }
    }

    /// Nearly every record is a local branch, a return or a call that returns. Which of them
    /// comes next cannot be predicted, so they are all handled without branching.
    fn mark_records(&mut self, member: &Member<'_>) {
        use InstructionKind::{Branch, CallIndirect, CallSlot, Jump, Return, Trap};
        let (records, boundaries): (&[Record], &[u64]) =
            (&member.scan.records, &member.scan.boundaries);
        let (calls, size) = (self.inputs.calls, u64::from(member.size));
        for record in records {
            // The compiler would branch on each `bool`, so these are the low bits of numbers.
            let is = |kinds: [InstructionKind; 2]| {
                kinds.iter().fold(0u64, |set, &it| set | 1 << it as u8) >> record.kind as u8
            };
            let (offset, end) = (
                record.target.wrapping_sub(member.address),
                u64::from(record.end()),
            );
            let is_local = is([Branch, Jump]) & u64::from(offset < size);
            let is_call = is([CallSlot, CallIndirect]) | u64::from(record.is_plain_call);
            // A block starts at offset 0 anyway.
            let target = (offset & is_local.wrapping_neg()) as usize;
            let end = (end & (!is_call & u64::from(end < size)).wrapping_neg()) as usize;
            let is_simple = is_local & boundaries[target / 64] >> (target % 64)
                | is_call & !calls.may_not_return(record.target)
                | is([Return, Trap]);
            if is_simple & 1 != 0 {
                let leaders = &mut self.leaders.bits[member.first_word..];
                bits::set(leaders, end);
                bits::set(leaders, target);
            } else {
                self.mark_record(member, record);
            }
        }
    }

    #[inline(never)]
    fn mark_record(&mut self, member: &Member<'_>, record: &Record) {
        let (site, target) = (member.address + u64::from(record.offset), record.target);
        let reference = |kind| Reference { site, target, kind };
        let mut end = member.address + u64::from(record.end());
        self.leaders.has_odd_exits |= matches!(
            record.kind,
            InstructionKind::JumpIndirect | InstructionKind::Undecodable | InstructionKind::Data
        );
        let ends_block = match record.kind {
            InstructionKind::Branch | InstructionKind::Jump => {
                let kind = if record.kind == InstructionKind::Jump {
                    LinkKind::Jump
                } else {
                    LinkKind::Branch
                };
                if let Some(bit) = self.mark_target(reference(kind)) {
                    self.leaders.far_branches.push((member.bit(site), bit));
                }
                true
            }
            InstructionKind::Call => match self.inputs.program.functions.starting_at(target) {
                Some(callee) => {
                    if self.inputs.relations.kind(callee).is_fragment() {
                        self.note_outward(reference(LinkKind::Call));
                    }
                    self.note_dead_end(member.bit(site), self.inputs.calls.returns(callee))
                }
                None => {
                    let label = self.mark_target(reference(LinkKind::Call));
                    self.leaders.has_local_calls |= label.is_some();
                    self.leaders
                        .edges
                        .extend(label.map(|to| (member.bit(site), to, EdgeKind::LocalCall)));
                    false
                }
            },
            InstructionKind::CallSlot => {
                self.note_dead_end(member.bit(site), self.inputs.calls.slot_returns(target))
            }
            InstructionKind::CallIndirect => false,
            InstructionKind::Address | InstructionKind::Constant => {
                self.note_outward(reference(if record.kind == InstructionKind::Address {
                    LinkKind::Address
                } else {
                    LinkKind::Constant
                }));
                false
            }
            InstructionKind::Data => {
                bits::set(&mut self.leaders.bits, member.bit(site));
                end = target;
                true
            }
            InstructionKind::JumpSlot
            | InstructionKind::JumpIndirect
            | InstructionKind::Return
            | InstructionKind::Trap
            | InstructionKind::Undecodable => true,
        };
        if ends_block && end < member.end() {
            bits::set(&mut self.leaders.bits, member.bit(end));
        }
    }

    fn note_dead_end(&mut self, call: usize, returns: bool) -> bool {
        self.leaders.dead_ends.extend((!returns).then_some(call));
        !returns
    }

    fn mark_root(&mut self, reference: Reference) -> Option<usize> {
        self.mark_target(reference)
            .inspect(|&bit| self.leaders.roots.push(bit))
    }

    /// Gives the bit of the block that the reference enters, if that is in the family.
    fn mark_target(&mut self, reference: Reference) -> Option<usize> {
        let (program, mut target) = (self.inputs.program, reference.target);
        let Some(member) = member_containing(self.members, target) else {
            self.note_outward(reference);
            return None;
        };
        if !member.scan.is_boundary(target - member.address) {
            target = member.instruction_at(target);
            if !program
                .decoder()
                .is_prefix(program.image.bytes(target, reference.target - target))
            {
                self.leaders.misaligned_targets.push(reference);
                return None;
            }
        }
        bits::set(&mut self.leaders.bits, member.bit(target));
        Some(member.bit(target))
    }

    fn note_outward(&mut self, reference: Reference) {
        let callee = self.inputs.program.functions.starting_at(reference.target);
        let is_plain = callee.is_some_and(|id| !self.inputs.relations.kind(id).is_fragment());
        let may_be_plain = !matches!(reference.kind, LinkKind::Pad | LinkKind::Table);
        if !(is_plain && may_be_plain)
            && member_containing(self.members, reference.target).is_none()
        {
            self.leaders.outward.push(reference);
        }
    }
}
