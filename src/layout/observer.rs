//! Gives each access to its allocations, links those that run close together, and notes escapes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Coverage;
use super::body::{Block, Body};
use super::frame::Locals;
use super::program::Program;
use super::usage::{Link, Site, Target, Touch, Usage};
use super::value::{Base, Offsets, Value};
use crate::dwarf::{RecordId, Shape};

/// Offsets in a frame are kept from this far below its top until its extent is known.
const FRAME_BIAS: i64 = 1 << 30;
/// A compiler may fold `a[i - 1]` into an address this far before `a`.
const INDEX_BIAS: u64 = 16;

pub(super) struct Access<'v> {
    pub at: &'v Value,
    pub holder: Option<(Shape, Offsets)>,
    pub size: u8,
    pub address: u64,
    pub is_write: bool,
}

/// All that one family does.
#[derive(Default)]
pub(super) struct Observations {
    pub function: u64,
    pub usages: Vec<Usage>,
    pub casts: Vec<(RecordId, RecordId)>,
    pub coverage: Coverage,
}

/// A touch on the likeliest path to the current operation.
#[derive(Clone, Copy)]
struct Step {
    usage: u32,
    touch: u32,
    time: u32,
    previous: Option<u32>,
}

/// The last step of a path, and how many accesses the path has made.
#[derive(Clone, Copy, Default)]
struct Trail {
    last: Option<u32>,
    time: u32,
}

pub(super) struct Observer<'o, 'p> {
    program: &'o Program<'p>,
    body: &'o Body,
    locals: &'o Locals,
    found: Observations,
    positions: FxHashMap<Target, u32>,
    is_described: bool,
    weight: u64,
    region: u32,
    steps: Vec<Step>,
    trail: Trail,
    /// By rank: the trail of the block's hottest predecessor so far, with its weight.
    inherited: Vec<Option<(u64, Trail)>>,
    spills: Vec<(i64, Value)>,
    reloads: FxHashSet<i64>,
    saves: FxHashSet<i64>,
    /// The lowest offset of a frame address that escaped and that no variable bounds.
    exposed_from: i64,
    is_everything_lost: bool,
}

impl<'o, 'p> Observer<'o, 'p> {
    pub fn new(
        program: &'o Program<'p>,
        body: &'o Body,
        locals: &'o Locals,
        function: u64,
    ) -> Self {
        let (positions, steps, trail, spills, reloads, saves) = Default::default();
        Self {
            program,
            body,
            locals,
            found: Observations {
                function,
                ..Observations::default()
            },
            positions,
            is_described: program.debug.function(function).is_some(),
            weight: 0,
            region: 0,
            steps,
            trail,
            inherited: vec![None; body.blocks.len()],
            spills,
            reloads,
            saves,
            exposed_from: i64::MAX,
            is_everything_lost: false,
        }
    }

    pub fn enter(&mut self, block: &Block) {
        (self.weight, self.region) = (block.weight, block.region);
        self.trail = self.inherited[block.rank as usize].unwrap_or_default().1;
    }

    pub fn leave(&mut self, block: &Block) {
        for &next in &block.successors {
            let best = &mut self.inherited[self.body.block(next).rank as usize];
            if best.is_none_or(|(weight, _)| weight < block.weight) {
                *best = Some((block.weight, self.trail));
            }
        }
    }

    pub fn access(&mut self, access: &Access<'_>) {
        let before = self.steps.len();
        if let Some((
            Shape {
                record,
                pointers: 0,
            },
            offsets,
        )) = access.holder
        {
            let records = &self.program.debug.records;
            for offset in offsets
                .iter()
                .filter_map(|offset| records.wrap(record, offset, offsets.is_unknown))
            {
                let members = records
                    .nesting(record, offset)
                    .filter(|&(record, offset)| records[record].holds(offset));
                members.for_each(|(record, offset)| {
                    self.touch(Target::Type(record), offset.into(), offsets, access)
                });
            }
        }
        let (is_typed, offsets) = (self.steps.len() > before, access.at.offsets);
        for offset in offsets.iter() {
            match access.at.base {
                Base::Heap(site) => self.touch(Target::Heap(site), offset, offsets, access),
                Base::Image => self.touch_globals(offset as u64, access),
                Base::Frame => self.touch_frame(offset, access),
                Base::Number | Base::Saved => {}
            }
        }
        let (is_attributed, coverage) = (self.steps.len() > before, &mut self.found.coverage);
        let total = match access.at.base {
            Base::Frame if !is_typed => &mut coverage.stack,
            _ if is_attributed => &mut coverage.attributed,
            _ => &mut coverage.unattributed,
        };
        *total = total.saturating_add(self.weight);
        self.trail.time += u32::from(is_attributed || access.at.base != Base::Frame);
    }

    pub fn escape(&mut self, value: &Value) {
        for offset in value.offsets.iter() {
            match value.base {
                Base::Heap(site) => self.usage(Target::Heap(site)).escapes = true,
                // The address just past an object may stand for it.
                Base::Image => self.escape_globals((offset as u64).saturating_sub(1), 2),
                Base::Frame => self.escape_frame(offset),
                Base::Number | Base::Saved => {}
            }
        }
    }

    pub fn escape_everything(&mut self) {
        self.is_everything_lost = true;
    }

    pub fn allocated(&mut self, site: u32, size: Option<u64>) {
        let call = Some(self.body.ops[site as usize].address);
        self.usage(Target::Heap(site)).site = Site {
            call,
            size,
            ..Site::default()
        };
    }

    pub fn cast(&mut self, cast: (RecordId, RecordId)) {
        self.found.casts.push(cast);
    }

    pub fn spilled(&mut self, offset: i64, value: Value) {
        self.spills
            .extend(value.has_object().then_some((offset, value)));
    }

    pub fn reloaded(&mut self, offset: i64) {
        self.reloads.insert(offset);
    }

    /// The slot keeps a register for the caller, and is no local.
    pub fn saved(&mut self, offset: i64) {
        self.saves.insert(offset);
    }

    /// A call finds arguments from this offset on.
    pub fn passed_on_stack(&mut self, offset: i64) {
        if !self.is_described || self.locals.around(offset).next().is_some() {
            self.escape_frame(offset);
        }
    }

    pub fn finish(mut self, heap_types: &FxHashMap<u32, RecordId>) -> Observations {
        self.release_spills();
        for usage in &mut self.found.usages {
            match usage.target {
                Target::Heap(site) => usage.site.record = heap_types.get(&site).copied(),
                Target::Local(position) => {
                    let local = &self.locals.0[position as usize];
                    usage.escapes |= !local.is_alone || self.exposed_from != i64::MAX;
                    usage.site.variable = Some(local.object);
                }
                Target::Frame => {
                    let start = usage
                        .touches
                        .iter()
                        .map(|touch| touch.offset)
                        .min()
                        .unwrap_or(0)
                        & !15;
                    usage
                        .touches
                        .iter_mut()
                        .for_each(|touch| touch.offset -= start);
                    usage.site.size = usage
                        .touches
                        .iter()
                        .map(|touch| u64::from(touch.offset) + u64::from(touch.size))
                        .max();
                    usage.escapes |= self.exposed_from != i64::MAX;
                }
                Target::Type(_) | Target::Global(_) => {}
            }
            usage.escapes |= self.is_everything_lost;
        }
        self.found.casts.sort_unstable();
        self.found.casts.dedup();
        self.found
    }

    /// A spilled pointer escapes if its slot does, or if it was stored for some other reader.
    fn release_spills(&mut self) {
        let mut spills = std::mem::take(&mut self.spills);
        // Each round can only expose slots through spilled frame addresses, which are few.
        for round in 0..=4 {
            let is_lost = |&mut (offset, _): &mut (i64, Value)| {
                let mut owners = self
                    .locals
                    .around(offset)
                    .map(|(position, _)| Target::Local(position as u32));
                let has_escaped = |owner| {
                    self.positions
                        .get(&owner)
                        .is_some_and(|&at| self.found.usages[at as usize].escapes)
                };
                round == 4
                    || offset >= self.exposed_from
                    || !self.reloads.contains(&offset)
                    || owners.any(has_escaped)
            };
            let lost: Vec<_> = spills.extract_if(.., is_lost).collect();
            if lost.is_empty() {
                break;
            }
            lost.iter().for_each(|(_, value)| self.escape(value));
        }
    }

    fn touch_globals(&mut self, address: u64, access: &Access<'_>) {
        let offsets = access.at.offsets;
        if offsets.is_unknown {
            self.escape_globals(address, INDEX_BIAS + 1);
        }
        // One wide access may cover neighbours.
        for (position, global) in self.program.globals.within(address, access.size.into()) {
            let skipped = global.address.saturating_sub(address) as u8;
            let rest = Access {
                size: access.size.saturating_sub(skipped),
                ..*access
            };
            self.touch(
                Target::Global(position),
                address.saturating_sub(global.address) as i64,
                offsets,
                &rest,
            );
        }
    }

    fn escape_globals(&mut self, address: u64, size: u64) {
        for (position, _) in self.program.globals.within(address, size) {
            self.usage(Target::Global(position)).escapes = true;
        }
    }

    fn touch_frame(&mut self, offset: i64, access: &Access<'_>) {
        let offsets = access.at.offsets;
        if offsets.is_unknown {
            self.escape_frame(offset);
        }
        if !self.is_described {
            if offset < 0 && !self.saves.contains(&offset) {
                self.touch(Target::Frame, offset + FRAME_BIAS, offsets, access);
            }
            return;
        }
        if let Some((position, local)) = self.locals.at(offset, access.address)
            && (local.object.is_array
                || local.object.shape.is_some_and(|shape| shape.pointers == 0))
        {
            self.touch(
                Target::Local(position as u32),
                offset - local.offset,
                offsets,
                access,
            );
        }
        let last = offset.saturating_add(i64::from(access.size) - 1);
        for (position, _) in self
            .locals
            .around(last)
            .filter(|(_, neighbour)| neighbour.offset > offset)
        {
            self.usage(Target::Local(position as u32)).escapes = true;
        }
    }

    fn escape_frame(&mut self, offset: i64) {
        if self.locals.around(offset).next().is_none() {
            self.exposed_from = self.exposed_from.min(offset);
        }
        for (position, _) in self
            .locals
            .around(offset)
            .chain(self.locals.around(offset.saturating_sub(1)))
        {
            self.usage(Target::Local(position as u32)).escapes = true;
        }
    }

    fn touch(&mut self, target: Target, offset: i64, offsets: Offsets, access: &Access<'_>) {
        let position = self.position(target);
        let usage = &mut self.found.usages[position as usize];
        let offset = u32::try_from(offset)
            .ok()
            .filter(|&offset| i64::from(offset) <= FRAME_BIAS);
        usage.has_unknown_offset |= offsets.is_unknown || offset.is_none() || access.size == 0;
        let weight = self.weight.div_ceil(offsets.iter().count() as u64);
        let Access { size, is_write, .. } = *access;
        let touch = Touch {
            offset: offset.unwrap_or(0),
            size: size.max(1),
            is_write,
            region: self.region,
            weight,
        };
        let step = Step {
            usage: position,
            touch: usage.touches.len() as u32,
            time: self.trail.time,
            previous: self.trail.last,
        };
        let earlier =
            std::iter::successors(self.trail.last, |&last| self.steps[last as usize].previous);
        let near = earlier
            .map(|at| self.steps[at as usize])
            .take_while(|other| step.time - other.time < Usage::WINDOW);
        for other in near.filter(|other| other.usage == position && weight > 0) {
            let before = usage.touches[other.touch as usize];
            if before.offset != touch.offset {
                let nearness = u64::from(Usage::WINDOW - (step.time - other.time));
                usage.links.push(Link {
                    ends: [other.touch, step.touch],
                    weight: weight.min(before.weight).saturating_mul(nearness),
                });
            } else if before.weight >= weight {
                // What came before is linked to this offset already.
                break;
            }
        }
        usage.touches.push(touch);
        self.trail.last = Some(self.steps.len() as u32);
        self.steps.push(step);
    }

    fn usage(&mut self, target: Target) -> &mut Usage {
        let position = self.position(target);
        &mut self.found.usages[position as usize]
    }

    fn position(&mut self, target: Target) -> u32 {
        *self.positions.entry(target).or_insert_with(|| {
            self.found.usages.push(Usage::of(target));
            self.found.usages.len() as u32 - 1
        })
    }
}
