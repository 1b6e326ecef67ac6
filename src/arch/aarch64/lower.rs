//! Lowers AArch64 instructions to the common form.

use capstone::arch::arm64::{Arm64CC, Arm64Extender, Arm64OperandType as Type, Arm64Shift};

use super::operands::{Bank, Cache, Decoded, register};
use super::word::{self, Word, words};
use crate::arch::{Condition, InstructionKind, Lowered, Memory, Op, Reg, Source};

/// How the mnemonics of ordered, exclusive and read-modify-write accesses begin.
const ATOMICS: [&str; 22] = [
    "lda", "ldx", "ldclr", "ldeor", "ldset", "ldsm", "ldum", "ldlar", "stl", "stx", "stadd",
    "stclr", "steor", "stset", "stsm", "stum", "cas", "swp", "rcw", "ldiapp", "stilp", "st64b",
];

thread_local! {
    static LOWERED: Cache<Option<Box<[Op]>>> = Cache::new();
}

pub(super) fn lower(code: &[u8], address: u64, out: &mut Vec<Lowered>) {
    for word in words(code, address) {
        let mut emit = |op| {
            out.push(Lowered {
                address: word.address,
                op,
            })
        };
        let rd = (word.rd() != 31).then(|| Reg(word.rd() as u8));
        if let Some((flow, target)) = word.control_flow() {
            match word.comparing_branch() {
                Some(compare) => comparing_branch(word, compare).into_iter().for_each(emit),
                None => control_flow(word, flow, target).into_iter().for_each(emit),
            }
        } else if let Some(value) = word.adr().or(word.page()) {
            rd.into_iter().for_each(|to| {
                emit(Op::Move {
                    to,
                    from: Source::Const(value),
                })
            });
        } else if word.is_system() {
            let effect = if word.field(21, 1) == 1 {
                Op::Clobber
            } else {
                Op::Use
            };
            let flags = word.writes_flags_register().then_some(Op::ClobberFlags);
            rd.map(effect).into_iter().chain(flags).for_each(emit);
        } else if let Some(literal) = word.literal() {
            let memory = Memory {
                base: None,
                index: None,
                scale: 1,
                displacement: literal as i64,
            };
            let (is_vector, form) = (word.field(26, 1) == 1, word.field(30, 2));
            let size = if is_vector {
                4 << form
            } else {
                4 << (form & 1)
            };
            emit(Op::Load {
                to: rd.filter(|_| !is_vector && form != 3),
                memory,
                size,
            });
        } else {
            by_capstone(word, emit);
        }
    }
}

fn by_capstone(word: Word, mut emit: impl FnMut(Op)) {
    let (typical, registers) = word.typical();
    let derive = |decoded: Option<_>| Some(from_operands(typical, decoded?).into());
    let own = |mut op: Op| {
        op.rename(|it| registers.get(it.index()).map_or(it, |&own| Reg(own)));
        if let Op::Load { memory, .. } | Op::Store { memory, .. } = &mut op {
            memory.displacement += word.access_offset().unwrap_or(0) as i64;
        }
        op
    };
    let read = |ops: &Option<Box<[Op]>>| match ops {
        Some(ops) => ops.iter().copied().map(own).for_each(&mut emit),
        None => unknown(word).for_each(&mut emit),
    };
    LOWERED.with(|cache| cache.with(typical, derive, read));
}

/// An instruction that capstone lacks may read any of its register fields. Nearly all put their
/// result in the lowest.
fn unknown(word: Word) -> impl Iterator<Item = Op> {
    let register = move |low| Some(Reg(word.field(low, 5) as u8)).filter(|it| it.0 != 31);
    let uses = [0, 5, 16].into_iter().filter_map(register).map(Op::Use);
    (uses.chain(register(0).map(Op::Clobber))).chain([Op::ClobberFlags])
}

fn control_flow(word: Word, flow: InstructionKind, target: u64) -> Option<Op> {
    let register = Source::Reg(Reg(word.rn() as u8));
    Some(match flow {
        InstructionKind::Call => Op::Call(Source::Const(target)),
        InstructionKind::CallIndirect => Op::Call(register),
        InstructionKind::Jump => Op::Jump(Source::Const(target)),
        InstructionKind::JumpIndirect => Op::Jump(register),
        InstructionKind::Branch if word.is_in(word::CONDITIONAL_BRANCH) => {
            Op::Branch(condition(word.field(0, 4)))
        }
        InstructionKind::Branch => Op::Branch(Condition::Other),
        InstructionKind::Return => Op::Return,
        _ => return None,
    })
}

/// `cb<cc>` leaves the flags alone, so what it compared must not outlive it.
fn comparing_branch(word: Word, (bits, is_immediate): (u8, bool)) -> [Op; 3] {
    let register = |number| match number {
        31 => Source::Const(0),
        _ => Source::Reg(Reg(number as u8)),
    };
    let right = match is_immediate {
        true => Source::Const(word.field(15, 6).into()),
        false => register(word.field(16, 5)),
    };
    let condition = match (word.field(21, 3), is_immediate) {
        (0, _) => Condition::Greater,
        (1, true) => Condition::Less,
        (1, false) => Condition::GreaterOrEqual,
        (2, _) => Condition::Above,
        (3, true) => Condition::Below,
        (3, false) => Condition::AboveOrEqual,
        _ => Condition::Other,
    };
    let left = register(word.field(0, 5));
    [
        Op::Compare { left, right, bits },
        Op::Branch(condition),
        Op::ClobberFlags,
    ]
}

fn condition(code: u32) -> Condition {
    match code {
        2 => Condition::AboveOrEqual,
        3 => Condition::Below,
        8 => Condition::Above,
        9 => Condition::BelowOrEqual,
        10 => Condition::GreaterOrEqual,
        11 => Condition::Less,
        12 => Condition::Greater,
        13 => Condition::LessOrEqual,
        _ => Condition::Other,
    }
}

fn from_operands(word: Word, it: Decoded) -> Vec<Op> {
    let is_atomic = ATOMICS.iter().any(|stem| it.mnemonic.starts_with(stem));
    let mut lowering = Lowering {
        it,
        word,
        out: Vec::new(),
    };
    if lowering.exactly().is_none() {
        lowering.out.clear();
        lowering.coarsely();
    }
    if is_atomic {
        lowering.out.insert(0, Op::Atomic);
    }
    lowering.out
}

struct Lowering {
    it: Decoded,
    word: Word,
    out: Vec<Op>,
}

impl Lowering {
    /// `None` if the common form cannot say what the instruction does.
    fn exactly(&mut self) -> Option<()> {
        let mnemonic = self.it.mnemonic;
        if let Some(position) = self
            .it
            .operands
            .iter()
            .position(|operand| matches!(operand.op_type, Type::Mem(_)))
        {
            return self.access(position);
        }
        let bits = self.bank(0)?.1.min(8) * 8;
        if mnemonic == "cmp" {
            let (left, right) = (self.source(0)?, self.source(1)?);
            self.out.push(Op::Compare { left, right, bits });
            return Some(());
        }
        let to = self.integer(0)?;
        let op = match mnemonic {
            "mov" | "movz" => Op::Move {
                to,
                from: self.source(1)?,
            },
            "movk" => {
                let mask = !(0xffff << (16 * self.word.field(21, 2)));
                self.out.push(Op::Mask { to, from: to, mask });
                Op::Add {
                    to,
                    left: Source::Reg(to),
                    right: self.source(1)?,
                }
            }
            "add" | "adds" => Op::Add {
                to,
                left: self.source(1)?,
                right: self.source(2)?,
            },
            "sub" | "subs" => {
                let (left, right) = (self.source(1)?, self.source(2)?);
                self.out
                    .extend((mnemonic == "subs").then_some(Op::Compare { left, right, bits }));
                match right {
                    Source::Const(value) => Op::Add {
                        to,
                        left,
                        right: Source::Const(value.wrapping_neg()),
                    },
                    Source::Reg(_) => Op::Subtract { to, left, right },
                }
            }
            // The product is not modelled, but the addend may be a pointer that it indexes.
            "madd" | "smaddl" | "umaddl" | "msub" | "smsubl" | "umsubl" => {
                let factors = [self.integer(1)?, self.integer(2)?];
                self.out.extend(factors.map(Op::Use));
                self.out.push(Op::Clobber(Reg::TEMP2));
                Op::Add {
                    to,
                    left: self.source(3)?,
                    right: Source::Reg(Reg::TEMP2),
                }
            }
            "and" | "ands" => Op::Mask {
                to,
                from: self.integer(1)?,
                mask: self.immediate(2)?,
            },
            "lsl" => Op::ShiftLeft {
                to,
                from: self.integer(1)?,
                by: self.immediate(2)? as u8,
            },
            "lsr" => {
                self.out.push(Op::Extend {
                    to,
                    from: self.integer(1)?,
                    bits,
                    signed: false,
                });
                Op::ShiftRight {
                    to,
                    from: to,
                    by: self.immediate(2)? as u8,
                }
            }
            "asr" => {
                let by = self.immediate(2).filter(|&by| by < bits.into())?;
                let [shift, extend] = Op::shift_right_signed(to, self.integer(1)?, by as u8, bits);
                self.out.push(shift);
                extend
            }
            "ubfx" => {
                self.out.push(Op::ShiftRight {
                    to,
                    from: self.integer(1)?,
                    by: self.immediate(2)? as u8,
                });
                Op::Mask {
                    to,
                    from: to,
                    mask: u64::MAX.checked_shr(64u32.checked_sub(self.immediate(3)? as u32)?)?,
                }
            }
            "ubfiz" | "sbfiz" => {
                let (bits, signed) = (self.immediate(3)? as u8, mnemonic == "sbfiz");
                self.out.push(Op::Extend {
                    to,
                    from: self.integer(1)?,
                    bits,
                    signed,
                });
                Op::ShiftLeft {
                    to,
                    from: to,
                    by: self.immediate(2)? as u8,
                }
            }
            "uxtb" | "uxth" | "sxtb" | "sxth" | "sxtw" => {
                let bits = 8 * suffix_size(mnemonic)?;
                Op::Extend {
                    to,
                    from: self.integer(1)?,
                    bits,
                    signed: mnemonic.starts_with('s'),
                }
            }
            "csel" if self.it.condition != Arm64CC::ARM64_CC_INVALID => {
                let condition = condition(self.word.field(12, 4));
                Op::Select {
                    to,
                    condition,
                    then: self.source(1)?,
                    otherwise: self.source(2)?,
                }
            }
            _ => return None,
        };
        self.out.push(op);
        self.out.extend((bits == 32).then_some(Op::Extend {
            to,
            from: to,
            bits,
            signed: false,
        }));
        self.out
            .extend(matches!(mnemonic, "adds" | "ands").then_some(Op::ClobberFlags));
        Some(())
    }

    /// A load or store of the operands before `position`.
    fn access(&mut self, position: usize) -> Option<()> {
        let mnemonic = self.it.mnemonic;
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| mnemonic.starts_with(prefix));
        let is_load = starts(&[
            "ldr", "ldur", "ldp", "ldnp", "ldar", "ldapr", "ldapur", "ldxr", "ldaxr",
        ]);
        if !is_load && !starts(&["str", "stur", "stp", "stnp", "stlr", "stlur"]) {
            return None;
        }
        let mut memory = self.memory(position)?;
        let base = memory.base?;
        let step = self
            .immediate(position + 1)
            .map_or(memory.displacement, |step| step as i64);
        if is_load && position == 2 && self.integer(0) == Some(base) {
            self.out.push(Op::Move {
                to: Reg::TEMP2,
                from: Source::Reg(base),
            });
            memory.base = Some(Reg::TEMP2);
        }
        for operand in 0..position {
            let size = suffix_size(mnemonic).unwrap_or(self.bank(operand)?.1);
            let to = self.integer(operand);
            let access = match is_load {
                true => Op::Load { to, memory, size },
                false => Op::Store {
                    memory,
                    size,
                    from: self.source(operand),
                },
            };
            self.out.push(access);
            if let Some(to) = to
                && is_load
                && ["sb", "sh", "sw"].iter().any(|end| mnemonic.ends_with(end))
            {
                self.out.push(Op::Extend {
                    to,
                    from: to,
                    bits: 8 * size,
                    signed: true,
                });
            }
            memory.displacement += i64::from(size);
        }
        if self.it.writes_back {
            self.out.push(Op::AddressOf {
                to: base,
                memory: Memory::at(base, step),
            });
        }
        Some(())
    }

    /// Says only what the instruction may read and write.
    fn coarsely(&mut self) {
        let mnemonic = self.it.mnemonic;
        let only_looks = ["cmn", "tst", "ccmp", "ccmn", "prfm", "prfum"].contains(&mnemonic);
        let mut touches_memory = false;
        if mnemonic == "svc" {
            self.out.push(Op::SystemCall);
            self.out
                .extend((0..6).map(|argument| Op::Use(Reg(argument))));
            self.out.push(Op::Clobber(Reg(0)));
        }
        for position in (0..self.it.operands.len()).filter(|_| !only_looks) {
            if let Type::Mem(memory) = self.it.operands[position].op_type {
                touches_memory = true;
                if let (Bank::Integer(base), _) = register(memory.base()) {
                    self.out.push(Op::Use(Reg(base)));
                    self.out
                        .extend(self.it.writes_back.then_some(Op::Clobber(Reg(base))));
                }
            } else if position > 0
                || !self.word.is_in(word::DATA_PROCESSING_IMMEDIATE)
                    && !self.word.is_in(word::LOGICAL_OR_ADD_REGISTER)
            {
                self.out.extend(self.integer(position).map(Op::Use));
            }
        }
        // Atomics and exclusive pairs may write either of their first two registers.
        let results = if only_looks {
            0
        } else {
            1 + usize::from(touches_memory)
        };
        for position in 0..results {
            self.out.extend(self.integer(position).map(Op::Clobber));
        }
        if self.it.sets_flags || mnemonic.contains("cmp") {
            self.out.push(Op::ClobberFlags);
        }
    }

    fn bank(&self, operand: usize) -> Option<(Bank, u8)> {
        match self.it.operands.get(operand)?.op_type {
            Type::Reg(id) => Some(register(id)),
            _ => None,
        }
    }

    fn integer(&self, operand: usize) -> Option<Reg> {
        match self.bank(operand)?.0 {
            Bank::Integer(number) => Some(Reg(number)),
            _ => None,
        }
    }

    fn immediate(&self, operand: usize) -> Option<u64> {
        let operand = self.it.operands.get(operand)?;
        match (&operand.op_type, operand.shift) {
            (&Type::Imm(value), Arm64Shift::Invalid) => Some(value as u64),
            (&Type::Imm(value), Arm64Shift::Lsl(by)) => (value as u64).checked_shl(by),
            _ => None,
        }
    }

    /// The operand's value; an extended or shifted register goes through the temporary.
    fn source(&mut self, operand: usize) -> Option<Source> {
        match self.bank(operand) {
            None => self.immediate(operand).map(Source::Const),
            Some((Bank::Vector, _)) => None,
            Some((Bank::Zero, _)) => Some(Source::Const(0)),
            Some((Bank::Integer(number), _)) => {
                let (to, from) = (Reg::TEMP, self.extended(operand, Reg(number)));
                self.out.push(match self.it.operands[operand].shift {
                    Arm64Shift::Invalid => return Some(Source::Reg(from)),
                    Arm64Shift::Lsl(by) => Op::ShiftLeft {
                        to,
                        from,
                        by: by as u8,
                    },
                    Arm64Shift::Lsr(by) => Op::ShiftRight {
                        to,
                        from,
                        by: by as u8,
                    },
                    _ => return None,
                });
                Some(Source::Reg(to))
            }
        }
    }

    fn extended(&mut self, operand: usize, from: Reg) -> Reg {
        let (bits, signed) = match self.it.operands[operand].ext {
            Arm64Extender::ARM64_EXT_UXTB => (8, false),
            Arm64Extender::ARM64_EXT_UXTH => (16, false),
            Arm64Extender::ARM64_EXT_UXTW => (32, false),
            Arm64Extender::ARM64_EXT_SXTB => (8, true),
            Arm64Extender::ARM64_EXT_SXTH => (16, true),
            Arm64Extender::ARM64_EXT_SXTW => (32, true),
            _ => return from,
        };
        self.out.push(Op::Extend {
            to: Reg::TEMP,
            from,
            bits,
            signed,
        });
        Reg::TEMP
    }

    fn memory(&mut self, operand: usize) -> Option<Memory> {
        let Type::Mem(memory) = self.it.operands[operand].op_type else {
            return None;
        };
        let Bank::Integer(base) = register(memory.base()).0 else {
            return None;
        };
        let index = match register(memory.index()).0 {
            Bank::Integer(index) => Some(self.extended(operand, Reg(index))),
            _ => None,
        };
        let scale = match self.it.operands[operand].shift {
            Arm64Shift::Lsl(by) => 1u8.checked_shl(by)?,
            _ => 1,
        };
        Some(Memory {
            base: Some(Reg(base)),
            index,
            scale,
            displacement: memory.disp().into(),
        })
    }
}

/// The bytes that a mnemonic's last letter stands for.
fn suffix_size(mnemonic: &str) -> Option<u8> {
    match mnemonic.as_bytes().last()? {
        b'b' => Some(1),
        b'h' => Some(2),
        b'w' => Some(4),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::super::operands::decode;
    use super::*;

    #[test]
    fn a_typical_word_is_lowered_as_those_it_stands_for() {
        for word in word::tests::with_repeated_registers() {
            let Some(decoded) = decode(word.bits).filter(|_| word.relative_field() == 0) else {
                continue;
            };
            let mut ops = Vec::new();
            by_capstone(word, |op| ops.push(op));
            assert_eq!(ops, from_operands(word, decoded), "{:#x}", word.bits);
        }
    }
}
