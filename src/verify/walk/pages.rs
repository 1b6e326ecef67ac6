//! Addresses that are built in two steps, as with `adrp`. Between the steps a register holds a
//! different page in each file. Each page is followed to all that read it, along the pairs that
//! the walk found: it may only be completed, copied or spilled.

use rustc_hash::FxHashSet;

use super::{Node, Walk};
use crate::analysis::cfg::Exit;
use crate::arch::equivalence::Operand;
use crate::arch::{Abi, Lowered, Memory, Op, PAGE_BYTES, Reg, Source};
use crate::code::dataflow::stack_slot;
use crate::support::graph::csr::Csr;
use crate::verify::files::File;
use crate::verify::finding::{Code, Pair};

/// The most places visited for each pair of instructions. Most pages are used up at once.
const MAX_VISITS: usize = 256;

#[derive(Default)]
pub(super) struct Pages {
    /// Whether the instruction set has pages, and so whether `edges` are kept.
    is_needed: bool,
    edges: Vec<(Node, Node)>,
    /// Each instruction that makes pages which differ or hold code, with its register.
    made: Vec<(Node, Reg, Pair)>,
    /// Pairs that the optimised file enters through a thunk, and the original does not.
    after_thunks: Vec<Pair>,
    /// Instructions whose offsets differ, until each is seen to complete a page.
    offsets: FxHashSet<Node>,
    completed: FxHashSet<(Node, Pair)>,
    followed_edges: usize,
}

/// What holds a page.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Register(Reg),
    /// A register that a call may have overwritten. GCC knows which ones its own callees spare.
    Spared(Reg),
    /// A place in the frame, by its base register and offset.
    Slot(Reg, i64),
}

impl Pages {
    pub fn new(is_needed: bool) -> Self {
        Self {
            is_needed,
            ..Self::default()
        }
    }

    pub fn clear(&mut self) {
        let mut edges = std::mem::take(&mut self.edges);
        edges.clear();
        *self = Self {
            edges,
            ..Self::new(self.is_needed)
        };
    }

    #[inline]
    pub fn link(&mut self, from: Option<Node>, to: Node) {
        if let Some(from) = from.filter(|_| self.is_needed) {
            self.edges.push((from, to));
        }
    }

    pub fn note_offset(&mut self, node: Node) {
        self.offsets.insert(node);
    }

    pub fn overwrite_before(&mut self, at: Pair) {
        self.after_thunks.push(at);
    }
}

impl Walk<'_> {
    pub(super) fn note_page(&mut self, node: Node, register: Reg, page: Pair) {
        let code = &self.program.scanner.ranges.code;
        let holds_code =
            page.original < code.end && code.start < page.original.saturating_add(PAGE_BYTES);
        if !page.is_same() || holds_code {
            self.pages.made.push((node, register, page));
        }
    }

    pub(super) fn follow_pages(&mut self) {
        let pages = &mut self.pages;
        let is_idle = pages.made.is_empty() && pages.after_thunks.is_empty();
        if is_idle
            || std::mem::replace(&mut pages.followed_edges, pages.edges.len()) == pages.edges.len()
        {
            return;
        }
        let successors = Csr::grouped(self.nodes.len(), pages.edges.iter().copied());
        let mut room = MAX_VISITS * self.nodes.len();
        for (node, register, page) in self.pages.made.clone() {
            let holder = Holder::Register(register);
            let starts = successors.of(node).iter().map(|&next| (next, holder));
            self.follow(&successors, starts.collect(), Some(page), &mut room);
        }
        let entered: FxHashSet<Pair> = self.pages.after_thunks.iter().copied().collect();
        let nodes = (0..self.nodes.len() as Node)
            .filter(|&node| entered.contains(&self.nodes[node as usize]));
        let registers = self.comparer.thunk_registers();
        let overwritten = |node| {
            registers
                .iter()
                .map(move |&it| (node, Holder::Register(it)))
        };
        let starts = nodes.flat_map(overwritten);
        self.follow(&successors, starts.collect(), None, &mut room);
    }

    /// Without a page, the holders have a value that nothing may read.
    fn follow(
        &mut self,
        successors: &Csr,
        mut pending: Vec<(Node, Holder)>,
        page: Option<Pair>,
        room: &mut usize,
    ) {
        let (abi, mut seen) = (self.program.decoder().abi(), FxHashSet::default());
        let (mut operations, mut holders) = (Vec::new(), Vec::new());
        while let Some((node, holder)) = pending.pop() {
            let at = self.nodes[node as usize];
            if !seen.insert((node, holder)) {
                continue;
            }
            let Some(left) = room.checked_sub(1) else {
                return self.fail(Code::UnprovedCode, at, "too many pages are held at once");
            };
            *room = left;
            holders.clear();
            holders.push(holder);
            self.lower(&self.files.original, at.original, &mut operations);
            for (index, operation) in operations.iter().enumerate() {
                let is_held = |register| holders.contains(&Holder::Register(register));
                if let (Some(page), Some((base, offset, operand))) =
                    (page, completion(operation.op))
                    && (is_held(base)
                        || holders.contains(&Holder::Spared(base)) && self.is_no_result(node, base))
                {
                    self.complete(node, index, page, offset, operand);
                } else if !moves(operation.op, abi, &holders)
                    && operation.op.operands().into_iter().flatten().any(is_held)
                    && !page.is_some_and(Pair::is_same)
                {
                    let cause = match page {
                        Some(_) => "the page of moved code is used by itself",
                        None => "a thunk overwrites a register that is in use",
                    };
                    self.fail(Code::UnprovedCode, at, cause);
                }
                apply(operation.op, abi, &mut holders);
            }
            if !self.never_returns(at.original, &operations) {
                let next = successors.of(node).iter();
                pending.extend(
                    next.flat_map(|&next| holders.iter().map(move |&holder| (next, holder))),
                );
            }
        }
    }

    /// Whether a register that is read after a call must hold what it did before.
    fn is_no_result(&self, node: Node, register: Reg) -> bool {
        let abi = self.program.decoder().abi();
        ![abi.result, abi.second_result].contains(&register) || self.pages.offsets.contains(&node)
    }

    fn never_returns(&mut self, address: u64, operations: &[Lowered]) -> bool {
        operations.iter().any(|it| matches!(it.op, Op::Call(_)))
            && self.cfg().is_some_and(|cfg| {
                cfg.pad_of(address).is_none()
                    && cfg.block_containing(address).is_some_and(|id| {
                        cfg[id].exit == Exit::NoReturnCall && cfg.last_instruction(id) == address
                    })
            })
    }

    fn lower(&self, file: &File<'_>, address: u64, out: &mut Vec<Lowered>) {
        out.clear();
        self.program
            .decoder()
            .lower(file.bytes(address, 4), address, out);
    }

    /// Operation `index` of the instructions at `node` adds `offset` to the page in the original.
    fn complete(&mut self, node: Node, index: usize, page: Pair, offset: u64, operand: Operand) {
        if !self.pages.completed.insert((node, page)) {
            return;
        }
        let (at, mut operations) = (self.nodes[node as usize], Vec::new());
        self.lower(&self.files.optimised, at.optimised, &mut operations);
        match operations.get(index).and_then(|it| completion(it.op)) {
            Some((_, other, _)) => self.refer(at, operand, page.sum(Pair::new(offset, other))),
            None => _ = self.mismatch(at),
        }
    }

    pub(super) fn check_page_offsets(&mut self) {
        let completed: FxHashSet<Node> = self.pages.completed.iter().map(|it| it.0).collect();
        if let Some(&node) = self.pages.offsets.difference(&completed).min() {
            self.mismatch(self.nodes[node as usize]);
        }
    }
}

/// The register that an operation adds a constant to, the constant, and what the sum is for.
fn completion(op: Op) -> Option<(Reg, u64, Operand)> {
    let access = |memory: Memory, operand| {
        let base = memory.base.filter(|_| memory.index.is_none())?;
        Some((base, memory.displacement as u64, operand))
    };
    match op {
        Op::Add {
            left: Source::Reg(base),
            right: Source::Const(offset),
            ..
        } => Some((base, offset, Operand::Address)),
        Op::AddressOf { memory, .. } => access(memory, Operand::Address),
        Op::Load { memory, size, .. } | Op::Store { memory, size, .. } => {
            access(memory, Operand::Access(size.into()))
        }
        _ => None,
    }
}

fn slot(memory: Memory, abi: &Abi) -> Option<Holder> {
    stack_slot(memory, abi).map(|(base, offset)| Holder::Slot(base, offset))
}

/// What an operation copies, and where to.
fn copy(op: Op, abi: &Abi) -> Option<(Holder, Holder)> {
    match op {
        Op::Move {
            to,
            from: Source::Reg(from),
        } => Some((Holder::Register(from), Holder::Register(to))),
        Op::Load {
            to: Some(to),
            memory,
            size: 8,
        } => Some((slot(memory, abi)?, Holder::Register(to))),
        Op::Store {
            memory,
            size: 8,
            from: Some(Source::Reg(from)),
        } => Some((Holder::Register(from), slot(memory, abi)?)),
        _ => None,
    }
}

fn moves(op: Op, abi: &Abi, holders: &[Holder]) -> bool {
    copy(op, abi).is_some_and(|(from, _)| holders.contains(&from))
}

fn apply(op: Op, abi: &Abi, holders: &mut Vec<Holder>) {
    let gained = copy(op, abi)
        .filter(|(from, _)| holders.contains(from))
        .map(|(_, to)| to);
    for holder in holders.iter_mut() {
        if let (Holder::Register(register), Op::Call(_)) = (*holder, op)
            && !abi.preserves(register)
        {
            *holder = Holder::Spared(register);
        }
    }
    holders.retain(|&holder| match (holder, op) {
        (Holder::Spared(_), Op::Call(Source::Reg(_))) => false,
        (Holder::Slot(..), Op::Store { memory, .. }) => slot(memory, abi) != Some(holder),
        (Holder::Register(register) | Holder::Spared(register) | Holder::Slot(register, _), _) => {
            op.result() != Some(register)
        }
    });
    holders.extend(gained);
}
