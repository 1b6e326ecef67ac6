//! PLT stubs. Their sizes vary by linker and hardening, so they are found by their jumps.

use std::ops::Range;

use crate::analysis::scan::retpolines;
use crate::arch::{self, AddressRanges, InstructionKind, Piece, Sweep};
use crate::binary::elf::{Image, Pointer, Symbol, SymbolKind};

/// Each stub's addresses, and the import that it leads to.
pub(super) fn stubs<'a>(image: &Image<'a>) -> Vec<(Range<u64>, Option<Symbol<'a>>)> {
    let (decoder, ranges) = (arch::decoder(image.architecture), AddressRanges::of(image));
    let mut stubs: Vec<(Range<u64>, _)> = Vec::new();
    for section in image
        .loaded_sections()
        .iter()
        .filter(|section| section.is_plt())
    {
        let base = section.address;
        let Sweep {
            boundaries,
            mut records,
            ..
        } = decoder.sweep(&[Piece::whole(section.bytes, base)], &ranges);
        retpolines::see_through(image, base, &boundaries, &mut records);
        let mut start = 0;
        for jump in records.iter().filter(|record| {
            !record.kind.falls_through()
                && !matches!(
                    record.kind,
                    InstructionKind::Trap | InstructionKind::Undecodable | InstructionKind::Data
                )
        }) {
            let end = jump.end() as usize;
            let address = base + (start + decoder.padding(&section.bytes[start..end])) as u64;
            match stubs.last_mut() {
                // The lazy-binding half of a stub, or the rest of a retpoline.
                Some((stub, _))
                    if matches!(jump.kind, InstructionKind::Jump | InstructionKind::Return)
                        && stub.start >= base =>
                {
                    stub.end = base + end as u64
                }
                _ => stubs.push((
                    address..base + end as u64,
                    import(image, jump.target, address),
                )),
            }
            start = end;
        }
    }
    stubs.retain(|(stub, _)| !stub.is_empty());
    stubs
}

fn import<'a>(image: &Image<'a>, slot: u64, address: u64) -> Option<Symbol<'a>> {
    let Pointer::Symbol { name, .. } = image.pointer(slot)? else {
        return None;
    };
    Some(Symbol {
        name,
        address,
        size: 0,
        file: None,
        kind: SymbolKind::Function,
        is_local: false,
        is_hidden: false,
        fragment: None,
    })
}
