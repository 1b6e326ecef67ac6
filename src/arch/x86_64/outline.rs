//! The little that the scan needs of an instruction: its length, and what it may refer to.
//!
//! For nearly all instructions, the opcode and the byte after it decide both. So iced decodes the
//! first instruction with each such key, and a table answers for the rest, several times faster.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use iced_x86::{Code, DecoderError, FlowControl, Instruction, OpKind, Register};

use super::picker::Picker;
use crate::arch::Piece;

/// What an instruction may refer to. Those from `Displacement` on name an address only in a file
/// of fixed address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Call,
    Jump,
    ShortJump,
    Branch,
    ShortBranch,
    Return,
    Trap,
    /// A call through a register, or through memory with a short displacement.
    CallIndirect,
    /// A call through memory at a 32-bit displacement from a register.
    CallDisplaced,
    /// A call through memory at a distance from the next instruction.
    CallRelative,
    /// Its last four bytes are the distance of its memory operand.
    Relative,
    /// Only iced can say.
    Other,
    /// It has a 32-bit displacement, or a sign-extended immediate that it moves.
    Displacement,
    /// It moves its last four bytes into a register.
    Immediate,
    /// It moves its last eight bytes into a register.
    WideImmediate,
    Plain,
}

const FORMS: [Form; 16] = {
    use Form::*;
    [
        Call,
        Jump,
        ShortJump,
        Branch,
        ShortBranch,
        Return,
        Trap,
        CallIndirect,
        CallDisplaced,
        CallRelative,
        Relative,
        Other,
        Displacement,
        Immediate,
        WideImmediate,
        Plain,
    ]
};

/// A length in the low four bits, and a `Form` in the high ones.
#[derive(Clone, Copy, Default)]
pub(super) struct Outline(u8);

impl Outline {
    fn new(length: usize, form: Form) -> Self {
        Self(length as u8 | (form as u8) << 4)
    }

    #[inline]
    pub fn length(self) -> usize {
        usize::from(self.0 & 15)
    }

    #[inline]
    pub fn form(self) -> Form {
        FORMS[usize::from(self.0 >> 4)]
    }

    #[inline]
    fn lengthened(self, by: usize) -> Self {
        Self(self.0 + by as u8)
    }

    #[inline]
    pub fn is_in(self, forms: &Range<Form>) -> bool {
        let [start, end] = [forms.start, forms.end].map(|form| (form as u8) << 4);
        self.0.wrapping_sub(start) < end - start
    }

    /// Whether its form comes before `form`.
    #[inline]
    pub fn is_before(self, form: Form) -> bool {
        self.0 < (form as u8) << 4
    }
}

/// The outlines of each piece's instructions, in order. A piece has room for one per byte.
///
/// Where an instruction starts depends on the one before, which leaves the processor mostly
/// waiting. So two pieces are walked at once.
#[inline(never)]
pub(super) fn outlines(pieces: &[Piece<'_>]) -> Vec<Outline> {
    let mut outlines = vec![Outline::default(); pieces.iter().map(|it| it.size).sum()];
    let (mut walks, mut pickers) = <([Walk<'_>; 2], [Picker<'_>; 2])>::default();
    let mut slot = 0;
    for piece in pieces {
        let (rest, left) = (piece.rest, piece.size);
        let free = usize::from(walks[0].left > 0);
        (walks[free], pickers[free]) = (Walk { rest, left, slot }, Picker::new(piece.code()));
        slot += piece.size;
        let [mut a, mut b] = walks;
        while a.left > 0 && b.left > 0 {
            a.step(&mut outlines, &mut pickers[0]);
            b.step(&mut outlines, &mut pickers[1]);
        }
        walks = [a, b];
    }
    for (mut walk, picker) in walks.into_iter().zip(&mut pickers) {
        while walk.left > 0 {
            walk.step(&mut outlines, picker);
        }
    }
    outlines
}

#[derive(Clone, Copy, Default)]
struct Walk<'c> {
    rest: &'c [u8],
    /// How much of `rest` belongs to the piece.
    left: usize,
    slot: usize,
}

impl Walk<'_> {
    #[inline(always)]
    fn step(&mut self, outlines: &mut [Outline], picker: &mut Picker<'_>) {
        let known = self.rest.first_chunk().and_then(|bytes| {
            let (rest, skipped) = Key::look_up_common(u64::from_le_bytes(*bytes))?;
            Some((rest.lengthened(skipped), skipped + rest.length()))
        });
        let (outline, length) = known.filter(|it| it.1 <= self.left).unwrap_or_else(|| {
            let outline = uncommon(self.rest, self.left, picker);
            (outline, outline.length())
        });
        outlines[self.slot] = outline;
        (self.rest, self.left, self.slot) =
            (&self.rest[length..], self.left - length, self.slot + 1);
    }
}

/// The outline of the first instruction, which must lie in the first `room` bytes of `code`.
/// Those are the last of the picker's.
#[cold]
fn uncommon(code: &[u8], room: usize, picker: &mut Picker<'_>) -> Outline {
    let key = Key::of(code);
    let known = key.known().map(|rest| rest.lengthened(key.skipped));
    known.filter(|it| it.length() <= room).unwrap_or_else(|| {
        match picker.valid(picker.code.len() - room, 0) {
            Ok(it) => key.learn(&it),
            Err(DecoderError::NoMoreBytes) => Outline::new(room, Form::Other),
            Err(_) => Outline::new(1, Form::Other),
        }
    })
}

/// By the bytes before the opcode, and then by the opcode and the byte after it. The length leaves
/// out the former. Zero until the key is met, so most pages are never touched.
static KNOWN: [AtomicU8; 64 << 16] = [const { AtomicU8::new(0) }; 64 << 16];

/// The bits of a key's index above those two bytes. Three more stand for a prefix.
const ESCAPED: usize = 1 << 16;
const WIDE: usize = 1 << 17;
const LACKS_BASE: usize = 1 << 18;
const PREFIX: usize = 1 << 19;

/// Where the outline of some instructions is kept.
#[derive(Clone, Copy)]
pub(super) struct Key {
    index: usize,
    /// The number of bytes before the opcode.
    skipped: usize,
    /// The bytes from the opcode on.
    rest: u64,
}

impl Key {
    /// The outline from the opcode on, and the opcode's offset, for the common instructions: those
    /// with no prefix but REX. `bytes` are the first eight.
    #[inline]
    fn look_up_common(bytes: u64) -> Option<(Outline, usize)> {
        let key = Self::unprefixed(bytes);
        Some((key.known().filter(|_| !key.may_lack_base())?, key.skipped))
    }

    #[inline]
    pub fn of(code: &[u8]) -> Self {
        let padded = || std::array::from_fn(|at| code.get(at).copied().unwrap_or(0));
        let bytes = u64::from_le_bytes(code.first_chunk().copied().unwrap_or_else(padded));
        let (prefix, length) = match bytes.to_le_bytes() {
            [0x66, 0x2e, ..] => (1, 2),
            [0x66, ..] => (2, 1),
            [0x64, ..] => (3, 1),
            [0xf0, ..] => (4, 1),
            [0xf2, ..] => (5, 1),
            [0xf3, ..] => (6, 1),
            _ => (0, 0),
        };
        let key = Self::unprefixed(bytes >> (8 * length));
        Self {
            index: key.index + prefix * PREFIX + usize::from(key.may_lack_base()) * LACKS_BASE,
            skipped: key.skipped + length,
            ..key
        }
    }

    #[inline]
    fn unprefixed(bytes: u64) -> Self {
        let has_rex = bytes & 0xf0 == 0x40;
        let after_rex = select_unpredictable(has_rex, bytes >> 8, bytes);
        let is_escaped = after_rex & 0xff == 0x0f;
        let rest = select_unpredictable(is_escaped, after_rex >> 8, after_rex);
        let table =
            (usize::from(is_escaped) * ESCAPED) | (usize::from(bytes & 0xf8 == 0x48) * WIDE);
        // With the opcode in the low byte, the common keys would compete for a few cache sets.
        let index = table | usize::from((rest as u16).swap_bytes());
        Self {
            index,
            skipped: usize::from(has_rex) + usize::from(is_escaped),
            rest,
        }
    }

    /// The outline from the opcode on.
    #[inline]
    fn known(self) -> Option<Outline> {
        Some(KNOWN[self.index].load(Relaxed))
            .filter(|&known| known != 0)
            .map(Outline)
    }

    /// A SIB byte without a base register brings a displacement.
    #[inline]
    fn may_lack_base(self) -> bool {
        self.rest & 0x07_c7_00 == 0x05_04_00
    }

    /// Where a displacement starts: after the ModRM byte and any SIB byte.
    pub fn displacement_offset(self) -> usize {
        self.skipped + 2 + usize::from(self.rest & 0x07_00 == 0x04_00)
    }

    /// Whether all instructions with this key have one outline, and are valid.
    fn is_decisive(self) -> bool {
        match (self.index & ESCAPED != 0, self.rest as u8) {
            // More prefixes, and VEX, EVEX and XOP.
            (false, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x62 | 0x64..=0x67) => false,
            (false, 0x8f | 0xc4 | 0xc5 | 0xf0 | 0xf2 | 0xf3) => false,
            // Moves with a 64-bit address in place of a ModRM byte.
            (false, 0xa0..=0xa3) => false,
            // Longer opcodes, and registers that only some REX prefixes can name.
            (true, 0x0f | 0x20..=0x23 | 0x38 | 0x3a) => false,
            _ => true,
        }
    }

    /// The outline of a valid instruction with this key, which is kept if it holds for all such.
    fn learn(self, it: &Instruction) -> Outline {
        if !self.is_decisive() {
            let is_plain = form_of(it) == Form::Plain;
            return Outline::new(it.len(), if is_plain { Form::Plain } else { Form::Other });
        }
        let outline = Outline::new(it.len(), form_of(it));
        KNOWN[self.index].store(outline.0 - self.skipped as u8, Relaxed);
        outline
    }
}

fn form_of(it: &Instruction) -> Form {
    let has_immediate = || {
        (it.op_kinds()).any(|kind| (OpKind::Immediate8..=OpKind::Immediate32to64).contains(&kind))
    };
    let is_relative = it.memory_base() == Register::RIP;
    let is_displaced = it.memory_displ_size() >= 4;
    match it.flow_control() {
        FlowControl::Next => match it.code() {
            Code::Mov_r32_imm32 => Form::Immediate,
            Code::Mov_r64_imm64 => Form::WideImmediate,
            _ if is_relative && has_immediate() => Form::Other,
            _ if is_relative => Form::Relative,
            Code::Mov_rm64_imm32 | Code::Pushq_imm32 => Form::Displacement,
            _ if is_displaced => Form::Displacement,
            _ => Form::Plain,
        },
        _ if it.is_call_near() => Form::Call,
        _ if it.is_jmp_near() => Form::Jump,
        _ if it.is_jmp_short() => Form::ShortJump,
        _ if it.is_jcc_near() => Form::Branch,
        _ if it.is_jcc_short() => Form::ShortBranch,
        FlowControl::Exception => Form::Trap,
        FlowControl::Return => Form::Return,
        FlowControl::IndirectCall if is_relative => Form::CallRelative,
        FlowControl::IndirectCall if is_displaced && it.op0_kind() == OpKind::Memory => {
            Form::CallDisplaced
        }
        FlowControl::IndirectCall => Form::CallIndirect,
        _ => Form::Other,
    }
}
