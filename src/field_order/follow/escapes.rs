//! Which objects can be reached in ways that the analysis does not see. In doubt, they can.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::frame::Locals;
use super::program::Program;
use super::value::{Base, Value};
use crate::field_order::usage::Target;

/// Code reaches globals this far before and after an AArch64 anchor or page.
const ANCHOR_REACH: [u64; 2] = [256, 8192];
/// A compiler may fold `a[i - 1]` into an address this far before `a`.
const SMALL_BIAS: u64 = 16;
/// The same for `a[c - 'x']`.
const LARGE_BIAS: u64 = 4096;
/// Spilled pointers to slots that hold spilled pointers are followed this deep.
const MAX_SPILL_DEPTH: usize = 4;

/// What a family means for the objects of others.
#[derive(Default)]
pub(super) struct Leaks {
    /// The globals that escape, by position.
    pub globals: Vec<Range<u32>>,
    /// The addresses of the binary that it holds at some time.
    held: Vec<u64>,
    pub callees: Vec<u64>,
    /// Whether code that was not followed shares its registers and frame.
    pub is_total: bool,
    /// Whether it uses what its caller left in registers other than those for arguments.
    pub breaks_convention: bool,
}

impl Leaks {
    /// The globals that escape if the family's registers do.
    pub fn held_globals(&self, program: &Program<'_>) -> Vec<Range<u32>> {
        self.held
            .iter()
            .map(|&address| reach_of(program, address))
            .collect()
    }
}

/// The globals that code may get to from an address.
fn reach_of(program: &Program<'_>, address: u64) -> Range<u32> {
    let [before, after] = ANCHOR_REACH;
    match program.has_anchors {
        true => program
            .globals
            .within(address.saturating_sub(before), before + after),
        false => program.globals.pointed_to(address),
    }
}

pub(super) struct Escapes<'e, 'p> {
    pub leaks: Leaks,
    program: &'e Program<'p>,
    locals: &'e Locals,
    /// Heap blocks and locals.
    objects: FxHashSet<Target>,
    /// The lowest offset of a frame address that escaped and that no variable bounds.
    exposed_from: Option<i64>,
    spills: Vec<(i64, Value)>,
    reloads: FxHashSet<i64>,
}

impl<'e, 'p> Escapes<'e, 'p> {
    pub fn new(program: &'e Program<'p>, locals: &'e Locals) -> Self {
        let (leaks, objects, spills, reloads) = Default::default();
        Self {
            leaks,
            program,
            locals,
            objects,
            exposed_from: None,
            spills,
            reloads,
        }
    }

    /// The pointer is handed to other code, or to memory that other code may read.
    #[inline]
    pub fn pass(&mut self, value: &Value) {
        if value.has_object() {
            value
                .offsets
                .iter()
                .for_each(|offset| self.object_at(value.base, offset));
        }
    }

    /// The family may go on using the pointer, but it is no longer followed.
    #[inline]
    pub fn lose(&mut self, value: &Value) {
        self.pass(value);
        if value.base == Base::Image && self.program.has_anchors {
            for address in value.offsets.iter() {
                self.leaks
                    .globals
                    .push(reach_of(self.program, address as u64));
            }
        }
    }

    /// `value` has gone into `merged`. Only what `is_read` may serve the family itself again.
    pub fn merge(&mut self, value: &Value, merged: &Value, is_read: bool) {
        let is_same = value.base == merged.base;
        if is_same && (!merged.offsets.is_unknown || value.offsets == merged.offsets) {
            return;
        }
        // A pointer that steps through an array is still followed.
        let is_near = value.offsets.first.abs_diff(merged.offsets.first) < ANCHOR_REACH[0];
        if is_read && !(is_same && is_near) {
            self.lose(value);
        } else {
            self.pass(value);
        }
    }

    /// An access has an index, so `at` need not be in the object that it reaches.
    pub fn index(&mut self, at: &Value) {
        let (globals, first) = (&self.program.globals, at.offsets.first);
        match at.base {
            Base::Frame => self.expose_frame(first),
            Base::Image => {
                let is_plain = globals.starts_array(first as u64, &self.program.debug.records);
                let bias = if is_plain { SMALL_BIAS } else { LARGE_BIAS };
                self.leaks
                    .globals
                    .push(globals.within(first as u64, bias + 1));
                self.pass(at);
            }
            _ => {}
        }
    }

    pub fn local(&mut self, position: usize) {
        self.objects.insert(Target::Local(position as u32));
    }

    /// The value is in a register.
    pub fn hold(&mut self, value: &Value) {
        if value.base == Base::Image {
            self.leaks.held.push(value.offsets.first as u64);
        }
    }

    pub fn spill(&mut self, offset: i64, value: &Value) {
        self.spills
            .extend(value.has_object().then_some((offset, *value)));
    }

    pub fn reload(&mut self, offset: i64) {
        self.reloads.insert(offset);
    }

    /// Draws the last conclusions, once the whole family has run.
    pub fn settle(&mut self) {
        self.release_spills();
        self.leaks.globals.retain(|globals| !globals.is_empty());
        self.leaks.globals.dedup();
        self.leaks.is_total |= self.leaks.breaks_convention;
    }

    /// Whether an object of this family escapes.
    pub fn includes(&self, target: Target) -> bool {
        self.objects.contains(&target)
            || match target {
                Target::Local(position) => {
                    !self.locals.0[position as usize].is_alone || self.exposed_from.is_some()
                }
                Target::Frame => self.exposed_from.is_some(),
                Target::Type(_) | Target::Global(_) | Target::Heap(_) => false,
            }
    }

    fn object_at(&mut self, base: Base, offset: i64) {
        match base {
            Base::Heap(site) => _ = self.objects.insert(Target::Heap(site)),
            Base::Image => self
                .leaks
                .globals
                .push(self.program.globals.pointed_to(offset as u64)),
            Base::Frame => {
                let locals = self.locals;
                if locals.around(offset).next().is_none() {
                    self.expose_frame(offset);
                }
                // The address just past an object may stand for it.
                let owners = locals
                    .around(offset)
                    .chain(locals.around(offset.saturating_sub(1)));
                owners.for_each(|(position, _)| self.local(position));
            }
            Base::Number | Base::Saved => {}
        }
    }

    fn expose_frame(&mut self, offset: i64) {
        self.exposed_from = Some(self.exposed_from.map_or(offset, |from| from.min(offset)));
    }

    /// A spilled pointer escapes if its slot does, or if it was stored for some other reader.
    fn release_spills(&mut self) {
        let mut spills = std::mem::take(&mut self.spills);
        for depth in 0..=MAX_SPILL_DEPTH {
            let is_visible = |&mut (offset, _): &mut (i64, Value)| {
                let mut owners = self.locals.around(offset);
                depth == MAX_SPILL_DEPTH
                    || self.exposed_from.is_some_and(|from| from <= offset)
                    || !self.reloads.contains(&offset)
                    || owners.any(|(owner, _)| self.objects.contains(&Target::Local(owner as u32)))
            };
            let visible: Vec<_> = spills.extract_if(.., is_visible).collect();
            if visible.is_empty() {
                break;
            }
            visible.iter().for_each(|(_, value)| self.pass(value));
        }
    }
}
