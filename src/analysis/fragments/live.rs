//! Which functions can run. All can, but for thunks and the old copies that BOLT leaves behind.

use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::InstructionKind;
use crate::symbols::names::FunctionKind;

/// By function id.
pub(super) fn live_functions(program: &Program<'_>) -> Vec<bool> {
    let (image, functions) = (&program.image, &program.functions);
    let is_old = |id: FunctionId| {
        functions[id].declared_kind == FunctionKind::Original && !functions[id].is_thunk
    };
    let mut is_live: Vec<bool> = functions
        .ids()
        .map(|id| !is_old(id) && !functions[id].is_thunk)
        .collect();
    if !functions.ids().any(is_old) {
        return is_live;
    }
    // With symbols, what BOLT left in place still has its name. Without, any reference must do.
    let addresses_count = image.symbols.is_empty();
    let mut pending: Vec<FunctionId> = functions.ids().filter(|id| is_live[id.index()]).collect();
    let mut reach = |target: u64, pending: &mut Vec<FunctionId>| {
        if let Some(id) = functions.containing(target)
            && is_old(id)
            && !is_live[id.index()]
        {
            is_live[id.index()] = true;
            pending.push(id);
        }
    };
    if addresses_count {
        let pointers = image.relocated_addresses();
        let starts = pointers
            .chain(image.start_points())
            .filter(|&target| functions.starting_at(target).is_some());
        starts.for_each(|target| reach(target, &mut pending));
    }
    let old_text = image.bolt_old_text();
    while let Some(id) = pending.pop() {
        let source = &functions[id];
        for record in program.scan_of(id).records.iter() {
            let counts = matches!(
                record.kind,
                InstructionKind::Call | InstructionKind::Jump | InstructionKind::Branch
            ) || addresses_count && record.kind == InstructionKind::Address;
            let is_next_door =
                record.kind == InstructionKind::Branch && record.target == source.end();
            if old_text.contains(&record.target)
                && !source.contains(record.target)
                && counts
                && !is_next_door
            {
                reach(record.target, &mut pending);
            }
        }
    }
    is_live
}
