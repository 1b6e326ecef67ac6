//! What assemblers and linkers put among AArch64 code: thunks, veneers and mapping symbols.

use std::ops::Range;

use smallvec::SmallVec;

use super::word::{self, Word, words};
use crate::arch::{InstructionKind, Stub};
use crate::binary::elf::Image;
use crate::support::sorted::distinct;

pub(super) fn stub(image: &Image<'_>, address: u64) -> Option<Stub> {
    let words = words(image.bytes(address, 20), address);
    let code: SmallVec<[Word; 5]> = words.skip_while(|word| word.is_bti()).collect();
    let jump = |word: &Word| match word.control_flow()? {
        (InstructionKind::Jump, to) => Some(to),
        _ => None,
    };
    let literal = |word: &Word| image.pointer(word.literal()?)?.address();
    let (first, later) = (
        code.first()?,
        [1, 2, 3].map(|at| code.get(at).map_or(0, |it| it.bits)),
    );
    // Thunks may only use the scratch registers x16 and x17.
    Some(Stub::Forwards(match later {
        _ if jump(first).is_some() => jump(first)?,
        [word::BR_X16, ..] => literal(first)?,
        [_, word::BR_X16, _] => first.page()?.wrapping_add(code[1].added_immediate()?),
        [_, word::ADD_X16_X17, word::BR_X16] => literal(first)?.wrapping_add(code[1].adr()?),
        _ if first.control_flow().is_none() => return jump(code.get(1)?).map(Stub::Displaces),
        _ => return None,
    }))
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
    let marks = distinct(mapping.filter(|&(address, _)| image.is_code(address)));
    let ends = marks.iter().skip(1).map(|next| next.0).chain([u64::MAX]);
    let data = marks.iter().zip(ends).filter(|(mark, _)| mark.1 == b'd');
    let data =
        data.map(|(&(start, _), end)| start..end.min(start + image.bytes_from(start).len() as u64));
    data.filter(|range| !range.is_empty()).collect()
}
