//! Picks the families that may have a twin, without decoding, and gives each its shape.

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::code::Writer;
use super::places::Positions;
use super::shape::Shape;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::analysis::unknowns::UnknownKind;

use crate::code::{Reference, ReferenceKind, opaque_functions};
use crate::support::sorted::distinct;

pub(super) struct Candidates {
    /// In a fixed order.
    pub shapes: Vec<Shape>,
    pub not_understood: u64,
}

impl Candidates {
    /// `pointers` are the references that data holds.
    pub fn of(context: &BinaryContext<'_>, pointers: &[Reference]) -> Self {
        let (mut leaders, marked) = (context.family_leaders(), marked_inside(context, pointers));
        leaders.retain(|leader| marked.binary_search(leader).is_err());
        let leaders = leaders.into_par_iter().with_min_len(256);
        let mut outlines: Vec<(u64, FunctionId)> = leaders
            .map_init(Vec::new, |scratch, id| (outline(context, id, scratch), id))
            .collect();
        outlines.par_sort_unstable();
        let alike = outlines.chunk_by(|a, b| a.0 == b.0);
        let alike = alike.filter(|run| run.len() > 1).flatten();
        let mut leaders: Vec<FunctionId> = alike.map(|&(_, id)| id).collect();
        leaders.par_sort_unstable();

        let (opaque, positions) = (opaque_functions(context.program()), Positions::of(context));
        let is_clear = |leader| {
            let family = context.relations().family(leader);
            !family.iter().any(|id| opaque.binary_search(id).is_ok())
                && has_clear_flow(context, leader)
        };
        let shape = |writer: &mut Writer<'_>, &leader: &FunctionId| {
            let shape = is_clear(leader).then(|| writer.shape(leader)).flatten();
            if shape.is_none() {
                let main = context.function(positions.locate(leader).0);
                log::debug!("not compared: {}", main.display_name());
            }
            shape
        };
        let shapes: Vec<Shape> = (leaders.par_iter().with_min_len(16))
            .map_init(|| Writer::new(context, &positions), shape)
            .flatten_iter()
            .collect();
        Self {
            not_understood: (leaders.len() - shapes.len()) as u64,
            shapes,
        }
    }
}

/// A hash of what the scan already knows and twins must share: sizes, boundaries, control flow.
fn outline(context: &BinaryContext<'_>, leader: FunctionId, scratch: &mut Vec<u8>) -> u64 {
    let program = context.program();
    let family = context.relations().family(leader);
    let members = family.iter().map(|&id| {
        let scan = program.scan_of(id);
        scratch.clear();
        scratch.extend(program.functions[id].size.to_le_bytes());
        scratch.extend(scan.boundaries.iter().flat_map(|word| word.to_le_bytes()));
        for record in scan.records.iter() {
            if record.kind.is_call() || record.kind.ends_block() {
                scratch.extend([record.offset as u8, record.kind as u8]);
            }
        }
        xxh3_64(scratch)
    });
    members.fold(0, u64::wrapping_add)
}

/// Whether the family has a main function, and every path through it is known.
fn has_clear_flow(context: &BinaryContext<'_>, leader: FunctionId) -> bool {
    let relations = context.relations();
    let info = context.family_results().info_of(leader);
    // Whether a guessed table may go on is judged with its entries.
    !relations.kind(relations.main_of(leader)).is_fragment()
        && info.is_none_or(|info| info.overlaps.is_empty())
        && (context.unknowns(leader).iter()).all(|it| it.kind == UnknownKind::GuessedTable)
}

/// The leaders of the families in which a side table or a probe names a place. What it says of
/// one twin's place is not true of the other's.
fn marked_inside(context: &BinaryContext<'_>, pointers: &[Reference]) -> Vec<FunctionId> {
    /// Room for patching may lie this far before a function.
    const MAX_PREFIX: u64 = 64;
    let (image, functions) = (context.image(), &context.program().functions);
    let is_entry = |it: &&Reference| it.kind == ReferenceKind::TableEntry;
    let entries = distinct(pointers.iter().filter(is_entry).map(|it| it.from));
    let is_inside = |it: &&Reference| {
        functions.starting_at(it.target).is_none() && entries.binary_search(&it.from).is_err()
    };
    let named = pointers.iter().filter(is_inside).map(|it| it.target);
    // A note's fields are aligned to four bytes, and the first is the probe's address.
    let notes = image.section(".note.stapsdt").into_iter();
    let fields = notes.flat_map(|it| it.bytes.windows(16).step_by(4));
    let probes = fields.filter_map(|it| it.strip_prefix(b"stapsdt\0")?.try_into().ok());
    let owner = |address: u64| {
        let next = || {
            functions
                .next_start(address)
                .filter(|it| it - address <= MAX_PREFIX)
        };
        (functions.containing(address)).or_else(|| functions.starting_at(next()?))
    };
    let owners = named
        .chain(probes.map(u64::from_le_bytes))
        .filter_map(owner);
    distinct(owners.map(|id| context.relations().leader(id)))
}
