//! What is known of a register: where its value came from, and the type that it points to.
//!
//! Joins only ever lose knowledge, in a few steps, so the data flow ends.

use crate::binary::dwarf::Shape;
use crate::field_order::observations::Node;

/// The low 32 bits of a number, and how it varies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Offset {
    /// The value with every index at zero, which still tells the member.
    pub first: i32,
    /// What each pass of a loop adds: 0 for a constant, or else `UNKNOWN_STEP`.
    step: i32,
}

const UNKNOWN_STEP: i32 = i32::MIN;

impl Offset {
    pub const fn exactly(first: i32) -> Self {
        Self { first, step: 0 }
    }

    pub const fn unknown_from(first: i32) -> Self {
        Self {
            first,
            step: UNKNOWN_STEP,
        }
    }

    pub fn varies(self) -> bool {
        self.step != 0
    }

    pub fn single(self) -> Option<i32> {
        (!self.varies()).then_some(self.first)
    }

    pub fn stride(self) -> Option<u32> {
        (self.varies() && self.step != UNKNOWN_STEP).then_some(self.step.unsigned_abs())
    }

    pub fn starting_at(self, first: i32) -> Self {
        Self { first, ..self }
    }

    #[inline]
    pub fn plus(self, other: Self) -> Self {
        let first = self.first.wrapping_add(other.first);
        match (self.step, other.step) {
            (step, 0) | (0, step) => Self { first, step },
            _ => Self::unknown_from(first),
        }
    }

    pub fn times(self, factor: i32) -> Self {
        let first = self.first.wrapping_mul(factor);
        match self.step.checked_mul(factor) {
            Some(step) if self.step != UNKNOWN_STEP => Self { first, step },
            _ => Self::unknown_from(first),
        }
    }

    fn merged(self, other: Self, direction: Direction) -> Self {
        let moved = other.first.wrapping_sub(self.first);
        match direction {
            _ if self == other || self.step == UNKNOWN_STEP => self,
            Direction::Back if self.step == 0 && other.step == 0 => Self {
                step: moved,
                ..self
            },
            Direction::Back if self.step == other.step && self.step == moved => self,
            // What the first pass through a loop gave is among what the later ones give.
            Direction::Forward if moved == 0 && self.step == 0 => other,
            Direction::Forward if moved == 0 && other.step == 0 => self,
            _ => Self::unknown_from(self.first),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Forward,
    Back,
}

/// What a value's offset counts from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Base {
    /// Nothing: a number, or a pointer from nowhere that is followed.
    Number,
    /// Address zero of the binary.
    Image,
    /// The caller's stack pointer.
    Frame,
    /// A symbol of another file. The offset is the address of its slot in the GOT.
    Import,
    Node(Node),
}

/// The type that a value points into.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum View {
    Untyped,
    Into(Shape, Offset),
    Conflicting,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Value {
    pub base: Base,
    pub offset: Offset,
    pub view: View,
    /// Whether only some of the paths to here give it the view.
    pub is_guessed: bool,
}

/// How sure a value is to be a pointer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Certainty {
    Number,
    /// A parameter may as well be a number.
    Possible,
    Pointer,
    Typed,
}

impl Value {
    pub const UNKNOWN: Self = Self::number(Offset::unknown_from(0));

    pub const fn number(offset: Offset) -> Self {
        Self {
            base: Base::Number,
            offset,
            view: View::Untyped,
            is_guessed: false,
        }
    }

    pub fn at(base: Base, offset: i32) -> Self {
        Self {
            base,
            ..Self::number(Offset::exactly(offset))
        }
    }

    pub fn pointing_to(self, pointee: Option<Shape>) -> Self {
        let view = pointee.map_or(self.view, |pointee| View::Into(pointee, Offset::exactly(0)));
        Self { view, ..self }
    }

    #[inline]
    pub fn certainty(&self) -> Certainty {
        match (self.view, self.base) {
            (View::Into(..), _) => Certainty::Typed,
            (_, Base::Number) => Certainty::Number,
            (_, Base::Node(Node::Parameter(..))) => Certainty::Possible,
            (_, Base::Image | Base::Frame | Base::Import | Base::Node(_)) => Certainty::Pointer,
        }
    }

    #[inline]
    pub fn is_number(&self) -> bool {
        self.certainty() == Certainty::Number
    }

    /// What it adds to a pointer.
    #[inline]
    pub fn as_index(&self) -> Offset {
        if self.is_number() {
            self.offset
        } else {
            Offset::unknown_from(0)
        }
    }

    pub fn frame_offset(&self) -> Option<i32> {
        self.offset.single().filter(|_| self.base == Base::Frame)
    }

    /// The value moved by a number.
    #[inline]
    pub fn plus(mut self, by: Offset) -> Self {
        if let View::Into(_, offset) = &mut self.view {
            *offset = offset.plus(by);
        }
        self.offset = self.offset.plus(by);
        // `a[n - 1]` is an element of `a`, not the member before it.
        if self.base == Base::Number && self.offset.varies() {
            self.offset.first = self.offset.first.max(0);
        }
        self
    }

    /// One typed path types the rest. Of two origins, the first stays.
    pub fn merged(self, other: Self, direction: Direction) -> Self {
        let view = match (self.view, other.view) {
            (view, View::Untyped) | (View::Untyped, view) => view,
            (View::Into(a, this), View::Into(b, that)) if a == b => {
                View::Into(a, this.merged(that, direction))
            }
            _ => View::Conflicting,
        };
        let is_null = |value: Self| value.is_number() && value.offset.single() == Some(0);
        let (base, offset) = match (self.base, other.base) {
            (a, b) if a == b => (a, self.offset.merged(other.offset, direction)),
            (Base::Number, base) if is_null(self) && direction == Direction::Forward => {
                (base, other.offset)
            }
            (Base::Number, base @ Base::Node(_)) if direction == Direction::Forward => {
                (base, other.offset)
            }
            (Base::Number, _) => (Base::Number, Offset::unknown_from(0)),
            (base @ Base::Node(_), _) => (base, self.offset),
            (base, Base::Number) if is_null(other) => (base, self.offset),
            // The declared type of one object says nothing of what else the pointer may reach.
            (_, base @ Base::Node(_)) => (base, other.offset),
            (base, _) => (base, Offset::unknown_from(self.offset.first)),
        };
        let is_guessed = self.is_guessed
            || other.is_guessed
            || (self.view == View::Untyped) != (other.view == View::Untyped)
                && !is_null(self)
                && !is_null(other);
        Self {
            base,
            offset,
            view,
            is_guessed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_keeps_its_stride_until_a_path_disagrees() {
        let start = Offset::exactly(8);
        let around =
            |offset: Offset, by| offset.merged(offset.plus(Offset::exactly(by)), Direction::Back);
        let counter = around(start, 4);
        assert_eq!((counter.first, counter.stride()), (8, Some(4)));
        assert_eq!(around(counter, 4), counter);
        assert_eq!(counter.times(8).stride(), Some(32));
        assert_eq!(around(counter, 6), Offset::unknown_from(8));
        assert_eq!(around(start, 0), start);
    }
}
