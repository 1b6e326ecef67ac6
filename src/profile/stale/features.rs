//! What survives of a block when its registers are allocated anew and its instructions reordered.
//!
//! Stored profiles hold these values, so a change here is a change of format.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::model::End;
use crate::arch::{Instruction, InstructionKind};
use crate::binary::elf::Image;
use crate::profile::hashing::Meaning;
use crate::support::memo::Memo;

/// Rust's strings have no terminator, so a longer prefix would often run into the next one.
const STRING_PREFIX: usize = 12;
const SHORTEST_STRING: usize = 4;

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
fn operation(instruction: &Instruction, meaning: &Meaning) -> Operation {
    const MOVE: u64 = 1;
    const ADD: u64 = 2;
    const COMPARE: u64 = 3;
    let (constant, field) = (instruction.immediate, instruction.field_offset);
    let (name, constant, field) = match instruction.mnemonic.as_bytes() {
        [b'm', b'o', b'v', ..]
        | [b'v', b'm', b'o', b'v', ..]
        | [b'l', b'd', ..]
        | [b's', b't', b'r' | b'p' | b'u', ..] => (MOVE, constant, field),
        b"push" | b"pop" | b"ret" | b"adrp" | b"adr" | b"endbr64" | b"bti" | b"cdqe" | b"sxtw"
        | b"xchg" | b"leave" => (MOVE, None, None),
        b"lea" if instruction.reference.is_some() => (MOVE, None, None),
        b"lea" => (ADD, field, None),
        b"add" | b"adds" => (ADD, constant, field),
        b"sub" | b"subs" if constant.is_some() => (ADD, constant.map(i64::wrapping_neg), field),
        b"inc" => (ADD, Some(1), field),
        b"dec" => (ADD, Some(-1), field),
        b"test" if constant.is_none() => (COMPARE, Some(0), field),
        b"cbz" | b"cbnz" => (COMPARE, Some(0), None),
        b"cmp" => (COMPARE, constant, field),
        _ => (meaning.mnemonic, constant, field),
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

/// All that [`own_features`] depends on: the mnemonic, the immediate, the field, and some flags.
type Form = (u64, i64, i64, u32);

/// Finds the features of instructions. A program uses a few forms of them over and over.
#[derive(Default)]
pub struct Extractor {
    known: Memo<Form, ([u32; MAX_OWN_FEATURES], usize)>,
}

impl Extractor {
    /// Appends the features of one instruction. Those of a call depend on the pairing, and come later.
    #[inline]
    pub fn add(&mut self, instruction: &Instruction, meaning: &Meaning, out: &mut Vec<u32>) {
        let is_branch = instruction.kind == Some(InstructionKind::Branch);
        if !is_branch {
            if meaning.names != 0 {
                out.push(feature(Kind::Name, [meaning.names]));
            }
            if meaning.calls || instruction.kind == Some(InstructionKind::Jump) {
                return;
            }
        }
        let Instruction {
            immediate,
            field_offset,
            reference,
            ..
        } = instruction;
        let form = (
            meaning.mnemonic,
            immediate.unwrap_or(0),
            field_offset.unwrap_or(0),
            u32::from_le_bytes(
                [
                    immediate.is_some(),
                    field_offset.is_some(),
                    reference.is_some(),
                    is_branch,
                ]
                .map(u8::from),
            ),
        );
        let start = out.len();
        let (features, count) = self.known.get(form, || {
            own_features(instruction, meaning, out);
            let count = out.len() - start;
            let features = std::array::from_fn(|at| out.get(start + at).copied().unwrap_or(0));
            out.truncate(start);
            (features, count)
        });
        // A copy of fixed size needs no call.
        out.extend_from_slice(features);
        out.truncate(start + count);
    }
}

/// Appends the features that do not depend on what the instruction refers to.
fn own_features(instruction: &Instruction, meaning: &Meaning, out: &mut Vec<u32>) {
    if let Some(condition) = Condition::of(instruction) {
        return out.push(feature(Kind::Test, [condition.class]));
    }
    let Operation {
        name,
        constant,
        field,
        is_move,
    } = operation(instruction, meaning);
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
}

/// The address of the constant that an instruction points to, if that has no name.
#[inline]
pub fn nameless_data(instruction: &Instruction, meaning: &Meaning) -> Option<u64> {
    let address = instruction.constant_reference.or(instruction.reference);
    address.filter(|_| {
        meaning.names == 0 && instruction.kind.is_none() && instruction.mnemonic != "adrp"
    })
}

/// A hash of the text at an address, if it is text.
pub fn string(image: &Image<'_>, address: u64) -> Option<u32> {
    let bytes = image.bytes(address, STRING_PREFIX as u64);
    let length = bytes
        .iter()
        .take_while(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
        .count();
    (length >= SHORTEST_STRING).then(|| xxh3_64(&bytes[..length]) as u32)
}

/// A branch's condition, with its opposite in the same class.
pub struct Condition {
    class: u64,
    /// Whether the branch is taken for "equal" or "less".
    pub taken_first: bool,
    /// Whether equality counts as less.
    is_inclusive: bool,
}

const ORDER: u64 = 2;

impl Condition {
    fn of(instruction: &Instruction) -> Option<Self> {
        if instruction.kind != Some(InstructionKind::Branch) {
            return None;
        }
        let code = ["b.", "j"]
            .iter()
            .find_map(|prefix| instruction.mnemonic.strip_prefix(prefix));
        let (class, taken_first, is_inclusive) = match code.unwrap_or(instruction.mnemonic) {
            "e" | "eq" | "cbz" | "tbz" => (1, true, false),
            "ne" | "cbnz" | "tbnz" => (1, false, false),
            "b" | "l" | "s" | "lo" | "lt" | "mi" => (ORDER, true, false),
            "ae" | "ge" | "ns" | "hs" | "pl" => (ORDER, false, false),
            "be" | "le" | "ls" => (ORDER, true, true),
            "a" | "g" | "hi" | "gt" => (ORDER, false, true),
            "no" | "np" | "vc" => (3, false, false),
            _ => (3, true, false),
        };
        Some(Self {
            class,
            taken_first,
            is_inclusive,
        })
    }
}

/// For a block that ends with a branch: its condition, its kind of end, and the hash of its test.
pub fn branch<'a>(
    instructions: impl DoubleEndedIterator<Item = (&'a Instruction, &'a Meaning)>,
) -> Option<(Condition, End, u32)> {
    let mut backwards = instructions.rev().peekable();
    let last = backwards.peek()?.0;
    let condition = Condition::of(last)?;
    let tests_itself = last.mnemonic.starts_with("cb") || last.mnemonic.starts_with("tb");
    let candidates = backwards
        .skip(usize::from(!tests_itself))
        .filter(|(instruction, _)| instruction.mnemonic != "lea");
    let test = candidates
        .map(|(instruction, meaning)| operation(instruction, meaning))
        .find(|operation| !operation.is_move);
    // `x <= 5` and `x < 6` are one test.
    let constant = test
        .as_ref()
        .and_then(|test| test.constant)
        .map(|constant| constant.wrapping_add(condition.is_inclusive.into()));
    let end = if condition.class != ORDER || constant.is_some() {
        End::Oriented
    } else {
        End::Branch
    };
    let hash = feature(
        Kind::Test,
        [
            condition.class,
            test.map_or(0, |test| test.name),
            constant.unwrap_or(i64::MIN) as u64,
        ],
    );
    Some((condition, end, hash))
}
