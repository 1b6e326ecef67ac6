//! Which twins have an address that the program can see. In doubt, it can.

mod entries;
mod unaligned;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::Twin;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::{InstructionKind, PageRole, exact_decoder, page_role};
use crate::code::{Reference, ReferenceKind, VirtualTables};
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
    pub fn of(
        context: &BinaryContext<'_>,
        pointers: &[Reference],
        mains: impl Iterator<Item = FunctionId>,
    ) -> Self {
        let (program, image) = (context.program(), context.image());
        let wanted = Entries::new(distinct(mains.flat_map(|main| entries_of(context, main))));
        let exports = image.exports.iter().map(|symbol| symbol.address);
        let exported: FxHashSet<u64> = exports.filter(|&it| wanted.contains(it)).collect();
        let mut taken = exported.clone();
        if !wanted.sorted.is_empty() {
            taken.extend(image.start_points());
            let vtables = VirtualTables::among(image.symbols.iter().chain(&image.exports));
            taken.extend(operands_and_pointers(program, pointers, &vtables, &wanted));
            let leaders = context.family_leaders().into_par_iter();
            let built = (leaders.with_min_len(256))
                .flat_map_iter(|id| built_in_steps(context, id, &wanted, &taken));
            taken.extend(built.collect::<Vec<u64>>());
            if !image.is_position_independent {
                taken.extend(unaligned::pointers(program, &wanted, &vtables));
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

/// The entries that the scan saw in operands, and those that data holds.
fn operands_and_pointers(
    program: &Program<'_>,
    pointers: &[Reference],
    vtables: &VirtualTables,
    wanted: &Entries,
) -> Vec<u64> {
    let (mut found, mut called_slots) = (Vec::new(), FxHashSet::default());
    for (_, record) in program.functions.ids().flat_map(|id| program.sites(id)) {
        match record.kind {
            InstructionKind::Address | InstructionKind::Constant => found.push(record.target),
            InstructionKind::CallSlot | InstructionKind::JumpSlot => {
                _ = called_slots.insert(record.target)
            }
            _ => {}
        }
    }
    // Rust calls through the GOT. A slot that no other operand names shows its address to nobody.
    let is_only_called = |slot: u64| {
        called_slots.contains(&slot) && program.referenced.room_after(slot.wrapping_sub(1), 2) == 2
    };
    // An entry of a jump table leads next door if its case cannot happen.
    let is_held = |it: &&Reference| {
        it.kind == ReferenceKind::Pointer
            && wanted.contains(it.target)
            && !is_only_called(it.from)
            && !vtables.contains(it.from)
    };
    found.extend(pointers.iter().filter(is_held).map(|it| it.target));
    found
}

/// The entries that a family builds from parts which the scan did not put together.
fn built_in_steps(
    context: &BinaryContext<'_>,
    leader: FunctionId,
    wanted: &Entries,
    known: &FxHashSet<u64>,
) -> Vec<u64> {
    let has_pages = exact_decoder(context.architecture()).has_pages();
    let (mut pages, mut offsets, mut is_wide) = (Vec::new(), [0; 64], false);
    for member in context.function(leader).family() {
        let code = context.bytes(member.address(), member.size());
        is_wide |= context.program().may_be_wide(member.id());
        for at in (0..code.len()).step_by(4).take_while(|_| has_pages) {
            match page_role(&code[at..], member.address() + at as u64) {
                Some(PageRole::Sets { page, .. }) => pages.push(page),
                Some(PageRole::Offsets(it)) => bits::set(&mut offsets, it.low_bits as usize % 4096),
                None => {}
            }
        }
    }
    let suspects = |page| {
        let entries = run_of(&wanted.sorted, |entry| entry & !0xfff, page).iter();
        entries
            .copied()
            .filter(|it| bits::get(&offsets, (it & 0xfff) as usize) && !known.contains(it))
    };
    let has_suspect = |page| suspects(page).next().is_some();
    if !is_wide && !distinct(pages).into_iter().any(has_suspect) {
        return Vec::new();
    }
    let (code, mut found) = (context.code(leader), Vec::new());
    let references = code.references().iter();
    for it in references.filter(|it| it.kind == ReferenceKind::Address) {
        found.extend(wanted.contains(it.target).then_some(it.target));
        if code.is_loose_page(it.from) {
            found.extend(suspects(it.target & !0xfff));
        }
    }
    found
}
