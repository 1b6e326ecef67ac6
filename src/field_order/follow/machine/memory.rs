//! Loads and stores: the accesses themselves, spilled pointers, and pointers in typed memory.

use super::{MAX_SLOTS, Machine, Place};
use crate::arch::{Memory, Reg, Source};
use crate::binary::dwarf::{Held, Shape};
use crate::field_order::follow::value::{Base, Certainty, Value, View};
use crate::field_order::observations::{Effect, Length, Node, Pointer, Touch};

/// An access this wide moves bytes, whatever members they are.
const VECTOR_BYTES: u8 = 16;

/// What a pointer in memory is declared to point to.
enum Pointee {
    Typed(Shape),
    /// No record, so the pointer is followed as a node.
    Untyped(Node),
}

impl Machine<'_, '_> {
    /// The value `is_followed` if it goes to an integer register.
    pub(super) fn load(&mut self, memory: Memory, size: u8, is_followed: bool) -> Value {
        let is_whole = size == 8 && is_followed;
        if !is_whole && !self.is_observed {
            return Value::UNKNOWN;
        }
        let at = self.address(memory);
        let place = self.place(&at);
        if self.is_observed {
            self.access(&at, &place, size, false);
            if at.view == View::Untyped {
                self.note_untyped_access(&place, Some(size.into()));
            }
            let variables = self.function.variables;
            if size >= VECTOR_BYTES {
                self.now.vector_source = Some(place);
            } else if let Some(base) = memory.base.filter(|&base| memory == Memory::at(base, 0))
                && let Some(Pointer { record, offset: 0 }) = self.pointer(&place)
                && variables.is_raw_pointer(base.0, self.now.address)
            {
                self.note(Effect::Punned(record, size));
            }
        }
        if !is_whole {
            return Value::UNKNOWN;
        }
        let stored = match at.base {
            Base::Frame => at.frame_offset().and_then(|offset| self.spilled(offset)),
            Base::Image => self.program.got_entry(&at),
            Base::Number | Base::Import | Base::Node(_) => None,
        };
        match (self.held(&place), stored) {
            (Some(Pointee::Typed(pointee)), Some(value)) => self.declared(value, pointee, 0),
            (Some(Pointee::Typed(pointee)), None) => Value::UNKNOWN.pointing_to(Some(pointee)),
            (Some(Pointee::Untyped(node)), None) => Value::at(Base::Node(node), 0),
            (_, stored) => stored.unwrap_or(Value::UNKNOWN),
        }
    }

    pub(super) fn store(&mut self, memory: Memory, size: u8, from: Option<Source>) {
        let at = self.address(memory);
        let from = from.filter(|_| size == 8);
        let value = from.map_or(Value::UNKNOWN, |from| self.source(from));
        if self.is_observed {
            let place = self.place(&at);
            self.access(&at, &place, size, true);
            // A loop that only writes clears or copies the whole.
            if at.view == View::Untyped && !at.offset.varies() {
                self.note_untyped_access(&place, Some(size.into()));
            }
            if let Some(source) = self.now.vector_source.filter(|_| size >= VECTOR_BYTES) {
                self.copy_between(&source, &place, Length::Exactly(size.into()));
            }
            match (!value.is_number()).then(|| self.held(&place)).flatten() {
                // A slot may be filled for its next variable while DWARF still names the last.
                Some(Pointee::Typed(pointee)) => {
                    let mut stored = value;
                    stored.is_guessed |= at.base == Base::Frame;
                    self.declared(stored, pointee, 0);
                }
                Some(Pointee::Untyped(node)) => {
                    self.pass(&self.place(&value), Length::Perhaps(0), node)
                }
                None => {}
            }
        }
        let Some(offset) = at.frame_offset() else {
            return;
        };
        self.spill(offset, size, value);
        if let Some(Source::Reg(from)) = from.filter(|_| value.certainty() < Certainty::Pointer) {
            self.learn_from_variable(from, offset);
        }
    }

    fn access(&mut self, at: &Value, place: &Place, size: u8, is_write: bool) {
        if self.now.atomic == self.now.address {
            self.note_atomic(place);
        }
        // There is no telling what code without DWARF knows of the data that it is given.
        if self.function.signature.is_none()
            && let Some(node @ Node::Parameter(..)) = place.node
        {
            self.note(Effect::Flows(node, Node::Outside, None));
        }
        let (pointer, records) = (self.pointer(place), &self.program.debug.records);
        let found = &mut self.found;
        let total = match at.base {
            _ if pointer.is_some() => &mut found.coverage.attributed,
            Base::Image => &mut found.coverage.attributed,
            Base::Frame => &mut found.coverage.stack,
            Base::Number | Base::Import | Base::Node(_) => &mut found.coverage.unattributed,
        };
        *total = total.saturating_add(self.now.weight);
        let Some(pointer) = pointer else { return };
        let stride = place.typed.and_then(|(_, offset)| offset.stride());
        let stride = stride.filter(|&stride| stride < records[pointer.record].size);
        let walk = stride.map(|stride| Effect::Walked(pointer, stride));
        found.effects.extend(walk);
        for (record, offset) in records.nesting(pointer.record, pointer.offset) {
            found.touches.push(Touch {
                at: Pointer { record, offset },
                size: size.max(1),
                is_write,
                region: self.now.region,
                weight: self.now.weight,
            });
        }
    }

    fn held(&self, place: &Place) -> Option<Pointee> {
        if place.holds_pointers {
            return place.node.map(Pointee::Untyped);
        }
        // What is stored through a parameter is a result too.
        if let (Some(Node::Parameter(..)), None, Some(0)) =
            (place.node, place.typed, place.offset.single())
        {
            return Some(Pointee::Untyped(Node::Returned(self.function.address)));
        }
        let Some(Pointer { record, offset }) = self.pointer(place) else {
            return place.typed?.0.pointee().map(Pointee::Typed);
        };
        Some(match self.program.debug.records.held_at(record, offset)? {
            Held::Typed(pointee) => Pointee::Typed(pointee),
            Held::Untyped(record, offset) => {
                Pointee::Untyped(Node::Field(Pointer { record, offset }))
            }
        })
    }

    /// Without optimisation, rustc stores a variable only for the debugger, and works on a copy.
    fn learn_from_variable(&mut self, register: Reg, offset: i32) {
        let variable = self.function.locals.at(offset, self.now.address);
        let variable = variable.filter(|(_, local)| !local.object.is_array);
        let Some(pointee) = variable.and_then(|(_, local)| local.object.shape?.pointee()) else {
            return self.now.copy = Some((register, offset));
        };
        let value = self.get(register).pointing_to(Some(pointee));
        self.registers[register.index()] = value;
        if let Some((_, copy)) = self.now.copy.filter(|&(copied, _)| copied == register) {
            self.spill(copy, 8, value);
        }
    }

    pub(super) fn spilled(&self, offset: i32) -> Option<Value> {
        let position = self.slots.binary_search_by_key(&offset, |slot| slot.0);
        Some(self.slots[position.ok()?].1)
    }

    /// Overwrites `size` bytes of the frame.
    pub(super) fn spill(&mut self, offset: i32, size: u8, value: Value) {
        let bounds = [offset.saturating_sub(7), offset.saturating_add(size.into())];
        let [first, end] = bounds.map(|bound| self.slots.partition_point(|slot| slot.0 < bound));
        self.slots.drain(first..end);
        if !value.is_number() && self.slots.len() < MAX_SLOTS {
            self.slots.insert(first, (offset, value));
        }
    }
}
