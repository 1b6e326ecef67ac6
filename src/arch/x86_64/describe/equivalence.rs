//! x86-64 instructions that do the same. An assembler may choose among opcodes, widths of
//! immediates and displacements, and prefixes that have no effect.

use std::ops::Range;

use iced_x86::{Code, Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::exact::predicate;
use crate::arch::equivalence::{
    Agreement, Comparer, Operand, Side, SlotTransfer, Step, Successor, Text,
};
use crate::arch::x86_64::iced;
use crate::arch::x86_64::lower::immediate;
use crate::arch::{AddressRanges, InstructionKind};

pub(in crate::arch) struct Instructions<'a> {
    sides: [Cursor<'a>; 2],

    /// Where a constant may be an address.
    fixed_image: Range<u64>,
}

struct Cursor<'a> {
    text: Text<'a>,
    decoder: Decoder<'a>,
    last: Instruction,
}

impl<'a> Cursor<'a> {
    #[inline]
    fn decode(&mut self, text: Text<'a>, address: u64) -> &Instruction {
        if !std::ptr::eq(self.text.bytes, text.bytes) {
            self.decoder = iced(text.bytes, 0);
        } else if (self.last.ip(), self.text.address) == (address, text.address)
            && !self.last.is_invalid()
        {
            return &self.last;
        }
        self.text = text;
        self.decoder.set_ip(address);
        let position = text.bytes.len() - text.from(address).len();
        (self.decoder.set_position(position)).expect("the position is within the bytes");
        self.decoder.decode_out(&mut self.last);
        &self.last
    }
}

impl Instructions<'_> {
    pub fn new(ranges: &AddressRanges) -> Self {
        let cursor = || Cursor {
            text: Text::default(),
            decoder: iced(&[], 0),
            last: Instruction::default(),
        };
        Self {
            sides: [cursor(), cursor()],

            fixed_image: if ranges.is_absolute {
                ranges.image.clone()
            } else {
                0..0
            },
        }
    }
}

impl<'a> Comparer<'a> for Instructions<'a> {
    fn step(&mut self, side: Side, text: Text<'a>, address: u64) -> Step {
        let it = self.sides[side as usize].decode(text, address);
        Step::new(address, it.len() as u8, successor(it))
    }

    fn copy_size(&mut self, [a, b]: &[Text<'a>; 2], original: u64, optimised: u64) -> Option<u8> {
        let [x, y] = [a.from(original), b.from(optimised)].map(|it| it.first_chunk().copied());
        let same_bits = (u128::from_le_bytes(x?) ^ u128::from_le_bytes(y?)).trailing_zeros();
        let it = self.sides[0].decode(*a, original);
        let may_be_address =
            |index| number(it, index).is_some_and(|it| self.fixed_image.contains(&it));
        let is_copy = same_bits as usize >= 8 * it.len()
            && successor(it) == Successor::Next
            && !it.is_ip_rel_memory_operand()
            && it.code() != Code::Mov_r64_imm64
            && (self.fixed_image.is_empty() || !(0..it.op_count()).any(may_be_address));
        is_copy.then_some(it.len() as u8)
    }

    fn compare(&mut self, agreement: &mut Agreement) -> bool {
        let [a, b] = self.sides.each_ref().map(|side| &side.last);
        if !have_same_form(a, b) {
            return false;
        }
        agreement.loses_notrack = is_notrack(a) && !is_notrack(b);
        for index in 0..a.op_count() {
            let (Some(x), Some(y)) = (number(a, index), number(b, index)) else {
                continue;
            };
            if a.op_kind(index) == OpKind::Memory && a.memory_base() == Register::RIP {
                let operand = match a.mnemonic() {
                    Mnemonic::Lea => Operand::Address,
                    _ => Operand::Access(a.memory_size().size() as u32),
                };
                agreement.operands.push((operand, x, y));
            } else if a.code() == Code::Mov_r64_imm64 {
                agreement.operands.push((Operand::WideConstant, x, y));
            } else if x != y || self.fixed_image.contains(&x) {
                agreement.operands.push((Operand::Constant, x, y));
            }
        }
        true
    }

    fn slot_transfer(&self, text: Text<'_>, address: u64) -> Option<SlotTransfer> {
        // mold's stubs put their index into r11, for lazy binding.
        let is_preamble = |it: &Instruction| {
            it.code() == Code::Endbr64
                || it.code() == Code::Mov_r32_imm32 && it.op0_register() == Register::R11D
        };
        let mut first = iced(text.from(address), address).into_iter().take(3);
        let it = first.find(|it| !is_preamble(it))?;
        let is_transfer =
            it.code() == Code::Jmp_rm64 || it.code() == Code::Call_rm64 && it.ip() == address;
        let is_slot = it.memory_base() == Register::RIP && segment(&it) == Register::None;
        (is_transfer && is_slot).then(|| SlotTransfer {
            slot: it.memory_displacement64(),
            step: Step::new(it.ip(), it.len() as u8, successor(&it)),
        })
    }
}

/// The displacement or the immediate of an operand that is no register.
#[inline]
fn number(it: &Instruction, index: u32) -> Option<u64> {
    match it.op_kind(index) {
        OpKind::Register => None,
        OpKind::Memory => Some(it.memory_displacement64()),
        _ => Some(immediate(it, index).unwrap_or(0)),
    }
}

#[inline]
fn successor(it: &Instruction) -> Successor {
    let target = (it.op0_kind() == OpKind::NearBranch64).then(|| it.near_branch64());
    match (it.flow_control(), target) {
        (FlowControl::Next, _) => match it.mnemonic() {
            Mnemonic::Nop => Successor::Nop,
            Mnemonic::Hlt => Successor::Trap,
            _ => Successor::Next,
        },
        _ if it.is_invalid() => Successor::Undecodable,
        (FlowControl::UnconditionalBranch, Some(target)) => Successor::Jump(target),
        (FlowControl::Call, Some(_)) | (FlowControl::IndirectCall, _) => Successor::Call(target),
        (_, Some(target)) => predicate(it, Some(InstructionKind::Branch))
            .map_or(Successor::Undecodable, |predicate| {
                Successor::Branch(predicate, target)
            }),
        (FlowControl::Return | FlowControl::IndirectBranch, _) => Successor::Elsewhere,
        (FlowControl::Exception, _) => Successor::Trap,
        (FlowControl::Call | FlowControl::Interrupt | FlowControl::XbeginXabortXend, _) => {
            Successor::NextOrNothing
        }
        _ => Successor::Undecodable,
    }
}

/// The segment prefix, if it has an effect on addresses.
fn segment(it: &Instruction) -> Register {
    match it.segment_prefix() {
        prefix @ (Register::FS | Register::GS) => prefix,
        _ => Register::None,
    }
}

fn is_notrack(it: &Instruction) -> bool {
    it.segment_prefix() == Register::DS
        && matches!(
            it.flow_control(),
            FlowControl::IndirectBranch | FlowControl::IndirectCall
        )
}

/// The kind of an operand, with an immediate given by the width that it is extended to.
fn widened(kind: OpKind) -> OpKind {
    match kind {
        OpKind::Immediate8to16 => OpKind::Immediate16,
        OpKind::Immediate8to32 => OpKind::Immediate32,
        OpKind::Immediate8to64 | OpKind::Immediate32to64 => OpKind::Immediate64,
        other => other,
    }
}

/// Whether all agrees but for the values of immediates and displacements.
fn have_same_form(a: &Instruction, b: &Instruction) -> bool {
    let whole = |it: &Instruction| {
        let repeats = it
            .is_string_instruction()
            .then(|| (it.has_repe_prefix(), it.has_repne_prefix()));
        (
            (it.mnemonic(), it.op_count(), it.stack_pointer_increment()),
            (it.has_lock_prefix(), repeats, segment(it)),
            (it.op_mask(), it.zeroing_masking(), it.is_broadcast()),
            (it.rounding_control(), it.suppress_all_exceptions()),
        )
    };
    let memory = |it: &Instruction| {
        let scale = (it.memory_index() != Register::None).then(|| it.memory_index_scale());
        (it.memory_base(), it.memory_index(), scale, it.memory_size())
    };
    whole(a) == whole(b)
        && (0..a.op_count()).all(|index| {
            widened(a.op_kind(index)) == widened(b.op_kind(index))
                && match a.op_kind(index) {
                    OpKind::Register => a.op_register(index) == b.op_register(index),
                    OpKind::Immediate8_2nd => a.immediate8_2nd() == b.immediate8_2nd(),
                    _ if immediate(a, index).is_some() => true,
                    _ => memory(a) == memory(b),
                }
        })
}
