//! Matches a jump's target against `origin + scale * entry[index]`.

use super::trace::{DEPTH, Node, Place, Trace, Value};

/// A constant plus values that the path started with, which should be constants too.
#[derive(Debug, Clone, Default)]
pub(super) struct Sum {
    pub constant: u64,
    pub places: Vec<Place>,
    /// The addresses of pointers that are added too, as from a literal pool.
    pub loads: Vec<Sum>,
}

impl Sum {
    pub fn is_constant(&self) -> bool {
        self.places.is_empty() && self.loads.is_empty()
    }
}

/// A constant of this size or more may be a table's address; a smaller is a field's offset.
const MIN_ADDRESS: u64 = 0x1000;

/// The index is `value` shifted right, where the code has scaled it already.
#[derive(Clone, Copy)]
pub(super) struct Index {
    pub value: Value,
    pub shift: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct EntryFormat {
    pub size: u8,
    pub is_signed: bool,
    pub scale: u64,
}

pub(super) struct Dispatch {
    pub origin: Sum,
    pub table: Sum,
    pub format: EntryFormat,
    /// `None` if one fixed entry is read.
    pub index: Option<Index>,
}

pub(super) enum Shape {
    Constant(u64),
    /// The whole target was computed before the path.
    Copied(Place),
    /// So was all but a constant, as when the large code model adds an offset to the GOT's address.
    Displaced(Sum),
    /// Part of it was.
    Incomplete,
    /// It is read from an address that was.
    LoadFromLiveIn,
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
        } else if let [only] = values[..]
            && let Some(place) = self.origin(only)
        {
            return match constant {
                0 => Shape::Copied(place),
                _ => Shape::Displaced(Sum {
                    constant,
                    places: vec![place],
                    loads: Vec::new(),
                }),
            };
        }
        let mut entries = values
            .iter()
            .enumerate()
            .filter(|(_, value)| self.origin(**value).is_none());
        let Some((position, (address, format))) =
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
        let is_self_relative = constant == 0 && values.len() == 1 && values == table.values;
        // An entry of a relative virtual table.
        if is_self_relative && self.origin(values[0]).is_none() {
            return Shape::Pointer;
        }
        let index = self.take_index(&mut table, format.size);
        let origin = self.sum(Terms { constant, values });
        let table = self
            .sum(table)
            .filter(|it| !is_alone || it.loads.is_empty());
        match (origin.filter(|it| it.loads.is_empty()), table) {
            // A fixed offset from an unknown pointer is a field, not an entry.
            (_, Some(table)) if index.is_none() && is_alone && table.places.len() == 1 => otherwise,
            (_, Some(table)) if index.is_none() && table.places.len() > 1 => {
                if is_alone {
                    Shape::LoadFromLiveIn
                } else {
                    Shape::Incomplete
                }
            }
            (Some(origin), Some(table)) => Shape::Dispatch(Dispatch {
                origin,
                table,
                format,
                index,
            }),
            _ => otherwise,
        }
    }

    /// The constant address that `value` was loaded from.
    pub fn literal_address(&self, value: Value) -> Option<u64> {
        let Node::Load {
            address, size: 8, ..
        } = self.node(value)
        else {
            return None;
        };
        let (variable, constant) = self.split_offset(address);
        variable.is_none().then_some(constant)
    }

    /// `value` as one place plus a constant, or a constant alone.
    pub fn offset_place(&self, value: Value) -> Option<(Option<Place>, u64)> {
        let sum = self
            .sum(self.terms(value))
            .filter(|sum| sum.places.len() <= 1 && sum.loads.is_empty())?;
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
        let mut sum = Sum {
            constant: terms.constant,
            ..Sum::default()
        };
        for value in terms.values {
            match (self.origin(value), self.node(value)) {
                (Some(place), _) => sum.places.push(place),
                (
                    None,
                    Node::Load {
                        address, size: 8, ..
                    },
                ) => {
                    let (place, constant) = self.split_offset(address);
                    let places =
                        place.map_or(Some(Vec::new()), |it| Some(vec![self.origin(it)?]))?;
                    sum.loads.push(Sum {
                        constant,
                        places,
                        loads: Vec::new(),
                    });
                }
                _ => return None,
            }
        }
        Some(sum)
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

    fn entry(&self, value: Value) -> Option<(Value, EntryFormat)> {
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
            EntryFormat {
                size,
                is_signed: signed_bits == 8 * size,
                scale,
            },
        ))
    }

    /// Removes the term that steps through entries of `size` bytes.
    fn take_index(&self, table: &mut Terms, size: u8) -> Option<Index> {
        let shift = size.ilog2();
        let stepping = |term| {
            let mut value = term;
            for _ in 0..DEPTH {
                value = match self.node(value) {
                    Node::Scale(value, by) if by == u64::from(size) => {
                        return Some(Index { value, shift: 0 });
                    }
                    // `(x >> 2 & 7) * 4` is `x & 28`.
                    Node::Mask(_, mask) if mask.trailing_zeros() >= shift && size > 1 => break,
                    Node::Scale(inner, 1) | Node::Extend { value: inner, .. } => inner,
                    _ => return None,
                };
            }
            Some(Index { value: term, shift })
        };
        let mut terms = table.values.iter().enumerate();
        let found = terms.find_map(|(position, &term)| Some((position, stepping(term)?)));
        // What else is added to an address has been scaled before.
        let is_scaled = size == 1
            || table.values.len() == 1 && (MIN_ADDRESS..1 << 63).contains(&table.constant);
        let last = table.values.last().filter(|_| is_scaled);
        let (position, index) =
            found.or(last.map(|&value| (table.values.len() - 1, Index { value, shift })))?;
        table.values.remove(position);
        Some(index)
    }
}
