//! llvm-bolt folds functions by their instructions alone. A cold part runs in its parent's frame,
//! so two that are a lone call to one function can still need different unwind rules.

use rustc_hash::FxHashMap;

use super::unwind_data::may_unwind;
use crate::analysis::functions::FunctionId;
use crate::arch::Instruction;
use crate::bolt::model::{Bolt, Listing};
use crate::preflight::problem::{Outcome, Problem, Rule};

pub(super) static RULE: Rule = Rule {
    code: "folded-frames",
    outcome: Outcome::Breaks,
    headline: "an exception will be unwound with the frame of another function",
    cause: "`--icf` folds cold parts that have the same instructions but different unwind rules",
    help: "compile with `-fno-reorder-blocks-and-partition`, or fold at link time in place of `--icf`",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    if !bolt.options.is_on("icf") || !may_unwind(bolt) {
        return Vec::new();
    }
    let program = bolt.program;
    let parts = bolt.find_in_functions(|id| {
        let (extent, fde) = (&program.functions[id], program.fde(id)?);
        let is_foldable = bolt.context.function(id).kind().is_fragment()
            && bolt.emits(id)
            && bolt.is_simple(id)
            && !bolt.is_multi_entry(id);
        let mut instructions = is_foldable.then(|| Listing::of(program, id))?.instructions;
        instructions.retain(|it| !it.is_nop);
        let is_call = |it: &&Instruction| it.kind.is_some_and(|kind| kind.is_call());
        let call = instructions.iter().find(is_call)?.address;
        let row = (program.unwind.rows(fde)?.into_iter()).find(|it| it.code.contains(&call))?;
        let relative = |target| target - u64::from(extent.contains(target)) * extent.address;
        let code = instructions
            .iter()
            .map(|it| (it.encoding, it.reference.map(relative)));
        Some((Vec::from_iter(code), id, (row.cfa, row.registers)))
    });
    let mut survivors = FxHashMap::default();
    let problems = parts.iter().filter_map(|(code, id, frame)| {
        let (survivor, kept) = *survivors.entry(code).or_insert((*id, frame));
        (kept != frame).then(|| problem(*id, survivor))
    });
    problems.collect()
}

fn problem(folded: FunctionId, survivor: FunctionId) -> Problem {
    Problem {
        function: Some(folded),
        ..RULE.of_option("icf").with_detail(move |context| {
            let [folded, survivor] =
                [folded, survivor].map(|id| context.function(id).display_name());
            format!("`{folded}` becomes `{survivor}`")
        })
    }
}
