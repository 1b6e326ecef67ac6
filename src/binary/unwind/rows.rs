//! Unwind rows: how to find the caller's registers from each address.

use std::cell::RefCell;
use std::ops::{ControlFlow, Range};

use gimli::{
    CallFrameInstruction, CfaRule, Register, RegisterRule, UnwindContext, UnwindContextStorage,
    UnwindExpression, UnwindTableRow,
};

use super::{Fde, Unwind};
use crate::binary::elf::Architecture;

/// How one value of the caller is found. Registers have their DWARF numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum UnwindRule<'a> {
    /// It cannot be.
    Undefined,
    /// It is unchanged.
    SameValue,
    /// It is stored at this offset from the canonical frame address (CFA).
    AtOffset(i64),
    /// It is the CFA plus this.
    IsOffset(i64),
    /// It is this register plus this offset.
    Register(u16, i64),
    /// It is stored at the address that this DWARF expression gives.
    AtExpression(&'a [u8]),
    /// It is the value of this DWARF expression.
    IsExpression(&'a [u8]),
    /// It is this number, as is AArch64's record of whether the return address is signed.
    Constant(u64),
}

/// The rules that hold in one range of code.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnwindRow<'a> {
    /// The addresses; never empty.
    pub code: Range<u64>,
    /// The canonical frame address: the stack pointer before the call.
    pub cfa: UnwindRule<'a>,
    /// The registers that have a rule, in the order of their numbers.
    pub registers: Vec<(u16, UnwindRule<'a>)>,
    /// The bytes of pushed arguments, which the unwinder drops before it enters a landing pad.
    pub arguments_size: u64,
}

/// gimli's default allows four remembered states, and hand-written code has more.
struct DeepStack;

impl UnwindContextStorage<usize> for DeepStack {
    type Rules = [(Register, RegisterRule<usize>); 128];
    type Stack = Box<[UnwindTableRow<usize, Self>; 64]>;
}

thread_local! {
    static CONTEXT: RefCell<UnwindContext<usize, DeepStack>> = RefCell::default();
}

type RawRow = UnwindTableRow<usize, DeepStack>;

impl Unwind<'_> {
    /// Hands `visit` each row that covers some code, with the part that it covers.
    fn run(
        &self,
        fde: &Fde,
        mut visit: impl FnMut(Range<u64>, &RawRow) -> ControlFlow<()>,
    ) -> gimli::Result<()> {
        let (table, offset) = self.locate(fde);
        let (entry, section) = (table.parse(offset)?, table.section());
        CONTEXT.with_borrow_mut(|context| {
            let mut rows = entry.rows(&section, &table.bases, context)?;
            while let Some(row) = rows.next_row()? {
                let code = row.start_address()..row.end_address().min(entry.end_address());
                if !code.is_empty() && visit(code, row).is_break() {
                    break;
                }
            }
            Ok(())
        })
    }

    /// Hands `visit` each row in address order, in one buffer. It must not ask for rows itself.
    pub fn visit_rows<'s>(
        &'s self,
        fde: &Fde,
        mut visit: impl FnMut(&UnwindRow<'s>),
    ) -> gimli::Result<()> {
        let bytes = &self.locate(fde).0.stored;
        let expression = |e: &UnwindExpression<usize>| &bytes[e.offset..][..e.length];
        let mut row = UnwindRow {
            code: 0..0,
            cfa: UnwindRule::Undefined,
            registers: Vec::new(),
            arguments_size: 0,
        };
        self.run(fde, |code, raw| {
            (row.code, row.arguments_size) = (code, raw.saved_args_size());
            row.cfa = match raw.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => {
                    UnwindRule::Register(register.0, *offset)
                }
                CfaRule::Expression(e) => UnwindRule::IsExpression(expression(e)),
            };
            row.registers.clear();
            for (register, rule) in raw.registers() {
                let rule = match rule {
                    // Signed and then authenticated is the same as never signed.
                    RegisterRule::Constant(0) => continue,
                    RegisterRule::Constant(value) => UnwindRule::Constant(*value),
                    // No instruction makes the second.
                    RegisterRule::Undefined | RegisterRule::Architectural => UnwindRule::Undefined,
                    RegisterRule::SameValue => UnwindRule::SameValue,
                    RegisterRule::Offset(offset) => UnwindRule::AtOffset(*offset),
                    RegisterRule::ValOffset(offset) => UnwindRule::IsOffset(*offset),
                    RegisterRule::Register(other) => UnwindRule::Register(other.0, 0),
                    RegisterRule::Expression(e) => UnwindRule::AtExpression(expression(e)),
                    RegisterRule::ValExpression(e) => UnwindRule::IsExpression(expression(e)),
                };
                row.registers.push((register.0, rule));
            }
            row.registers.sort_unstable_by_key(|rule| rule.0);
            visit(&row);
            ControlFlow::Continue(())
        })
    }

    /// The rows in address order; `None` if the entry's instructions cannot be followed.
    pub fn rows(&self, fde: &Fde) -> Option<Vec<UnwindRow<'_>>> {
        let mut rows = Vec::new();
        self.visit_rows(fde, |row| rows.push(row.clone())).ok()?;
        Some(rows)
    }

    /// The addresses, up to `last`, at which the code builds and drops its frame by turns.
    /// Where the rules cannot be followed, there is taken to be a frame.
    pub fn frame_changes(&self, fde: &Fde, last: u64) -> Vec<u64> {
        let (register, offset) = match self.locate(fde).0.architecture {
            Architecture::X86_64 => (gimli::X86_64::RSP, 8),
            Architecture::AArch64 => (gimli::AArch64::SP, 0),
        };
        let on_entry = CfaRule::RegisterAndOffset { register, offset };
        let (mut changes, mut reached) = (Vec::new(), fde.address);
        let outcome = self.run(fde, |code, row| {
            if (*row.cfa() != on_entry) != (changes.len() % 2 == 1) {
                changes.push(code.start);
            }
            reached = code.end;
            match reached > last {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        });
        if outcome.is_err() && changes.len() % 2 == 0 && reached > fde.address {
            changes.push(reached);
        }
        changes
    }

    /// Whether a frame is already built at the first instruction, as it never is after a call.
    pub fn starts_in_frame(&self, fde: &Fde) -> bool {
        !self.frame_changes(fde, fde.address).is_empty()
    }

    /// Whether the linker has taken the FDE away from the one that was emitted before it. Some
    /// assemblers put a fragment's frame into a CIE of its own, and some linkers sort by CIE.
    pub fn is_displaced(&self, fde: &Fde) -> bool {
        let (table, offset) = self.locate(fde);
        // An ordinary CIE only sets the frame address and, on x86-64, the return address.
        let usual = 1 + usize::from(table.architecture == Architecture::X86_64);
        table.is_grouped
            && table.parse(offset).is_ok_and(|entry| {
                let section = table.section();
                let program = entry.cie().instructions(&section, &table.bases);
                let mut rules = (program.map_while(Result::ok))
                    .filter(|instruction| *instruction != CallFrameInstruction::Nop);
                rules.nth(usual).is_some()
            })
    }
}
