//! What is known of a register: the object that it points into, and the type that it points to.
//!
//! The two are independent. A parameter has a type but no object; a block from `malloc` in a
//! binary without DWARF has an object but no type. Joins only ever lose knowledge, in a few
//! steps, so the data flow ends.

use crate::binary::dwarf::Shape;

const MAX_OFFSETS: usize = 4;

/// A small set of numbers, or "unknown".
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Offsets {
    /// The lowest. When unknown, the value with every index at zero, which still tells the member.
    pub first: i64,
    /// Distances from `first`, ascending and padded with zeros.
    others: [u16; MAX_OFFSETS - 1],
    pub is_unknown: bool,
}

impl Offsets {
    pub const fn exactly(first: i64) -> Self {
        Self {
            first,
            others: [0; MAX_OFFSETS - 1],
            is_unknown: false,
        }
    }

    pub const fn unknown_from(first: i64) -> Self {
        Self {
            is_unknown: true,
            ..Self::exactly(first)
        }
    }

    pub fn single(self) -> Option<i64> {
        (!self.is_unknown && self.others[0] == 0).then_some(self.first)
    }

    pub fn iter(self) -> impl Iterator<Item = i64> + Clone {
        let others = self
            .others
            .into_iter()
            .take_while(|&distance| distance != 0);
        std::iter::once(0)
            .chain(others)
            .map(move |distance| self.first.wrapping_add(distance.into()))
    }

    pub fn shifted(self, by: i64) -> Self {
        Self {
            first: self.first.wrapping_add(by),
            ..self
        }
    }

    /// The part of `weight` that falls to each.
    pub fn share_of(self, weight: u64) -> u64 {
        match self.others[0] {
            0 => weight,
            _ => weight.div_ceil(self.iter().count() as u64),
        }
    }

    /// Widens the low `bits` of each.
    pub fn extended(self, bits: u8, signed: bool) -> Self {
        let spare = 64 - u32::from(bits.clamp(1, 64));
        let extend = |value: i64| match signed {
            true => value << spare >> spare,
            false => ((value as u64) << spare >> spare) as i64,
        };
        match self.single() {
            Some(value) => Self::exactly(extend(value)),
            None if self.iter().all(|value| extend(value) == value) => self,
            None => Self::unknown_from(0),
        }
    }

    #[inline]
    fn plus(self, other: Self) -> Self {
        match (self.single(), other.single()) {
            (_, Some(by)) => self.shifted(by),
            (Some(by), _) => other.shifted(by),
            _ if self.is_unknown || other.is_unknown => {
                Self::unknown_from(self.first.wrapping_add(other.first))
            }
            _ => self.all_sums(other),
        }
    }

    #[cold]
    fn all_sums(self, other: Self) -> Self {
        other.iter().fold(self.shifted(other.first), |sum, by| {
            sum.join(self.shifted(by))
        })
    }

    pub fn times(self, factor: i64) -> Self {
        let first = Self {
            is_unknown: self.is_unknown,
            ..Self::exactly(self.first.wrapping_mul(factor))
        };
        self.iter().skip(1).fold(first, |set, other| {
            set.join(Self::exactly(other.wrapping_mul(factor)))
        })
    }

    fn join(self, other: Self) -> Self {
        if self == other || self.is_unknown {
            return self;
        }
        let unknown = Self::unknown_from(self.first);
        if other.is_unknown {
            return other;
        }
        let mut all = [i64::MAX; 2 * MAX_OFFSETS];
        let count = all
            .iter_mut()
            .zip(self.iter().chain(other.iter()))
            .map(|(slot, value)| *slot = value)
            .count();
        all.sort_unstable();
        let mut joined = Self::exactly(all[0]);
        for (position, pair) in all[..count]
            .windows(2)
            .filter(|pair| pair[0] != pair[1])
            .enumerate()
        {
            match (
                joined.others.get_mut(position),
                u16::try_from(pair[1].abs_diff(all[0])),
            ) {
                (Some(slot), Ok(distance)) => *slot = distance,
                _ => return unknown,
            }
        }
        joined
    }

    /// What grows around a loop would go on growing.
    fn merged(self, other: Self, edge: Edge) -> Self {
        match self.join(other) {
            joined if edge == Edge::Back && joined != self => Self::unknown_from(self.first),
            joined => joined,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Edge {
    Forward,
    Back,
}

/// What a value's offsets count from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Base {
    /// Nothing: a number, or a pointer from elsewhere.
    Number,
    /// What the caller left in a register that this function must keep.
    Saved,
    /// Address zero of the binary.
    Image,
    /// The caller's stack pointer.
    Frame,
    /// The result of the allocating call at this operation.
    Heap(u32),
}

/// The type that a value points into.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum View {
    Untyped,
    Into(Shape, Offsets),
    Conflicting,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Value {
    pub base: Base,
    pub offsets: Offsets,
    pub view: View,
}

impl Value {
    pub const UNKNOWN: Self = Self {
        base: Base::Number,
        offsets: Offsets::unknown_from(0),
        view: View::Untyped,
    };

    pub fn at(base: Base, offset: i64) -> Self {
        Self {
            base,
            offsets: Offsets::exactly(offset),
            view: View::Untyped,
        }
    }

    pub fn pointing_to(pointee: Option<Shape>) -> Self {
        Self {
            view: pointee.map_or(View::Untyped, |pointee| {
                View::Into(pointee, Offsets::exactly(0))
            }),
            ..Self::UNKNOWN
        }
    }

    /// Whether it points into an object that is followed.
    pub fn has_object(&self) -> bool {
        !matches!(self.base, Base::Number | Base::Saved)
    }

    pub fn is_pointer(&self) -> bool {
        self.has_object() || matches!(self.view, View::Into(..))
    }

    /// An address of the binary may be a number that only looks like one.
    pub fn constant(&self) -> Option<u64> {
        self.offsets
            .single()
            .filter(|_| matches!(self.base, Base::Number | Base::Image))
            .map(|value| value as u64)
    }

    pub fn frame_offset(&self) -> Option<i64> {
        self.offsets.single().filter(|_| self.base == Base::Frame)
    }

    pub fn number(offsets: Offsets) -> Self {
        Self {
            offsets,
            ..Self::UNKNOWN
        }
    }

    /// A pointer moved by a constant.
    #[inline]
    pub fn shifted(mut self, by: i64) -> Self {
        if let View::Into(_, offsets) = &mut self.view {
            *offsets = offsets.shifted(by);
        }
        self.offsets = self.offsets.shifted(by);
        self
    }

    /// The value moved by a number.
    #[inline]
    pub fn plus(mut self, by: Offsets) -> Self {
        if let View::Into(_, offsets) = &mut self.view {
            *offsets = offsets.plus(by);
        }
        self.offsets = self.offsets.plus(by);
        if self.base == Base::Saved {
            self.base = Base::Number;
        }
        // `a[n - 1]` is an element of `a`, not the member before it.
        if self.base == Base::Number && self.offsets.is_unknown {
            self.offsets.first = self.offsets.first.max(0);
        }
        self
    }

    /// A null pointer adds nothing, and one typed path types the rest.
    pub fn merged(self, other: Self, edge: Edge) -> Self {
        let is_null = |value: Self| value.base == Base::Number && value.offsets.single() == Some(0);
        let view = match (self.view, other.view) {
            (view, View::Untyped) | (View::Untyped, view) => view,
            (View::Into(a, these), View::Into(b, those)) if a == b => {
                View::Into(a, these.merged(those, edge))
            }
            _ => View::Conflicting,
        };
        match () {
            () if self.base == other.base => Self {
                view,
                offsets: self.offsets.merged(other.offsets, edge),
                ..self
            },
            () if is_null(other) && self.has_object() => Self { view, ..self },
            () if is_null(self) && other.has_object() => Self { view, ..other },
            () if self.base == Base::Number && self.offsets.is_unknown => Self { view, ..self },
            () => Self {
                view,
                ..Self::UNKNOWN
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(values: &[i64]) -> Offsets {
        values
            .iter()
            .fold(Offsets::exactly(values[0]), |set, &value| {
                set.join(Offsets::exactly(value))
            })
    }

    #[test]
    fn joins_gather_offsets_until_there_are_too_many() {
        assert_eq!(
            set(&[16, -8, 16, 0]).iter().collect::<Vec<_>>(),
            [-8, 0, 16]
        );
        assert_eq!(
            set(&[0, 8]).times(4).plus(set(&[1, 2])),
            set(&[1, 2, 33, 34])
        );
        assert!(set(&[0, 1, 2, 3, 4]).is_unknown);
        assert!(set(&[i64::MIN, i64::MAX]).is_unknown);
    }

    #[test]
    fn a_pointer_that_moves_in_a_loop_has_an_unknown_offset() {
        let start = Value::at(Base::Heap(1), 8);
        let moved = start.plus(Offsets::exactly(4));
        assert_eq!(
            start.merged(moved, Edge::Back).offsets,
            Offsets::unknown_from(8)
        );
        assert_eq!(start.merged(start, Edge::Back), start);
    }

    #[test]
    fn only_null_merges_with_an_object() {
        let block = Value::at(Base::Heap(1), 0);
        assert_eq!(
            Value::at(Base::Number, 0).merged(block, Edge::Forward),
            block
        );
        assert_eq!(
            block.merged(Value::at(Base::Heap(2), 0), Edge::Forward),
            Value::UNKNOWN
        );
    }
}
