//! Loads and stores: spilled pointers, and the types of memory.

use super::{MAX_SLOTS, Machine};
use crate::arch::{Memory, Reg, Source};
use crate::binary::dwarf::Shape;
use crate::field_order::follow::body::bit;
use crate::field_order::follow::observer::Access;
use crate::field_order::follow::value::{Base, Offsets, Value, View};

impl Machine<'_, '_> {
    /// The value `is_followed` if it goes to an integer register.
    pub(super) fn load(
        &mut self,
        memory: Memory,
        size: u8,
        address: u64,
        is_followed: bool,
    ) -> Value {
        let is_whole = size == 8 && is_followed;
        if !is_whole && !self.is_observed {
            return Value::UNKNOWN;
        }
        let at = self.address(memory);
        let holder = self.holder(&at, address);
        let stored = match at.base {
            Base::Frame => self.reload(&at, size, is_whole),
            _ => self.program.got_entry(&at),
        };
        if self.is_observed {
            self.observer.access(
                &Access {
                    at: &at,
                    holder,
                    size,
                    address,
                    is_write: false,
                },
                &mut self.escapes,
            );
        }
        let value = stored.unwrap_or(Value::UNKNOWN);
        if !is_whole {
            return self.give_up(&value);
        }
        match holder.and_then(|(shape, offsets)| self.pointee(shape, offsets)) {
            Some(pointee) => self.declared(value, pointee, 0),
            None => value,
        }
    }

    pub(super) fn store(&mut self, memory: Memory, size: u8, address: u64, from: Option<Source>) {
        let at = self.address(memory);
        let value = from.map_or(Value::UNKNOWN, |from| self.source(from));
        let slot = at.frame_offset();
        if self.is_observed {
            match slot {
                Some(offset) if value.base == Base::Saved => self.observer.saved(offset),
                Some(offset) if memory.base != Some(self.program.abi.frame_pointer) => {
                    self.outgoing.push((offset, value))
                }
                _ => {}
            }
            let holder = self.holder(&at, address);
            self.observer.access(
                &Access {
                    at: &at,
                    holder,
                    size,
                    address,
                    is_write: true,
                },
                &mut self.escapes,
            );
        }
        let Some(offset) = slot else {
            return self.escapes.pass(&value);
        };
        let overwritten = self.slots_in(offset, size);
        let position = overwritten.start;
        self.slots.drain(overwritten);
        if value.is_pointer() && size == 8 && offset < 0 && self.slots.len() < MAX_SLOTS {
            self.slots.insert(position, (offset, value));
            if self.is_observed {
                self.escapes.spill(offset, &value);
            }
        } else {
            self.give_up(&value);
        }
        if let (Some(Source::Reg(from)), 8, Base::Number, View::Untyped) =
            (from, size, value.base, value.view)
        {
            self.learn_from_variable(from, offset, address);
        }
    }

    /// Without optimisation, rustc stores a variable only for the debugger, and works on a copy.
    fn learn_from_variable(&mut self, register: Reg, offset: i64, address: u64) {
        let variable = self
            .locals
            .at(offset, address)
            .filter(|(_, local)| !local.object.is_array);
        let Some(pointee) = variable.and_then(|(_, local)| local.object.shape?.pointee()) else {
            self.copies[register.index()] = offset;
            self.copied |= bit(register);
            return;
        };
        let (value, copy) = (
            Value::pointing_to(Some(pointee)),
            self.copies[register.index()],
        );
        let place = self.slots_in(copy, 8);
        if self.copied & bit(register) != 0
            && copy < 0
            && place.is_empty()
            && self.slots.len() < MAX_SLOTS
        {
            self.slots.insert(place.start, (copy, value));
        }
        self.registers[register.index()].view = value.view;
    }

    /// The spilled pointer that a load brings back whole. Any other that it copies is lost.
    fn reload(&mut self, at: &Value, size: u8, is_whole: bool) -> Option<Value> {
        let start = at.frame_offset();
        let copied = start.map_or(0..self.slots.len(), |start| self.slots_in(start, size));
        let mut whole = None;
        for (offset, value) in &self.slots[copied] {
            if is_whole && start == Some(*offset) {
                whole = Some(*value);
                if value.has_object() {
                    self.escapes.reload(*offset);
                }
            } else {
                self.escapes.pass(value);
            }
        }
        whole
    }

    /// The positions of the slots that have a byte among the `size` at `offset`.
    fn slots_in(&self, offset: i64, size: u8) -> std::ops::Range<usize> {
        let first = self.slots.partition_point(|slot| slot.0 + 8 <= offset);
        let end = offset.saturating_add(size.into());
        first
            ..first
                + self.slots[first..]
                    .iter()
                    .take_while(|slot| slot.0 < end)
                    .count()
    }

    /// The type of the memory that `at` points into. What an object is declared as comes first.
    #[inline]
    fn holder(&self, at: &Value, address: u64) -> Option<(Shape, Offsets)> {
        let viewed = match at.view {
            View::Into(shape, offsets) => Some((shape, offsets)),
            _ => None,
        };
        let declared = || {
            let (start, shape) = match at.base {
                Base::Image if !self.program.debug.is_empty() => {
                    let global = self.program.globals.at(at.offsets.first as u64)?;
                    (global.address as i64, global.object?.shape?)
                }
                Base::Frame => {
                    let (_, local) = self.locals.at(at.offsets.first, address)?;
                    (local.offset, local.object.shape?)
                }
                Base::Heap(site) if viewed.is_none() => {
                    let record = *self.heap_types.get(&site)?;
                    return Some((
                        Shape {
                            record,
                            pointers: 0,
                        },
                        at.offsets,
                    ));
                }
                _ => return None,
            };
            let offsets = at.offsets.shifted(start.wrapping_neg());
            // In an array, count from the element.
            let size = shape
                .by_value()
                .map_or(0, |record| self.program.debug.records[record].size);
            let within = offsets
                .first
                .checked_rem(size.into())
                .unwrap_or(offsets.first);
            Some((shape, offsets.shifted(within - offsets.first)))
        };
        declared().or(viewed)
    }

    /// What a pointer points to that is stored at any of these offsets of a `shape`.
    fn pointee(&self, shape: Shape, offsets: Offsets) -> Option<Shape> {
        let Some(record) = shape.by_value() else {
            return shape.pointee();
        };
        let records = &self.program.debug.records;
        let pointee =
            |offset| records.pointee_at(record, records.wrap(record, offset, offsets.is_unknown)?);
        let first = pointee(offsets.first)?;
        offsets
            .iter()
            .skip(1)
            .all(|other| pointee(other) == Some(first))
            .then_some(first)
    }
}
