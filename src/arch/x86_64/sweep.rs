//! The one full decoding pass over x86-64 code.

use std::hint::select_unpredictable;

use iced_x86::{Code, DecoderError, FlowControl, Instruction, OpKind, Register};

use crate::arch::{AddressRanges, InstructionKind, Sweep};

pub(super) fn sweep(code: &[u8], address: u64, ranges: &AddressRanges, out: &mut Sweep<'_>) {
    let mut decoder = super::iced(code, address);
    let mut instruction = Instruction::default();
    let end = address + code.len() as u64;
    while decoder.can_decode() {
        let at = decoder.ip();
        decoder.decode_out(&mut instruction);
        let size = instruction.len();
        if instruction.flow_control() == FlowControl::Next {
            out.boundary(at);
            if let Some(target) = memory_reference(&instruction, ranges) {
                let is_relative = instruction.memory_base() == Register::RIP;
                note(
                    out,
                    &instruction,
                    if is_relative {
                        InstructionKind::Address
                    } else {
                        InstructionKind::Constant
                    },
                    target,
                    ranges,
                );
            }
            if ranges.is_absolute
                && let Some(target) = moved_constant(&instruction)
                && ranges.image.contains(&target)
            {
                note(out, &instruction, InstructionKind::Constant, target, ranges);
            }
        } else if instruction.is_invalid() {
            if decoder.last_error() == DecoderError::NoMoreBytes {
                return out.data(at..end);
            }
            out.boundary(at);
            out.record(at, 1, InstructionKind::Undecodable, 0);
            decoder.set_ip(at + 1);
            decoder
                .set_position((at + 1 - address) as usize)
                .expect("a decoded byte is in range");
        } else {
            out.boundary(at);
            let rest = &code[decoder.position()..];
            if let Some((flow, target)) = control_flow(&instruction, rest, ranges) {
                out.record(at, size, flow, target);
                if matches!(
                    flow,
                    InstructionKind::JumpIndirect | InstructionKind::CallIndirect
                ) {
                    out.data_references
                        .extend(memory_reference(&instruction, ranges));
                }
            }
        }
    }
}

#[inline]
fn note(
    out: &mut Sweep<'_>,
    instruction: &Instruction,
    flow: InstructionKind,
    target: u64,
    ranges: &AddressRanges,
) {
    if ranges.code.contains(&target) {
        out.record(instruction.ip(), instruction.len(), flow, target);
    }
    out.data_references.push(target);
}

/// The address that a memory operand names outright, or indexes from.
#[inline]
pub(super) fn memory_reference(instruction: &Instruction, ranges: &AddressRanges) -> Option<u64> {
    let target = instruction.memory_displacement64();
    let is_address = instruction.memory_base() == Register::RIP
        || ranges.is_absolute && ranges.image.contains(&target) && has_memory_operand(instruction);
    is_address.then_some(target)
}

#[inline]
pub(super) fn has_memory_operand(instruction: &Instruction) -> bool {
    instruction.memory_displ_size() != 0
        && instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// Compilers make addresses with `mov` and `push`; other immediates are numbers.
#[inline]
fn moved_constant(instruction: &Instruction) -> Option<u64> {
    match instruction.code() {
        Code::Mov_r32_imm32 => Some(instruction.immediate32().into()),
        Code::Mov_rm64_imm32 | Code::Pushq_imm32 => Some(instruction.immediate32to64() as u64),
        Code::Mov_r64_imm64 => Some(instruction.immediate64()),
        _ => None,
    }
}

/// `rest` is the code after the instruction.
#[inline]
pub(super) fn control_flow(
    instruction: &Instruction,
    rest: &[u8],
    ranges: &AddressRanges,
) -> Option<(InstructionKind, u64)> {
    // Chosen without a jump, which would be mispredicted once more after the decoder's own.
    let kind = instruction.flow_control();
    if instruction.op0_kind() == OpKind::NearBranch64 {
        let jump = select_unpredictable(
            kind == FlowControl::UnconditionalBranch,
            InstructionKind::Jump,
            InstructionKind::Branch,
        );
        return Some((
            select_unpredictable(kind == FlowControl::Call, InstructionKind::Call, jump),
            instruction.near_branch64(),
        ));
    }
    let through = |slot_flow, other| {
        let slot = instruction.memory_displacement64();
        let is_slot = instruction.memory_base() == Register::RIP && ranges.got.contains(&slot);
        if is_slot {
            (slot_flow, slot)
        } else {
            (other, 0)
        }
    };
    Some(match kind {
        FlowControl::IndirectCall => {
            through(InstructionKind::CallSlot, InstructionKind::CallIndirect)
        }
        FlowControl::IndirectBranch => {
            through(InstructionKind::JumpSlot, InstructionKind::JumpIndirect)
        }
        FlowControl::Return => (InstructionKind::Return, 0),
        FlowControl::Exception => (InstructionKind::Trap, 0),
        // A lone breakpoint resumes; a run of them is padding.
        FlowControl::Interrupt
            if instruction.code() == Code::Int3 && matches!(rest, [] | [0xcc, ..]) =>
        {
            (InstructionKind::Trap, 0)
        }
        _ => return None,
    })
}
