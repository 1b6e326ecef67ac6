//! The exact condition of a branch.

/// Two branches with equal predicates are taken in the same states.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Predicate {
    pub relation: Relation,
    /// Whether the branch is taken where the relation does not hold.
    pub is_negated: bool,
    /// Zero if the flags decide. Otherwise the bits that say which test and which registers.
    pub operands: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Relation {
    Equal,
    Below,
    BelowOrEqual,
    Less,
    LessOrEqual,
    Negative,
    Overflow,
    Parity,
    /// No branch tests the opposite with the same operands: `jrcxz`, `loop`, `b.al`.
    Other,
}

impl Predicate {
    /// The predicate of the branch that is taken exactly where this one is not.
    pub fn inverted(self) -> Option<Self> {
        (self.relation != Relation::Other).then_some(Self {
            is_negated: !self.is_negated,
            ..self
        })
    }

    pub fn reads_flags(self) -> bool {
        self.operands == 0
    }
}
