//! The references that no function's instruction holds: those of data, of unwind tables, and of
//! bytes among the code that belong to no function.

use std::iter::once;
use std::ops::Range;

use super::family::is_beyond_chance;
use super::{Encoding, Field, Reference, ReferenceKind, stored};
use crate::analysis::cfg::JumpTable;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::Decoded;
use crate::binary::elf::Pointer;
use crate::binary::unwind::EncodedPointer;
use crate::support::sorted::run_within;
use crate::symbols::names::FunctionKind;

/// The references of data. Of two for one field, the first knows more. Pointers of which
/// `is_wanted` refuses the slot and the target may be left out.
pub(crate) fn of_data(
    context: &BinaryContext<'_>,
    is_wanted: impl Fn(u64, u64) -> bool,
) -> Vec<Reference> {
    let image = context.image();
    let tables = context.family_results().tables();
    let mut found: Vec<Reference> = tables
        .flat_map(|table| entries(table, image.is_position_independent))
        .collect();
    found.extend(image.relocated_pointers().filter_map(|(slot, pointer)| {
        let target = match pointer {
            Pointer::Resolved(resolver) => resolver,
            _ => pointer.address()?,
        };
        let (kind, field) = (ReferenceKind::Pointer, Field::integer(8, false));
        is_wanted(slot, target)
            .then(|| Reference::new(slot, target, kind, Encoding::Relocated, field))
    }));
    stored::add_pointers(context, is_wanted, &mut found);
    found
}

fn entries(table: &JumpTable, is_position_independent: bool) -> impl Iterator<Item = Reference> {
    let encoding = match (table.origin, table.scale) {
        (0, 1) if is_position_independent => Encoding::Relocated,
        (0, 1) => Encoding::Absolute,
        (base, scale) => Encoding::Distance {
            base,
            scale: scale as i32,
        },
    };
    let field = Field::integer(table.entry_size, table.is_signed);
    let slots = (table.address..).step_by(table.entry_size.into());
    let used = slots
        .zip(&table.targets)
        .filter(|&(_, &target)| target != 0);
    used.map(move |(slot, &target)| {
        Reference::new(slot, target, ReferenceKind::TableEntry, encoding, field)
    })
}

/// The fields of a function's unwind entry and exception table that name code.
pub(super) fn of_unwind_data(
    context: &BinaryContext<'_>,
    id: FunctionId,
) -> [Option<Reference>; 3] {
    let is_stub = context.function(id).kind() == FunctionKind::Plt;
    let entry = context.unwind_entry(id);
    let Some(entry) = entry.filter(|entry| entry.is_loaded && !is_stub) else {
        return [None; 3];
    };
    let personality = entry.personality.filter(|it| !it.is_indirect());
    let pad_base = context.exception_table(id).and_then(|table| {
        let base = encoded(context, table.pad_base?)?;
        // BOLT counts from the byte before the pads' fragment.
        let pad = table.call_sites.iter().find_map(|site| site.pad);
        let destination = pad.unwrap_or(base.target);
        Some(Reference {
            destination,
            ..base
        })
    });
    let personality = personality.and_then(|it| encoded(context, it));
    [encoded(context, entry.start), personality, pad_base]
}

fn encoded(context: &BinaryContext<'_>, pointer: EncodedPointer) -> Option<Reference> {
    let encoding = match pointer.is_relative() {
        true => Encoding::PcRelative { bias: 0 },
        false if context.is_position_independent() => return None,
        false => Encoding::Absolute,
    };
    let field = Field::integer(pointer.width, pointer.is_relative());
    let (from, target) = (pointer.field, pointer.target);
    (target != 0).then(|| Reference::new(from, target, ReferenceKind::Unwind, encoding, field))
}

/// The runs of bytes in sections of code that are in no function, without the padding before them.
pub(super) fn gaps(program: &Program<'_>) -> Vec<Range<u64>> {
    let (sections, mut gaps) = (program.image.loaded_sections().iter(), Vec::new());
    for section in sections.filter(|it| it.is_code()) {
        let whole = section.address..section.end();
        let extents = run_within(program.functions.extents(), |it| it.address, &whole).iter();
        let starts = once(whole.start).chain(extents.clone().map(|it| it.end()));
        let ends = extents.map(|it| it.address).chain([whole.end]);
        for (start, end) in starts.zip(ends).filter(|(start, end)| start < end) {
            let bytes = program.image.bytes(start, end - start);
            let padding = program.decoder().padding(bytes);
            if bytes[padding..].iter().any(|&byte| byte != 0) {
                gaps.push(start + padding as u64..end);
            }
        }
    }
    gaps
}

/// What those bytes would refer to if they were code.
pub(super) fn of_gaps(
    program: &Program<'_>,
    gaps: &[Range<u64>],
) -> impl Iterator<Item = Reference> {
    let mut decoded = Decoded::default();
    for gap in gaps.iter().filter(|it| !program.scanner.is_data(it.start)) {
        program.decode(gap.clone(), &mut decoded);
        decoded.instructions.clear();
    }
    let found = decoded.references.into_iter();
    let to_code = found.filter(|it| program.scanner.ranges.code.contains(&it.target));
    to_code.map(|it| it.certain_if(is_beyond_chance(program, &it)))
}
