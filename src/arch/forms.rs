//! Describes each distinct instruction once. A program repeats a few thousand of them over and
//! over, and looking one up by its bytes costs less than describing it.

use std::hint::select_unpredictable;

use xxhash_rust::xxh3::xxh3_64;

use super::{AddressRanges, Class, Instruction, InstructionKind, decoder};
use crate::binary::elf::Architecture;

/// One slot serves this many bytes of code, within these limits. More would only miss the processor's cache.
const BYTES_PER_SLOT: u64 = 128;
const MIN_SLOTS: u64 = 1 << 8;
const MAX_SLOTS: u64 = 1 << 13;
/// How many instructions are looked up at a time.
const BATCH: usize = 16;

/// What is worked out once for each form. It must not depend on the values of addresses.
pub(crate) trait Derived: Copy + Default {
    fn of(instruction: &Instruction) -> Self;
}

/// What instructions have in common that differ only in the addresses they name.
#[derive(Clone, Copy, Default)]
pub(crate) struct Form<T> {
    key: [u64; 2],
    /// The first `length` bytes are the same wherever the instruction and what it names lie.
    pub encoding: [u8; 16],
    pub length: u8,
    pub kind: Option<InstructionKind>,
    pub is_nop: bool,
    /// Whether it is the trap that linkers pad with.
    pub is_breakpoint: bool,
    /// Whether it is a direct jump or branch, and whether a call or jump through a pointer.
    pub is_jump: bool,
    pub is_indirect: bool,
    /// Whether it ends with the distance to its reference.
    is_relative: bool,
    pub derived: T,
}

impl<T: Derived> Form<T> {
    fn new(key: [u64; 2], instruction: &Instruction) -> Self {
        use InstructionKind::{Branch, CallIndirect, Jump, JumpIndirect};
        let mut encoding = [0; 16];
        encoding[..15].copy_from_slice(&instruction.encoding);
        Self {
            key,
            encoding,
            length: instruction.size,
            kind: instruction.kind,
            is_nop: instruction.is_nop,
            is_breakpoint: instruction.class == Class::Breakpoint,
            is_jump: matches!(instruction.kind, Some(Branch | Jump)),
            is_indirect: matches!(instruction.kind, Some(CallIndirect | JumpIndirect)),
            is_relative: false,
            derived: T::of(instruction),
        }
    }
}

/// An instruction's `reference` and `constant_reference`.
pub(crate) type Addresses = [u64; 2];

/// Stands for a missing address where an `Option` would cost a branch.
pub(crate) const NO_ADDRESS: u64 = u64::MAX;

/// Where to look for an x86 instruction.
#[derive(Clone, Copy, Default)]
struct Lookup {
    key: [u64; 2],
    distance: i64,
    slot: usize,
    /// Where the instruction ends.
    end: usize,
}

/// The recent forms of one binary. Each has one slot, which it takes over from the one before.
pub(crate) struct Forms<'r, T> {
    architecture: Architecture,
    ranges: &'r AddressRanges,
    slots: Vec<Form<T>>,
    /// The last form that was not worth a slot.
    unique: Form<T>,
    described: Vec<Instruction>,
}

impl<'r, T: Derived> Forms<'r, T> {
    pub fn new(architecture: Architecture, ranges: &'r AddressRanges) -> Self {
        let slots = (ranges.code.end.saturating_sub(ranges.code.start)) / BYTES_PER_SLOT;
        let slots = slots.clamp(MIN_SLOTS, MAX_SLOTS).next_power_of_two();
        Self {
            architecture,
            ranges,
            slots: vec![Form::default(); slots as usize],
            unique: Form::default(),
            described: Vec::new(),
        }
    }

    /// Visits the instructions in the first `size` bytes of `code`, which lies at `address`.
    /// `starts` are those of all but the first, as the scan found them, counted from `address`.
    #[inline]
    pub fn visit(
        &mut self,
        (code, address, size): (&[u8], u64, usize),
        mut starts: impl Iterator<Item = usize>,
        mut visit: impl FnMut(u64, &Form<T>, Addresses),
    ) {
        let size = size.min(code.len());
        if self.architecture == Architecture::AArch64 {
            return self.visit_words(&code[..size], address, visit);
        }
        let mut start = 0;
        let mut batch = [Lookup::default(); BATCH];
        while start < size {
            // With no branch between them, a batch's slots come from memory together.
            let (mut count, mut from) = (0, start);
            while count < BATCH && from < size {
                let end = starts.next().unwrap_or(size).min(size);
                let (key, distance) = x86_key(&code[from..], end - from);
                let slot = self.slot(key);
                std::hint::black_box((self.slots[slot].key[0], self.slots[slot].is_relative));
                batch[count] = Lookup {
                    key,
                    distance,
                    slot,
                    end,
                };
                (count, from) = (count + 1, end);
            }
            for lookup in &batch[..count] {
                let at = address + start as u64;
                let target = (address + lookup.end as u64).wrapping_add_signed(lookup.distance);
                let mut form = &self.slots[lookup.slot];
                let mut addresses = [
                    select_unpredictable(form.is_relative, target, NO_ADDRESS),
                    NO_ADDRESS,
                ];
                // What a call or jump through memory is depends on whether that is in the GOT.
                let needs_got = matches!(
                    form.kind,
                    Some(InstructionKind::CallSlot | InstructionKind::JumpSlot)
                );
                if form.key != lookup.key || needs_got && !self.ranges.got.contains(&target) {
                    (form, addresses) = self.learn(lookup, &code[start..lookup.end], at, target);
                }
                visit(at, form, addresses);
                start = lookup.end;
            }
        }
    }

    #[inline]
    fn slot(&self, [low, high]: [u64; 2]) -> usize {
        let mixed = (low ^ high.rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed >> (64 - self.slots.len().trailing_zeros())) as usize
    }

    fn describe(&mut self, code: &[u8], address: u64) {
        self.described.clear();
        decoder(self.architecture).describe(code, address, self.ranges, &mut self.described);
    }

    /// Describes the x86 instruction in `code`. `target` is where the bytes that its key leaves out
    /// would lead, if they are a distance.
    #[inline(never)]
    fn learn(
        &mut self,
        lookup: &Lookup,
        code: &[u8],
        address: u64,
        target: u64,
    ) -> (&Form<T>, Addresses) {
        self.describe(code, address);
        let instruction = &self.described[0];
        let mut form = Form::new(lookup.key, instruction);
        form.is_relative = lookup.distance != 0 && instruction.reference == Some(target);
        // Whether it names an address outright, or is anything else that the key does not decide.
        let is_unique = instruction.constant_reference.is_some()
            || form.is_indirect && form.is_relative
            || !form.is_relative
                && (instruction.reference.is_some() || distance_size(code, code.len()) > 0);
        // A jump is encoded by how far it goes.
        if form.is_jump {
            let name = xxh3_64(instruction.mnemonic.as_bytes());
            (form.encoding, form.length) = (u128::from(name).to_le_bytes(), 8);
        }
        let place = if is_unique {
            &mut self.unique
        } else {
            &mut self.slots[lookup.slot]
        };
        *place = form;
        let addresses = [instruction.reference, instruction.constant_reference];
        (
            place,
            addresses.map(|address| address.unwrap_or(NO_ADDRESS)),
        )
    }

    /// An AArch64 address is built in steps, so all words are described together.
    fn visit_words(
        &mut self,
        code: &[u8],
        address: u64,
        mut visit: impl FnMut(u64, &Form<T>, Addresses),
    ) {
        self.describe(code, address);
        for instruction in &self.described {
            let [a, b, c, d, ..] = instruction.encoding;
            let key = [
                u64::from_le_bytes([a, b, c, d, instruction.reference.is_some().into(), 0, 0, 0]),
                instruction.mnemonic.as_ptr().addr() as u64,
            ];
            let slot = self.slot(key);
            let form = &mut self.slots[slot];
            if form.key != key {
                *form = Form::new(key, instruction);
            }
            // A page holds whatever the linker put there.
            let reference = instruction
                .reference
                .filter(|_| instruction.class != Class::Page);
            visit(
                instruction.address,
                form,
                [reference.unwrap_or(NO_ADDRESS), NO_ADDRESS],
            );
        }
    }
}

/// How many of its last bytes look like a distance: those of a direct branch, or of an operand
/// that is relative to `rip`. Only decoding tells for sure.
#[inline(always)]
fn distance_size(bytes: &[u8], size: usize) -> usize {
    let byte = |at: usize| bytes.get(at).copied().unwrap_or(0);
    let (first, before) = (byte(0), byte(size.wrapping_sub(5)));
    let is_short = (size == 2) & ((first & 0xf0 == 0x70) | (first == 0xeb));
    let is_near = (size == 5) & (first & 0xfe == 0xe8)
        | (size == 6) & (first == 0x0f) & (before & 0xf0 == 0x80);
    let is_rip = (size >= 6) & (before & 0xc7 == 0x05);
    usize::from(is_short) + 4 * usize::from(is_near | is_rip)
}

/// The first `size` bytes without any distance, with their number; and that distance, or 0.
#[inline(always)]
fn x86_key(code: &[u8], size: usize) -> ([u64; 2], i64) {
    let size = size.min(15);
    let padded;
    let bytes: &[u8; 20] = match code.first_chunk() {
        Some(bytes) => bytes,
        None => {
            padded = std::array::from_fn(|at| code.get(at).copied().unwrap_or(0));
            &padded
        }
    };
    let width = distance_size(bytes, size);
    let kept = size - width;
    let field = i32::from_le_bytes(
        *bytes[kept..]
            .first_chunk()
            .expect("20 bytes hold any field"),
    );
    let distance = select_unpredictable(width == 1, i32::from(field as i8), field);
    let all = u128::from_le_bytes(*bytes.first_chunk().expect("20 bytes hold 16"));
    let key = all & ((1 << (8 * kept)) - 1) | (size as u128) << 120;
    (
        [key as u64, (key >> 64) as u64],
        select_unpredictable(width == 0, 0, distance.into()),
    )
}
