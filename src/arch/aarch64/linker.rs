//! What assemblers and linkers put among AArch64 code: thunks, veneers and mapping symbols.

use std::ops::Range;

use super::word::{self, Word, words};
use crate::arch::{InstructionKind, Stub};
use crate::binary::elf::Image;

pub(super) fn stub(image: &Image<'_>, address: u64) -> Option<Stub> {
    let code: Vec<Word> = words(image.bytes(address, 20), address)
        .skip_while(|word| word.is_bti())
        .collect();
    let jump = |word: &Word| {
        word.control_flow()
            .filter(|(flow, _)| *flow == InstructionKind::Jump)
            .map(|(_, to)| to)
    };
    let literal = |word: &Word| image.pointer(word.literal()?)?.address();
    let first = code.first()?;
    // Thunks may only use the scratch registers x16 and x17.
    Some(
        match code.iter().map(|word| word.bits).collect::<Vec<_>>()[1..] {
            _ if jump(first).is_some() => Stub::Forwards(jump(first)?),
            [word::BR_X16, ..] => Stub::Forwards(literal(first)?),
            [_, word::BR_X16, ..] => {
                Stub::Forwards(first.page()?.wrapping_add(code[1].added_immediate()?))
            }
            [_, word::ADD_X16_X17, word::BR_X16, ..] => {
                Stub::Forwards(literal(first)?.wrapping_add(code[1].adr()?))
            }
            _ if first.control_flow().is_none() => Stub::Displaces(jump(code.get(1)?)?),
            _ => return None,
        },
    )
}

/// Range thunks and erratum veneers, as lld, GNU ld and mold name them.
pub(super) fn is_stub_name(name: &[u8]) -> bool {
    const PREFIXES: [&[u8]; 5] = [
        b"__AArch64",
        b"__CortexA53843419_",
        b"e843419@",
        b"e835769@",
        b"__erratum_",
    ];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.starts_with(b"__") && name.ends_with(b"_veneer")
        || name.ends_with(b"$thunk")
}

/// The ranges from each `$d` to the next `$x`.
pub(super) fn mapped_data(image: &Image<'_>) -> Vec<Range<u64>> {
    let mapping = image.symbols.iter().filter_map(|symbol| match symbol.name {
        [b'$', kind @ (b'd' | b'x')] | [b'$', kind @ (b'd' | b'x'), b'.', ..] => {
            Some((symbol.address, *kind))
        }
        _ => None,
    });
    let mut marks: Vec<_> = mapping
        .filter(|&(address, _)| image.is_code(address))
        .collect();
    marks.sort_unstable();
    let data = marks
        .iter()
        .enumerate()
        .filter(|(_, mark)| mark.1 == b'd')
        .map(|(position, &(start, _))| {
            let section_end = start + image.bytes_from(start).len() as u64;
            start
                ..marks
                    .get(position + 1)
                    .map_or(section_end, |next| next.0.min(section_end))
        });
    data.filter(|range| !range.is_empty()).collect()
}
