//! Where the addresses are in x86-64 instructions.

use std::ops::Range;

use iced_x86::{ConditionCode, Instruction, Mnemonic, Register};

use crate::arch::instruction::ExactDecoder;
use crate::arch::public::{self, Encoding, Field, Reference, ReferenceKind};
use crate::arch::x86_64::iced;
use crate::arch::x86_64::lower::immediate;
use crate::arch::x86_64::sweep::{control_flow, memory_reference};
use crate::arch::{AddressRanges, Decoded, InstructionKind, Predicate, Relation};
use crate::support::sorted::distinct;

pub(in crate::arch) struct Exact;

impl ExactDecoder for Exact {
    fn decode<'a>(
        &self,
        code: &'a [u8],
        address: u64,
        ranges: &AddressRanges,
        out: &mut Decoded<'a>,
    ) {
        let (mut decoder, mut decoded) = (iced(code, address), Instruction::default());
        while decoder.can_decode() {
            let start = decoder.position();
            decoder.decode_out(&mut decoded);
            let (bytes, rest) = code[start..].split_at(decoded.len());
            let mut it = public::Instruction::new(decoded.ip(), bytes, None);
            if decoded.is_invalid() {
                it.kind = Some(InstructionKind::Undecodable);
            } else {
                let flow = control_flow(&decoded, rest, ranges);
                it.kind = flow.map(|(kind, _)| kind);
                it.is_nop = decoded.mnemonic() == Mnemonic::Nop;
                it.predicate = predicate(&decoded, it.kind);
                if !it.is_nop {
                    references(&decoder, &decoded, flow, ranges, |it| {
                        out.references.push(it)
                    });
                }
            }
            out.instructions.push(it);
        }
    }

    /// The code adds the GOT's distance to a label of its own, then each symbol's offset to that.
    fn wide_references(
        &self,
        decoded: &Decoded<'_>,
        ranges: &AddressRanges,
        got: &dyn Fn() -> Option<u64>,
        out: &mut Vec<Reference>,
    ) {
        let instructions = &decoded.instructions;
        let is_own = |it: &u64| {
            instructions
                .binary_search_by_key(it, |it| it.address)
                .is_ok()
        };
        let addresses = (decoded.references.iter()).filter(|it| it.kind == ReferenceKind::Address);
        let targets = addresses.map(|it| it.target);
        let labels = distinct(targets.filter(|it| ranges.code.contains(it) && is_own(it)));
        let Some(got) = labels.first().and_then(|_| got()) else {
            return;
        };
        let wide =
            (instructions.iter()).filter_map(|it| Some((it.address + 2, wide_constant(it.bytes)?)));
        let base_of = |value| {
            let own = got.wrapping_sub(value);
            labels.binary_search(&own).map_or(got, |_| own)
        };
        if wide.clone().all(|(_, value)| base_of(value) == got) {
            return;
        }
        let (kind, field) = (ReferenceKind::Address, Field::integer(8, true));
        for (from, value) in wide {
            let base = base_of(value);
            let (target, encoding) = (
                base.wrapping_add(value),
                Encoding::Distance { base, scale: 1 },
            );
            if ranges.image.contains(&target) {
                out.push(Reference::new(from, target, kind, encoding, field));
            }
        }
    }

    fn may_be_wide(&self, code: &[u8], names_own_label: bool, ranges: &AddressRanges) -> bool {
        let distances = 1..ranges.image.end - ranges.image.start;
        let is_distance = |value: u64| distances.contains(&(value as i64).unsigned_abs());
        names_own_label && code.windows(10).filter_map(wide_constant).any(is_distance)
    }

    fn may_name(
        &self,
        code: &[u8],
        address: u64,
        ranges: &AddressRanges,
        range: &Range<u64>,
    ) -> bool {
        // Short branches have no 32-bit field.
        let is_near = address.saturating_sub(128) < range.end
            && range.start < address + code.len() as u64 + 128;
        // Up to four bytes of an immediate follow a displacement.
        let span = (range.end - range.start).min(u32::MAX.into()) as u32;
        let first = range.start.wrapping_sub(address + 8) as u32;
        let hits = |(offset, bytes): (usize, &[u8])| {
            let value = u32::from_le_bytes(bytes.try_into().expect("four bytes"));
            let is_relative =
                value.wrapping_add(offset as u32).wrapping_sub(first) < span.saturating_add(4);
            let is_absolute = ranges.is_absolute & (value.wrapping_sub(range.start as u32) < span);
            is_relative | is_absolute
        };
        let windows = code.windows(4).enumerate();
        is_near || windows.fold(false, |any, it| any | hits(it))
    }
}

/// The immediate, if these are the bytes of a `movabs`.
fn wide_constant(bytes: &[u8]) -> Option<u64> {
    match bytes {
        [0x48 | 0x49, 0xb8..=0xbf, value @ ..] => Some(u64::from_le_bytes(value.try_into().ok()?)),
        _ => None,
    }
}

pub(super) fn predicate(decoded: &Instruction, kind: Option<InstructionKind>) -> Option<Predicate> {
    use ConditionCode as Code;
    if kind != Some(InstructionKind::Branch) {
        return None;
    }
    let is_plain = decoded.is_jcc_short_or_near();
    let (relation, is_negated) = match decoded.condition_code() {
        _ if !is_plain => (Relation::Other, false),
        code @ (Code::e | Code::ne) => (Relation::Equal, code == Code::ne),
        code @ (Code::b | Code::ae) => (Relation::Below, code == Code::ae),
        code @ (Code::be | Code::a) => (Relation::BelowOrEqual, code == Code::a),
        code @ (Code::l | Code::ge) => (Relation::Less, code == Code::ge),
        code @ (Code::le | Code::g) => (Relation::LessOrEqual, code == Code::g),
        code @ (Code::s | Code::ns) => (Relation::Negative, code == Code::ns),
        code @ (Code::o | Code::no) => (Relation::Overflow, code == Code::no),
        code @ (Code::p | Code::np) => (Relation::Parity, code == Code::np),
        Code::None => (Relation::Other, false),
    };
    Some(Predicate {
        relation,
        is_negated,
        operands: if is_plain { 0 } else { decoded.code() as u32 },
    })
}

/// Gives `found` each field that names an address, in the order of the bytes.
#[inline]
pub(super) fn references(
    decoder: &iced_x86::Decoder<'_>,
    decoded: &Instruction,
    flow: Option<(InstructionKind, u64)>,
    ranges: &AddressRanges,
    mut found: impl FnMut(Reference),
) {
    let offsets = || decoder.get_constant_offsets(decoded);
    let mut add = |(offset, size): (usize, usize), target: u64, kind, is_relative| {
        let (from, bias) = (decoded.ip() + offset as u64, (decoded.len() - offset) as u8);
        let (encoding, is_signed) = match is_relative {
            true => (Encoding::PcRelative { bias }, true),
            false => (Encoding::Absolute, target < 1 << 31),
        };
        let field = Field::integer(size as u8, is_signed);
        found(Reference::new(from, target, kind, encoding, field).certain_if(is_relative));
    };
    let immediate_field = || {
        let offsets = offsets();
        (offsets.immediate_offset(), offsets.immediate_size())
    };
    let kind = match flow.map(|(kind, _)| kind) {
        Some(InstructionKind::Call | InstructionKind::CallSlot) => ReferenceKind::Call,
        Some(InstructionKind::Jump | InstructionKind::JumpSlot) => ReferenceKind::Jump,
        Some(InstructionKind::Branch) => ReferenceKind::Branch,
        _ if decoded.mnemonic() != Mnemonic::Lea => ReferenceKind::Access,
        _ if decoded.memory_base() == Register::RIP => ReferenceKind::Address,
        _ => ReferenceKind::Arithmetic,
    };
    if let Some((InstructionKind::Call | InstructionKind::Jump | InstructionKind::Branch, target)) =
        flow
    {
        return add(immediate_field(), target, kind, true);
    }
    if let Some(target) = memory_reference(decoded, ranges) {
        let offsets = offsets();
        let field = (offsets.displacement_offset(), offsets.displacement_size());
        add(field, target, kind, decoded.memory_base() == Register::RIP);
    }
    if ranges.is_absolute
        && let Some(value) = last_immediate(decoded)
        && ranges.image.contains(&value)
    {
        let kind = match decoded.mnemonic() {
            Mnemonic::Mov | Mnemonic::Push | Mnemonic::Cmp => ReferenceKind::Address,
            _ => ReferenceKind::Arithmetic,
        };
        add(immediate_field(), value, kind, false);
    }
}

#[inline]
pub(super) fn last_immediate(decoded: &Instruction) -> Option<u64> {
    immediate(decoded, decoded.op_count().checked_sub(1)?)
}
