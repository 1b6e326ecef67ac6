//! Describes each distinct instruction once. A program repeats a few thousand of them over and
//! over, and looking one up by its bytes costs less than describing it.

use std::hint::select_unpredictable;

use xxhash_rust::xxh3::xxh3_64;

use super::aarch64::describe::linked_words;
use super::x86_64::form_key::{address_key, distance_key, has_distance};
use super::x86_64::picker::Picker;
use super::{AddressRanges, Class, Instruction, InstructionKind};
use crate::binary::elf::Architecture;

/// One slot serves this many bytes of code, within these limits. More would only miss the processor's cache.
const BYTES_PER_SLOT: u64 = 128;
const MIN_SLOTS: u64 = 1 << 8;
const MAX_SLOTS: u64 = 1 << 14;
/// How many instructions are looked up at a time.
const BATCH: usize = 64;

/// What is worked out once for each form. It must not depend on the values of addresses.
pub(crate) trait Derived: Copy + Default {
    fn of(instruction: &Instruction) -> Self;
}

/// What instructions have in common that differ only in the addresses they name.
#[derive(Clone, Copy, Default)]
pub(crate) struct Form<T> {
    /// Its first `length` bytes are the instruction's, with zeros for addresses. The last is never zero.
    key: [u8; 16],
    length: u8,
    /// The hash of its mnemonic's name.
    pub mnemonic: u64,
    pub kind: Option<InstructionKind>,
    pub is_nop: bool,
    /// Whether it is the trap that linkers pad with.
    pub is_breakpoint: bool,
    /// Whether it is a direct jump or branch, and whether a call or jump through a pointer.
    pub is_jump: bool,
    pub is_indirect: bool,
    /// Whether it ends with the distance to its reference.
    is_relative: bool,
    is_named: bool,
    pub derived: T,
}

impl<T: Derived> Form<T> {
    fn new(key: [u8; 16], instruction: &Instruction) -> Self {
        use InstructionKind::{Branch, CallIndirect, Jump, JumpIndirect};
        Self {
            key,
            length: instruction.size,
            mnemonic: xxh3_64(instruction.mnemonic.as_bytes()),
            kind: instruction.kind,
            is_nop: instruction.is_nop,
            is_breakpoint: instruction.class == Class::Breakpoint,
            is_jump: matches!(instruction.kind, Some(Branch | Jump)),
            is_indirect: matches!(instruction.kind, Some(CallIndirect | JumpIndirect)),
            is_relative: false,
            is_named: false,
            derived: T::of(instruction),
        }
    }

    /// Appends bytes that are the same wherever the instruction and what it names lie.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        // An x86 jump is encoded by how far it goes, so its name stands for it.
        let name = u128::from(self.mnemonic).to_le_bytes();
        let (bytes, length) =
            select_unpredictable(self.is_named, (&name, 8), (&self.key, self.length));
        // A copy of fixed size needs no call.
        let end = out.len() + usize::from(length);
        out.extend_from_slice(bytes);
        out.truncate(end);
    }
}

/// An instruction's `reference` and `constant_reference`.
pub(crate) type Addresses = [u64; 2];

/// Stands for a missing address where an `Option` would cost a branch.
pub(crate) const NO_ADDRESS: u64 = u64::MAX;

/// Where to look for an x86 instruction.
#[derive(Clone, Copy, Default)]
struct Lookup {
    key: [u8; 16],
    distance: i32,
    slot: u32,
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
    batch: [Lookup; BATCH],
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
            batch: [Lookup::default(); BATCH],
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
        let (mut start, mut picker) = (0, Picker::new(&code[..size]));
        while start < size {
            // With no branch between them, a batch's slots come from memory together.
            let (mut count, mut from, mut touched) = (0, start, 0);
            let slots = &self.slots[..];
            while count < BATCH && from < size {
                let end = starts.next().unwrap_or(size).min(size);
                let (key, distance) = distance_key(&code[from..], end - from);
                let slot = slot_of(slots.len(), key);
                touched |= slots[slot].length;
                self.batch[count] = Lookup {
                    key,
                    distance,
                    slot: slot as u32,
                    end,
                };
                (count, from) = (count + 1, end);
            }
            std::hint::black_box(touched);
            for position in 0..count {
                let lookup = self.batch[position];
                let at = address + start as u64;
                let target =
                    (address + lookup.end as u64).wrapping_add_signed(lookup.distance.into());
                let mut form = &self.slots[lookup.slot as usize];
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
                    (form, addresses) = self.learn(&lookup, &mut picker, start, at, target);
                }
                visit(at, form, addresses);
                start = lookup.end;
            }
        }
    }

    /// Describes the x86 instruction at `start`. `target` is where the bytes that its key leaves out
    /// would lead, if they are a distance.
    #[inline(never)]
    fn learn(
        &mut self,
        lookup: &Lookup,
        picker: &mut Picker<'_>,
        start: usize,
        address: u64,
        target: u64,
    ) -> (&Form<T>, Addresses) {
        let code = &picker.code[start..lookup.end];
        let moved = address_key(code, self.ranges);
        let (key, slot) = match moved {
            Some((key, _)) => (key, slot_of(self.slots.len(), key)),
            None => (lookup.key, lookup.slot as usize),
        };
        if let Some((_, constant)) = moved.filter(|_| self.slots[slot].key == key) {
            return (&self.slots[slot], [NO_ADDRESS, constant]);
        }
        let instruction = &picker.describe(start..lookup.end, address, self.ranges);
        let mut form = Form::new(key, instruction);
        form.is_named = form.is_jump;
        form.is_relative = lookup.distance != 0 && instruction.reference == Some(target);
        // Whether it names an address outright, or is anything else that the key does not decide.
        let is_unique = instruction.constant_reference.is_some() && moved.is_none()
            || form.is_indirect && form.is_relative
            || !form.is_relative && (instruction.reference.is_some() || has_distance(code));
        let place = if is_unique {
            form.key[..15].copy_from_slice(&instruction.encoding);
            &mut self.unique
        } else {
            &mut self.slots[slot]
        };
        *place = form;
        let addresses = [instruction.reference, instruction.constant_reference];
        (
            place,
            addresses.map(|address| address.unwrap_or(NO_ADDRESS)),
        )
    }

    fn visit_words(
        &mut self,
        code: &[u8],
        address: u64,
        mut visit: impl FnMut(u64, &Form<T>, Addresses),
    ) {
        for word in linked_words(code, address) {
            let key = word.form_key();
            let slot = slot_of(self.slots.len(), key);
            let form = &mut self.slots[slot];
            if form.key != key {
                *form = Form::new(key, &word.describe());
            }
            visit(
                word.address(),
                form,
                [word.target().unwrap_or(NO_ADDRESS), NO_ADDRESS],
            );
        }
    }
}

/// `slots` is a power of two.
#[inline]
fn slot_of(slots: usize, key: [u8; 16]) -> usize {
    let key = u128::from_le_bytes(key);
    let mixed =
        (key as u64 ^ ((key >> 64) as u64).rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed >> (64 - MAX_SLOTS.ilog2())) as usize & (slots - 1)
}
