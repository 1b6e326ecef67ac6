//! The least and the greatest value that a table's index can have.

use super::trace::{DEPTH, Node, Trace, Value};
use crate::arch::Condition;

/// What limits an index, from the loosest to the tightest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Proof {
    /// The width of its type.
    Width,
    /// A mask, shift or clamp. The table is shorter if the compiler knows that the rest cannot occur.
    Mask,
    /// A comparison that was not made for the table's sake.
    EarlierGuard,
    /// The last branch before the jump.
    RangeCheck,
    /// On this path the index is a constant, which says nothing of the table's size.
    Constant,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Bound {
    pub last: u64,
    pub proof: Proof,
}

impl Bound {
    /// The bound of a value that may come either way.
    pub fn either(self, other: Self) -> Self {
        Self {
            last: self.last.max(other.last),
            proof: self.proof.min(other.proof),
        }
    }

    pub fn loosened(self) -> Self {
        Self {
            proof: self.proof.min(Proof::Mask),
            ..self
        }
    }
}

/// The least value of an index.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Floor {
    pub first: i64,
    /// Whether the last branch before the jump checks the range from there.
    pub is_checked: bool,
}

#[derive(Clone, Copy)]
enum Limit {
    AtLeast(u64),
    AtMost(u64),
}

/// That the low `bits` of `value` keep to a limit.
pub(super) struct Fact {
    value: Value,
    limit: Limit,
    bits: u8,
    is_signed: bool,
    /// Which conditional branch of the path implies it.
    branch: u32,
}

impl Fact {
    pub fn new(
        trace: &Trace,
        (left, right): (Value, Value),
        bits: u8,
        condition: Condition,
    ) -> Option<Self> {
        use Condition::*;
        let (lesser, greater) = match condition {
            Below | BelowOrEqual | Less | LessOrEqual => (left, right),
            Above | AboveOrEqual | Greater | GreaterOrEqual => (right, left),
            Other => return None,
        };
        let gap = matches!(condition, Below | Less | Above | Greater).into();
        let is_signed = matches!(condition, Less | LessOrEqual | Greater | GreaterOrEqual);
        let (value, limit) = match (trace.split_offset(lesser), trace.split_offset(greater)) {
            (_, (None, limit)) => {
                let last = (limit & low_bits(bits)).checked_sub(gap)?;
                let is_negative = is_signed && last > low_bits(bits) / 2;
                (lesser, Limit::AtMost((!is_negative).then_some(last)?))
            }
            ((None, limit), _) => (
                greater,
                Limit::AtLeast(limit.wrapping_add(gap) & low_bits(bits)),
            ),
            _ => return None,
        };
        Some(Self {
            value,
            limit,
            bits,
            is_signed,
            branch: trace.branches,
        })
    }
}

fn sign_extend(value: u64, bits: u8) -> i64 {
    let unused = 64 - bits.clamp(8, 32);
    (value << unused) as i64 >> unused
}

fn low_bits(bits: u8) -> u64 {
    u64::MAX >> (64 - bits.clamp(1, 64))
}

impl Trace {
    pub fn bound(&self, value: Value) -> Option<Bound> {
        self.bound_within(value, DEPTH)
    }

    fn bound_within(&self, value: Value, depth: u8) -> Option<Bound> {
        if let (None, last) = self.split_offset(value) {
            return Some(Bound {
                last: last & low_bits(32),
                proof: Proof::Constant,
            });
        }
        let guarded = self
            .facts
            .iter()
            .rev()
            .filter_map(|fact| self.guard(fact, value));
        let guarded = guarded.min_by_key(|bound| (bound.proof != Proof::RangeCheck, bound.last));
        if depth == 0 || guarded.is_some_and(|bound| bound.proof == Proof::RangeCheck) {
            return guarded;
        }
        let inner = |value| self.bound_within(value, depth - 1);
        let derived = |bound: Bound, last| Bound {
            last,
            proof: bound.proof.min(Proof::EarlierGuard),
        };
        let width = |bits| Bound {
            last: low_bits(bits),
            proof: Proof::Width,
        };
        let built = match self.node(value) {
            Node::Bounded(bound) => Some(bound),
            Node::Load { size, .. } => Some(width(8 * size.min(8))),
            Node::Extend { value, bits, .. } => tighter(inner(value), Some(width(bits))),
            Node::Mask(value, mask) => {
                let proof = if matches!(mask, 0xff | 0xffff | 0xffff_ffff) {
                    Proof::Width
                } else {
                    Proof::Mask
                };
                tighter(
                    inner(value).map(|bound| derived(bound, bound.last)),
                    Some(Bound { last: mask, proof }),
                )
            }
            Node::ShiftRight(value, by) => {
                let bound = inner(value).unwrap_or(width(64));
                Some(Bound {
                    last: bound.last >> by,
                    proof: bound.proof.clamp(Proof::Mask, Proof::EarlierGuard),
                })
            }
            Node::Scale(value, by) => {
                inner(value).and_then(|bound| Some(derived(bound, bound.last.checked_mul(by)?)))
            }
            Node::Add(left, right) => {
                inner(left).and_then(|bound| match self.split_offset(right) {
                    (None, constant) => Some(derived(
                        bound,
                        bound.last.checked_add_signed((constant as i32).into())?,
                    )),
                    _ => inner(right).and_then(|other| {
                        Some(derived(
                            bound.either(other),
                            bound.last.checked_add(other.last)?,
                        ))
                    }),
                })
            }
            _ => None,
        };
        tighter(guarded, built)
    }

    /// `value` less what the fact is about. A narrow index that would be all negative has wrapped.
    fn offset_from(&self, fact: &Fact, value: Value) -> Option<i64> {
        let offset = sign_extend(self.difference(value, fact.value, 3)?, fact.bits);
        Some(match fact.limit {
            Limit::AtMost(last) if fact.bits < 32 && last as i64 + offset < 0 => {
                offset + (1 << fact.bits)
            }
            _ => offset,
        })
    }

    fn guard(&self, fact: &Fact, value: Value) -> Option<Bound> {
        let offset = self.offset_from(fact, value)?;
        let (last, is_range_check) = match fact.limit {
            Limit::AtMost(last) => (
                last.checked_add_signed(offset)?,
                offset == 0 && !fact.is_signed && fact.branch == self.branches,
            ),
            // The top of an unsigned range, moved so that it wraps to zero.
            Limit::AtLeast(first)
                if !fact.is_signed && offset > 0 && sign_extend(first, fact.bits) == -offset =>
            {
                (offset as u64 - 1, false)
            }
            Limit::AtLeast(_) => return None,
        };
        let proof = if is_range_check {
            Proof::RangeCheck
        } else {
            Proof::EarlierGuard
        };
        Some(Bound { last, proof })
    }

    /// Zero unless the guards say otherwise.
    pub fn floor(&self, index: Value) -> Floor {
        let floor = |fact: &Fact| {
            let offset = self.offset_from(fact, index)?;
            let (first, is_checked) = match (fact.limit, fact.is_signed) {
                (Limit::AtMost(_), false) => (offset, fact.branch == self.branches),
                (Limit::AtMost(_), true) => return None,
                // The top of the range wraps to the lowest indices: the test only cuts out a middle.
                (Limit::AtLeast(_), _) if offset > 0 => return None,
                (Limit::AtLeast(first), false) => ((first as i64).checked_add(offset)?, false),
                (Limit::AtLeast(first), true) => (sign_extend(first, fact.bits) + offset, false),
            };
            // Code that subtracts from an index does so to make it start at zero.
            (first >= 0 || self.split_offset(index).1 == 0).then_some(Floor { first, is_checked })
        };
        self.facts
            .iter()
            .filter_map(floor)
            .max()
            .unwrap_or_default()
    }

    /// Whether code before a path of this many blocks could still say something of `value`.
    pub fn may_be_guarded_earlier(&self, mut value: Value, blocks: usize) -> bool {
        for _ in 0..DEPTH {
            value = match self.split_offset(value).0.map(|core| self.node(core)) {
                Some(Node::Input(_)) => return true,
                // A guard on memory comes just before the load.
                Some(Node::Load { .. }) => return blocks < 3,
                Some(
                    Node::Mask(inner, _)
                    | Node::ShiftRight(inner, _)
                    | Node::Scale(inner, _)
                    | Node::Add(inner, _),
                ) => inner,
                _ => break,
            };
        }
        false
    }
}

fn tighter(a: Option<Bound>, b: Option<Bound>) -> Option<Bound> {
    [a, b]
        .into_iter()
        .flatten()
        .min_by_key(|bound| (bound.last, std::cmp::Reverse(bound.proof)))
}
