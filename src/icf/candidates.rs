//! Picks the families that may have a twin, without decoding, and gives each its shape.

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::code::Writer;
use super::places::Positions;
use super::shape::Shape;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::arch::InstructionKind;

pub(super) struct Candidates {
    /// With the main function of each family, in a fixed order.
    pub shapes: Vec<(FunctionId, Shape)>,
    pub not_understood: u64,
}

impl Candidates {
    pub fn of(context: &BinaryContext<'_>) -> Self {
        let leaders = context.family_leaders().into_par_iter().with_min_len(256);
        let mut outlines: Vec<(u64, FunctionId)> = leaders
            .map_init(Vec::new, |scratch, id| (outline(context, id, scratch), id))
            .collect();
        outlines.par_sort_unstable();
        let alike = outlines.chunk_by(|a, b| a.0 == b.0);
        let alike = alike.filter(|run| run.len() > 1).flatten();
        let mut leaders: Vec<FunctionId> = alike.map(|&(_, id)| id).collect();
        leaders.par_sort_unstable();

        let (is_opaque, positions) = (opaque_functions(context), Positions::of(context));
        let is_clear = |leader| {
            let family = context.relations().family(leader);
            !family.iter().any(|id| is_opaque[id.index()]) && has_clear_flow(context, leader)
        };
        let shape = |writer: &mut Writer<'_>, &leader: &FunctionId| {
            let main = positions.locate(leader).0;
            let shape = is_clear(leader).then(|| writer.shape(leader)).flatten();
            if shape.is_none() {
                log::debug!("not compared: {}", context.function(main).display_name());
            }
            Some((main, shape?))
        };
        let shapes: Vec<(FunctionId, Shape)> = (leaders.par_iter().with_min_len(16))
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
            if !matches!(
                record.kind,
                InstructionKind::Address | InstructionKind::Constant
            ) {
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
    !relations.kind(relations.main_of(leader)).is_fragment()
        && context
            .family_results()
            .details_of(leader)
            .is_none_or(|details| {
                details.unresolved.is_empty()
                    && details.undecodable.is_empty()
                    && details.overlaps.is_empty()
            })
}

/// By function id: whether the loader patches its code, or an FDE other than its own covers it.
fn opaque_functions(context: &BinaryContext<'_>) -> Vec<bool> {
    let program = context.program();
    let functions = &program.functions;
    let mut covered_until = 0;
    let is_covered = functions.ids().map(|id| {
        let is_covered = functions[id].address < covered_until;
        if let Some(fde) = program.fde(id) {
            covered_until = covered_until.max(fde.address.saturating_add(fde.size.into()));
        }
        is_covered
    });
    let mut is_opaque: Vec<bool> = is_covered.collect();
    let fde_starts = program.unwind.fdes.iter().map(|fde| fde.address);
    let inner_fdes = fde_starts.filter(|&start| functions.starting_at(start).is_none());
    let slots = program.image.relocated_pointers().map(|(slot, _)| slot);
    let patched = slots.filter(|slot| program.scanner.ranges.code.contains(slot));
    for id in (inner_fdes.chain(patched)).filter_map(|address| functions.containing(address)) {
        is_opaque[id.index()] = true;
    }
    is_opaque
}
