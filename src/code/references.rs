//! The references of a whole file, by where they lie and by what they name.

use std::ops::Range;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::family::follow_linkage;
use super::mobility::{self, Mobility, Obstacles};
use super::{FamilyCode, Reference, ReferenceKind, outside};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::arch::exact_decoder;
use crate::support::sorted::{any_contains, distinct, first_overlap, merged, run_within};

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
        let gaps = outside::gaps(self.program());
        let (all, mut obstacles) = gather(
            self,
            &Selection::new(self, &[EVERYTHING]),
            &gaps,
            mobility::survey,
        );
        obstacles.complete(self, &all, gaps);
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
        let (selection, gaps) = (Selection::new(self, ranges), outside::gaps(self.program()));
        gather(self, &selection, &gaps, |_, _, _| {}).0
    }
}

const EVERYTHING: Range<u64> = 0..u64::MAX;

/// Past this many ranges, decoding is the cheaper way to tell whether code names one.
const MAX_SOUGHT: usize = 8;

/// The references that lie in some ranges, or lead there.
struct Selection<'c> {
    context: &'c BinaryContext<'c>,
    /// Sorted and disjoint.
    ranges: Vec<Range<u64>>,
    /// The same, with the slots of the GOT and the stubs of the PLT that lead there.
    sought: Vec<Range<u64>>,
}

impl<'c> Selection<'c> {
    fn new(context: &'c BinaryContext<'c>, ranges: &[Range<u64>]) -> Self {
        let (program, ranges) = (context.program(), merged(ranges.to_vec()));
        let slots = program.image.got_slots();
        let slots =
            slots.filter(|(_, held)| held.address().is_some_and(|it| any_contains(&ranges, it)));
        let slots = distinct(slots.map(|(slot, _)| slot));
        let is_stub = |&id: &FunctionId| {
            program
                .stub_slot(id)
                .is_some_and(|it| slots.binary_search(&it).is_ok())
        };
        let stubs = program.functions.ids().filter(is_stub);
        let links = stubs
            .map(|id| program.functions[id].address)
            .chain(slots.iter().copied());
        let sought = merged(links.map(|it| it..it + 1).chain(ranges.clone()).collect());
        Self {
            context,
            ranges,
            sought,
        }
    }

    fn contains(&self, it: &Reference) -> bool {
        let places = [it.from, it.target, it.destination];
        places.into_iter().any(|it| any_contains(&self.ranges, it))
    }

    /// False if neither the function's code nor its unwind entry holds one.
    fn may_be_in(&self, id: FunctionId) -> bool {
        let (program, extent) = (
            self.context.program(),
            &self.context.program().functions[id],
        );
        let (decoder, code) = (
            exact_decoder(program.image.architecture),
            program.code_of(id),
        );
        let may_name =
            |range| decoder.may_name(code, extent.address, &program.scanner.ranges, range);
        let personality = || self.context.unwind_entry(id)?.personality;
        self.sought.len() > MAX_SOUGHT
            || first_overlap(&self.ranges, extent.address..extent.end()).is_some()
            || program.fde(id).is_some_and(|it| it.lsda != 0)
                && personality().is_some_and(|it| !it.is_indirect() && any_contains(&self.ranges, it.target))
            || program.may_be_wide(id)
            || self.sought.iter().any(may_name)
            // A call through a thunk.
            || decoder.has_pages() && program.sites(id).any(|(_, it)| any_contains(&self.ranges, it.target))
    }
}

/// What one thread has found in its families.
#[derive(Default)]
struct Part {
    in_code: Vec<Reference>,
    in_unwind_data: Vec<Reference>,
    obstacles: Obstacles,
}

/// The selected references, and what `survey` notes of each family that was decoded for them.
fn gather<'c>(
    context: &'c BinaryContext<'c>,
    selection: &Selection<'_>,
    gaps: &[Range<u64>],
    survey: impl Fn(&BinaryContext<'_>, &FamilyCode<'_>, &mut Obstacles) + Sync,
) -> (Vec<Reference>, Obstacles) {
    let (program, relations) = (context.program(), context.relations());
    let leaders = program.functions.par_ids().with_min_len(64).filter(|&id| {
        relations.leader(id) == id
            && relations
                .family(id)
                .iter()
                .any(|&it| selection.may_be_in(it))
    });
    let parts = leaders.fold(
        <(FamilyCode<'c>, Part)>::default,
        |(mut code, mut part), leader| {
            code.load(context, leader);
            let held = code.references().iter();
            part.in_code
                .extend(held.filter(|it| !is_local_branch(&code, it) && selection.contains(it)));
            for member in code.cfg().members() {
                let held = outside::of_unwind_data(context, member.id)
                    .into_iter()
                    .flatten();
                part.in_unwind_data
                    .extend(held.filter(|it| selection.contains(it)));
            }
            survey(context, &code, &mut part.obstacles);
            (code, part)
        },
    );
    let of_data = || {
        let is_wanted = |slot, target| {
            any_contains(&selection.ranges, slot) || any_contains(&selection.sought, target)
        };
        let mut found = outside::of_data(context, is_wanted);
        found.extend(outside::of_gaps(program, gaps));
        found.retain_mut(|it| {
            if program.scanner.ranges.code.contains(&it.target) {
                follow_linkage(context, it);
            }
            selection.contains(it)
        });
        found
    };
    let (parts, in_data): (Vec<Part>, _) = rayon::join(|| parts.map(|it| it.1).collect(), of_data);
    let (mut lists, mut in_unwind_data, mut obstacles) =
        (Vec::new(), Vec::new(), Obstacles::default());
    for part in parts {
        lists.push(part.in_code);
        in_unwind_data.push(part.in_unwind_data);
        obstacles.append(part.obstacles);
    }
    // Each list is nearly in order, which makes the sort cheap. Each is freed once it is copied.
    lists.extend(in_unwind_data.into_iter().chain([in_data]));
    let mut all = Vec::with_capacity(lists.iter().map(Vec::len).sum());
    lists.into_iter().for_each(|list| all.extend(list));
    all.sort_by_key(|it| (it.from, !it.is_certain));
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
