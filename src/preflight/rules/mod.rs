//! One file per way in which a run of llvm-bolt goes wrong.

mod already_rewritten;
mod dropped_exception_table;
mod duplicate_global;
mod fall_through;
mod foreign_landing_pad;
mod jump_over_prefix;
mod no_eh_frame_hdr;
mod no_text_section;
mod overlong_exception_table;
mod overwritten_target;
mod parent_not_found;
mod relocation_outside_functions;
mod sanitizer;
mod stripped;
mod table_in_code;
mod truncated_jump_table;
mod unrelaxable_adr;

use rustc_hash::FxHashMap;

use super::{Problem, Remedy};
use crate::analysis::context::BinaryContext;
use crate::bolt::model::Bolt;

/// A refusal that nothing gets past, which makes the other rules moot.
pub(super) fn rejection(context: &BinaryContext<'_>) -> Option<Problem> {
    let image = &context.program().image;
    let rules = [
        already_rewritten::find,
        no_text_section::find,
        sanitizer::find,
    ];
    rules.iter().find_map(|find| find(image))
}

/// In the order of the outcomes. A rule reports a family once.
pub(super) fn run(bolt: &Bolt<'_>) -> Vec<Problem> {
    let rules = [
        stripped::find,
        duplicate_global::find,
        parent_not_found::find,
        relocation_outside_functions::find,
        overlong_exception_table::find,
        unrelaxable_adr::find,
        foreign_landing_pad::find,
        dropped_exception_table::find,
        truncated_jump_table::find,
        overwritten_target::find,
        table_in_code::find,
        fall_through::find,
        jump_over_prefix::find,
        no_eh_frame_hdr::find,
    ];
    let mut problems: Vec<Problem> = Vec::new();
    let mut positions = FxHashMap::default();
    for problem in rules.iter().flat_map(|find| find(bolt)) {
        let skipped = problem.function.filter(|_| problem.remedy == Remedy::Skip);
        let first = skipped.map_or(problems.len(), |id| {
            let key = (problem.rule.code, bolt.context.relations().leader(id));
            *positions.entry(key).or_insert(problems.len())
        });
        match problems.get_mut(first) {
            Some(first) => first.also_skipped.extend(problem.also_skipped),
            None => problems.push(problem),
        }
    }
    problems.sort_by_key(|it| (it.rule.outcome, it.rule.code, it.function));
    problems
}
