//! Matches a jump's target against `origin + scale * entry[index]`.

use super::trace::{DEPTH, Node, Place, Trace, Value};

/// A constant plus values that the path started with, which should be constants too.
#[derive(Debug, Clone, Default)]
pub(super) struct Sum {
    pub constant: u64,
    pub places: Vec<Place>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Encoding {
    pub size: u8,
    pub is_signed: bool,
    pub scale: u64,
}

pub(super) struct Dispatch {
    pub origin: Sum,
    pub table: Sum,
    pub encoding: Encoding,
    /// `None` if one fixed entry is read.
    pub index: Option<Value>,
}

pub(super) enum Shape {
    Constant(u64),
    /// The whole target was computed before the path.
    Copied(Place),
    /// Part of it was.
    Incomplete,
    /// It is read from an address that was.
    LoadedFromAfar,
    Dispatch(Dispatch),
    /// A pointer read from somewhere that is no table, or a call's result.
    Pointer,
    /// Arithmetic that is not understood.
    Computed,
}

/// A value as a constant plus other values.
#[derive(Default)]
struct Terms {
    constant: u64,
    values: Vec<Value>,
}

impl Trace {
    pub fn shape(&self, target: Value) -> Shape {
        let Terms {
            constant,
            mut values,
        } = self.terms(target);
        let is_alone = constant == 0 && values.len() == 1;
        if values.is_empty() {
            return Shape::Constant(constant);
        } else if is_alone && let Some(place) = self.origin(values[0]) {
            return Shape::Copied(place);
        }
        let mut entries = values
            .iter()
            .enumerate()
            .filter(|(_, value)| self.origin(**value).is_none());
        let Some((position, (address, encoding))) =
            entries.find_map(|(at, &value)| Some((at, self.entry(value)?)))
        else {
            let is_incomplete = values
                .iter()
                .any(|&value| self.origin(self.unscaled(value).0).is_some());
            return if is_incomplete {
                Shape::Incomplete
            } else if is_alone {
                Shape::Pointer
            } else {
                Shape::Computed
            };
        };
        values.remove(position);
        let otherwise = if is_alone {
            Shape::Pointer
        } else {
            Shape::Computed
        };
        let mut table = self.terms(address);
        let index = self.take_index(&mut table.values, encoding.size);
        match (self.sum(Terms { constant, values }), self.sum(table)) {
            // A fixed offset from an unknown pointer is a field, not an entry.
            (_, Some(table)) if index.is_none() && is_alone && table.places.len() == 1 => otherwise,
            (_, Some(table)) if index.is_none() && table.places.len() > 1 => {
                if is_alone {
                    Shape::LoadedFromAfar
                } else {
                    Shape::Incomplete
                }
            }
            (Some(origin), Some(table)) => Shape::Dispatch(Dispatch {
                origin,
                table,
                encoding,
                index,
            }),
            _ => otherwise,
        }
    }

    /// `value` as one place plus a constant, or a constant alone.
    pub fn offset_place(&self, value: Value) -> Option<(Option<Place>, u64)> {
        let sum = self
            .sum(self.terms(value))
            .filter(|sum| sum.places.len() <= 1)?;
        Some((sum.places.first().copied(), sum.constant))
    }

    fn terms(&self, value: Value) -> Terms {
        let mut terms = Terms::default();
        self.add_terms(value, DEPTH, &mut terms);
        terms
    }

    fn add_terms(&self, value: Value, depth: u8, terms: &mut Terms) {
        match self.node(value) {
            Node::Const(constant) => terms.constant = terms.constant.wrapping_add(constant),
            Node::Add(left, right) if depth > 0 => [left, right]
                .into_iter()
                .for_each(|part| self.add_terms(part, depth - 1, terms)),
            Node::AfterCall(before) => self.add_terms(before, depth, terms),
            _ => terms.values.push(value),
        }
    }

    fn sum(&self, mut terms: Terms) -> Option<Sum> {
        for value in std::mem::take(&mut terms.values) {
            match self.node(value) {
                Node::Scale(inner, 1) => self.add_terms(inner, DEPTH, &mut terms),
                // An address that was built in a 32-bit register.
                Node::Extend {
                    value: inner,
                    bits: 32,
                    ..
                } if self.split_offset(inner).0.is_none() => {
                    self.add_terms(inner, DEPTH, &mut terms)
                }
                _ => terms.values.push(value),
            }
        }
        let places = terms
            .values
            .iter()
            .map(|&value| self.origin(value))
            .collect::<Option<_>>()?;
        Some(Sum {
            constant: terms.constant,
            places,
        })
    }

    /// Strips scaling and widening. Gives the scale, and the narrowest width that was sign-extended.
    fn unscaled(&self, mut value: Value) -> (Value, u64, u8) {
        let (mut scale, mut signed_bits) = (1u64, u8::MAX);
        for _ in 0..DEPTH {
            value = match self.node(value) {
                Node::Scale(inner, by) => {
                    scale = scale.wrapping_mul(by);
                    inner
                }
                Node::Extend {
                    value,
                    bits,
                    signed,
                } => {
                    signed_bits = if signed {
                        signed_bits.min(bits)
                    } else {
                        signed_bits
                    };
                    value
                }
                _ => break,
            };
        }
        (value, scale, signed_bits)
    }

    fn entry(&self, value: Value) -> Option<(Value, Encoding)> {
        let (loaded, scale, signed_bits) = self.unscaled(value);
        let Node::Load {
            address,
            size: size @ (1 | 2 | 4 | 8),
            ..
        } = self.node(loaded)
        else {
            return None;
        };
        Some((
            address,
            Encoding {
                size,
                is_signed: signed_bits == 8 * size,
                scale,
            },
        ))
    }

    /// Removes the term that steps through entries of `size` bytes, and gives what it multiplies.
    fn take_index(&self, values: &mut Vec<Value>, size: u8) -> Option<Value> {
        let scaled = |mut value| {
            for _ in 0..DEPTH {
                value = match self.node(value) {
                    Node::Scale(index, by) if by == u64::from(size) => return Some(index),
                    Node::Scale(inner, 1) | Node::Extend { value: inner, .. } => inner,
                    _ => break,
                };
            }
            None
        };
        let found = values
            .iter()
            .enumerate()
            .find_map(|(position, &value)| Some((position, scaled(value)?)));
        let (position, index) = found.or_else(|| {
            Some((values.len().checked_sub(1)?, *values.last()?)).filter(|_| size == 1)
        })?;
        values.remove(position);
        Some(index)
    }
}
