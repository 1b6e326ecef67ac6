//! What holds across families: the globals, the types, the callees, and which numbers are addresses.

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::callees::Callee;
use super::globals::Globals;
use super::value::{Base, Value};
use crate::analysis::context::BinaryContext;
use crate::arch::{Abi, InstructionKind};
use crate::binary::dwarf::DebugInfo;
use crate::binary::elf::Architecture;

pub(in crate::field_order) struct Program<'p> {
    pub context: &'p BinaryContext<'p>,
    pub debug: DebugInfo<'p>,
    pub globals: Globals<'p>,
    pub(super) abi: &'static Abi,
    /// Whether code reaches many globals from one address: a page, or a compiler's anchor.
    pub(super) has_anchors: bool,
    /// By function or slot of the GOT. Those of which nothing is known are left out.
    callees: FxHashMap<u64, Callee>,
    /// The slots of the GOT, with the globals that they lead to.
    got: FxHashMap<u64, Option<u64>>,
    /// Where a number that an instruction holds may be an address of data.
    data: Range<u64>,
    is_fixed: bool,
}

impl<'p> Program<'p> {
    pub fn new(context: &'p BinaryContext<'p>, debug: DebugInfo<'p>) -> Self {
        let (image, functions) = (&context.program().image, &context.program().functions);
        let got = &context.program().scanner.ranges.got;
        let globals = Globals::of(image, got, &debug);
        let tables = image
            .loaded_sections()
            .iter()
            .filter(|section| got.contains(&section.address));
        let slots = tables.flat_map(|table| {
            (table.address..table.end())
                .step_by(8)
                .take(table.bytes.len() / 8)
        });
        let global_in = |slot| {
            image
                .pointer(slot)?
                .address()
                .filter(|&target| globals.at(target).is_some())
        };
        let got: FxHashMap<_, _> = slots.map(|slot| (slot, global_in(slot))).collect();
        let starts = functions
            .ids()
            .map(|id| (InstructionKind::Call, functions[id].address));
        let targets: Vec<_> = starts
            .chain(got.keys().map(|&slot| (InstructionKind::CallSlot, slot)))
            .collect();
        let callees = targets
            .into_par_iter()
            .map(|(flow, target)| (target, Callee::at(context, &debug, flow, target)))
            .filter(|(_, callee)| *callee != Callee::Returns(None))
            .collect();
        let span = globals.span();
        Self {
            context,
            debug,
            globals,
            abi: context.program().decoder().abi(),
            has_anchors: image.architecture == Architecture::AArch64,
            callees,
            got,
            // `adrp` names the page, and a loop may name the end.
            data: (span.start & !0xfff).max(0x1000)..span.end.saturating_add(1),
            is_fixed: !image.is_position_independent,
        }
    }

    /// An immediate or a displacement is an address only in an x86 image that cannot move.
    pub(super) fn immediate(&self, constant: u64) -> Value {
        self.constant(constant, self.is_fixed && !self.has_anchors)
    }

    /// `adr` and `adrp` are lowered to moves.
    pub(super) fn moved_constant(&self, constant: u64) -> Value {
        self.constant(constant, self.is_fixed || self.has_anchors)
    }

    fn constant(&self, constant: u64, may_be_address: bool) -> Value {
        let is_address = may_be_address && self.data.contains(&constant);
        Value::at(
            if is_address {
                Base::Image
            } else {
                Base::Number
            },
            constant as i64,
        )
    }

    /// What a load from the GOT gives. A slot stands for the function that it leads to.
    pub(super) fn got_entry(&self, at: &Value) -> Option<Value> {
        let slot = at.constant()?;
        Some(match *self.got.get(&slot)? {
            Some(global) => Value::at(Base::Image, global as i64),
            None => Value::at(Base::Number, slot as i64),
        })
    }

    pub(super) fn callee(&self, target: Option<u64>) -> Callee {
        let known = target.and_then(|target| self.callees.get(&target));
        known.copied().unwrap_or(Callee::Returns(None))
    }
}
