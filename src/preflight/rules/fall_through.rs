//! A hand-written function may set an argument and run on into the next. llvm-bolt moves each
//! function by itself, and adds no jump.

use crate::analysis::functions::FunctionId;
use crate::arch::{Class, Instruction, InstructionKind};
use crate::bolt::model::{Bolt, Listing};
use crate::code::run_on::Ends;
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
    bolt.find_in_functions(|id| {
        let next = successor(bolt, id)?;
        Some(Problem {
            also_skipped: vec![next],
            ..RULE.of_function(id, move |context| {
                let [first, second] = [id, next].map(|id| context.function(id).display_name());
                format!("`{first}` runs on into `{second}`")
            })
        })
    })
}

/// Compiled code runs off its end too, on a path that cannot happen. But there it ends with a call
/// or a branch within the function, or still has its frame.
fn successor(bolt: &Bolt<'_>, id: FunctionId) -> Option<FunctionId> {
    let (program, context) = (bolt.program, bolt.context);
    let (functions, extent) = (&program.functions, &program.functions[id]);
    let is_closed = program.scan_of(id).records.last().is_some_and(|last| {
        let after = extent.address + u64::from(last.end());
        (last.kind.is_call() || !last.kind.falls_through())
            && program.is_padding(after, extent.end().saturating_sub(after))
    });
    if is_closed || context.relations().family(id).len() > 1 || !bolt.has_cfg(id) {
        return None;
    }
    let cfg = context.cfg(id);
    let last_block = cfg.block_containing(extent.end() - 1)?;
    let next = functions.starting_at(Ends::new(context.inputs()).after_block(&cfg, last_block)?)?;
    let listing = Listing::of(program, id);
    let last = listing.instructions.iter().rfind(|it| !is_marker(it))?;
    let is_compiled = match last.kind {
        Some(InstructionKind::Branch) => {
            let has_other_end =
                |it: &Instruction| it.kind.is_some_and(|kind| !kind.falls_through());
            last.reference.is_some_and(|it| extent.contains(it))
                && listing.instructions.iter().any(has_other_end)
        }
        Some(kind) => kind.is_call(),
        None => [Class::SystemCall, Class::Compare, Class::TestBits].contains(&last.class),
    };
    let builds_frame = |it: &Instruction| matches!(it.class, Class::Push | Class::StorePair);
    (!is_compiled && !listing.instructions.iter().any(builds_frame)).then_some(next)
}

/// All that a compiler may leave of an empty function.
fn is_marker(instruction: &Instruction) -> bool {
    instruction.is_nop || matches!(instruction.class, Class::BranchTarget | Class::Hint)
}
