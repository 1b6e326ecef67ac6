//! Which calls come back.

mod known;
mod returns;

use rustc_hash::FxHashMap;

use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::binary::elf::Pointer;
use crate::support::bits;
use crate::symbols::names::FunctionKind;

const FILTER_WORDS: usize = 1 << 11;

fn filter_bit(target: u64) -> usize {
    (target.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % (64 * FILTER_WORDS)
}

/// What a slot of the GOT leads to, where that may not return.
#[derive(Clone, Copy)]
enum Slot {
    Function(FunctionId),
    /// An import that is known never to return.
    DeadEnd,
}

pub(crate) struct Calls {
    slots: FxHashMap<u64, Slot>,
    /// By function id.
    returns: Vec<bool>,
    /// A Bloom filter of the functions and slots that never return, small enough to stay in cache.
    noreturn_filter: Box<[u64; FILTER_WORDS]>,
}

impl Calls {
    pub fn analyze(program: &Program<'_>) -> Self {
        let callee = |slot, pointer: Pointer<'_>| {
            if let Pointer::Symbol {
                name,
                definition: None,
            } = pointer
            {
                let never_returns =
                    known::import_never_returns(name, || program.image.version_in_slot(slot));
                return never_returns.then_some(Slot::DeadEnd);
            }
            let id = program.functions.starting_at(pointer.address()?)?;
            // Until it is bound, a slot points back into the PLT.
            (program.functions[id].declared_kind != FunctionKind::Plt).then_some(Slot::Function(id))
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

    /// Its low bit is clear if a call to this function or slot is sure to come back.
    #[inline]
    pub fn may_not_return(&self, target: u64) -> u64 {
        let bit = filter_bit(target);
        self.noreturn_filter[bit / 64] >> (bit % 64)
    }

    /// Whether a call through this slot of the GOT comes back.
    pub fn slot_returns(&self, slot: u64) -> bool {
        match self.slots.get(&slot) {
            Some(&Slot::Function(id)) => self.returns(id),
            Some(Slot::DeadEnd) => false,
            None => true,
        }
    }
}
