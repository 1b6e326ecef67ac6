//! What survives of a block when its registers are allocated anew and its instructions reordered.
//!
//! Stored profiles hold these values, so a change here is a change of format.

use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::model::End;
use crate::analysis::cfg::BlockId;
use crate::arch::{Class, Derived, Instruction, InstructionKind, Relation};
use crate::binary::elf::Image;
use crate::profile::hashing::Collector;

/// Rust's strings have no terminator, so a longer prefix would often run into the next one.
const STRING_PREFIX: usize = 12;
const MIN_STRING_BYTES: usize = 4;

#[derive(Clone, Copy)]
pub enum Kind {
    Operation = 1,
    Exact,
    Field,
    Constant,
    Name,
    Test,
    Case,
}

#[inline(always)]
pub fn feature<const N: usize>(kind: Kind, values: [u64; N]) -> u32 {
    xxh3_64_with_seed(values.map(u64::to_le_bytes).as_flattened(), kind as u64) as u32
}

/// An instruction in a spelling that its equivalents share.
struct Operation {
    name: u64,
    constant: Option<i64>,
    field: Option<i64>,
    is_move: bool,
}

#[inline]
fn operation(instruction: &Instruction) -> Operation {
    use Class::*;
    const MOVE: u64 = 1;
    const ADD: u64 = 2;
    const COMPARE: u64 = 3;
    let (constant, field) = (instruction.immediate, instruction.field_offset);
    let (name, constant, field) = match instruction.class {
        Move | SignExtendingMove | StorePair => (MOVE, constant, field),
        Push | Pop | PlainReturn | Page | NearAddress | BranchTarget | SignExtend | Exchange => {
            (MOVE, None, None)
        }
        LoadAddress if instruction.reference.is_some() => (MOVE, None, None),
        LoadAddress => (ADD, field, None),
        Add => (ADD, constant, field),
        Subtract if constant.is_some() => (ADD, constant.map(i64::wrapping_neg), field),
        Increment => (ADD, Some(1), field),
        Decrement => (ADD, Some(-1), field),
        TestBits if constant.is_none() => (COMPARE, Some(0), field),
        BranchOnZero => (COMPARE, Some(0), None),
        Compare => (COMPARE, constant, field),
        _ => (xxh3_64(instruction.mnemonic.as_bytes()), constant, field),
    };
    Operation {
        name,
        constant,
        field,
        is_move: name == MOVE,
    }
}

/// The most that [`own_features`] gives.
const MAX_OWN_FEATURES: usize = 4;

/// The operation that a branch is taken to depend on.
#[derive(Clone, Copy, Default)]
struct Test {
    name: u64,
    constant: Option<i64>,
}

/// What one form of instruction adds to its block.
#[derive(Clone, Copy, Default)]
pub struct Contribution {
    features: [u32; MAX_OWN_FEATURES],
    count: u8,
    condition: Option<Condition>,
    sets_test: bool,
    test: Test,
}

impl Derived for Contribution {
    fn of(instruction: &Instruction) -> Self {
        let (condition, operation) = (Condition::of(instruction), operation(instruction));
        let own = own_features(instruction.kind, condition, &operation);
        let tests_itself = (instruction.predicate)
            .is_some_and(|it| !it.reads_flags() && it.relation != Relation::Other);
        Self {
            features: std::array::from_fn(|at| own.get(at).copied().unwrap_or(0)),
            count: own.len() as u8,
            condition,
            sets_test: (condition.is_none() || tests_itself)
                && !operation.is_move
                && instruction.class != Class::LoadAddress,
            test: Test {
                name: operation.name,
                constant: operation.constant,
            },
        }
    }
}

/// The features of each block of a graph, but for those of names, and how the block branches.
#[derive(Default)]
pub struct Extractor {
    features: Vec<u32>,
    /// For each block, the end of its features, and its last condition and test.
    blocks: Vec<(u32, Option<Condition>, Test)>,
    condition: Option<Condition>,
    test: Test,
}

impl Collector for Extractor {
    type Derived = Contribution;

    fn clear(&mut self) {
        self.features.clear();
        self.blocks.clear();
    }

    #[inline]
    fn add(&mut self, own: &Contribution) {
        // A copy of fixed size needs no call.
        let end = self.features.len() + usize::from(own.count);
        self.features.extend_from_slice(&own.features);
        self.features.truncate(end);
        self.condition = own.condition;
        self.test = *std::hint::select_unpredictable(own.sets_test, &own.test, &self.test);
    }

    #[inline]
    fn end_block(&mut self) {
        let test = std::mem::take(&mut self.test);
        self.blocks
            .push((self.features.len() as u32, self.condition.take(), test));
    }
}

impl Extractor {
    #[inline]
    pub fn of(&self, block: BlockId) -> &[u32] {
        let start = block
            .index()
            .checked_sub(1)
            .map_or(0, |before| self.blocks[before].0);
        &self.features[start as usize..self.blocks[block.index()].0 as usize]
    }

    /// For a block that ends with a branch: its condition, its kind of end, and the hash of its test.
    pub fn branch(&self, block: BlockId) -> Option<(Condition, End, u32)> {
        let (_, condition, test) = self.blocks[block.index()];
        let condition = condition?;
        // `x <= 5` and `x < 6` are one test.
        let constant =
            (test.constant).map(|constant| constant.wrapping_add(condition.is_inclusive.into()));
        let end = if condition.class != ORDER || constant.is_some() {
            End::Oriented
        } else {
            End::Branch
        };
        let parts = [
            condition.class.into(),
            test.name,
            constant.unwrap_or(i64::MIN) as u64,
        ];
        Some((condition, end, feature(Kind::Test, parts)))
    }
}

/// The features that do not depend on what the instruction refers to. Those of a call depend on
/// the pairing, and come later.
fn own_features(
    kind: Option<InstructionKind>,
    condition: Option<Condition>,
    operation: &Operation,
) -> SmallVec<[u32; MAX_OWN_FEATURES]> {
    let mut out = SmallVec::new();
    let leaves = |kind: InstructionKind| {
        kind.is_call() || matches!(kind, InstructionKind::Jump | InstructionKind::JumpSlot)
    };
    if condition.is_some() || kind.is_some_and(leaves) {
        out.extend(condition.map(|condition| feature(Kind::Test, [condition.class.into()])));
        return out;
    }
    let &Operation {
        name,
        constant,
        field,
        is_move,
    } = operation;
    if !is_move || constant.is_some() || field.is_some() {
        out.push(feature(
            Kind::Operation,
            [
                name,
                u64::from(constant.is_some()),
                u64::from(is_move && field.is_some()),
            ],
        ));
    }
    out.extend(field.map(|field| feature(Kind::Field, [field as u64])));
    out.extend(constant.map(|constant| feature(Kind::Constant, [name, constant as u64])));
    out.extend(
        constant
            .zip(field)
            .map(|(constant, field)| feature(Kind::Exact, [name, constant as u64, field as u64])),
    );
    out
}

/// A hash of the text at an address, if it is text.
pub fn string(image: &Image<'_>, address: u64) -> Option<u32> {
    let bytes = image.bytes(address, STRING_PREFIX as u64);
    let length = bytes
        .iter()
        .take_while(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
        .count();
    (length >= MIN_STRING_BYTES).then(|| xxh3_64(&bytes[..length]) as u32)
}

/// A branch's condition, with its opposite in the same class.
#[derive(Clone, Copy)]
pub struct Condition {
    class: u8,
    /// Whether the branch is taken for "equal" or "less".
    pub taken_first: bool,
    /// Whether equality counts as less.
    is_inclusive: bool,
}

const EQUALITY: u8 = 1;
const ORDER: u8 = 2;
const OTHER: u8 = 3;

impl Condition {
    fn of(instruction: &Instruction) -> Option<Self> {
        let predicate = instruction.predicate?;
        let (class, is_inclusive) = match predicate.relation {
            Relation::Equal => (EQUALITY, false),
            Relation::Below | Relation::Less | Relation::Negative => (ORDER, false),
            Relation::BelowOrEqual | Relation::LessOrEqual => (ORDER, true),
            Relation::Overflow | Relation::Parity | Relation::Other => (OTHER, false),
        };
        Some(Self {
            class,
            taken_first: !predicate.is_negated,
            is_inclusive,
        })
    }
}
