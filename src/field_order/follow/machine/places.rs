//! What a value points to, and the effects that using it gives.

use super::Machine;
use crate::binary::dwarf::{Object, Shape};
use crate::field_order::follow::value::{Base, Offset, Value, View};
use crate::field_order::observations::{Effect, Length, Node, Pointer};

#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Where the pointer came from, or the variable without a record type that it points into.
    pub node: Option<Node>,
    /// From the start of `node`.
    pub offset: Offset,
    /// The type of the memory. What a variable is declared as comes first.
    pub typed: Option<(Shape, Offset)>,
    /// Whether it is in a variable that holds pointers to no record.
    pub holds_pointers: bool,
}

impl Machine<'_, '_> {
    #[inline]
    pub(super) fn place(&self, at: &Value) -> Place {
        let mut place = Place {
            node: None,
            offset: at.offset,
            typed: None,
            holds_pointers: false,
        };
        if let View::Into(shape, offset) = at.view {
            place.typed = Some((shape, offset));
        }
        match at.base {
            Base::Number => {}
            Base::Import => place.node = Some(Node::Outside),
            Base::Node(node) => place.node = Some(node),
            Base::Image => {
                let address = self.program.address(at.offset.first);
                if let Some((position, start, object)) = self.program.debug.global_at(address) {
                    let node = Node::Global(position as u32);
                    self.enter(&mut place, node, start as i32, object);
                }
            }
            Base::Frame => {
                if let Some((position, local)) =
                    self.function.locals.at(at.offset.first, self.now.address)
                {
                    let node = Node::Local(self.function.address, position as u32);
                    self.enter(&mut place, node, local.offset, local.object);
                }
            }
        }
        place
    }

    /// Makes the place one in a variable.
    fn enter(&self, place: &mut Place, node: Node, start: i32, object: Object) {
        let offset = place.offset.first.wrapping_sub(start);
        place.offset = place.offset.starting_at(offset);
        let Some(shape) = object.shape else {
            return (place.node, place.holds_pointers) = (Some(node), object.is_pointer);
        };
        // In an array, count from the element.
        let records = &self.program.debug.records;
        let size = shape.by_value().map_or(0, |record| records[record].size);
        let within = offset.checked_rem(size as i32).unwrap_or(offset);
        place.typed = Some((shape, place.offset.starting_at(within)));
    }

    /// Where in a record the place is.
    #[inline]
    pub(super) fn pointer(&self, place: &Place) -> Option<Pointer> {
        let (shape, offset) = place.typed?;
        let (record, records) = (shape.by_value()?, &self.program.debug.records);
        let offset = records.wrap(record, offset.first.into(), offset.varies())?;
        Some(Pointer { record, offset })
    }

    /// A pointer to `from` goes to another function, or into memory.
    pub(super) fn pass(&mut self, from: &Place, length: Length, to: Node) {
        let pointer = match from.typed {
            Some((shape, _)) if shape.pointers > 0 && to == Node::Outside => {
                Some(Pointer::new(shape.record, 0))
            }
            _ => self.pointer(from),
        };
        self.note(pointer.map(|pointer| Effect::Passed(pointer, length, to)));
        // A header may stand for the whole object that it starts; a member stands only for itself.
        let is_whole =
            |(_, offset): (_, Offset)| offset.first == 0 && matches!(length, Length::Perhaps(_));
        if let Some(node) = from.node.filter(|_| from.typed.is_none_or(is_whole)) {
            let moved = from.typed.is_none().then_some(from.offset.first);
            self.note(Effect::Flows(node, to, moved));
        }
    }

    pub(super) fn copy_between(&mut self, a: &Place, b: &Place, length: Length) {
        for (this, other) in [(a, b), (b, a)] {
            let Some(node) = other.node.filter(|_| other.typed.is_none()) else {
                continue;
            };
            self.note(match (self.pointer(this), this.node) {
                (Some(pointer), _) => Some(Effect::Copied(pointer, length, node)),
                (None, Some(own)) if own != node => Some(Effect::Flows(own, node, None)),
                _ => None,
            });
        }
    }

    pub(super) fn note_atomic(&mut self, at: &Place) {
        let offset = u32::try_from(at.offset.first).ok();
        let through = || Some(Effect::AtomicThrough(at.node?, offset?));
        self.note(self.pointer(at).map(Effect::Atomic).or_else(through));
    }

    /// `size` is `None` if there is no telling how many bytes it takes.
    pub(super) fn note_untyped_access(&mut self, at: &Place, size: Option<u32>) {
        if let Some(node) = at.node.filter(Node::is_holder)
            && let Ok(start) = u32::try_from(at.offset.first)
            && at.typed.is_none()
            && !at.holds_pointers
        {
            let size = size.filter(|_| !at.offset.varies());
            self.note(Effect::Read(node, start, size));
        }
    }
}
