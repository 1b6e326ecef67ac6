//! What an instruction is for, in terms that hold on every architecture.

/// Only as fine as some analysis needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    /// A copy, load or store.
    Move,
    /// A copy or load that widens 32 bits by their sign, as the entry of a jump table needs.
    SignExtendingMove,
    /// A store of two registers, which also opens an AArch64 frame.
    StorePair,
    /// Widens a register by its sign.
    SignExtend,
    Exchange,
    Push,
    /// Also `leave`.
    Pop,
    /// `lea`, which may be plain arithmetic.
    LoadAddress,
    /// `adr`.
    NearAddress,
    /// `adrp`.
    Page,
    Add,
    Subtract,
    Increment,
    Decrement,
    Compare,
    TestBits,
    /// A branch that compares a register with zero itself.
    BranchOnZero,
    PlainReturn,
    /// Marks a place that indirect branches may enter.
    BranchTarget,
    /// Does nothing on older processors, such as the signing of a return address.
    Hint,
    Breakpoint,
    SystemCall,
    Other,
}

impl Class {
    /// Stored profiles hold features that follow from this, so no name may change its class.
    pub(in crate::arch) fn of(mnemonic: &str) -> Self {
        match mnemonic.as_bytes() {
            b"movsxd" => Self::SignExtendingMove,
            b"stp" => Self::StorePair,
            [b'm', b'o', b'v', ..]
            | [b'v', b'm', b'o', b'v', ..]
            | [b'l', b'd', ..]
            | [b's', b't', b'r' | b'p' | b'u', ..] => Self::Move,
            b"cdqe" | b"sxtw" => Self::SignExtend,
            b"xchg" => Self::Exchange,
            b"push" => Self::Push,
            b"pop" | b"leave" => Self::Pop,
            b"lea" => Self::LoadAddress,
            b"adr" => Self::NearAddress,
            b"adrp" => Self::Page,
            b"add" | b"adds" => Self::Add,
            b"sub" | b"subs" => Self::Subtract,
            b"inc" => Self::Increment,
            b"dec" => Self::Decrement,
            b"cmp" => Self::Compare,
            b"test" => Self::TestBits,
            b"cbz" | b"cbnz" => Self::BranchOnZero,
            b"ret" => Self::PlainReturn,
            b"endbr64" | b"bti" => Self::BranchTarget,
            b"hint" | b"paciasp" | b"pacibsp" => Self::Hint,
            b"int3" => Self::Breakpoint,
            b"syscall" | b"svc" => Self::SystemCall,
            _ => Self::Other,
        }
    }
}
