//! Jumps and calls to an address in code plus an offset. llvm-bolt updates only the address.

use std::collections::BTreeMap;

use crate::analysis::cfg::BlockId;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::{InstructionKind, Op, PAGE_BYTES, Source};
use crate::code::LoweredBlocks;
use crate::code::dataflow::{Tracker, Walk, track};
use crate::support::sorted::distinct;

#[derive(Clone, Copy)]
pub(crate) struct ComputedJump {
    pub site: u64,
    pub base: u64,
    /// Whether the offset may be negative, as one from memory may, unlike a multiple of a stride.
    pub is_signed: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Value {
    #[default]
    Other,
    Loaded,
    Number(u64),
    Code(u64),
    Sum {
        base: u64,
        is_signed: bool,
    },
}

fn sum(base: u64, is_signed: bool) -> Value {
    Value::Sum { base, is_signed }
}

struct Sums<'s> {
    program: &'s Program<'s>,
    body: &'s LoweredBlocks,
    /// The register of each indirect jump and call, by its site.
    targets: BTreeMap<u64, Value>,
}

/// Those of the family that `leader` leads, apart from the jumps through its known tables.
pub(crate) fn computed_jumps(context: &BinaryContext<'_>, leader: FunctionId) -> Vec<ComputedJump> {
    let tables = context.tables_of(leader);
    let dispatches = distinct(tables.iter().flat_map(|it| &it.jumps).copied());
    if !may_have_any(context, leader, &dispatches) {
        return Vec::new();
    }
    let mut targets = indirect_targets(context, leader);
    targets.retain(|site, _| dispatches.binary_search(site).is_err());
    let jump = |(site, value)| match value {
        Value::Sum { base, is_signed } => Some(ComputedJump {
            site,
            base,
            is_signed,
        }),
        _ => None,
    };
    targets.into_iter().filter_map(jump).collect()
}

/// The addresses that the family calls or jumps to through a register that holds a constant.
pub(crate) fn constant_callees(context: &BinaryContext<'_>, id: FunctionId) -> Vec<u64> {
    let targets = indirect_targets(context, id).into_values();
    distinct(targets.filter_map(|value| match value {
        Value::Code(address) => Some(address),
        _ => None,
    }))
}

fn indirect_targets(context: &BinaryContext<'_>, id: FunctionId) -> BTreeMap<u64, Value> {
    let (program, cfg) = (context.program(), context.cfg(id));
    let body = LoweredBlocks::with_dead_code(program, &cfg);
    let mut sums = Sums {
        program,
        body: &body,
        targets: BTreeMap::new(),
    };
    // If the flow gives up, what it has seen so far is still the best that is known.
    track(context, &cfg, &mut sums);
    sums.targets
}

/// Whether the family takes a label's address and has an indirect jump or call, or takes a
/// function's and has a jump that is not understood.
fn may_have_any(context: &BinaryContext<'_>, leader: FunctionId, dispatches: &[u64]) -> bool {
    let (program, family) = (context.program(), context.relations().family(leader));
    let info = context.family_results().info_of(leader);
    let has_unresolved = info.is_some_and(|it| !it.unresolved.is_empty());
    let (mut is_indirect, mut has_base) = (false, false);
    for &id in family.iter() {
        for (site, record) in program.sites(id) {
            match record.kind {
                InstructionKind::JumpIndirect | InstructionKind::CallIndirect => {
                    is_indirect |= dispatches.binary_search(&site).is_err();
                }
                InstructionKind::Address | InstructionKind::Constant => {
                    if let Some(owner) = program.functions.containing(record.target) {
                        let is_label = program.functions[owner].address != record.target;
                        let is_certain = record.kind == InstructionKind::Address || owner == id;
                        has_base |= has_unresolved || is_label && is_certain;
                    }
                }
                _ => {}
            }
        }
    }
    is_indirect && has_base
}

impl Sums<'_> {
    fn constant(&self, value: u64) -> Value {
        match self.program.functions.containing(value) {
            Some(_) => Value::Code(value),
            None => Value::Number(value),
        }
    }

    fn add(&self, a: Value, b: Value) -> Value {
        use Value::{Code, Loaded, Number, Other, Sum};

        match (a, b) {
            (it, Number(0)) | (Number(0), it) => it,
            (Code(a), Number(b) | Code(b)) | (Number(b), Code(a)) => {
                match self.constant(a.wrapping_add(b)) {
                    // A page is only half of an address.
                    Code(_) if a % PAGE_BYTES != 0 && b % PAGE_BYTES != 0 => sum(a, true),
                    whole => whole,
                }
            }
            (Number(a), Number(b)) => self.constant(a.wrapping_add(b)),
            (Code(base), other) | (other, Code(base)) => sum(base, other == Loaded),
            (it @ Sum { .. }, _) | (_, it @ Sum { .. }) => it,
            (Loaded, _) | (_, Loaded) => Loaded,
            _ => Other,
        }
    }
}

impl Tracker for Sums<'_> {
    type Value = Value;

    fn join(&mut self, a: Value, b: Value) -> Value {
        match (a, b) {
            (it @ Value::Sum { .. }, _) | (_, it @ Value::Sum { .. }) => it,
            (it @ Value::Code(_), Value::Code(_)) => it,
            (Value::Loaded, _) | (_, Value::Loaded) => Value::Loaded,
            _ => Value::Other,
        }
    }

    fn run(&mut self, block: BlockId, walk: &mut Walk<'_, Value>) -> Option<()> {
        let operations = self.body.operations(block);
        for instruction in operations.chunk_by(|a, b| a.address == b.address) {
            // What goes into arithmetic that is not modelled.
            let mut used = Value::Other;
            for &lowered in instruction {
                let of = |source| match source {
                    Source::Reg(register) => walk.get(register),
                    Source::Const(value) => self.constant(value),
                };
                let value = match lowered.op {
                    Op::Move { from, .. } => of(from),
                    Op::Add { left, right, .. } => self.add(of(left), of(right)),
                    Op::Subtract { left, right, .. } => match (of(left), of(right)) {
                        (_, Value::Code(_)) => Value::Other,
                        (Value::Code(base) | Value::Sum { base, .. }, _) => sum(base, true),
                        _ => Value::Other,
                    },
                    Op::AddressOf { memory, .. } => {
                        let index = memory.index.map(|it| match walk.get(it) {
                            Value::Number(_) if memory.scale > 1 => Value::Other,
                            index => index,
                        });
                        let parts = memory.base.map(|it| walk.get(it)).into_iter().chain(index);
                        parts.fold(self.constant(memory.displacement as u64), |a, b| {
                            self.add(a, b)
                        })
                    }
                    Op::Extend { from, bits: 32, .. } => walk.get(from),
                    Op::Extend { from, .. } | Op::ShiftLeft { from, .. }
                        if walk.get(from) == Value::Loaded =>
                    {
                        Value::Loaded
                    }
                    Op::Select {
                        then, otherwise, ..
                    } => {
                        let (a, b) = (of(then), of(otherwise));
                        self.join(a, b)
                    }
                    Op::Load { .. } => match walk.copied(lowered.op) {
                        Value::Other => Value::Loaded,
                        spilled => spilled,
                    },
                    Op::Use(register) => {
                        used = self.add(used, walk.get(register));
                        Value::Other
                    }
                    Op::Clobber(_) if matches!(used, Value::Sum { .. }) => used,
                    Op::Jump(target @ Source::Reg(_)) | Op::Call(target @ Source::Reg(_)) => {
                        let target = of(target);
                        self.targets.insert(lowered.address, target);
                        Value::Other
                    }
                    _ => Value::Other,
                };
                walk.apply(lowered, value);
            }
        }

        Some(())
    }
}
