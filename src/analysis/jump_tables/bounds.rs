//! The greatest value that a table's index can have.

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

/// That the low `bits` of `value` are at most `last`.
pub(super) struct Fact {
    value: Value,
    last: u64,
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
        let (value, limit) = match condition {
            Below | BelowOrEqual | Less | LessOrEqual => (left, right),
            Above | AboveOrEqual | Greater | GreaterOrEqual => (right, left),
            Other => return None,
        };
        let (None, limit) = trace.split_offset(limit) else {
            return None;
        };
        let is_strict = matches!(condition, Below | Less | Above | Greater);
        let last = (limit & low_bits(bits)).checked_sub(is_strict.into())?;
        let is_signed = matches!(condition, Less | LessOrEqual | Greater | GreaterOrEqual);
        (!is_signed || last <= low_bits(bits) / 2).then_some(Self {
            value,
            last,
            bits,
            is_signed,
            branch: trace.branches,
        })
    }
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

    fn guard(&self, fact: &Fact, value: Value) -> Option<Bound> {
        let unused = 64 - fact.bits.clamp(8, 32);
        let offset = (self.difference(value, fact.value, 3)? << unused) as i64 >> unused;
        let is_range_check = offset == 0 && !fact.is_signed && fact.branch == self.branches;
        let proof = if is_range_check {
            Proof::RangeCheck
        } else {
            Proof::EarlierGuard
        };
        Some(Bound {
            last: fact.last.checked_add_signed(offset)?,
            proof,
        })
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
