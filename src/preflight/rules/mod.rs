//! One file per way in which a run of llvm-bolt goes wrong.

mod already_rewritten;
mod dropped_case;
mod dropped_exception_table;
mod duplicate_global;
mod fall_through;
mod folded_frames;
mod foreign_landing_pad;
mod go_runtime;
mod ifunc_address;
mod jump_over_prefix;
mod lost_transaction;
mod misaligned_island;
mod no_eh_frame_hdr;
mod no_text_section;
mod options;
mod overlong_exception_table;
mod overwritten_target;
mod pad_after_nop;
mod page_change;
mod parent_not_found;
mod relocation_outside_functions;
mod relocation_tables;
mod sanitizer;
mod stale_offset;
mod stale_reference;
mod stripped;
mod truncated_jump_table;
mod unmapped_address;
mod unreadable_plt;
mod unrelaxable_adr;
mod unwind_data;
mod wrong_relocation;

use rustc_hash::FxHashMap;

use super::{Problem, Remedy, Rule};
use crate::analysis::context::BinaryContext;
use crate::bolt::model::Bolt;

pub(super) static ALL: &[&Rule] = &[
    &already_rewritten::RULE,
    &dropped_case::RULE,
    &dropped_exception_table::RULE,
    &duplicate_global::RULE,
    &fall_through::RULE,
    &folded_frames::RULE,
    &foreign_landing_pad::ELSEWHERE,
    &foreign_landing_pad::NOWHERE,
    &go_runtime::RULE,
    &ifunc_address::RULE,
    &jump_over_prefix::RULE,
    &lost_transaction::RULE,
    &misaligned_island::RULE,
    &no_eh_frame_hdr::RULE,
    &no_text_section::RULE,
    &options::NEEDS_RELOCATIONS,
    &options::CONFLICT,
    &options::NO_EXIT_HOOK,
    &options::NOT_INSTRUMENTABLE,
    &options::NO_GNU_STACK,
    &options::NO_FLAGS,
    &options::COMPRESSED,
    &options::WHOLE_FILE,
    &overlong_exception_table::FATAL,
    &overlong_exception_table::SURVIVED,
    &overwritten_target::RULE,
    &pad_after_nop::RULE,
    &page_change::RULE,
    &wrong_relocation::MISPLACED,
    &parent_not_found::NOT_A_FRAGMENT,
    &parent_not_found::MISSING_PARENT,
    &parent_not_found::NAMESAKE_PARENTS,
    &relocation_outside_functions::RULE,
    &relocation_tables::SPLIT,
    &relocation_tables::PLT_OVERFLOW,
    &relocation_tables::PLT_ORDER,
    &relocation_tables::RELR_OVERFLOW,
    &relocation_tables::RELR_DAMAGE,
    &sanitizer::RULE,
    &stale_offset::RULE,
    &stale_offset::IN_CODE,
    &stale_reference::TWO_ADDRESSES,
    &stale_reference::OVERWRITTEN,
    &stale_reference::UNCLAIMED,
    &stale_reference::PERF2BOLT,
    &stripped::RULE,
    &truncated_jump_table::RULE,
    &unmapped_address::RULE,
    &unmapped_address::THREAD_LOCAL,
    &unmapped_address::IN_ISLAND,
    &unreadable_plt::RULE,
    &unrelaxable_adr::RULE,
    &unwind_data::UNPARSED,
    &unwind_data::UNKNOWN_LETTER,
    &unwind_data::UNSUPPORTED,
    &unwind_data::UNBALANCED,
    &unwind_data::NULL_TABLE,
    &unwind_data::INVENTED_TABLE,
    &unwind_data::LOST_KEY,
    &unwind_data::LOST_LETTER,
    &wrong_relocation::DISPLACED,
    &wrong_relocation::END_OF_DATA,
];

/// A fault that nothing gets past, which makes the other rules moot.
pub(super) fn rejection(context: &BinaryContext<'_>) -> Option<Problem> {
    let image = context.image();
    let rules = [
        already_rewritten::find,
        no_text_section::find,
        sanitizer::find,
        go_runtime::find,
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
        dropped_case::find,
        lost_transaction::find,
        folded_frames::find,
        ifunc_address::find,
        misaligned_island::find,
        page_change::find,
        pad_after_nop::find,
        stale_offset::find,
        unmapped_address::find,
        relocation_tables::find,
        unreadable_plt::find,
        unwind_data::find,
        stale_reference::find,
        wrong_relocation::find,
        options::find,
        fall_through::find,
        jump_over_prefix::find,
        no_eh_frame_hdr::find,
    ];
    let mut problems: Vec<Problem> = Vec::new();
    let mut positions = FxHashMap::default();
    for problem in rules.iter().flat_map(|find| find(bolt)) {
        let skipped = problem.function.filter(|_| problem.remedy == Remedy::Skip);
        let first = skipped.map_or(problems.len(), |id| {
            let key = (problem.rule.code, bolt.leader(id));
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
