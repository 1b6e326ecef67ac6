//! Calls: whom they reach, and whether they come back.

mod known;
mod returns;

use rustc_hash::FxHashMap;

use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::{InstructionKind, Record};
use crate::binary::elf::Pointer;
use crate::support::bits;
use crate::symbols::names::FunctionKind;

const FILTER_WORDS: usize = 1 << 11;

fn filter_bit(target: u64) -> usize {
    (target.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % (64 * FILTER_WORDS)
}

/// Where a call or a jump out of a function goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Callee<'a> {
    Function(FunctionId),
    /// Defined in another file.
    Import(&'a [u8]),
    Unknown,
}

pub(crate) struct Calls<'a> {
    /// What each slot of the GOT leads to, and whether its name says that it never returns.
    slots: FxHashMap<u64, (Callee<'a>, bool)>,
    /// By function id.
    returns: Vec<bool>,
    /// A Bloom filter of the functions and slots that never return, small enough to stay in cache.
    noreturn_filter: Box<[u64; FILTER_WORDS]>,
}

impl<'a> Calls<'a> {
    pub fn analyze(program: &Program<'a>) -> Self {
        let callee = |slot, pointer: Pointer<'a>| {
            if let Pointer::Symbol {
                name,
                definition: None,
            } = pointer
            {
                let never_returns =
                    known::import_never_returns(name, || program.image.version_in_slot(slot));
                return Some((Callee::Import(name), never_returns));
            }
            let id = program.functions.starting_at(pointer.address()?)?;
            // Until it is bound, a slot points back into the PLT.
            (program.functions[id].declared_kind != FunctionKind::Plt)
                .then_some((Callee::Function(id), false))
        };
        let slots = (program.image.got_slots())
            .filter_map(|(slot, pointer)| Some((slot, callee(slot, pointer)?)))
            .collect();
        let mut calls = Self {
            slots,
            returns: Vec::new(),
            noreturn_filter: Box::new([0; FILTER_WORDS]),
        };
        calls.returns = returns::solve(program, &calls);
        let functions = program
            .functions
            .ids()
            .filter(|&id| !calls.returns(id))
            .map(|id| program.functions[id].address);
        let dead_ends: Vec<u64> = functions
            .chain(
                calls
                    .slots
                    .keys()
                    .copied()
                    .filter(|&slot| !calls.slot_returns(slot)),
            )
            .collect();
        dead_ends
            .into_iter()
            .for_each(|target| bits::set(&mut calls.noreturn_filter[..], filter_bit(target)));
        calls
    }

    pub fn returns(&self, id: FunctionId) -> bool {
        self.returns[id.index()]
    }

    /// False if a call to this function or slot is sure to come back.
    #[inline]
    pub fn may_not_return(&self, target: u64) -> bool {
        bits::get(&self.noreturn_filter[..], filter_bit(target))
    }

    /// Whether a call through this slot of the GOT comes back.
    pub fn slot_returns(&self, slot: u64) -> bool {
        match self.slots.get(&slot) {
            Some(&(Callee::Function(id), _)) => self.returns(id),
            other => !other.is_some_and(|&(_, never)| never),
        }
    }

    /// Whom a call or an outward jump reaches, looking through the PLT and the GOT.
    pub fn callee(&self, program: &Program<'a>, record: &Record) -> Callee<'a> {
        let through = |slot| self.slots.get(&slot).map(|&(callee, _)| callee);
        let callee = match record.kind {
            InstructionKind::CallSlot | InstructionKind::JumpSlot => through(record.target),
            InstructionKind::Call | InstructionKind::Jump | InstructionKind::Branch => {
                program.functions.starting_at(record.target).map(|id| {
                    program
                        .stub_slot(id)
                        .and_then(through)
                        .unwrap_or(Callee::Function(id))
                })
            }
            _ => None,
        };
        callee.unwrap_or(Callee::Unknown)
    }
}
