//! The references of a whole file, by where they lie and by what they name.

use std::ops::Range;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::family::{follow_linkage, may_be_wide};
use super::mobility::{self, Mobility, Obstacles};
use super::{FamilyCode, Reference, ReferenceKind, outside};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::arch::{InstructionKind, exact_decoder};
use crate::support::sorted::{distinct, first_overlap, merged, run_within};
use crate::symbols::names::FunctionKind;

/// Every reference in code and data, but for the branches that stay within one function or
/// fragment, which [`FamilyCode`] has. [`BinaryContext::references`] makes it.
pub struct References<'c> {
    context: &'c BinaryContext<'c>,
    all: Vec<Reference>,
    /// Each target and destination with the position of its reference, in order.
    named: OnceLock<Vec<(u64, u32)>>,
    obstacles: Obstacles,
}

impl BinaryContext<'_> {
    /// Decodes every family and searches the data, on the current rayon thread pool.
    pub fn references(&self) -> References<'_> {
        let (all, mut obstacles) = gather(self, |_| true, |_| true, mobility::survey);
        obstacles.complete(self, &all);
        References {
            context: self,
            all,
            named: OnceLock::new(),
            obstacles,
        }
    }

    /// Those of [`references`](Self::references) that lie in one of the `ranges` or name an address
    /// there, in address order. It decodes only the families that may hold one.
    pub fn references_touching(&self, ranges: &[Range<u64>]) -> Vec<Reference> {
        let program = self.program();
        let ranges = merged(ranges.to_vec());
        let is_wanted =
            |address: u64| first_overlap(&ranges, address..address.saturating_add(1)).is_some();
        let slots = program
            .image
            .got_slots()
            .filter(|(_, held)| held.address().is_some_and(is_wanted));
        let slots = distinct(slots.map(|(slot, _)| slot));
        let is_stub = |&id: &FunctionId| {
            program.functions[id].declared_kind == FunctionKind::Plt
                && (program.scan_of(id).records.iter()).any(|it| {
                    it.kind == InstructionKind::JumpSlot && slots.binary_search(&it.target).is_ok()
                })
        };
        let stubs = program
            .functions
            .ids()
            .take_while(|_| !slots.is_empty())
            .filter(is_stub);
        let links = stubs
            .map(|id| program.functions[id].address)
            .chain(slots.iter().copied());
        let sought = merged(
            links
                .map(|it| it..it + 1)
                .chain(ranges.iter().cloned())
                .collect(),
        );
        let (decoder, limits) = (exact_decoder(self.architecture()), &program.scanner.ranges);
        let may_touch = |id: FunctionId| {
            /// Past this many ranges, decoding is the cheaper way to tell.
            const MAX_SOUGHT: usize = 8;
            let extent = &program.functions[id];
            let code = self.bytes(extent.address, extent.size.into());
            let personality = || {
                self.unwind_entry(id)?
                    .personality
                    .filter(|it| !it.is_indirect())
            };
            sought.len() > MAX_SOUGHT
                || program.fde(id).is_some_and(|it| it.lsda != 0)
                    && personality().is_some_and(|it| is_wanted(it.target))
                || first_overlap(&ranges, extent.address..extent.end()).is_some()
                || may_be_wide(program, id)
                || sought
                    .iter()
                    .any(|range| decoder.may_name(code, extent.address, limits, range))
                || decoder.has_pages()
                    && program
                        .scan_of(id)
                        .records
                        .iter()
                        .any(|it| is_wanted(it.target))
        };
        let touches = |it: &Reference| {
            [it.from, it.target, it.destination]
                .into_iter()
                .any(is_wanted)
        };
        gather(self, may_touch, touches, |_, _, _| {}).0
    }
}

/// The references that `keep` accepts, of data and of the families with a member that is `wanted`.
fn gather<'c>(
    context: &'c BinaryContext<'c>,
    wanted: impl Fn(FunctionId) -> bool + Sync,
    keep: impl Fn(&Reference) -> bool + Sync,
    survey: impl Fn(&BinaryContext<'_>, &FamilyCode<'_>, &mut Obstacles) + Sync,
) -> (Vec<Reference>, Obstacles) {
    let (program, relations) = (context.program(), context.relations());
    let leaders = program.functions.par_ids().with_min_len(64).filter(|&id| {
        relations.leader(id) == id && relations.family(id).iter().any(|&member| wanted(member))
    });
    type Part<'c> = (FamilyCode<'c>, Vec<Reference>, Obstacles);
    let parts = leaders.fold(
        Part::default,
        |(mut code, mut found, mut obstacles), leader| {
            code.load(context, leader);
            let held = code
                .references()
                .iter()
                .copied()
                .filter(|it| !is_local_branch(&code, it));
            let members = code.cfg().members().iter();
            let unwind = members.flat_map(|member| outside::of_unwind_data(context, member.id));
            found.extend(held.chain(unwind).filter(&keep));
            survey(context, &code, &mut obstacles);
            (code, found, obstacles)
        },
    );
    let (parts, mut rest): (Vec<_>, _) = rayon::join(
        || parts.map(|part| (part.1, part.2)).collect(),
        || [outside::of_data(context, true), outside::of_gaps(program)].concat(),
    );
    for it in rest
        .iter_mut()
        .filter(|it| program.scanner.ranges.code.contains(&it.target))
    {
        follow_linkage(context, it);
    }
    rest.retain(keep);
    let mut all =
        Vec::with_capacity(rest.len() + parts.iter().map(|part| part.0.len()).sum::<usize>());
    let mut obstacles = Obstacles::default();
    for (found, more) in parts {
        all.extend(found);
        obstacles.append(more);
    }
    all.extend(rest);
    all.par_sort_by_key(|it| (it.from, !it.is_certain));
    // Doubtful readings of one field may differ, and each counts.
    all.dedup_by(|next, kept| {
        next.from == kept.from && (kept.is_certain || next.target == kept.target)
    });
    (all, obstacles)
}

fn is_local_branch(code: &FamilyCode<'_>, it: &Reference) -> bool {
    matches!(it.kind, ReferenceKind::Branch | ReferenceKind::Jump)
        && code.cfg().member_containing(it.from).is_some_and(|member| {
            // A long jump to its own start is a tail call, which may have a relocation.
            let is_tail_call = it.target == member.address
                && it.kind == ReferenceKind::Jump
                && it.field.width() > 8;
            member.contains(it.target) && !is_tail_call
        })
}

impl References<'_> {
    /// All of them, in the order of [`Reference::from`].
    pub fn all(&self) -> &[Reference] {
        &self.all
    }

    /// Those whose field lies in `range`, in address order.
    pub fn from(&self, range: Range<u64>) -> &[Reference] {
        run_within(&self.all, |it| it.from, &range)
    }

    /// Those whose target or destination lies in `range`, in address order.
    pub fn to(&self, range: Range<u64>) -> impl Iterator<Item = &Reference> {
        let named = self.named.get_or_init(|| {
            let both = |(it, at): (&Reference, u32)| [(it.target, at), (it.destination, at)];
            distinct(self.all.iter().zip(0..).flat_map(both))
        });
        let positions = distinct(run_within(named, |it| it.0, &range).iter().map(|it| it.1));
        positions.into_iter().map(|at| &self.all[at as usize])
    }

    /// Whether the family that `id` is in can move, and whether its blocks can.
    pub fn mobility(&self, id: FunctionId) -> Mobility {
        self.obstacles.of(self.context, id)
    }

    /// The functions or fragments that run on past their end, each with the one that they run
    /// into, in address order. The two must keep their distance, and the padding between them.
    pub fn fall_throughs(&self) -> &[(FunctionId, FunctionId)] {
        &self.obstacles.fall_throughs
    }
}
