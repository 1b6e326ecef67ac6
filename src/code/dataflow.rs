//! Follows what registers hold forwards through a family's graph.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::analysis::cfg::{BlockId, Cfg, EdgeKind, Exit};
use crate::analysis::context::BinaryContext;
use crate::arch::{Abi, Lowered, Memory, Op, Reg, Source};

/// The flow is given up after this many visits per block. Real code needs two or three.
const MAX_VISITS: usize = 32;

/// Values of interest in more stack slots than this are forgotten.
const MAX_SPILLS: usize = 64;

/// One question about registers.
pub(crate) trait Tracker {
    /// The default is a value of no interest.
    type Value: Copy + Default + Eq;

    /// The value where two paths with different ones meet.
    fn join(&mut self, a: Self::Value, b: Self::Value) -> Self::Value;

    /// Passes the block's operations, or those that matter, to [`Walk::apply`]. A block may be
    /// run several times, the last with its final state. `None` gives up.
    fn run(&mut self, block: BlockId, walk: &mut Walk<'_, Self::Value>) -> Option<()>;
}

/// What the registers, and the stack slots that they were stored in, hold at one point.
#[derive(Clone, PartialEq)]
struct State<V> {
    registers: [V; Reg::COUNT],
    /// One bit for each register whose value is of interest.
    held: u64,
    spills: Vec<(Slot, V)>,
}

/// Eight bytes at a distance from the stack or frame pointer.
type Slot = (Reg, i64);

pub(crate) fn stack_slot(memory: Memory, abi: &Abi) -> Option<Slot> {
    let base = memory.base.filter(|_| memory.index.is_none())?;
    let is_stack = base == abi.stack_pointer || base == abi.frame_pointer;
    is_stack.then_some((base, memory.displacement))
}

impl<V: Copy + Default + Eq> State<V> {
    fn unknown() -> Self {
        Self {
            registers: [V::default(); Reg::COUNT],
            held: 0,
            spills: Vec::new(),
        }
    }

    fn set(&mut self, register: Reg, value: V) {
        self.registers[register.index()] = value;
        self.held = self.held & !(1 << register.0) | u64::from(value != V::default()) << register.0;
    }

    fn spilled(&self, slot: Slot) -> V {
        let found = self.spills.iter().find(|it| it.0 == slot);
        found.map_or_else(V::default, |it| it.1)
    }

    /// Whether that changed anything.
    fn join(&mut self, other: &Self, mut join: impl FnMut(V, V) -> V) -> bool {
        let mut has_changed = false;
        let mut join = |a: V, b: V| {
            let joined = if a == b { a } else { join(a, b) };
            has_changed |= joined != a;
            joined
        };
        for register in registers_in(self.held | other.held) {
            let [a, b] = [&*self, other].map(|state| &state.registers[register.index()]);
            if a != b {
                self.set(register, join(*a, *b));
            }
        }
        for &(slot, _) in &other.spills {
            if self.spills.len() < MAX_SPILLS && self.spills.iter().all(|it| it.0 != slot) {
                self.spills.push((slot, V::default()));
            }
        }
        for (slot, value) in &mut self.spills {
            *value = join(*value, other.spilled(*slot));
        }
        has_changed
    }
}

fn registers_in(mut mask: u64) -> impl Iterator<Item = Reg> {
    std::iter::from_fn(move || {
        let register = (mask != 0).then(|| Reg(mask.trailing_zeros() as u8));
        mask &= mask.wrapping_sub(1);
        register
    })
}

/// The state as it goes through one block.
pub(crate) struct Walk<'w, V> {
    cfg: &'w Cfg<'w>,
    abi: &'static Abi,
    state: State<V>,
    /// The pads of the calls that were passed, each with the state that it gets.
    throws: Vec<(BlockId, State<V>)>,
}

impl<V: Copy + Default + Eq> Walk<'_, V> {
    pub fn get(&self, register: Reg) -> V {
        self.state.registers[register.index()]
    }

    pub fn set(&mut self, register: Reg, value: V) {
        self.state.set(register, value);
    }

    /// One bit for each register that holds a value of interest, or leads to a slot that does.
    pub fn relevant_registers(&self) -> u64 {
        let spills = self.state.spills.iter();
        spills.fold(self.state.held, |mask, (slot, _)| mask | 1 << slot.0.0)
    }

    /// The registers of interest that a call may overwrite, with their values.
    pub fn volatile(&self) -> impl Iterator<Item = (Reg, V)> {
        let registers = registers_in(self.state.held).filter(|&it| !self.abi.preserves(it));
        registers.map(|register| (register, self.get(register)))
    }

    pub fn is_stack_slot(&self, memory: Memory) -> bool {
        stack_slot(memory, self.abi).is_some()
    }

    /// The value that the operation copies, from a register or from a stack slot.
    pub fn copied(&self, op: Op) -> V {
        match op {
            Op::Move {
                from: Source::Reg(from),
                ..
            } => self.get(from),
            Op::Load {
                memory, size: 8, ..
            } => stack_slot(memory, self.abi)
                .map_or_else(V::default, |slot| self.state.spilled(slot)),
            _ => V::default(),
        }
    }

    /// Runs an operation whose result, if it has one, is `value`.
    pub fn apply(&mut self, Lowered { address, op }: Lowered, value: V) {
        if let Some(register) = op.result() {
            self.set(register, value);
            self.state.spills.retain(|(slot, _)| slot.0 != register);
        } else if let Op::Store { memory, size, from } = op
            && let Some((base, offset)) = stack_slot(memory, self.abi)
        {
            let overwritten = offset.saturating_sub(7)..offset.saturating_add(size.into());
            (self.state.spills)
                .retain(|(slot, _)| slot.0 != base || !overwritten.contains(&slot.1));
            if let (8, Some(Source::Reg(from))) = (size, from)
                && self.get(from) != V::default()
                && self.state.spills.len() < MAX_SPILLS
            {
                self.state.spills.push(((base, offset), self.get(from)));
            }
        } else if let Op::Call(_) = op {
            for register in registers_in(self.state.held).filter(|&it| !self.abi.preserves(it)) {
                self.state.set(register, V::default());
            }
            if let Some(pad) = self.cfg.pad_of(address) {
                self.throws.push((pad, self.state.clone()));
            }
        }
    }
}

/// Runs `tracker` until nothing changes. `None` if it gives up, or takes too long.
///
/// Dead code is run too, but what it holds never reaches live code.
pub(crate) fn track<T: Tracker>(
    context: &BinaryContext<'_>,
    cfg: &Cfg<'_>,
    tracker: &mut T,
) -> Option<()> {
    let nodes = cfg.blocks().len() + context.tables_of(cfg.members()[0].id).len();
    let mut walk = Walk {
        cfg,
        abi: context.program().decoder().abi(),
        state: State::unknown(),
        throws: Vec::new(),
    };
    let mut run = Run {
        tracker,
        entering: vec![None; nodes],
        pending: BinaryHeap::new(),
        is_pending: vec![false; nodes],
        visits_left: MAX_VISITS * nodes,
    };
    for member in cfg.members() {
        if !context.relations().kind(member.id).is_fragment() {
            run.enter(cfg.block_at(member.address)?.index(), &State::unknown());
        }
    }
    run.settle(&mut walk)?;
    // What is left is entered from other functions, or never.
    for id in cfg.block_ids().filter(|&id| cfg[id].exit != Exit::Data) {
        if run.entering[id.index()].is_none() {
            run.enter(id.index(), &State::unknown());
            run.settle(&mut walk)?;
        }
    }
    Some(())
}

/// Nodes are the blocks, then one for each table, so that cost grows with jumps plus entries.
struct Run<'r, T: Tracker> {
    tracker: &'r mut T,

    /// `None` until a path reaches the node.
    entering: Vec<Option<State<T::Value>>>,
    pending: BinaryHeap<Reverse<usize>>,
    is_pending: Vec<bool>,
    visits_left: usize,
}

impl<T: Tracker> Run<'_, T> {
    fn settle(&mut self, walk: &mut Walk<'_, T::Value>) -> Option<()> {
        let cfg = walk.cfg;
        while let Some(Reverse(node)) = self.pending.pop() {
            self.is_pending[node] = false;
            self.visits_left = self.visits_left.checked_sub(1)?;
            walk.state.clone_from(self.entering[node].as_ref()?);
            if let Some(table) = node.checked_sub(cfg.blocks().len()) {
                (cfg.table_targets(table).iter())
                    .for_each(|to| self.enter(to.index(), &walk.state));
                continue;
            }
            let id = BlockId(node as u32);
            self.tracker.run(id, walk)?;
            let may_enter = |to: BlockId| cfg[id].is_reachable || !cfg[to].is_reachable;
            while let Some((pad, state)) = walk.throws.pop() {
                if may_enter(pad) {
                    self.enter(pad.index(), &state);
                }
            }
            for edge in cfg.own_edges(id) {
                if edge.kind != EdgeKind::Pad && may_enter(edge.to) {
                    self.enter(edge.to.index(), &walk.state);
                }
            }
            for table in cfg.tables_of(id).filter(|_| cfg[id].is_reachable) {
                self.enter(cfg.blocks().len() + table, &walk.state);
            }
        }
        Some(())
    }

    fn enter(&mut self, node: usize, state: &State<T::Value>) {
        let has_changed = match &mut self.entering[node] {
            Some(known) => known.join(state, |a, b| self.tracker.join(a, b)),
            unseen => {
                *unseen = Some(state.clone());
                true
            }
        };
        if has_changed && !std::mem::replace(&mut self.is_pending[node], true) {
            self.pending.push(Reverse(node));
        }
    }
}
