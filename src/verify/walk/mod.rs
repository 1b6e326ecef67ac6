//! Runs one family in both files together, from each of its entries.
//!
//! No-ops and direct jumps are stepped over on each side by itself. What is left must agree
//! instruction by instruction, and each gives the pairs that can run next. A pair that was seen
//! before is taken as proved, which is sound since every cycle holds an instruction that was compared.

mod calls;
mod distances;
mod failures;
mod frames;
mod handlers;
mod operands;
mod pages;
mod rigid;
mod rows;
mod skip;
mod tables;

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::files::Files;
use super::finding::{Code, Finding, Pair};
use super::roots::{Claim, Usage};
use super::search::Goal;
use crate::analysis::cfg::Cfg;
use crate::analysis::functions::{FunctionId, Functions};
use crate::analysis::scan::Program;
use crate::arch::equivalence::{self, Agreement, Comparer, Side, Step, Successor, Text};
use crate::symbols::names::FunctionKind;
use skip::Arrival;

/// What the walk of one family found.
#[derive(Default)]
pub(super) struct Outcome {
    /// The first of each code.
    pub findings: Vec<Finding>,
    /// The entries that something else claimed, and that do not hold, each with the reason.
    pub refuted: Vec<(Claim, Finding)>,
    /// Its pointers, and its transfers to where no seed leads.
    pub claims: Vec<Claim>,
    /// Rows that differ where no exception passes, each with the start of the optimised unwind entry.
    pub doubts: Vec<(u64, Finding)>,
    /// The starts of the optimised unwind entries that agree with this family.
    pub agreed_entries: Vec<u64>,
    /// An instruction that is not where it was.
    pub moved: Option<Pair>,
    /// For `Goal::Pairs`.
    pub instructions: Vec<(u64, u64)>,
}

/// Stubs and thunks belong to no family: they are walked with the code that leads to them.
pub(super) fn is_own_code(files: &Files<'_>, id: FunctionId) -> bool {
    let function = &files.program.functions[id];
    !function.is_thunk && function.declared_kind != FunctionKind::Plt
}

/// A pair of instructions that was compared, by its position in `Walk::nodes`.
type Node = u32;

/// A pair that can run.
#[derive(Clone, Copy)]
struct Pending {
    at: Pair,
    /// What runs before it, if that is an instruction of this walk.
    after: Option<Node>,
    arrival: Arrival,
}

impl Pending {
    fn after(node: Node, at: Pair, arrival: Arrival) -> Self {
        let after = Some(node);
        Self { at, after, arrival }
    }
}

struct Member {
    id: FunctionId,
    range: Range<u64>,
    /// Where its bytes are in `Walk::first_nodes`.
    first_byte: usize,
}

/// The state of a walk. Its buffers serve one family after another.
pub(super) struct Walk<'a> {
    files: &'a Files<'a>,
    /// The original's, as are `functions`.
    program: &'a Program<'a>,
    functions: &'a Functions<'a>,
    seeds: &'a [Option<u64>],
    is_proof: bool,
    comparer: Box<dyn Comparer<'a> + 'a>,
    texts: [Text<'a>; 2],
    members: Vec<Member>,
    /// The position in `members` of the last one that was asked for.
    member: usize,
    cfg: Option<Cfg<'a>>,
    nodes: Vec<Pair>,
    /// For each byte of the family, one more than the first node that is there in the original.
    first_nodes: Vec<Node>,
    other_nodes: FxHashMap<Pair, Node>,
    pending: Vec<Pending>,
    /// The entry that is being followed.
    entry: Option<Claim>,
    agreement: Agreement,
    distances: distances::Distances,
    frames: frames::Frames<'a>,
    handlers: handlers::Tables,
    tables: tables::Tables<'a>,
    pages: pages::Pages,
    layout: rigid::Layout,
    outcome: Outcome,
}

impl<'a> Walk<'a> {
    pub fn new(files: &'a Files<'a>, seeds: &'a [Option<u64>], goal: Goal<'_>) -> Self {
        let architecture = files.original.image.architecture;
        let comparer = equivalence::comparer(architecture, &files.program.scanner.ranges);
        Self {
            files,
            program: files.program,
            functions: &files.program.functions,
            seeds,
            is_proof: matches!(goal, Goal::Proof),
            pages: pages::Pages::new(!comparer.thunk_registers().is_empty()),
            comparer,
            texts: Default::default(),
            members: Vec::new(),
            member: 0,
            cfg: None,
            nodes: Vec::new(),
            first_nodes: Vec::new(),
            other_nodes: FxHashMap::default(),
            pending: Vec::new(),
            entry: None,
            agreement: Agreement::default(),
            distances: Default::default(),
            frames: Default::default(),
            handlers: Default::default(),
            tables: Default::default(),
            layout: Default::default(),
            outcome: Outcome::default(),
        }
    }

    /// Without a leader, the entries are in no family.
    pub fn family(&mut self, leader: Option<FunctionId>, entries: &[Claim]) -> Outcome {
        self.reset(leader);
        for &entry in entries {
            self.entry = Some(entry).filter(|entry| entry.usage != Usage::Seed);
            if self.entry.is_some() {
                let (usage, from, to) = (entry.usage, entry.from.optimised, entry.target);
                let [a, b] = [to.original, to.optimised];
                log::debug!("{usage:?} at {from:#x} pairs {a:#x} with {b:#x}");
            }
            self.enter(entry);
            self.drain();
        }
        self.entry = None;
        loop {
            let known = (self.nodes.len(), self.tables.readings());
            self.follow_pages();
            self.assume_tables_stay();
            self.drain();
            self.hold_layout();
            if (self.nodes.len(), self.tables.readings()) == known {
                break;
            }
        }
        self.check_page_offsets();
        self.finish_rows();
        let mut pairs = self.nodes.iter().copied().filter(tables::is_instruction);
        if !self.is_proof {
            self.outcome.instructions = pairs
                .clone()
                .map(|it| (it.optimised, it.original))
                .collect();
        }
        self.outcome.moved = pairs.find(|it| !it.is_same());
        std::mem::take(&mut self.outcome)
    }

    fn reset(&mut self, leader: Option<FunctionId>) {
        let context = self.files.context;
        let family = leader.map(|leader| context.relations().family(leader));
        let mut size = 0;
        self.members.clear();
        for &id in family.iter().flat_map(|it| it.iter()) {
            let function = &self.functions[id];
            let range = function.address..function.end();
            self.members.push(Member {
                id,
                range,
                first_byte: size,
            });
            size += function.size as usize;
        }
        (self.member, self.cfg) = (0, None);
        self.first_nodes.clear();
        self.first_nodes.resize(size, 0);
        self.nodes.clear();
        self.other_nodes = FxHashMap::default();
        self.frames.clear();
        self.handlers.clear();
        self.pages.clear();
        self.tables
            .reset(leader.map_or(&[], |leader| context.tables_of(leader)));
        self.layout = leader
            .map(|leader| rigid::Layout::of(context, leader))
            .unwrap_or_default();
    }

    #[inline]
    fn member_at(&mut self, address: u64) -> Option<&Member> {
        if !self.members.get(self.member)?.range.contains(&address) {
            let after = self.members.partition_point(|it| it.range.start <= address);
            self.member = after
                .checked_sub(1)
                .filter(|&at| self.members[at].range.contains(&address))?;
        }
        Some(&self.members[self.member])
    }

    /// The original's graph, which only unusual code needs.
    fn cfg(&mut self) -> Option<&Cfg<'a>> {
        let (context, leader) = (self.files.context, self.members.first()?.id);
        Some(self.cfg.get_or_insert_with(|| context.cfg(leader)))
    }

    #[inline]
    fn step(&mut self, side: Side, address: u64) -> Step {
        let text = &mut self.texts[side as usize];
        if !text.contains(address) {
            *text = self.files.side(side).text(address);
        }
        self.comparer.step(side, *text, address)
    }

    fn push(&mut self, at: Pair, after: Option<Node>, arrival: Arrival) {
        self.pending.push(Pending { at, after, arrival });
    }

    fn drain(&mut self) {
        loop {
            while let Some(mut pending) = self.pending.pop() {
                while let Some(next) = self.advance(pending) {
                    pending = next;
                }
            }
            self.settle_distances();
            if self.pending.is_empty() {
                return;
            }
        }
    }

    /// Compares the next instructions that do something, and gives the pair that follows them.
    #[inline]
    fn advance(&mut self, pending: Pending) -> Option<Pending> {
        let pending = self.pass_copies(pending)?;
        let (a, b) = self.skip(pending)?;
        let at = Pair::new(a.address, b.address);
        let node = self.visit(at, pending.after)?;
        let mut next = Pair::new(a.end(), b.end());
        let mut arrival = Arrival::Sequence;
        match (a.successor, b.successor) {
            (Successor::Undecodable, _) => return self.undecodable(at),
            (Successor::Call(Some(target)), _) if target == a.end() && self.is_nowhere(target) => {
                return None;
            }
            (Successor::Branch(p, x), Successor::Branch(q, y))
                if p == q || p.inverted() == Some(q) =>
            {
                let mut taken = Pair::new(x, y);
                if p != q {
                    std::mem::swap(&mut taken.optimised, &mut next.optimised);
                }
                self.push(taken, Some(node), Arrival::Taken);
                arrival = Arrival::NotTaken;
            }
            (Successor::Branch(..), _) | (_, Successor::Branch(..)) => {
                return self.lone_branch(a, b, node);
            }
            (Successor::Call(Some(x)), Successor::Call(Some(y))) => self.call(at, Pair::new(x, y)),
            (Successor::Call(Some(stub)), _) => return self.call_past_stub(stub, a, b, node),
            (_, Successor::Call(Some(_)) | Successor::Undecodable) => return self.mismatch(at),
            _ => next = self.compare(at, next, node)?,
        }
        self.compare_rows(at, a.successor);
        match a.successor {
            Successor::Elsewhere => return self.jump_through_tables(at, node),
            Successor::Trap => return None,
            Successor::Call(_) => {
                self.compare_handlers(a, b, node);
                arrival = Arrival::Return;
            }
            Successor::NextOrNothing => arrival = Arrival::Return,
            _ => {}
        }
        Some(Pending::after(node, next, arrival))
    }

    /// The short way through most instructions: the same bytes, which mean the same anywhere.
    #[inline]
    fn pass_copies(&mut self, mut pending: Pending) -> Option<Pending> {
        let member = self.member_at(pending.at.original);
        let inside = member.map_or(0..0, |it| it.range.start + 1..it.range.end);
        while inside.contains(&pending.at.original)
            && let at = pending.at
            && let Some(size) = (self.comparer).copy_size(&self.texts, at.original, at.optimised)
        {
            let node = self.visit(at, pending.after)?;
            self.compare_rows(at, Successor::Next);
            pending = Pending::after(node, at.plus(size.into()), Arrival::Sequence);
        }
        Some(pending)
    }

    /// The optimised address that an instruction of the family was first paired with.
    fn first_counterpart(&mut self, address: u64) -> Option<u64> {
        let byte = self.byte(address)?;
        Some(self.nodes[self.first_nodes[byte].checked_sub(1)? as usize].optimised)
    }

    /// The position of an address in `first_nodes`.
    #[inline]
    fn byte(&mut self, address: u64) -> Option<usize> {
        let member = self.member_at(address)?;
        Some(member.first_byte + (address - member.range.start) as usize)
    }

    /// Gives the pair a node, unless it has one.
    #[inline]
    fn visit(&mut self, at: Pair, after: Option<Node>) -> Option<Node> {
        let new = self.nodes.len() as Node;
        let byte = self.byte(at.original);
        let node = match byte.map(|byte| &mut self.first_nodes[byte]) {
            Some(first @ 0) => {
                *first = new + 1;
                new
            }
            Some(first) if self.nodes[*first as usize - 1] == at => *first - 1,
            _ => *self.other_nodes.entry(at).or_insert(new),
        };
        self.pages.link(after, node);
        if node != new {
            return None;
        }
        self.nodes.push(at);
        // A loop of one instruction pairs with any number of copies, and so on for longer ones.
        if self.other_nodes.len() > MAX_COPIES * self.first_nodes.len().max(1 << 12) {
            self.fail(
                Code::UnprovedCode,
                at,
                "its instructions have too many counterparts",
            );
            return None;
        }
        Some(node)
    }
}

/// The most pairs for each byte of a family. Duplicated tails and old copies give two or three.
const MAX_COPIES: usize = 8;
