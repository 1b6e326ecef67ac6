//! Which twins have an address that the program can see. In doubt, it can.

mod entries;
mod stored;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::Twin;
use super::pages::{self, PageUse};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::{InstructionKind, PageRole, Record, moved_pieces, page_roles};
use crate::binary::elf::{Architecture, Pointer};
use crate::support::bits;
use crate::support::sorted::{distinct, run_of};
use entries::Entries;

/// The addresses of entries.
pub(super) struct Exposure {
    taken: FxHashSet<u64>,
    exported: FxHashSet<u64>,
}

impl Exposure {
    /// Answers only for the families of `mains`.
    pub fn of(context: &BinaryContext<'_>, mains: impl Iterator<Item = FunctionId>) -> Self {
        let (program, image) = (context.program(), &context.program().image);
        let wanted = Entries::new(distinct(mains.flat_map(|main| entries_of(context, main))));
        let exports = image.exports.iter().map(|symbol| symbol.address);
        let exported: FxHashSet<u64> = exports.filter(|&it| wanted.contains(it)).collect();
        let mut taken = exported.clone();
        if !wanted.sorted.is_empty() {
            taken.extend(image.start_points());
            taken.extend(operands_and_pointers(program, &wanted));
            let leaders = context.family_leaders().into_par_iter();
            let built = leaders
                .with_min_len(256)
                .flat_map_iter(|id| match image.architecture {
                    Architecture::X86_64 => offsets_from_got(program, id, &wanted),
                    Architecture::AArch64 => built_in_steps(context, id, &wanted, &taken),
                });
            taken.extend(built.collect::<Vec<u64>>());
            taken.extend(stored::relative(context, &wanted));
            if !image.is_position_independent {
                taken.extend(stored::absolute(program, &wanted));
            }
        }
        Self { taken, exported }
    }

    pub fn twin(&self, context: &BinaryContext<'_>, main: FunctionId) -> Twin {
        let is_in = |set: &FxHashSet<u64>| entries_of(context, main).any(|it| set.contains(&it));
        Twin {
            function: main,
            address_taken: is_in(&self.taken),
            exported: is_in(&self.exported),
            folds_safely_into: None,
        }
    }
}

/// A family has several entries if the linker folded their fragments.
fn entries_of(context: &BinaryContext<'_>, main: FunctionId) -> impl Iterator<Item = u64> {
    let family = context.function(main).family();
    (family.filter(|member| !member.kind().is_fragment())).map(|member| member.address())
}

/// The entries that the scan saw in operands, and those that the loader stores.
fn operands_and_pointers(program: &Program<'_>, wanted: &Entries) -> Vec<u64> {
    let ids = (0..program.functions.len())
        .into_par_iter()
        .with_min_len(256);
    let (mut found, mut called_slots) = (Vec::new(), FxHashSet::default());
    let parts = ids.fold(<(Vec<u64>, FxHashSet<u64>)>::default, |mut part, index| {
        for record in program.scan_of(FunctionId::new(index)).records.iter() {
            match record.kind {
                InstructionKind::Address | InstructionKind::Constant => part.0.push(record.target),
                InstructionKind::CallSlot | InstructionKind::JumpSlot => {
                    _ = part.1.insert(record.target)
                }
                _ => {}
            }
        }
        part
    });
    for (operands, slots) in parts.collect::<Vec<_>>() {
        found.extend(operands);
        called_slots.extend(slots);
    }
    // Rust calls through the GOT. A slot that no other operand names shows its address to nobody.
    let is_only_called = |slot: u64| {
        called_slots.contains(&slot) && program.marks.room_after(slot.wrapping_sub(1), 2) == 2
    };
    found.extend(
        program
            .image
            .relocated_pointers()
            .filter_map(|(slot, pointer)| {
                let address = match pointer {
                    Pointer::Resolved(resolver) => resolver,
                    _ => pointer.address()?,
                };
                (wanted.contains(address) && !is_only_called(slot)).then_some(address)
            }),
    );
    found
}

/// The large code model finds the GOT from a label of its own, and adds each function's offset.
fn offsets_from_got(program: &Program<'_>, id: FunctionId, wanted: &Entries) -> Vec<u64> {
    let (extent, scan) = (&program.functions[id], program.scan_of(id));
    let names_itself = |record: &Record| {
        record.kind == InstructionKind::Address
            && record.target == extent.address + u64::from(record.offset)
    };
    if !scan.records.iter().any(names_itself) {
        return Vec::new();
    }
    let (image, mut decoded) = (&program.image, Vec::new());
    program.describe(extent.address, extent.size.into(), &mut decoded);
    let bases = [".got.plt", ".got"].map(|name| image.section(name));
    let offsets = || decoded.iter().filter_map(|it| it.immediate);
    (bases.into_iter().flatten())
        .flat_map(|got| offsets().map(|offset| got.address.wrapping_add_signed(offset)))
        .filter(|&address| wanted.contains(address))
        .collect()
}

/// The entries that an AArch64 family builds from parts that the scan did not pair.
fn built_in_steps(
    context: &BinaryContext<'_>,
    leader: FunctionId,
    wanted: &Entries,
    known: &FxHashSet<u64>,
) -> Vec<u64> {
    let program = context.program();
    let (mut pages, mut offsets, mut pieces) = (Vec::new(), [0; 64], Vec::new());
    for &id in context.relations().family(leader).iter() {
        let extent = &program.functions[id];
        let code = program.image.bytes(extent.address, extent.size.into());
        if !program.image.is_position_independent {
            pieces.extend(moved_pieces(code));
        }
        for (_, role) in page_roles(code, extent.address) {
            match role {
                PageRole::Sets { page, .. } => pages.push(page),
                PageRole::Offsets {
                    low_bits: low @ 0..4096,
                    ..
                } => bits::set(&mut offsets, low as usize),
                PageRole::Offsets { .. } => {}
            }
        }
    }
    let in_page = |page| run_of(&wanted.sorted, |entry| entry & !0xfff, page);
    let mut suspects: Vec<u64> = distinct(pages)
        .into_iter()
        .flat_map(in_page)
        .copied()
        .collect();
    suspects
        .retain(|entry| bits::get(&offsets, (entry & 0xfff) as usize) && !known.contains(entry));
    if !suspects.is_empty()
        && let Some(uses) = pages::uses(context.facts(), &context.cfg(leader))
    {
        let uses: FxHashSet<PageUse> = uses.into_values().collect();
        suspects.retain(|&entry| {
            uses.contains(&PageUse::Whole(entry)) || uses.contains(&PageUse::Bare(entry & !0xfff))
        });
    }
    // The large code model moves an address into its register 16 bits at a time.
    let pieces = distinct(pieces);
    let near = |&piece: &u64| run_of(&wanted.sorted, |entry| entry & !0xffff, piece);
    let has_low_piece = |entry: &&u64| pieces.binary_search(&(*entry & 0xffff)).is_ok();
    suspects.extend(pieces.iter().flat_map(near).filter(has_low_piece));
    suspects
}
