//! References from one function to another: the evidence for parents where names give none.

use rayon::prelude::*;

use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::{InstructionKind, Record};
use crate::support::sorted::run_of;

/// How one piece of code refers to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum LinkKind {
    Branch,
    Jump,
    Table,
    Pad,
    Call,
    Address,
    /// A constant that may only look like an address.
    Constant,
}

impl LinkKind {
    pub fn of(flow: InstructionKind) -> Option<Self> {
        Some(match flow {
            InstructionKind::Branch => Self::Branch,
            InstructionKind::Jump => Self::Jump,
            InstructionKind::Call => Self::Call,
            InstructionKind::Address => Self::Address,
            InstructionKind::Constant => Self::Constant,
            _ => return None,
        })
    }

    /// Whether control passes along it with the frame unchanged.
    pub fn is_transfer(self) -> bool {
        matches!(self, Self::Branch | Self::Jump | Self::Table | Self::Pad)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Link {
    pub from: FunctionId,
    pub to: FunctionId,
    pub kind: LinkKind,
    /// Whether it aims at the first byte of `to`.
    pub at_start: bool,
}

impl Link {
    /// Whether it is no way into an ordinary function, nor to an empty fragment next door.
    pub fn is_inner(&self) -> bool {
        !self.at_start || self.kind == LinkKind::Pad
    }
}

/// The transfers between functions, the calls to named fragments, and which starts are referred to.
pub(super) struct Links {
    by_source: Vec<Link>,
    by_target: Vec<Link>,
    pub is_called: Vec<bool>,
    pub is_address_taken: Vec<bool>,
}

impl Links {
    pub fn collect(program: &Program<'_>, is_live: &[bool]) -> Self {
        let functions = &program.functions;
        let none = || vec![false; functions.len()];
        let empty = || Self {
            by_source: Vec::new(),
            by_target: Vec::new(),
            is_called: none(),
            is_address_taken: none(),
        };
        let share = functions
            .len()
            .div_ceil(2 * rayon::current_num_threads())
            .max(1024);
        let sources = functions.par_ids().with_min_len(share);
        let sources = sources.filter(|&id| is_live[id.index()]);
        let mut links = sources
            .fold(empty, |links, id| links.with_those_of(program, id))
            .reduce_with(Self::merge)
            .unwrap_or_else(empty);
        let exports = program.image.exports.iter().map(|symbol| symbol.address);
        for id in exports
            .chain(program.image.start_points())
            .filter_map(|start| functions.starting_at(start))
        {
            links.is_called[id.index()] = true;
        }
        let pointers = program.image.relocated_addresses();
        for id in pointers.filter_map(|target| functions.starting_at(target)) {
            links.is_address_taken[id.index()] = true;
        }
        links.add(&[]);
        links
    }

    pub fn add(&mut self, more: &[Link]) {
        self.by_source.extend(more);
        self.by_source.sort();
        self.by_source.dedup();
        self.by_target.clone_from(&self.by_source);
        self.by_target.sort_by_key(|link| link.to);
    }

    pub fn leaving(&self, id: FunctionId) -> &[Link] {
        run_of(&self.by_source, |link| link.from, id)
    }

    pub fn entering(&self, id: FunctionId) -> &[Link] {
        run_of(&self.by_target, |link| link.to, id)
    }

    /// The functions into whose middle `id` jumps, as a fragment does into its parent.
    pub fn returns_of(&self, id: FunctionId) -> impl Iterator<Item = FunctionId> {
        self.leaving(id)
            .iter()
            .filter(|link| link.kind.is_transfer() && !link.at_start)
            .map(|link| link.to)
    }

    fn with_those_of(mut self, program: &Program<'_>, from: FunctionId) -> Self {
        let (functions, scan) = (&program.functions, program.scan_of(from));
        let source = &functions[from];
        // Recursion, and taking its own address, show an entry just as well.
        let outward = |&(kind, target): &(LinkKind, u64)| {
            !source.contains(target) || target == source.address && !kind.is_transfer()
        };
        // Most records are local branches, or calls that the scan has noted.
        self.is_called[from.index()] |= program.is_called(from);
        let is_noted = |record: &Record| record.is_plain_call & !source.may_be_dead();
        let is_inner = |target| source.contains(target) & (target != source.address);
        let code = (scan.records.iter())
            .filter(|it| !(is_noted(it) | is_inner(it.target) | (it.target == 0)))
            .filter_map(|record| Some((LinkKind::of(record.kind)?, record.target)))
            .filter(outward);
        let pads = program
            .call_sites(from)
            .filter_map(|site| site.pad)
            .filter(|&pad| !source.contains(pad));
        for (kind, target) in code.chain(pads.map(|pad| (LinkKind::Pad, pad))) {
            let Some(to) = functions.containing(target) else {
                continue;
            };
            let at_start = functions[to].address == target;
            let link = Link {
                from,
                to,
                kind,
                at_start,
            };
            match kind {
                LinkKind::Call if at_start && functions[to].declared_kind.is_fragment() => {
                    self.by_source.push(link)
                }
                // Without section names, the PLT is one function whose stubs are called.
                LinkKind::Call => {
                    self.is_called[to.index()] |= at_start
                        || program
                            .image
                            .section_at(target)
                            .is_some_and(|section| section.name.is_empty())
                }
                LinkKind::Address | LinkKind::Constant => {
                    self.is_address_taken[to.index()] |= at_start
                }
                _ if self.by_source.last() != Some(&link) => self.by_source.push(link),
                _ => {}
            }
        }
        self
    }

    fn merge(mut self, other: Self) -> Self {
        self.by_source.extend(other.by_source);
        for (own, other) in [
            (&mut self.is_called, other.is_called),
            (&mut self.is_address_taken, other.is_address_taken),
        ] {
            own.iter_mut()
                .zip(other)
                .for_each(|(own, other)| *own |= other);
        }
        self
    }
}
