//! The common form that both architectures lower to, so that data flow is written once.
//!
//! Operations are on whole 64-bit registers. A 32-bit result is followed by an `Extend`; a write
//! to the low 8 or 16 bits counts as a write of the register.

/// An integer register by its DWARF number, or a temporary.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Reg(pub u8);

impl Reg {
    /// Holds a value within one instruction.
    pub const TEMP: Self = Self(32);
    /// Holds a second value within one instruction.
    pub const TEMP2: Self = Self(33);
    pub const COUNT: usize = 34;

    pub fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Reg(Reg),
    Const(u64),
}

/// `base + index * scale + displacement`. PC-relative addresses are already absolute.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Memory {
    pub base: Option<Reg>,
    pub index: Option<Reg>,
    pub scale: u8,
    pub displacement: i64,
}

impl Memory {
    pub fn at(base: Reg, displacement: i64) -> Self {
        Self {
            base: Some(base),
            index: None,
            scale: 1,
            displacement,
        }
    }
}

/// How the left side of the last `Compare` relates to the right. The first four are unsigned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Condition {
    Below,
    BelowOrEqual,
    Above,
    AboveOrEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Other,
}

impl Condition {
    pub fn negated(self) -> Self {
        match self {
            Self::Below => Self::AboveOrEqual,
            Self::BelowOrEqual => Self::Above,
            Self::Above => Self::BelowOrEqual,
            Self::AboveOrEqual => Self::Below,
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
            Self::Other => Self::Other,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Op {
    Move {
        to: Reg,
        from: Source,
    },
    Add {
        to: Reg,
        left: Source,
        right: Source,
    },
    /// Of a constant, it is an `Add`.
    Subtract {
        to: Reg,
        left: Source,
        right: Source,
    },
    /// Computes the address without touching memory.
    AddressOf {
        to: Reg,
        memory: Memory,
    },
    ShiftLeft {
        to: Reg,
        from: Reg,
        by: u8,
    },
    /// A logical shift.
    ShiftRight {
        to: Reg,
        from: Reg,
        by: u8,
    },
    Mask {
        to: Reg,
        from: Reg,
        mask: u64,
    },
    /// Widens the low `bits`.
    Extend {
        to: Reg,
        from: Reg,
        bits: u8,
        signed: bool,
    },
    Select {
        to: Reg,
        condition: Condition,
        then: Source,
        otherwise: Source,
    },
    /// Zero-extends. `to` is `None` when the value goes to no integer register.
    Load {
        to: Option<Reg>,
        memory: Memory,
        size: u8,
    },
    /// `from` is `None` when the value comes from no integer register.
    Store {
        memory: Memory,
        size: u8,
        from: Option<Source>,
    },
    Compare {
        left: Source,
        right: Source,
        bits: u8,
    },
    /// The register feeds something that this form does not model.
    Use(Reg),
    /// The register gets a value that this form does not model.
    Clobber(Reg),
    ClobberFlags,
    /// The instruction's memory access is atomic. It comes first among its operations.
    Atomic,
    /// The `Use`s that follow in this instruction are the arguments of a system call.
    SystemCall,
    /// What it clobbers is in the `Abi`.
    Call(Source),
    Branch(Condition),
    Jump(Source),
    Return,
}

impl Op {
    /// An arithmetic shift, by less than `bits`, of a register's low `bits`.
    pub(super) fn shift_right_signed(to: Reg, from: Reg, by: u8, bits: u8) -> [Self; 2] {
        let extend = Self::Extend {
            to,
            from: to,
            bits: bits - by,
            signed: true,
        };
        [Self::ShiftRight { to, from, by }, extend]
    }

    /// Replaces every register in it.
    #[inline]
    pub(super) fn rename(&mut self, new: impl Fn(Reg) -> Reg) {
        let source = |it: &mut Source| {
            if let Source::Reg(register) = it {
                *register = new(*register);
            }
        };
        let access =
            |it: &mut Memory| [it.base, it.index] = [it.base, it.index].map(|it| it.map(&new));
        match self {
            Self::Move { to, from } => {
                *to = new(*to);
                source(from);
            }
            Self::Add { to, left, right }
            | Self::Subtract { to, left, right }
            | Self::Select {
                to,
                then: left,
                otherwise: right,
                ..
            } => {
                *to = new(*to);
                [left, right].into_iter().for_each(source);
            }
            Self::ShiftLeft { to, from, .. }
            | Self::ShiftRight { to, from, .. }
            | Self::Mask { to, from, .. }
            | Self::Extend { to, from, .. } => (*to, *from) = (new(*to), new(*from)),
            Self::AddressOf { to, memory } => {
                *to = new(*to);
                access(memory);
            }
            Self::Load { to, memory, .. } => {
                *to = to.map(&new);
                access(memory);
            }
            Self::Store { memory, from, .. } => {
                access(memory);
                from.iter_mut().for_each(source);
            }
            Self::Compare { left, right, .. } => [left, right].into_iter().for_each(source),
            Self::Use(register) | Self::Clobber(register) => *register = new(*register),
            Self::Call(target) | Self::Jump(target) => source(target),
            Self::ClobberFlags
            | Self::Atomic
            | Self::SystemCall
            | Self::Branch(_)
            | Self::Return => {}
        }
    }

    /// The registers that the operation reads. The first is the one that an offset is added to.
    #[inline]
    pub fn operands(self) -> [Option<Reg>; 3] {
        let register = |source| match source {
            Source::Reg(register) => Some(register),
            Source::Const(_) => None,
        };
        let access = |memory: Memory, value| [memory.base, memory.index, value];
        match self {
            Self::Move { from, .. } | Self::Call(from) | Self::Jump(from) => {
                [register(from), None, None]
            }
            Self::Add { left, right, .. }
            | Self::Subtract { left, right, .. }
            | Self::Compare { left, right, .. }
            | Self::Select {
                then: left,
                otherwise: right,
                ..
            } => [register(left), register(right), None],
            Self::AddressOf { memory, .. } | Self::Load { memory, .. } => access(memory, None),
            Self::Store { memory, from, .. } => access(memory, from.and_then(register)),
            Self::ShiftLeft { from, .. }
            | Self::ShiftRight { from, .. }
            | Self::Mask { from, .. }
            | Self::Extend { from, .. }
            | Self::Use(from) => [Some(from), None, None],
            Self::Clobber(_)
            | Self::ClobberFlags
            | Self::Atomic
            | Self::SystemCall
            | Self::Branch(_)
            | Self::Return => [None; 3],
        }
    }

    /// The register that the operation sets.
    #[inline]
    pub fn result(&self) -> Option<Reg> {
        match *self {
            Self::Move { to, .. }
            | Self::Add { to, .. }
            | Self::Subtract { to, .. }
            | Self::AddressOf { to, .. }
            | Self::ShiftLeft { to, .. }
            | Self::ShiftRight { to, .. }
            | Self::Mask { to, .. }
            | Self::Extend { to, .. }
            | Self::Select { to, .. }
            | Self::Clobber(to) => Some(to),
            Self::Load { to, .. } => to,
            _ => None,
        }
    }
}

/// An operation, and the address of the instruction that it came from.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Lowered {
    pub address: u64,
    pub op: Op,
}

/// The calling convention.
pub(crate) struct Abi {
    pub stack_pointer: Reg,
    pub frame_pointer: Reg,
    pub arguments: &'static [Reg],
    pub result: Reg,
    /// Holds the upper half of a result of two words.
    pub second_result: Reg,
    /// The stack pointer at a function's entry, less the caller's before its call.
    pub entry_stack_offset: i64,
    /// One bit for each register that survives a call.
    pub(super) preserved: u64,
}

impl Abi {
    pub fn preserves(&self, register: Reg) -> bool {
        self.preserved >> register.0 & 1 != 0
    }
}
