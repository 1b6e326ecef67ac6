//! Lowers x86-64 instructions to the common form.

use std::cell::RefCell;

use iced_x86::{
    ConditionCode, FlowControl, Instruction, InstructionInfoFactory, Mnemonic as M, OpAccess,
    OpKind, Register,
};

use super::SYSTEM_V;
use crate::arch::{Condition, Lowered, Memory, Op, Reg, Source};

thread_local! {
    static INFO: RefCell<InstructionInfoFactory> = RefCell::new(InstructionInfoFactory::new());
}

pub(super) fn lower(code: &[u8], address: u64, out: &mut Vec<Lowered>) {
    let mut decoder = super::iced(code, address);
    let mut instruction = Instruction::default();
    while decoder.can_decode() {
        decoder.decode_out(&mut instruction);
        let before = out.len();
        let mut lowering = Lowering {
            it: &instruction,
            out,
        };
        if lowering.exactly().is_none() {
            lowering.out.truncate(before);
            lowering.coarsely();
        }
    }
}

pub(super) fn immediate(instruction: &Instruction, operand: u32) -> Option<u64> {
    let kind = instruction.op_kind(operand);
    (OpKind::Immediate8..=OpKind::Immediate32to64)
        .contains(&kind)
        .then(|| instruction.immediate(operand))
}

pub(super) fn integer_register(register: Register) -> Option<Reg> {
    const DWARF: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    register
        .is_gpr()
        .then(|| Reg(DWARF[register.full_register().number()]))
}

fn condition(code: ConditionCode) -> Condition {
    match code {
        ConditionCode::b => Condition::Below,
        ConditionCode::be => Condition::BelowOrEqual,
        ConditionCode::a => Condition::Above,
        ConditionCode::ae => Condition::AboveOrEqual,
        ConditionCode::l => Condition::Less,
        ConditionCode::le => Condition::LessOrEqual,
        ConditionCode::g => Condition::Greater,
        ConditionCode::ge => Condition::GreaterOrEqual,
        _ => Condition::Other,
    }
}

struct Lowering<'l> {
    it: &'l Instruction,
    out: &'l mut Vec<Lowered>,
}

impl Lowering<'_> {
    fn emit(&mut self, op: Op) {
        self.out.push(Lowered {
            address: self.it.ip(),
            op,
        });
    }

    /// `None` if the common form cannot say what the instruction does.
    fn exactly(&mut self) -> Option<()> {
        let (it, stack) = (self.it, SYSTEM_V.stack_pointer);
        match it.mnemonic() {
            M::Nop | M::Endbr64 => {}
            M::Mov if it.op0_kind() == OpKind::Memory => {
                let (memory, from) = (self.memory()?, Some(self.source(1)?));
                self.emit(Op::Store {
                    memory,
                    size: self.bits(0) / 8,
                    from,
                });
            }
            M::Mov if it.op1_kind() == OpKind::Memory => {
                let (to, memory) = (Some(self.register(0)?), self.memory()?);
                self.emit(Op::Load {
                    to,
                    memory,
                    size: self.bits(1) / 8,
                });
            }
            M::Mov => {
                let from = self.source(1)?;
                self.assign(|to| Op::Move { to, from })?;
            }
            M::Movzx | M::Movsx | M::Movsxd => {
                let Source::Reg(from) = self.source(1)? else {
                    return None;
                };
                let (to, signed) = (self.register(0)?, it.mnemonic() != M::Movzx);
                self.emit(Op::Extend {
                    to,
                    from,
                    bits: self.bits(1),
                    signed,
                });
            }
            M::Cdqe => self.emit(Op::Extend {
                to: Reg(0),
                from: Reg(0),
                bits: 32,
                signed: true,
            }),
            M::Lea => {
                let memory = self.memory()?;
                self.assign(|to| Op::AddressOf { to, memory })?;
            }
            M::Cmp => {
                let (left, right) = (self.source(0)?, self.source(1)?);
                self.emit(Op::Compare {
                    left,
                    right,
                    bits: self.bits(0),
                });
            }
            M::Add | M::Sub | M::Inc | M::Dec | M::And | M::Xor | M::Shl | M::Shr | M::Sar => {
                self.arithmetic()?
            }
            M::Push => {
                let from = Some(self.source(0)?);
                self.emit(Op::Store {
                    memory: Memory::at(stack, -8),
                    size: 8,
                    from,
                });
                self.emit(Op::AddressOf {
                    to: stack,
                    memory: Memory::at(stack, -8),
                });
            }
            M::Pop => self.pop(self.register(0)?),
            M::Leave => {
                self.emit(Op::Move {
                    to: stack,
                    from: Source::Reg(SYSTEM_V.frame_pointer),
                });
                self.pop(SYSTEM_V.frame_pointer);
            }
            M::Call | M::Jmp => {
                let target = self.source(0)?;
                self.emit(if it.mnemonic() == M::Call {
                    Op::Call(target)
                } else {
                    Op::Jump(target)
                });
            }
            M::Ret => self.emit(Op::Return),
            _ if it.is_jcc_short_or_near() => self.emit(Op::Branch(condition(it.condition_code()))),
            _ if it.condition_code() != ConditionCode::None && it.op_count() == 2 => {
                let (then, condition) = (self.source(1)?, condition(it.condition_code()));
                self.assign(|to| Op::Select {
                    to,
                    condition,
                    then,
                    otherwise: Source::Reg(to),
                })?;
            }
            _ => return None,
        }
        Some(())
    }

    fn arithmetic(&mut self) -> Option<()> {
        let (mnemonic, to, bits) = (self.it.mnemonic(), self.register(0)?, self.bits(0));
        let right = if self.it.op_count() == 2 {
            self.source(1)?
        } else {
            Source::Const(1)
        };
        let left = Source::Reg(to);
        self.emit(if mnemonic == M::Sub {
            Op::Compare { left, right, bits }
        } else {
            Op::ClobberFlags
        });
        let op = match (mnemonic, right) {
            (M::Add | M::Inc, _) => Op::Add { to, left, right },
            (M::Sub | M::Dec, Source::Const(value)) => Op::Add {
                to,
                left,
                right: Source::Const(value.wrapping_neg()),
            },
            (M::Xor | M::Sub, _) if left == right => Op::Move {
                to,
                from: Source::Const(0),
            },
            (M::Sub, _) => Op::Subtract { to, left, right },
            (M::Sar, Source::Const(by)) if by < bits.into() => {
                let [shift, extend] = Op::shift_right_signed(to, to, by as u8, bits);
                self.emit(shift);
                extend
            }
            (M::And, Source::Const(mask)) => Op::Mask {
                to,
                from: to,
                mask: mask & u64::MAX >> (64 - bits),
            },
            (M::Shl, Source::Const(by @ ..64)) => Op::ShiftLeft {
                to,
                from: to,
                by: by as u8,
            },
            (M::Shr, Source::Const(by @ ..64)) => {
                if bits < 64 {
                    self.emit(Op::Extend {
                        to,
                        from: to,
                        bits,
                        signed: false,
                    });
                }
                Op::ShiftRight {
                    to,
                    from: to,
                    by: by as u8,
                }
            }
            _ => return None,
        };
        self.assign(|_| op)
    }

    /// Says only what the instruction reads and writes.
    fn coarsely(&mut self) {
        let it = self.it;
        let reads = |access| {
            !matches!(
                access,
                OpAccess::Write | OpAccess::CondWrite | OpAccess::NoMemAccess
            )
        };
        let writes = |access| {
            !matches!(
                access,
                OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess
            )
        };
        let is_swap = it.mnemonic() == M::Xchg && it.op0_kind() == OpKind::Memory;
        if it.has_lock_prefix() || is_swap {
            self.emit(Op::Atomic);
        }
        if it.mnemonic() == M::Syscall {
            self.emit(Op::SystemCall);
            [5, 4, 1, 10, 8, 9]
                .into_iter()
                .for_each(|argument| self.emit(Op::Use(Reg(argument))));
        }
        // So large a constant may be an address.
        if let Some(constant @ 0x1000..=0xffff_ffff) = it
            .op_count()
            .checked_sub(1)
            .and_then(|last| immediate(it, last))
        {
            self.emit(Op::Move {
                to: Reg::TEMP2,
                from: Source::Const(constant),
            });
            self.emit(Op::Use(Reg::TEMP2));
        }
        INFO.with_borrow_mut(|factory| {
            let info = factory.info(it);
            let operand = (0..it.op_count()).find(|&operand| it.op_kind(operand) == OpKind::Memory);
            let access = operand.zip(self.memory());
            if let Some((operand, memory)) = access {
                let (access, size) = (
                    info.op_access(operand),
                    it.memory_size().size().min(255) as u8,
                );
                if reads(access) {
                    self.emit(Op::Load {
                        to: None,
                        memory,
                        size,
                    });
                }
                if writes(access) {
                    self.emit(Op::Store {
                        memory,
                        size,
                        from: None,
                    });
                }
            }
            // The registers of a modelled memory operand are no further use, and `test` only looks.
            let mut addressing =
                access.map_or([None; 2], |(_, memory)| [memory.base, memory.index]);
            for used in info
                .used_registers()
                .iter()
                .filter(|used| reads(used.access()))
            {
                let Some(register) = integer_register(used.register()) else {
                    continue;
                };
                match addressing.iter_mut().find(|part| **part == Some(register)) {
                    Some(part) => *part = None,
                    None if it.mnemonic() == M::Test => {}
                    None => self.emit(Op::Use(register)),
                }
            }
            let written = info
                .used_registers()
                .iter()
                .filter(|used| writes(used.access()));
            for register in written.filter_map(|used| integer_register(used.register())) {
                self.emit(Op::Clobber(register));
            }
        });
        if it.rflags_modified() != 0 {
            self.emit(Op::ClobberFlags);
        }
        if it.flow_control() == FlowControl::IndirectCall {
            self.emit(Op::Clobber(Reg::TEMP));
            self.emit(Op::Call(Source::Reg(Reg::TEMP)));
        }
    }

    fn pop(&mut self, to: Reg) {
        let stack = SYSTEM_V.stack_pointer;
        self.emit(Op::Load {
            to: Some(to),
            memory: Memory::at(stack, 0),
            size: 8,
        });
        self.emit(Op::AddressOf {
            to: stack,
            memory: Memory::at(stack, 8),
        });
    }

    /// Writes the first operand, which must be a register.
    fn assign(&mut self, op: impl FnOnce(Reg) -> Op) -> Option<()> {
        let to = self.register(0)?;
        let op = op(to);
        self.emit(op);
        if self.bits(0) == 32
            && !matches!(
                op,
                Op::Move {
                    from: Source::Const(_),
                    ..
                }
            )
        {
            self.emit(Op::Extend {
                to,
                from: to,
                bits: 32,
                signed: false,
            });
        }
        Some(())
    }

    fn register(&self, operand: u32) -> Option<Reg> {
        let register = self.it.op_register(operand);
        let is_high_byte = (Register::AH..=Register::BH).contains(&register);
        integer_register(register)
            .filter(|_| self.it.op_kind(operand) == OpKind::Register && !is_high_byte)
    }

    /// The operand's value; memory is first loaded into the temporary.
    fn source(&mut self, operand: u32) -> Option<Source> {
        match self.it.op_kind(operand) {
            OpKind::Register => self.register(operand).map(Source::Reg),
            OpKind::NearBranch64 => Some(Source::Const(self.it.near_branch64())),
            OpKind::Memory => {
                let (memory, size) = (self.memory()?, self.bits(operand) / 8);
                self.emit(Op::Load {
                    to: Some(Reg::TEMP),
                    memory,
                    size,
                });
                Some(Source::Reg(Reg::TEMP))
            }
            _ => immediate(self.it, operand).map(Source::Const),
        }
    }

    fn bits(&self, operand: u32) -> u8 {
        let bytes = match self.it.op_kind(operand) {
            OpKind::Memory => self.it.memory_size().size(),
            _ => self.it.op_register(operand).size(),
        };
        bytes.clamp(1, 8) as u8 * 8
    }

    /// `None` for thread-local memory and gathers.
    fn memory(&self) -> Option<Memory> {
        let it = self.it;
        if matches!(it.segment_prefix(), Register::FS | Register::GS)
            || it.memory_index().is_vector_register()
        {
            return None;
        }
        Some(Memory {
            base: integer_register(it.memory_base()),
            index: integer_register(it.memory_index()),
            scale: it.memory_index_scale() as u8,
            displacement: it.memory_displacement64() as i64,
        })
    }
}
