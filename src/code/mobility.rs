//! Whether code can move: it can if every address that depends on its place is in a known field.

use std::ops::Range;

use super::family::is_named;
use super::reads::inline_reads;
use super::run_on::Ends;
use super::{Encoding, FamilyCode, Reference, ReferenceKind};
use crate::analysis::cfg::Exit;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::{Extent, FunctionId};
use crate::analysis::scan::Program;
use crate::analysis::unknowns::UnknownKind;
use crate::support::sorted::{any_contains, distinct, run_of, run_within};
use crate::symbols::names::FunctionKind;

/// What a rewriter may do with a family, given that it mends every certain [`Reference`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mobility {
    /// What keeps its members from moving, each as a whole; `None` if nothing does.
    pub family: Option<Obstacle>,
    /// What keeps its blocks from being reordered or changing size; `None` if nothing does.
    pub blocks: Option<Obstacle>,
}

/// A reason why code must stay as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Obstacle {
    /// What it is.
    pub kind: ObstacleKind,
    /// The instruction, field or record that shows it.
    pub address: u64,
}

/// The kind of an [`Obstacle`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ObstacleKind {
    /// It is not fully understood.
    Unknown(UnknownKind),
    /// It is a stub of the PLT, whose layout the loader knows.
    Stub,
    /// The loader patches it, or its unwind entries do not match its bounds.
    Opaque,
    /// A field that may or may not be an address lies in it or names it.
    UncertainReference,
    /// It learns its own address by a call.
    ReadsOwnAddress,
    /// It runs on into bytes that are in no function.
    RunsOn,
    /// Bytes that nothing names lie right before it, and may be reached from its address.
    PrefixData,
    /// Its landing pads count from an address in other code.
    ForeignPad,
    /// It has data, or overlapping instructions, among its blocks.
    InlineData,
    /// Something holds an address in its middle, and may add to it.
    LabelAddress,
}

impl ObstacleKind {
    /// A phrase for people.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Unknown(kind) => kind.describe(),
            Self::Stub => "it is a stub of the PLT",
            Self::Opaque => "the loader patches it, or its unwind entries do not match its bounds",
            Self::UncertainReference => "a field that may be an address lies in it or names it",
            Self::ReadsOwnAddress => "it learns its own address by a call",
            Self::RunsOn => "it runs on into bytes that are in no function",
            Self::PrefixData => "unexplained bytes lie right before it",
            Self::ForeignPad => "its landing pads count from other code",
            Self::InlineData => "it has data or overlapping instructions among its blocks",
            Self::LabelAddress => "an address in its middle is taken",
        }
    }

    fn holds_only_blocks(self) -> bool {
        matches!(
            self,
            Self::InlineData | Self::LabelAddress | Self::Unknown(UnknownKind::GuessedTable)
        )
    }
}

#[derive(Default)]
pub(super) struct Obstacles {
    /// With the leader of the family; sorted once complete.
    found: Vec<(FunctionId, Obstacle)>,
    pub fall_throughs: Vec<(FunctionId, FunctionId)>,
    /// The constants among the code that are read.
    reads: Vec<u64>,
}

/// Notes what only a family's decoded code shows.
pub(super) fn survey(
    context: &BinaryContext<'_>,
    code: &FamilyCode<'_>,
    obstacles: &mut Obstacles,
) {
    let (program, cfg) = (context.program(), code.cfg());
    let leader = cfg.members()[0].id;
    obstacles.reads.extend(inline_reads(context, code));
    let mut add = |kind, address: Option<u64>| {
        let found = address.map(|address| (leader, Obstacle { kind, address }));
        obstacles.found.extend(found);
    };
    let is_own = |it: &&Reference| cfg.member_containing(it.target).is_some();
    let mut own = code.references().iter().filter(is_own);
    let calls_next = |it: &&Reference| {
        it.kind == ReferenceKind::Call
            && (code.instruction_at(it.from)).is_some_and(|call| call.end() == it.target)
            && program.functions.starting_at(it.target).is_none()
    };
    let call = own.clone().find(calls_next);
    add(ObstacleKind::ReadsOwnAddress, call.map(|it| it.from));
    let retpoline = cfg
        .members()
        .iter()
        .find(|it| program.holds_retpoline(it.id));
    add(ObstacleKind::LabelAddress, retpoline.map(|it| it.address));
    let data = cfg.blocks().iter().find(|block| block.exit == Exit::Data);
    let overlap = own.find(|it| it.kind.is_transfer() && cfg.block_at(it.target).is_none());
    let inline = data.map(|it| it.address).or(overlap.map(|it| it.from));
    add(ObstacleKind::InlineData, inline);
    let mut ends = Ends::new(context.inputs());
    for member in cfg.members() {
        let last = cfg.block_containing(member.end() - 1);
        if let Some(next) = last.and_then(|last| ends.after_block(cfg, last)) {
            match program.functions.starting_at(next) {
                Some(next) => obstacles.fall_throughs.push((member.id, next)),
                None => add(ObstacleKind::RunsOn, Some(member.end())),
            }
        }
        let pads = program.call_sites(member.id).filter_map(|site| site.pad);
        let homes = distinct(pads.map(|pad| program.functions.containing(pad)));
        let pad_base = || context.exception_table(member.id)?.pad_base;
        let is_whole = match homes[..] {
            [] => true,
            [Some(home)] => home == member.id || pad_base().is_some(),
            _ => false,
        };
        if !is_whole {
            add(ObstacleKind::ForeignPad, Some(member.address));
        }
    }
}

impl Obstacles {
    pub fn append(&mut self, other: Self) {
        self.found.extend(other.found);
        self.reads.extend(other.reads);
        self.fall_throughs.extend(other.fall_throughs);
    }

    /// Adds what the references of the whole file show, and the `gaps` between its functions.
    pub fn complete(
        &mut self,
        context: &BinaryContext<'_>,
        references: &[Reference],
        gaps: Vec<Range<u64>>,
    ) {
        use ReferenceKind::{Branch, Jump, TableEntry, Unwind};
        let (program, functions) = (context.program(), &context.program().functions);
        let mut add = |id: Option<FunctionId>, kind, address| {
            let leader = id.map(|id| context.relations().leader(id));
            self.found
                .extend(leader.map(|id| (id, Obstacle { kind, address })));
        };
        let tables = context.family_results().tables();
        let anchors = distinct(tables.flat_map(|table| [table.origin, table.base()]));
        self.reads.sort_unstable();
        let is_read = |gap: &Range<u64>| !run_within(&self.reads, |&it| it, gap).is_empty();
        let (data, gaps): (Vec<_>, Vec<_>) = gaps.into_iter().partition(is_read);
        for it in references {
            let (holder, named) = (
                || functions.containing(it.from),
                functions.containing(it.target),
            );
            if it.is_certain {
                if named.is_some_and(|id| functions[id].address != it.target)
                    && !matches!(it.kind, Jump | Branch | TableEntry | Unwind)
                    && anchors.binary_search(&it.target).is_err()
                {
                    add(named, ObstacleKind::LabelAddress, it.from);
                }
            } else if any_contains(&data, it.from) {
                continue;
            } else if it.encoding == Encoding::Absolute {
                add(named, ObstacleKind::UncertainReference, it.from);
            } else if holder() != named || it.encoding == Encoding::Page {
                let page = it.target & !0xfff..it.target | 0xfff;
                let mates = run_within(functions.extents(), |it| it.address, &page).iter();
                let mates = mates
                    .take_while(|_| it.encoding == Encoding::Page)
                    .map(|it| functions.starting_at(it.address));
                for id in [holder(), named].into_iter().chain(mates) {
                    add(id, ObstacleKind::UncertainReference, it.from);
                }
            }
        }
        for gap in gaps {
            let held = run_within(references, |it| it.from, &gap);
            let is_explained = is_named(program, &gap)
                || held.iter().any(|it| it.is_certain)
                || program.is_padding(gap.end - 1, 1);
            let next = functions.starting_at(gap.end).filter(|_| !is_explained);
            add(next, ObstacleKind::PrefixData, gap.start);
        }
        for id in opaque_functions(program) {
            add(Some(id), ObstacleKind::Opaque, functions[id].address);
        }
        self.found.sort_unstable();
        self.fall_throughs.sort_unstable();
    }

    pub fn of(&self, context: &BinaryContext<'_>, id: FunctionId) -> Mobility {
        let function = context.function(id);
        let stub = (function.kind() == FunctionKind::Plt)
            .then_some((ObstacleKind::Stub, function.address()));
        let unknowns = context.unknowns(id).into_iter();
        let unknowns = unknowns.map(|it| (ObstacleKind::Unknown(it.kind), it.address));
        let own =
            (stub.into_iter().chain(unknowns)).map(|(kind, address)| Obstacle { kind, address });
        let found = run_of(&self.found, |it| it.0, function.leader().id());
        let all = Vec::from_iter(own.chain(found.iter().map(|it| it.1)));
        let family = all.iter().copied().find(|it| !it.kind.holds_only_blocks());
        Mobility {
            family,
            blocks: family.or(all.first().copied()),
        }
    }
}

/// The functions whose code the loader patches, or that share an unwind entry with other code.
pub(crate) fn opaque_functions(program: &Program<'_>) -> Vec<FunctionId> {
    let (functions, mut found) = (&program.functions, Vec::new());
    for fde in &program.unwind.fdes {
        let inside = fde.address.saturating_add(1)..fde.address.saturating_add(fde.size.into());
        let own = functions.starting_at(fde.address);
        if own.is_some_and(|id| inside.end <= functions[id].end()) {
            continue;
        }
        let covered = run_within(functions.extents(), |it| it.address, &inside);
        if !covered.is_empty() || own.is_none() {
            // Only the first of a run, so that overlapping entries cost no more than disjoint ones.
            let (last, id_of) = (found.last().copied(), |it: &Extent| {
                functions.starting_at(it.address)
            });
            let fresh = &covered[covered.partition_point(|it| id_of(it) <= last)..];
            found.extend(
                functions
                    .containing(fde.address)
                    .filter(|&id| Some(id) > last),
            );
            found.extend(fresh.iter().filter_map(id_of));
        }
    }
    let slots = program.image.relocated_pointers().map(|(slot, _)| slot);
    let patched = slots.filter(|slot| program.scanner.ranges.code.contains(slot));
    found.extend(patched.filter_map(|slot| functions.containing(slot)));
    distinct(found)
}
