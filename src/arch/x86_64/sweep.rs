//! The one full pass over x86-64 code.
//!
//! Which instruction comes next cannot be predicted, so one loop marks the boundaries without
//! branching on it. It queues the transfers for a second loop, and the operands for a third.

use std::hint::select_unpredictable;

use iced_x86::{Code, DecoderError, FlowControl, Instruction, OpKind, Register};

use super::outline::{Form, Key, Outline, outlines};
use super::picker::Picker;
use crate::arch::{AddressRanges, InstructionKind, Piece, Record, Sweep};

/// How many instructions the loops take at a time.
const BATCH: usize = 256;

/// Instructions, each as its offset from the first of the batch and its outline.
type Queue = [(u16, Outline); BATCH];

pub(super) fn sweep(pieces: &[Piece<'_>], ranges: &AddressRanges) -> Sweep {
    let mut out = Sweep::for_pieces(pieces);
    let mut queues = [[(0, Outline::default()); BATCH]; 2];
    let mut outlines = &outlines(pieces)[..];
    for piece in pieces {
        let own;
        (own, outlines) = outlines.split_at(piece.size);
        if out.enter(piece) {
            Sweeper::new(piece, ranges).run(own, &mut queues, &mut out);
        }
    }
    out
}

struct Sweeper<'s> {
    piece: &'s Piece<'s>,
    ranges: &'s AddressRanges,
    picker: Picker<'s>,
}

impl<'s> Sweeper<'s> {
    fn new(piece: &'s Piece<'s>, ranges: &'s AddressRanges) -> Self {
        Self {
            piece,
            ranges,
            picker: Picker::new(piece.code()),
        }
    }

    fn run(&mut self, outlines: &[Outline], queues: &mut [Queue; 2], out: &mut Sweep) {
        let mut start = 0;
        for batch in outlines.chunks(BATCH) {
            let (size, [transfers, operands]) = self.mark(start, batch, queues, out);
            let first = out.records.len();
            self.record_transfers(start, transfers, out);
            let in_order = out.records.len();
            for &(at, outline) in operands {
                self.record_operand(start + usize::from(at), outline, out);
            }
            if out.records.len() > in_order {
                out.records[first..].sort_by_key(|record| record.offset);
            }
            start += size;
            if start == self.piece.size {
                break;
            }
        }
    }

    /// Gives the size of the batch, its transfers, and its other instructions that may name an address.
    #[inline(never)]
    fn mark<'q>(
        &self,
        start: usize,
        batch: &[Outline],
        [transfers, operands]: &'q mut [Queue; 2],
        out: &mut Sweep,
    ) -> (usize, [&'q [(u16, Outline)]; 2]) {
        let operand_forms = Form::CallDisplaced..match self.ranges.is_absolute {
            true => Form::Plain,
            false => Form::Displacement,
        };
        let (first_bit, boundaries) =
            (out.bit(self.piece.address) + start, &mut out.boundaries[..]);
        let (mut at, mut queued) = (0, [0, 0]);
        let (mut index, mut word) = (first_bit / 64, boundaries[first_bit / 64]);
        for &outline in batch.iter().take_while(|it| it.length() > 0) {
            // Reading the word back from memory would make each instruction wait for the last.
            let bit = first_bit + at;
            word = select_unpredictable(bit / 64 == index, word, 0) | 1 << (bit % 64);
            index = bit / 64;
            boundaries[index] = word;
            transfers[queued[0] % BATCH] = (at as u16, outline);
            operands[queued[1] % BATCH] = (at as u16, outline);
            queued[0] += usize::from(outline.is_before(Form::Relative));
            queued[1] += usize::from(outline.is_in(&operand_forms));
            at += outline.length();
        }
        (at, [&transfers[..queued[0]], &operands[..queued[1]]])
    }

    /// The four bytes before `end`. If there are fewer, only the last one counts.
    #[inline]
    fn last_word(&self, end: usize) -> i32 {
        self.piece.rest[..end].last_chunk().map_or_else(
            || i32::from(self.piece.rest[end - 1]) << 24,
            |it| i32::from_le_bytes(*it),
        )
    }

    #[inline]
    fn record_transfers(&self, start: usize, queue: &[(u16, Outline)], out: &mut Sweep) {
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
        let first_offset = self.piece.offset + start;
        out.records.extend(queue.iter().map(|&(at, outline)| {
            let (form, end) = (outline.form(), start + usize::from(at) + outline.length());
            let (word, is_short) = (
                self.last_word(end),
                matches!(form, Form::ShortJump | Form::ShortBranch),
            );
            let distance = select_unpredictable(is_short, word >> 24, word);
            let target = (self.piece.address + end as u64).wrapping_add_signed(distance.into());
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
    fn record_operand(&mut self, at: usize, outline: Outline, out: &mut Sweep) {
        let (form, size, ranges) = (outline.form(), outline.length(), self.ranges);
        let (site, word) = (self.piece.address + at as u64, self.last_word(at + size));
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
                    && !is_address(
                        self.last_word(
                            (at + Key::of(&self.piece.rest[at..]).displacement_offset() + 4)
                                .min(at + size),
                        ),
                    ) => {}
            _ => _ = self.record_exactly(at, out),
        }
    }

    /// Gives the instruction's length.
    #[inline(never)]
    fn record_exactly(&mut self, at: usize, out: &mut Sweep) -> usize {
        let (site, ranges) = (self.piece.address + at as u64, self.ranges);
        let it = match self.picker.valid(at, site) {
            Ok(it) => it,
            Err(DecoderError::NoMoreBytes) => {
                out.data(site..self.piece.address + self.piece.size as u64);
                return self.piece.size - at;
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
        } else if let Some((kind, target)) =
            control_flow(&it, &self.piece.code()[at + size..], ranges)
        {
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
    out: &mut Sweep,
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

    fn swept(mut sweep: Sweep) -> Swept {
        let records = sweep.records.iter();
        let records = records.map(|it| (it.offset, it.size, it.kind, it.target));
        sweep.data_references.sort_unstable();
        (sweep.boundaries, records.collect(), sweep.data_references)
    }

    fn exactly(pieces: &[Piece<'_>], ranges: &AddressRanges) -> Sweep {
        let mut out = Sweep::for_pieces(pieces);
        for piece in pieces {
            out.enter(piece);
            let (mut sweeper, mut at) = (Sweeper::new(piece, ranges), 0);
            while at < piece.size {
                out.boundary(piece.address + at as u64);
                at += sweeper.record_exactly(at, &mut out);
            }
        }
        out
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
                // The second ends where more bytes follow.
                let whole = Piece::whole(&code, BASE);
                let size = 1 + noise[14] as usize % code.len();
                let pieces = [whole, Piece { size, ..whole }, whole];
                assert_eq!(
                    swept(sweep(&pieces, &ranges)),
                    swept(exactly(&pieces, &ranges)),
                    "{code:02x?}"
                );
            }
        }
    }
}
