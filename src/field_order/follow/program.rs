//! What holds across families: the types, the callees, and which numbers are addresses.

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::callees::{Callee, Prototype};
use super::value::{Base, Value};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::arch::{Abi, Reg};
use crate::binary::dwarf::{DebugInfo, Signature};
use crate::binary::elf::{Image, Pointer};
use crate::field_order::observations::Node;

/// Arguments after so many are not followed.
const MAX_ARGUMENTS: u8 = 16;
/// A further register holds only the address of a result.
const MAX_IN_REGISTERS: usize = 8;
const PAGE_MASK: u64 = 0xfff;

pub(super) struct Program<'p, 'd> {
    pub debug: &'p DebugInfo<'d>,
    pub abi: &'static Abi,
    /// The registers that parameters are given, in turn.
    pub arguments: &'static [Reg],
    context: &'p BinaryContext<'p>,
    image: &'p Image<'p>,
    /// By the low bits of the address of a function, or of an import's slot.
    callees: FxHashMap<i32, Callee>,
    /// What a load from each slot of the GOT gives, by the low bits of its address.
    got: FxHashMap<i32, Value>,
    start: u64,
    /// Where a constant may be the address of data, or of its page.
    data: Range<u64>,
}

impl<'p, 'd> Program<'p, 'd> {
    pub fn new(context: &'p BinaryContext<'p>, debug: &'p DebugInfo<'d>) -> Self {
        let (image, functions) = (context.image(), &context.program().functions);
        let abi = context.program().decoder().abi();
        let loaded = image.span(|_| true);
        let mut program = Self {
            debug,
            abi,
            arguments: &abi.arguments[..abi.arguments.len().min(MAX_IN_REGISTERS)],
            context,
            image,
            callees: FxHashMap::default(),
            got: FxHashMap::default(),
            start: loaded.start & !PAGE_MASK,
            data: (loaded.start & !PAGE_MASK).max(PAGE_MASK + 1)..loaded.end,
        };
        let ids: Vec<_> = functions.ids().collect();
        let of_function = |id| {
            let slot = context.program().stub_slot(id);
            let callee = slot.map_or_else(|| program.function(id), |slot| program.through(slot));
            (functions[id].address as i32, callee)
        };
        let mut callees: FxHashMap<_, _> = ids.into_par_iter().map(of_function).collect();
        for (slot, pointer) in image.got_slots() {
            let value = match pointer.address() {
                Some(address) => Value::at(Base::Image, address as i32),
                None => {
                    callees.insert(slot as i32, program.through(slot));
                    Value::at(Base::Import, slot as i32)
                }
            };
            program.got.insert(slot as i32, value);
        }
        program.callees = callees;
        program
    }

    fn through(&self, slot: u64) -> Callee {
        let functions = &self.context.program().functions;
        let pointer = self.image.got_slot(slot);

        let named = pointer.and_then(|pointer| match pointer {
            Pointer::Symbol { name, definition } if definition.is_none() => {
                Callee::named(name).or(Some(self.outside(self.debug.prototypes.get(name))))
            }
            Pointer::Resolved(resolver) => self.by_symbols(functions.starting_at(resolver)?),
            _ => Some(self.function(functions.starting_at(pointer.address()?)?)),
        });
        named.unwrap_or(self.outside(None))
    }

    fn function(&self, id: FunctionId) -> Callee {
        let address = self.context.function(id).address();
        let signature = self.debug.signatures_at(address).next();
        let named = signature.is_none().then(|| self.by_symbols(id)).flatten();
        named.unwrap_or(Callee::Own(address as u32, self.prototype(signature)))
    }

    fn outside(&self, signature: Option<&Signature>) -> Callee {
        Callee::Outside(self.prototype(signature))
    }

    pub fn prototype(&self, signature: Option<&Signature>) -> Prototype {
        Prototype {
            arity: self.arity(signature),
            returns_pointer: signature.is_none_or(|signature| signature.returns_pointer),
            pointee: signature.and_then(|signature| signature.pointee),
        }
    }

    fn by_symbols(&self, id: FunctionId) -> Option<Callee> {
        let symbols = self.context.program().functions.symbols(id);
        symbols.iter().take(8).find_map(|it| Callee::named(it.name))
    }

    /// Where it is not known, every register that can hold an argument counts.
    pub fn arity(&self, signature: Option<&Signature>) -> u8 {
        let declared = signature.and_then(|signature| signature.arity);
        declared.map_or(self.arguments.len() as u8, |arity| arity.min(MAX_ARGUMENTS))
    }

    /// `None` for a call through a pointer that is not known.
    pub fn callee(&self, target: &Value) -> Option<Callee> {
        if target.base == Base::Node(Node::Outside) {
            return Some(self.outside(None));
        }
        let is_constant = matches!(target.base, Base::Number | Base::Image | Base::Import);
        let address = target.offset.single().filter(|_| is_constant)?;
        self.callees.get(&address).copied()
    }

    /// An immediate or a displacement is an address only in an image that cannot move.
    #[inline]
    pub fn constant(&self, constant: u64) -> Value {
        match self.image.is_position_independent {
            true => Value::at(Base::Number, constant as i32),
            false => self.moved_constant(constant),
        }
    }

    /// An address that is relative to the PC may be lowered to a move.
    #[inline]
    pub fn moved_constant(&self, constant: u64) -> Value {
        match self.data.contains(&constant) {
            true => Value::at(Base::Image, constant as i32),
            false => Value::at(Base::Number, constant as i32),
        }
    }

    /// The address that has these low bits.
    pub fn address(&self, low: i32) -> u64 {
        let distance = (low as u32).wrapping_sub(self.start as u32);
        self.start.wrapping_add(distance.into())
    }

    pub fn got_entry(&self, at: &Value) -> Option<Value> {
        self.got.get(&at.offset.single()?).copied()
    }
}
