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
    /// Whether the optimised instruction is the original's bytes, and so was not decoded.
    is_copy: bool,
    original_successor: Successor,
    /// Where a constant may be an address.
    fixed_image: Range<u64>,
}

struct Cursor<'a> {
    text: Text<'a>,
    decoder: Decoder<'a>,
    last: Instruction,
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
            is_copy: false,
            original_successor: Successor::Undecodable,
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
        let Cursor {
            last: original,
            text: original_text,
            ..
        } = &self.sides[0];
        self.is_copy = side == Side::Optimised
            && self.original_successor == Successor::Next
            && !original.is_ip_rel_memory_operand()
            && is_copy(
                original_text.from(original.ip()),
                text.from(address),
                original.len(),
            );
        if self.is_copy {
            let (size, successor) = (original.len() as u8, Successor::Next);
            return Step {
                address,
                size,
                successor,
            };
        }
        let cursor = &mut self.sides[side as usize];
        if !std::ptr::eq(cursor.text.bytes, text.bytes) {
            cursor.decoder = iced(text.bytes, 0);
        }
        cursor.text = text;
        cursor.decoder.set_ip(address);
        let position = text.bytes.len() - text.from(address).len();
        (cursor.decoder.set_position(position)).expect("the position is within the bytes");
        cursor.decoder.decode_out(&mut cursor.last);
        let (size, successor) = (cursor.last.len() as u8, successor(&cursor.last));
        if side == Side::Original {
            self.original_successor = successor;
        }
        Step {
            address,
            size,
            successor,
        }
    }

    fn compare(&mut self, agreement: &mut Agreement) -> bool {
        let a = &self.sides[0].last;
        let is_wide = a.code() == Code::Mov_r64_imm64;
        if self.is_copy && self.fixed_image.is_empty() && !is_wide {
            return true;
        }
        let b = if self.is_copy { a } else { &self.sides[1].last };
        if !self.is_copy && !have_same_form(a, b) {
            return false;
        }
        agreement.loses_notrack = !self.is_copy && is_notrack(a) && !is_notrack(b);
        for index in 0..a.op_count() {
            let (x, y) = match a.op_kind(index) {
                OpKind::Register => continue,
                OpKind::Memory => (a.memory_displacement64(), b.memory_displacement64()),
                _ => (
                    immediate(a, index).unwrap_or(0),
                    immediate(b, index).unwrap_or(0),
                ),
            };
            if a.op_kind(index) == OpKind::Memory && a.memory_base() == Register::RIP {
                let operand = match a.mnemonic() {
                    Mnemonic::Lea => Operand::Address,
                    _ => Operand::Access(a.memory_size().size() as u32),
                };
                agreement.operands.push((operand, x, y));
            } else if is_wide {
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
            step: Step {
                address: it.ip(),
                size: it.len() as u8,
                successor: successor(&it),
            },
        })
    }
}

#[inline]
fn is_copy(a: &[u8], b: &[u8], size: usize) -> bool {
    match (a.first_chunk(), b.first_chunk()) {
        (Some(&a), Some(&b)) => {
            (u128::from_le_bytes(a) ^ u128::from_le_bytes(b)).trailing_zeros() as usize >= 8 * size
        }
        _ => false,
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
