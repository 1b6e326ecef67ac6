//! The unwind rules and the exception table of one fragment, as part of a shape.

use rustc_hash::FxHashSet;

use super::places::Places;
use super::shape::{Draft, Referent};
use crate::analysis::functions::FunctionId;
use crate::binary::elf::{Image, Pointer};
use crate::binary::unwind::EncodedPointer;

/// `None` if a record cannot be read.
pub(super) fn write(places: &Places<'_, '_>, id: FunctionId, draft: &mut Draft) -> Option<()> {
    let program = places.context.program();
    draft.number(program.fde(id).is_some());
    let Some(fde) = program.fde(id) else {
        return Some(());
    };
    let entry = program.unwind.describe(fde)?;
    draft.number(fde.size);
    draft.bytes(entry.augmentation);
    draft.number(entry.code_alignment);
    draft.number(entry.data_alignment as u64);
    draft.number(entry.return_address);
    draft.bytes(entry.initial_instructions);
    draft.bytes(entry.instructions);
    if let Some(personality) = &entry.personality {
        write_pointer(&program.image, personality, draft)?;
    }
    draft.number(fde.lsda != 0);
    if fde.lsda == 0 {
        return Some(());
    }
    let table = program.lsdas.table(&program.image, fde)?;
    let mut seen = FxHashSet::default();
    draft.count(table.call_sites.len());
    for site in &table.call_sites {
        draft.number(site.start.wrapping_sub(fde.address));
        draft.number(site.end.wrapping_sub(fde.address));
        draft.referent(site.pad.map_or(Referent::Nothing, |pad| places.label(pad)));
        draft.number(site.action);
        let actions = seen.insert(site.action).then(|| table.actions(site));
        draft.count(actions.unwrap_or_default().len());
        for action in actions.unwrap_or_default() {
            // The landing pad is handed the filter, so its value counts as well as its meaning.
            draft.number(action.filter as u64);
            draft.count(action.types.len());
            (action.types.iter()).try_for_each(|it| write_pointer(&program.image, it, draft))?;
        }
    }
    Some(())
}

/// Each object file may have its own slot for one type or routine, so what is in the slot counts.
fn write_pointer(image: &Image<'_>, pointer: &EncodedPointer, draft: &mut Draft) -> Option<()> {
    let (name, address) = match pointer.resolve(image)? {
        Pointer::Address(address) => (&[][..], address),
        Pointer::Symbol { name, definition } => (name, definition.unwrap_or(0)),
        Pointer::Resolved(_) | Pointer::Other => return None,
    };
    draft.bytes(name);
    draft.number(address);
    Some(())
}
