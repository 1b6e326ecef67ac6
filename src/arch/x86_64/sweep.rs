//! The one full pass over x86-64 code.
//!
//! Which instruction comes next cannot be predicted, so one loop finds the boundaries without
//! branching on it. It queues the transfers for a second loop, and the operands for a third.

use std::hint::select_unpredictable;

use iced_x86::{Code, DecoderError, FlowControl, Instruction, OpKind, Register};

use super::outline::{Form, Key, Outline};
use crate::arch::{AddressRanges, InstructionKind, Record, Sweep};
use crate::support::bits;

const QUEUE_LENGTH: usize = 128;

/// Instructions, each as its offset and its outline.
struct Queues {
    transfers: [(u16, Outline); QUEUE_LENGTH],
    operands: [(u16, Outline); QUEUE_LENGTH],
}

pub(super) fn sweep(code: &[u8], address: u64, ranges: &AddressRanges, out: &mut Sweep<'_>) {
    let mut sweeper = Sweeper {
        code,
        address,
        ranges,
        decoder: None,
    };
    let empty = [(0, Outline::new(0, Form::Call)); QUEUE_LENGTH];
    let mut queues = Queues {
        transfers: empty,
        operands: empty,
    };
    let mut start = 0;
    while start < code.len() {
        let (end, transfers, operands) = sweeper.find_boundaries(start, &mut queues, out);
        let first = out.records.len();
        sweeper.record_transfers(start, &queues.transfers[..transfers], out);
        let in_order = out.records.len();
        for &(at, outline) in &queues.operands[..operands] {
            sweeper.record_operand(start + usize::from(at), outline, out);
        }
        if out.records.len() > in_order {
            out.records[first..].sort_by_key(|record| record.offset);
        }
        start = end;
    }
}

struct Sweeper<'s> {
    code: &'s [u8],
    address: u64,
    ranges: &'s AddressRanges,
    /// Most functions need none.
    decoder: Option<iced_x86::Decoder<'s>>,
}

impl Sweeper<'_> {
    /// Goes on from `start` until a queue is full. Gives where it stopped, and each queue's length.
    #[inline(never)]
    fn find_boundaries(
        &mut self,
        start: usize,
        queues: &mut Queues,
        out: &mut Sweep<'_>,
    ) -> (usize, usize, usize) {
        let code = &self.code[start..];
        let first_ignored = match self.ranges.is_absolute {
            true => Form::Plain,
            false => Form::Displacement,
        };
        let (first_bit, boundaries) = (
            (self.address - out.base) as usize + start,
            &mut *out.boundaries,
        );
        let (mut at, mut transfers, mut operands) = (0, 0, 0);
        while at < code.len().min(u16::MAX.into()) && transfers | operands < QUEUE_LENGTH {
            let known = code[at..].first_chunk().and_then(|bytes| {
                let (rest, skipped) = Key::look_up_common(u64::from_le_bytes(*bytes))?;
                Some((rest.lengthened(skipped), at + skipped + rest.length()))
            });
            let (outline, next) = known
                .filter(|&(_, next)| next <= code.len())
                .unwrap_or_else(|| {
                    let outline = self.outline(start + at);
                    (outline, at + outline.length())
                });
            bits::set(boundaries, first_bit + at);
            queues.transfers[transfers % QUEUE_LENGTH] = (at as u16, outline);
            queues.operands[operands % QUEUE_LENGTH] = (at as u16, outline);
            transfers += usize::from(outline.is_before(Form::Relative));
            operands += usize::from(
                outline.is_before(first_ignored) & !outline.is_before(Form::CallDisplaced),
            );
            at = next;
        }
        (start + at, transfers, operands)
    }

    #[inline(always)]
    fn key(&self, at: usize) -> Key {
        Key::of(
            match (self.code[at..].first_chunk(), self.code.last_chunk()) {
                (Some(bytes), _) => u64::from_le_bytes(*bytes),
                (None, Some(last)) => u64::from_le_bytes(*last) >> (8 * (at + 8 - self.code.len())),
                (None, None) => self.code[at..]
                    .iter()
                    .rev()
                    .fold(0, |bytes, &byte| bytes << 8 | u64::from(byte)),
            },
        )
    }

    /// The instruction, with whether it has an immediate; or why there is none.
    fn decode(&mut self, at: usize) -> Result<(Instruction, bool), DecoderError> {
        let decoder = self
            .decoder
            .get_or_insert_with(|| super::iced(self.code, self.address));
        decoder.set_ip(self.address + at as u64);
        decoder
            .set_position(at)
            .expect("the sweep stays in its code");
        let it = decoder.decode();
        match decoder.last_error() {
            DecoderError::None => Ok((
                it,
                it.op_kinds()
                    .any(|kind| (OpKind::Immediate8..=OpKind::Immediate32to64).contains(&kind)),
            )),
            error => Err(error),
        }
    }

    #[cold]
    fn outline(&mut self, at: usize) -> Outline {
        let (key, room) = (self.key(at), self.code.len() - at);
        key.known()
            .map(|rest| rest.lengthened(key.skipped))
            .filter(|it| it.length() <= room)
            .unwrap_or_else(|| match self.decode(at) {
                Ok((it, has_immediate)) => key.learn(&it, has_immediate),
                Err(DecoderError::NoMoreBytes) => Outline::new(room, Form::Other),
                Err(_) => Outline::new(1, Form::Other),
            })
    }

    /// The four bytes before `end`. If there are fewer, only the last one counts.
    #[inline]
    fn last_word(&self, end: usize) -> i32 {
        self.code[..end].last_chunk().map_or_else(
            || i32::from(self.code[end - 1]) << 24,
            |it| i32::from_le_bytes(*it),
        )
    }

    #[inline]
    fn record_transfers(&self, start: usize, queue: &[(u16, Outline)], out: &mut Sweep<'_>) {
        use InstructionKind::*;
        /// By `Form`.
        static KINDS: [InstructionKind; 9] = [
            Call,
            Jump,
            Jump,
            Branch,
            Branch,
            Return,
            Trap,
            CallIndirect,
            CallIndirect,
        ];
        let first_offset = (self.address - out.base) as usize + start;
        out.records.extend(queue.iter().map(|&(at, outline)| {
            let (form, end) = (outline.form(), start + usize::from(at) + outline.length());
            let (word, is_short) = (
                self.last_word(end),
                matches!(form, Form::ShortJump | Form::ShortBranch),
            );
            let distance = select_unpredictable(is_short, word >> 24, word);
            let target = (self.address + end as u64).wrapping_add_signed(distance.into());
            let is_slot = (form == Form::CallRelative) & self.ranges.got.contains(&target);
            Record {
                target: select_unpredictable(is_slot | outline.is_before(Form::Return), target, 0),
                offset: (first_offset + usize::from(at)) as u32,
                size: outline.length() as u8,
                kind: select_unpredictable(is_slot, CallSlot, KINDS[(form as usize).min(8)]),
                is_plain_call: false,
            }
        }));
    }

    #[inline]
    fn record_operand(&mut self, at: usize, outline: Outline, out: &mut Sweep<'_>) {
        let (form, size, ranges) = (outline.form(), outline.length(), self.ranges);
        let (site, word) = (self.address + at as u64, self.last_word(at + size));
        let relative = (site + size as u64).wrapping_add_signed(word.into());
        let is_address = |word: i32| ranges.is_absolute && ranges.image.contains(&(word as u64));
        match form {
            Form::Relative => note(out, site, size, InstructionKind::Address, relative, ranges),
            Form::CallRelative if ranges.got.contains(&relative) => {}
            Form::CallRelative => out.data_references.push(relative),
            Form::CallDisplaced => {
                (out.data_references).extend(is_address(word).then_some(word as u64))
            }
            Form::Immediate => {
                let target = u64::from(word as u32);
                if ranges.image.contains(&target) {
                    note(out, site, size, InstructionKind::Constant, target, ranges);
                }
            }
            Form::Displacement
                if !is_address(word)
                    && !is_address(self.last_word(
                        (at + self.key(at).displacement_offset() + 4).min(at + size),
                    )) => {}
            _ => _ = self.record_exactly(at, out),
        }
    }

    /// Gives the instruction's length.
    #[inline(never)]
    fn record_exactly(&mut self, at: usize, out: &mut Sweep<'_>) -> usize {
        let (site, ranges) = (self.address + at as u64, self.ranges);
        let it = match self.decode(at) {
            Ok((it, _)) => it,
            Err(DecoderError::NoMoreBytes) => {
                out.data(site..self.address + self.code.len() as u64);
                return self.code.len() - at;
            }
            Err(_) => {
                out.record(site, 1, InstructionKind::Undecodable, 0);
                return 1;
            }
        };
        let size = it.len();
        if it.flow_control() == FlowControl::Next {
            if let Some(target) = memory_reference(&it, ranges) {
                let is_relative = it.memory_base() == Register::RIP;
                let kind = if is_relative {
                    InstructionKind::Address
                } else {
                    InstructionKind::Constant
                };
                note(out, site, size, kind, target, ranges);
            }
            if let Some(target) =
                moved_constant(&it).filter(|it| ranges.is_absolute && ranges.image.contains(it))
            {
                note(out, site, size, InstructionKind::Constant, target, ranges);
            }
        } else if let Some((kind, target)) = control_flow(&it, &self.code[at + size..], ranges) {
            out.record(site, size, kind, target);
            if matches!(
                kind,
                InstructionKind::JumpIndirect | InstructionKind::CallIndirect
            ) {
                out.data_references.extend(memory_reference(&it, ranges));
            }
        }
        size
    }
}

#[inline]
fn note(
    out: &mut Sweep<'_>,
    site: u64,
    size: usize,
    kind: InstructionKind,
    target: u64,
    ranges: &AddressRanges,
) {
    if ranges.code.contains(&target) {
        out.record(site, size, kind, target);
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

#[cfg(test)]
mod tests {
    use super::*;

    type Swept = (Vec<u64>, Vec<(u32, u8, InstructionKind, u64)>, Vec<u64>);

    fn swept(code: &[u8], sweep: impl FnOnce(&mut Sweep<'_>)) -> Swept {
        let (mut boundaries, mut records, mut data) =
            (vec![0; bits::words_for(code.len())], Vec::new(), Vec::new());
        sweep(&mut Sweep {
            base: BASE,
            boundaries: &mut boundaries,
            records: &mut records,
            data_references: &mut data,
        });
        let records = records
            .iter()
            .map(|it| (it.offset, it.size, it.kind, it.target));
        data.sort_unstable();
        (boundaries, records.collect(), data)
    }

    const BASE: u64 = 0x2000_0000;

    /// Every opcode with a sample of the bytes after it, behind each kind of prefix. Each key is met again
    /// with other bytes around it, when the table answers for it.
    #[test]
    fn outlines_give_what_iced_gives() {
        let prefixes: [&[u8]; 7] = [
            &[],
            &[0x66],
            &[0x66, 0x2e],
            &[0x64],
            &[0xf0],
            &[0xf2],
            &[0xf3],
        ];
        for (round, prefix, escape) in (0..5u64).flat_map(|round| {
            prefixes
                .into_iter()
                .flat_map(move |it| [(round, it, &[][..]), (round, it, &[0x0f][..])])
        }) {
            let ranges = AddressRanges {
                image: 0x1000..0x6000_0000,
                code: 0x1000..0x4000_0000,
                got: Default::default(),
                is_absolute: round != 3,
            };
            let rex: &[u8] = [&[][..], &[0x48], &[0x47], &[0x4f], &[]][round as usize];
            for key in (0..=u16::MAX).step_by(if prefix.is_empty() { 5 } else { 37 }) {
                let noise =
                    xxhash_rust::xxh3::xxh3_128_with_seed(&key.to_le_bytes(), round).to_le_bytes();
                let code = [
                    prefix,
                    rex,
                    escape,
                    &key.to_le_bytes(),
                    &noise[..noise[15] as usize % 16],
                ]
                .concat();
                let exactly = |out: &mut Sweep<'_>| {
                    let (mut sweeper, mut at) = (
                        Sweeper {
                            code: &code,
                            address: BASE,
                            ranges: &ranges,
                            decoder: None,
                        },
                        0,
                    );
                    while at < code.len() {
                        out.boundary(BASE + at as u64);
                        at += sweeper.record_exactly(at, out);
                    }
                };
                assert_eq!(
                    swept(&code, |out| sweep(&code, BASE, &ranges, out)),
                    swept(&code, exactly),
                    "{code:02x?}"
                );
            }
        }
    }
}
