//! A hand-written function may set an argument and run on into the next. llvm-bolt moves each
//! function by itself, and adds no jump.

use crate::arch::{Class, Instruction, InstructionKind};
use crate::bolt::model::{Bolt, Listing};
use crate::preflight::problem::{Outcome, Problem, Rule};

pub(super) static RULE: Rule = Rule {
    code: "fall-through",
    outcome: Outcome::Breaks,
    headline: "a function that runs on into the next may be moved away from it",
    cause: "llvm-bolt places each function by itself, and may add a block after its last instruction",
    help: "end the first with a jump",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    if !bolt.has_relocations {
        return Vec::new();
    }
    let (program, functions) = (bolt.program, &bolt.program.functions);
    bolt.find_in_functions(|id| {
        // Compiled code runs off its end too, on a path that cannot happen. So only a function
        // with no other end counts.
        let goes_on = |flow| {
            matches!(
                flow,
                InstructionKind::Branch | InstructionKind::Address | InstructionKind::Constant
            )
        };
        if !program
            .scan_of(id)
            .records
            .iter()
            .all(|it| goes_on(it.kind))
            || bolt.context.relations().family(id).len() > 1
            || !bolt.has_cfg(id)
        {
            return None;
        }
        // A branch that leaves the function gets a block of its own, after the last instruction.
        let branches =
            (program.scan_of(id).records.iter()).any(|it| it.kind == InstructionKind::Branch);
        if !branches && !bolt.options.may_reorder_functions() {
            return None;
        }
        let end = functions[id].end();
        let next_start = functions.next_start(end - 1)?;
        let (next, gap) = (functions.starting_at(next_start)?, next_start - end);
        let listing = Listing::of(program, id);
        let runs_on = program.is_padding(end, gap)
            && !listing.instructions.iter().any(is_frame_or_exit)
            && listing.instructions.iter().any(|it| !is_marker(it));
        runs_on.then(|| Problem {
            also_skipped: vec![next],
            ..RULE.of_function(id, move |context| {
                let [first, second] = [id, next].map(|id| context.function(id).display_name());
                format!("`{first}` runs on into `{second}`")
            })
        })
    })
}

/// The prologue of a function that is unreachable as a whole, or a system call that ends one.
fn is_frame_or_exit(instruction: &Instruction) -> bool {
    matches!(
        instruction.class,
        Class::Push | Class::Subtract | Class::StorePair | Class::SystemCall
    )
}

/// All that a compiler may leave of an empty function.
fn is_marker(instruction: &Instruction) -> bool {
    instruction.is_nop || matches!(instruction.class, Class::BranchTarget | Class::Hint)
}
