//! x86-64 instructions with their addresses taken out.

pub(in crate::arch) mod equivalence;
pub(in crate::arch) mod exact;
mod mnemonics;

use std::ops::Range;

use iced_x86::Register;

use crate::arch::public::ReferenceKind;
use crate::arch::x86_64::sweep::{control_flow, has_memory_operand};
use crate::arch::x86_64::{iced, picker::Picker};
use crate::arch::{AddressRanges, Class, Instruction, InstructionKind};

pub(super) fn describe(
    code: &[u8],
    address: u64,
    ranges: &AddressRanges,
    out: &mut Vec<Instruction>,
) {
    let mut decoder = iced(code, address);
    while decoder.can_decode() {
        let rest = &code[decoder.position()..];
        let decoded = decoder.decode();
        out.push(described(&decoder, &decoded, rest, ranges));
    }
}

impl Picker<'_> {
    /// The first instruction in these bytes, as if no others followed.
    #[inline]
    pub fn describe(
        &mut self,
        bytes: Range<usize>,
        address: u64,
        ranges: &AddressRanges,
    ) -> Instruction {
        let (code, mut alone) = (&self.code[bytes.clone()], None);
        let (mut decoded, mut decoder) = self.decode(bytes.start, address);
        if decoded.is_invalid() || decoded.len() > code.len() {
            (decoded, decoder) = alone.insert(Picker::new(code)).decode(0, address);
        }
        described(decoder, &decoded, code, ranges)
    }
}

/// `code` starts with the instruction, which is the last that `decoder` gave.
#[inline(always)]
fn described(
    decoder: &iced_x86::Decoder<'_>,
    decoded: &iced_x86::Instruction,
    code: &[u8],
    ranges: &AddressRanges,
) -> Instruction {
    let (bytes, rest) = code.split_at(decoded.len());
    let (name, class) = &mnemonics::NAMES[decoded.mnemonic() as usize];
    let mut it = Instruction::new(decoded.ip(), bytes, name, *class);
    if decoded.is_invalid() {
        it.kind = Some(InstructionKind::Undecodable);
        return it;
    }
    let flow = control_flow(decoded, rest, ranges);
    it.kind = flow.map(|(flow, _)| flow);
    it.predicate = exact::predicate(decoded, it.kind);
    exact::references(decoder, decoded, flow, ranges, |found| {
        (found.field).blank(&mut it.encoding[(found.from - it.address) as usize..]);
        let is_immediate = !found.kind.is_transfer()
            && found.kind != ReferenceKind::Access
            && *class != Class::LoadAddress;
        match is_immediate {
            true => it.constant_reference = Some(found.target),
            false => it.reference = Some(found.target),
        }
    });
    if it.reference.is_none()
        && has_memory_operand(decoded)
        && decoded.memory_base() != Register::RSP
        && !it.is_nop
    {
        let offset = decoded.memory_displacement64() as i64;
        it.field_offset = (decoded.memory_base() != Register::RBP || offset >= 0).then_some(offset);
    }
    if it.constant_reference.is_none() {
        it.immediate = exact::last_immediate(decoded).map(|value| value as i64);
    }
    it
}
