//! The references that no function's instruction holds: those of data, of unwind tables, and of
//! bytes among the code that belong to no function.

use std::ops::Range;

use super::family::is_beyond_chance;
use super::{Encoding, Field, Reference, ReferenceKind, stored};
use crate::analysis::cfg::JumpTable;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::{Decoded, exact_decoder};
use crate::binary::elf::Pointer;
use crate::binary::unwind::EncodedPointer;
use crate::support::sorted::run_within;
use crate::symbols::names::FunctionKind;

/// The references of data. Of two for one field, the first knows more.
pub(crate) fn of_data(context: &BinaryContext<'_>, with_data: bool) -> Vec<Reference> {
    let image = &context.program().image;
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
        (with_data || context.program().scanner.ranges.code.contains(&target))
            .then(|| Reference::new(slot, target, kind, Encoding::Relocated, field))
    }));
    found.extend(stored::pointers(context, with_data));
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
) -> impl Iterator<Item = Reference> {
    let is_stub = context.function(id).kind() == FunctionKind::Plt;
    let entry = context
        .unwind_entry(id)
        .filter(|entry| entry.is_loaded && !is_stub);
    let personality = entry
        .as_ref()
        .and_then(|entry| entry.personality.filter(|it| !it.is_indirect()));
    let pad_base = entry.as_ref().and_then(|_| {
        let table = context.exception_table(id)?;
        let base = encoded(context, table.pad_base?)?;
        // BOLT counts from the byte before the pads' fragment.
        let pad = table.call_sites.iter().find_map(|site| site.pad);
        Some(Reference {
            destination: pad.unwrap_or(base.target),
            ..base
        })
    });
    let plain = [entry.map(|entry| entry.start), personality]
        .into_iter()
        .flatten();
    plain.filter_map(|it| encoded(context, it)).chain(pad_base)
}

fn encoded(context: &BinaryContext<'_>, pointer: EncodedPointer) -> Option<Reference> {
    let encoding = match pointer.is_relative() {
        true => Encoding::PcRelative { bias: 0 },
        false if context.is_position_independent() => return None,
        false => Encoding::Absolute,
    };
    let field = Field::integer(pointer.width, pointer.is_relative());
    (pointer.target != 0).then(|| {
        Reference::new(
            pointer.field,
            pointer.target,
            ReferenceKind::Unwind,
            encoding,
            field,
        )
    })
}

/// The runs of bytes in sections of code that are in no function, without the padding before them.
pub(super) fn gaps<'p>(program: &'p Program<'p>) -> impl Iterator<Item = Range<u64>> {
    let sections = program
        .image
        .loaded_sections()
        .iter()
        .filter(|it| it.is_code());
    sections.flat_map(move |section| {
        let extents = run_within(
            program.functions.extents(),
            |it| it.address,
            &(section.address..section.end()),
        );
        let starts = [section.address]
            .into_iter()
            .chain(extents.iter().map(|it| it.end()));
        let ends = extents.iter().map(|it| it.address).chain([section.end()]);
        starts
            .zip(ends)
            .filter(|(start, end)| start < end)
            .filter_map(|(start, end)| {
                let bytes = program.image.bytes(start, end - start);
                let padding = program.decoder().padding(bytes);
                bytes[padding..]
                    .iter()
                    .any(|&byte| byte != 0)
                    .then_some(start + padding as u64..end)
            })
    })
}

/// What those bytes would refer to if they were code.
pub(super) fn of_gaps(program: &Program<'_>) -> Vec<Reference> {
    let (decoder, mut decoded) = (
        exact_decoder(program.image.architecture),
        Decoded::default(),
    );
    for gap in gaps(program).filter(|gap| !program.scanner.is_data(gap.start)) {
        let code = program.image.bytes(gap.start, gap.end - gap.start);
        decoder.decode(code, gap.start, &program.scanner.ranges, &mut decoded);
        decoded.instructions.clear();
    }
    let found = decoded
        .references
        .into_iter()
        .filter(|it| program.scanner.ranges.code.contains(&it.target));
    found
        .map(|it| it.certain_if(is_beyond_chance(program, &it)))
        .collect()
}
