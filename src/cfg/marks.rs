//! The first pass over a family: where blocks start, and which references need a closer look.

use super::{Cfg, Facts, Hints, Member, Reference};
use crate::arch::{Flow, Record};
use crate::bits;
use crate::fragments::LinkKind;

#[derive(Default)]
pub(super) struct Marks {
    /// One bit per byte of the family, set where a block starts.
    pub leaders: Vec<u64>,
    /// The addresses of the calls that never return, in ascending order.
    pub dead_ends: Vec<u64>,
    pub roots: Vec<u64>,
    pub outward: Vec<Reference>,
    pub strays: Vec<Reference>,
    pub has_local_calls: bool,
}

impl Marks {
    /// The marks of the members of `cfg`, in the same buffers.
    pub fn refill<'c>(mut self, cfg: &Cfg<'c>, facts: Facts<'c>, hints: &Hints) -> Self {
        self.leaders.clear();
        self.leaders.resize(
            cfg.members
                .iter()
                .map(|member| member.scan.boundaries.len())
                .sum(),
            0,
        );
        self.dead_ends.clear();
        self.roots.clear();
        self.outward.clear();
        self.strays.clear();
        self.has_local_calls = false;
        let mut marker = Marker {
            cfg,
            facts,
            marks: self,
        };
        marker.mark(hints);
        marker.marks
    }
}

struct Marker<'m, 'c> {
    cfg: &'m Cfg<'c>,
    facts: Facts<'c>,
    marks: Marks,
}

impl Marker<'_, '_> {
    fn mark(&mut self, hints: &Hints) {
        let cfg = self.cfg;
        for member in &cfg.members {
            bits::set(&mut self.marks.leaders, member.bit(member.address));
            self.marks.roots.push(member.address);
            member
                .scan
                .records
                .iter()
                .for_each(|record| self.mark_record(member, record));
            for site in &cfg.call_sites[member.call_sites.clone()] {
                self.mark_root(
                    member,
                    Reference {
                        site: site.start,
                        target: site.pad.unwrap_or_default(),
                        kind: LinkKind::Pad,
                    },
                );
            }
        }
        let first = &cfg.members[0];
        hints
            .entries
            .iter()
            .for_each(|&entry| self.mark_root(first, entry));
        let entries = hints
            .tables
            .iter()
            .flat_map(|table| table.targets.iter().map(|&target| (table.jumps[0], target)));
        for (site, target) in entries.chain(hints.fixed_jumps.iter().copied()) {
            self.mark_target(
                first,
                Reference {
                    site,
                    target,
                    kind: LinkKind::Table,
                },
            );
        }
    }

    #[inline]
    fn mark_record(&mut self, member: &Member<'_>, record: &Record) {
        let (site, target) = (member.address + u64::from(record.offset), record.target);
        let reference = |kind| Reference { site, target, kind };
        let mut end = member.address + u64::from(record.end());
        let ends_block = match record.flow {
            Flow::Branch | Flow::Jump => {
                self.mark_target(
                    member,
                    reference(if record.flow == Flow::Jump {
                        LinkKind::Jump
                    } else {
                        LinkKind::Branch
                    }),
                );
                true
            }
            Flow::Call => match self.facts.program.functions.starting_at(target) {
                Some(callee) => {
                    if self.facts.relations.kind(callee).is_fragment() {
                        self.note_outward(reference(LinkKind::Call));
                    }
                    self.note_dead_end(site, self.facts.calls.returns(callee))
                }
                None => {
                    self.marks.has_local_calls = true;
                    self.mark_target(member, reference(LinkKind::Call));
                    false
                }
            },
            Flow::CallSlot => self.note_dead_end(site, self.facts.calls.slot_returns(target)),
            Flow::CallIndirect => false,
            Flow::Address | Flow::Constant => {
                self.note_outward(reference(if record.flow == Flow::Address {
                    LinkKind::Address
                } else {
                    LinkKind::Constant
                }));
                false
            }
            Flow::Data => {
                bits::set(&mut self.marks.leaders, member.bit(site));
                end = target;
                true
            }
            Flow::JumpSlot | Flow::JumpIndirect | Flow::Return | Flow::Trap | Flow::Undecodable => {
                true
            }
        };
        if ends_block && end < member.end() {
            bits::set(&mut self.marks.leaders, member.bit(end));
        }
    }

    fn note_dead_end(&mut self, site: u64, returns: bool) -> bool {
        self.marks.dead_ends.extend((!returns).then_some(site));
        !returns
    }

    fn mark_root(&mut self, near: &Member<'_>, reference: Reference) {
        if self.mark_target(near, reference) && self.marks.roots.last() != Some(&reference.target) {
            self.marks.roots.push(reference.target);
        }
    }

    /// True if a block starts at the target.
    #[inline]
    fn mark_target(&mut self, near: &Member<'_>, reference: Reference) -> bool {
        let located = self.cfg.locate(self.facts, near, reference.target);
        match located {
            Ok(bit) => bits::set(&mut self.marks.leaders, bit),
            Err(true) => self.marks.strays.push(reference),
            Err(false) => self.note_outward(reference),
        }
        located.is_ok()
    }

    fn note_outward(&mut self, reference: Reference) {
        let callee = self.facts.program.functions.starting_at(reference.target);
        let is_plain = callee.is_some_and(|id| !self.facts.relations.kind(id).is_fragment());
        let may_be_plain = !matches!(reference.kind, LinkKind::Pad | LinkKind::Table);
        if !(is_plain && may_be_plain) && self.cfg.member_containing(reference.target).is_none() {
            self.marks.outward.push(reference);
        }
    }
}
