//! Gives each access to the allocations that it touches.

use rustc_hash::FxHashMap;

use super::body::{Block, Body};
use super::escapes::Escapes;
use super::frame::Locals;
use super::program::Program;
use super::trail::Trail;
use super::value::{Base, Offsets, Value};
use crate::binary::dwarf::{RecordId, Shape};
use crate::field_order::Coverage;
use crate::field_order::usage::{Site, Target, Touch, Usage};

/// Offsets in a frame are kept from this far below its top until its extent is known.
const FRAME_BIAS: i64 = 1 << 30;

pub(super) struct Access<'v> {
    pub at: &'v Value,
    /// The type of the memory, and where in it the access starts.
    pub holder: Option<(Shape, Offsets)>,
    pub size: u8,
    pub address: u64,
    pub is_write: bool,
}

/// All that one family does.
#[derive(Default)]
pub(in crate::field_order) struct Observations {
    pub function: u64,
    pub usages: Vec<Usage>,
    /// Two records that were seen at one address.
    pub casts: Vec<(RecordId, RecordId)>,
    pub coverage: Coverage,
}

impl Observations {
    /// Its heap blocks and its frame turn out to be within reach of other code.
    pub(super) fn lose_objects(&mut self) {
        let own = self
            .usages
            .iter_mut()
            .filter(|usage| !usage.target.is_shared());
        own.for_each(|usage| usage.escapes = true);
    }
}

pub(super) struct Observer<'o, 'p> {
    pub found: Observations,
    /// Whether DWARF describes the function.
    pub is_described: bool,
    program: &'o Program<'p>,
    body: &'o Body,
    locals: &'o Locals,
    positions: FxHashMap<Target, u32>,
    weight: u64,
    region: u32,
    trail: Trail,
    /// The slots that keep a register for the caller, and are no locals.
    saves: Vec<i64>,
}

impl<'o, 'p> Observer<'o, 'p> {
    pub fn new(program: &'o Program<'p>, body: &'o Body, locals: &'o Locals) -> Self {
        let function = body.function;
        Self {
            found: Observations {
                function,
                ..Observations::default()
            },
            is_described: program.debug.result_of(function).is_some(),
            program,
            body,
            locals,
            positions: FxHashMap::default(),
            weight: 0,
            region: 0,
            trail: Trail::new(body),
            saves: Vec::new(),
        }
    }

    pub fn enter(&mut self, index: u32) {
        let block = self.body.block(index);
        (self.weight, self.region) = (block.weight, block.region);
        self.trail.enter(index);
    }

    pub fn leave(&mut self, block: &Block) {
        self.trail.leave(block, self.body.successors(block));
    }

    pub fn access(&mut self, access: &Access<'_>, escapes: &mut Escapes<'_, '_>) {
        let before = self.trail.touch_count();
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
                for (record, offset) in records.nesting(record, offset) {
                    self.touch(Target::Type(record), offset.into(), offsets, access);
                }
            }
        }
        let (is_typed, offsets) = (self.trail.touch_count() > before, access.at.offsets);
        if access.at.has_object() {
            if offsets.is_unknown {
                escapes.index(access.at);
            }
            for offset in offsets.iter() {
                match access.at.base {
                    Base::Heap(site) => self.touch(Target::Heap(site), offset, offsets, access),
                    Base::Image => self.touch_globals(offset as u64, access),
                    _ => self.touch_frame(offset, access, escapes),
                }
            }
        }
        let (is_attributed, coverage) =
            (self.trail.touch_count() > before, &mut self.found.coverage);
        let total = match access.at.base {
            Base::Frame if !is_typed => &mut coverage.stack,
            _ if is_attributed => &mut coverage.attributed,
            _ => &mut coverage.unattributed,
        };
        *total = total.saturating_add(self.weight);
        if is_attributed || access.at.base != Base::Frame {
            self.trail.tick();
        }
    }

    pub fn allocated(&mut self, site: u32, size: Option<u64>) {
        let (position, call) = (
            self.position(Target::Heap(site)),
            Some(self.body.ops[site as usize].address),
        );
        self.found.usages[position as usize].site = Site {
            call,
            size,
            ..Site::default()
        };
    }

    pub fn saved(&mut self, offset: i64) {
        const MAX_SAVES: usize = 32;
        self.saves
            .extend((self.saves.len() < MAX_SAVES).then_some(offset));
    }

    pub fn finish(
        mut self,
        escapes: &Escapes<'_, '_>,
        heap_types: &FxHashMap<u32, RecordId>,
    ) -> Observations {
        for usage in &mut self.found.usages {
            usage.escapes = escapes.includes(usage.target);
            match usage.target {
                Target::Heap(site) => usage.site.record = heap_types.get(&site).copied(),
                Target::Local(position) => {
                    usage.site.variable = Some(self.locals.0[position as usize].object)
                }
                Target::Frame => {
                    let touches = &mut usage.touches;
                    let start = touches.iter().map(|touch| touch.offset).min().unwrap_or(0) & !15;
                    touches.iter_mut().for_each(|touch| touch.offset -= start);
                    usage.site.size = touches.iter().map(|touch| touch.end().into()).max();
                }
                Target::Type(_) | Target::Global(_) => {}
            }
        }
        self.found.casts.sort_unstable();
        self.found.casts.dedup();
        self.found
    }

    /// One wide access may cover neighbours.
    fn touch_globals(&mut self, address: u64, access: &Access<'_>) {
        let globals = &self.program.globals;
        for position in globals.within(address, access.size.max(1).into()) {
            let start = globals.get(position).address;
            let size = access
                .size
                .saturating_sub(start.saturating_sub(address) as u8);
            let (offset, rest) = (
                address.saturating_sub(start) as i64,
                Access { size, ..*access },
            );
            self.touch(Target::Global(position), offset, access.at.offsets, &rest);
        }
    }

    fn touch_frame(&mut self, offset: i64, access: &Access<'_>, escapes: &mut Escapes<'_, '_>) {
        let offsets = access.at.offsets;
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
        self.locals
            .starting_within(offset, access.size)
            .for_each(|neighbour| escapes.local(neighbour));
    }

    fn touch(&mut self, target: Target, offset: i64, offsets: Offsets, access: &Access<'_>) {
        let position = self.position(target);
        let usage = &mut self.found.usages[position as usize];
        let offset = (0..=FRAME_BIAS).contains(&offset).then_some(offset as u32);
        usage.has_unknown_offset |= offsets.is_unknown || offset.is_none() || access.size == 0;
        let (previous, distance) = self.trail.add(position, usage.touches.len() as u32);
        usage.touches.push(Touch {
            offset: offset.unwrap_or(0),
            size: access.size.max(1),
            is_write: access.is_write,
            region: self.region,
            previous,
            distance,
            weight: offsets.share_of(self.weight),
        });
    }

    fn position(&mut self, target: Target) -> u32 {
        *self.positions.entry(target).or_insert_with(|| {
            self.found.usages.push(Usage::of(target));
            self.found.usages.len() as u32 - 1
        })
    }
}
