//! Which functions can return.
//!
//! Every function starts as "never returns", and is walked from its entry until a return is
//! met. At a call whose callee is not yet known to return, the walk is parked on that callee,
//! and resumed if it ever is. So recursion needs no special care, no record is visited twice
//! for one function, and most walks end after a few records.

use rustc_hash::FxHashSet;

use super::{Calls, Slot, known};
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::InstructionKind;
use crate::support::bits;
use crate::symbols::names::FunctionKind;

/// A function that runs through more of other functions' code than this counts as returning.
const MAX_FOREIGN_STEPS: u16 = 1024;

/// What is left to do for one function.
#[derive(Clone, Copy)]
enum Step {
    /// Go on from a record of this or, after a jump into a middle, another function.
    At(FunctionId, u32),
    /// Follow a branch of a function. Most walks end before it is needed.
    Branch(FunctionId, u64),
    /// Go on from the landing pads of a function.
    Pads(FunctionId),
    Return,
}

pub(super) fn solve(program: &Program<'_>, calls: &Calls) -> Vec<bool> {
    let functions = &program.functions;
    let mut records = 0;
    let first_bits = functions.ids().map(|id| {
        let first = records;
        records += program.scan_of(id).records.len();
        first
    });
    // A stub bears its import's name, and its slot speaks for it.
    let is_known_by_name = |id: FunctionId| {
        functions[id].declared_kind != FunctionKind::Plt
            && functions
                .symbols(id)
                .iter()
                .any(known::definition_never_returns)
    };
    let mut walk = Walk {
        program,
        calls,
        first_bits: first_bits.collect(),
        visited: vec![0; bits::words_for(records)],
        foreign: FxHashSet::default(),
        foreign_steps: vec![0; functions.len()],
        is_started: functions.ids().map(is_known_by_name).collect(),
        returns: vec![false; functions.len()],
        last_parked: vec![None; functions.len()],
        parked: Vec::new(),
        stack: Vec::new(),
    };
    for id in functions.ids() {
        walk.start(id);
        walk.run();
    }
    walk.returns
}

struct Walk<'w, 'a> {
    program: &'w Program<'a>,
    calls: &'w Calls,
    /// Where each function's records are in `visited`.
    first_bits: Vec<usize>,
    visited: Vec<u64>,
    /// The walker, and the function and record that it visited outside itself.
    foreign: FxHashSet<(FunctionId, FunctionId, u32)>,
    foreign_steps: Vec<u16>,
    /// Or known by its name never to return, and so never to be walked.
    is_started: Vec<bool>,
    returns: Vec<bool>,
    /// For each callee, the head of a linked list in `parked`.
    last_parked: Vec<Option<u32>>,
    parked: Vec<(FunctionId, Step, Option<u32>)>,
    stack: Vec<(FunctionId, Step)>,
}

impl Walk<'_, '_> {
    fn start(&mut self, id: FunctionId) {
        if !std::mem::replace(&mut self.is_started[id.index()], true) {
            self.stack
                .extend([(id, Step::Pads(id)), (id, Step::At(id, 0))]);
        }
    }

    fn run(&mut self) {
        while let Some((walker, step)) = self.stack.pop() {
            match step {
                _ if self.returns[walker.index()] => {}
                Step::At(function, record) => self.walk(walker, function, record),
                Step::Branch(function, target) => self.jump(walker, function, target),
                // A pad that was not read may lead to a return.
                Step::Pads(function)
                    if self
                        .program
                        .fde(function)
                        .is_some_and(|fde| !self.program.lsdas.is_read(fde)) =>
                {
                    self.stack.push((walker, Step::Return))
                }
                Step::Pads(function) => {
                    for pad in self
                        .program
                        .call_sites(function)
                        .filter_map(|site| site.pad)
                    {
                        if walker != function && !self.spend_step(walker) {
                            break;
                        }
                        self.stack.push((walker, Step::Branch(function, pad)));
                    }
                }
                Step::Return => {
                    self.returns[walker.index()] = true;
                    let mut next = self.last_parked[walker.index()].take();
                    while let Some((caller, step, earlier)) =
                        next.map(|at| self.parked[at as usize])
                    {
                        self.stack.push((caller, step));
                        next = earlier;
                    }
                }
            }
        }
    }

    fn walk(&mut self, walker: FunctionId, function: FunctionId, first: u32) {
        let (scan, extent) = (
            self.program.scan_of(function),
            &self.program.functions[function],
        );
        for (record, position) in scan.records[first as usize..].iter().zip(first..) {
            if !self.visit(walker, function, position) {
                return;
            }
            let next = Step::At(function, position + 1);
            match record.kind {
                InstructionKind::Address | InstructionKind::Constant => {}
                // The compiler knew that a call at the very end does not come back.
                flow if flow.is_call() && record.end() == extent.size => return,
                InstructionKind::CallIndirect => {}
                InstructionKind::Call => match self.program.functions.starting_at(record.target) {
                    Some(callee) if !self.returns[callee.index()] => {
                        return self.after(callee, walker, next);
                    }
                    _ => {}
                },
                InstructionKind::CallSlot => return self.after_slot(record.target, walker, next),
                InstructionKind::JumpSlot => {
                    return self.after_slot(record.target, walker, Step::Return);
                }
                InstructionKind::Branch => self
                    .stack
                    .push((walker, Step::Branch(function, record.target))),
                InstructionKind::Jump => return self.jump(walker, function, record.target),
                InstructionKind::Trap => return,
                InstructionKind::Return
                | InstructionKind::JumpIndirect
                | InstructionKind::Undecodable
                | InstructionKind::Data => {
                    return self.stack.push((walker, Step::Return));
                }
            }
        }
        self.jump(walker, function, extent.end());
    }

    /// False if the walker has been here before, or has strayed too far.
    fn visit(&mut self, walker: FunctionId, function: FunctionId, position: u32) -> bool {
        if walker == function {
            let bit = self.first_bits[function.index()] + position as usize;
            let is_new = !bits::get(&self.visited, bit);
            bits::set(&mut self.visited, bit);
            return is_new;
        }
        self.spend_step(walker) && self.foreign.insert((walker, function, position))
    }

    fn spend_step(&mut self, walker: FunctionId) -> bool {
        let steps = &mut self.foreign_steps[walker.index()];
        if *steps == MAX_FOREIGN_STEPS {
            self.stack.push((walker, Step::Return));
            return false;
        }
        *steps += 1;
        true
    }

    fn jump(&mut self, walker: FunctionId, from: FunctionId, target: u64) {
        let functions = &self.program.functions;
        let function = if functions[from].contains(target) {
            Some(from)
        } else {
            functions.containing(target)
        };
        let step = match function {
            Some(to) if to != from && functions[to].address == target => {
                return self.after(to, walker, Step::Return);
            }
            Some(to) if self.program.is_boundary(to, target) => {
                if to != from && to != walker && self.foreign.insert((walker, to, u32::MAX)) {
                    self.stack.push((walker, Step::Pads(to)));
                }
                let offset = (target - functions[to].address) as u32;
                Step::At(
                    to,
                    self.program
                        .scan_of(to)
                        .records
                        .partition_point(|record| record.offset < offset)
                        as u32,
                )
            }
            _ => Step::Return,
        };
        self.stack.push((walker, step));
    }

    /// Takes `step` once `callee` is known to return.
    fn after(&mut self, callee: FunctionId, walker: FunctionId, step: Step) {
        if self.returns[callee.index()] {
            return self.stack.push((walker, step));
        }
        let earlier = self.last_parked[callee.index()].replace(self.parked.len() as u32);
        self.parked.push((walker, step, earlier));
        // The answer often spares the walker its other branches.
        self.start(callee);
    }

    fn after_slot(&mut self, slot: u64, walker: FunctionId, step: Step) {
        match self.calls.slots.get(&slot) {
            Some(&Slot::Function(callee)) => self.after(callee, walker, step),
            Some(Slot::DeadEnd) => {}
            None => self.stack.push((walker, step)),
        }
    }
}
