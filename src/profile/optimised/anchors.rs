//! Finds, for each family that ran, addresses that correspond in the output and the input.
//!
//! They come from the pairing that `verify` finds. Where that proves nothing, BOLT's own note is used.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::analysis::context::{BinaryContext, Function};
use crate::analysis::functions::FunctionId;
use crate::binary::elf::{Symbol, SymbolKind};
use crate::bolt::bat;
use crate::profile::ProfileError;
use crate::profile::counts::Families;
use crate::support::sorted::{distinct, run_of};
use crate::verify;

/// One family of the output, and one of the input that it stands for; by their leaders.
pub(super) struct Pair {
    pub original: FunctionId,
    pub optimised: FunctionId,
    /// An instruction of the output and its address in the input; sorted.
    pub anchors: Vec<(u64, u64)>,
    /// How many families were folded into the output's, this one included.
    pub twins: usize,
}

/// The anchors of one family of the output, by the leader of each family that it stands for.
type Anchors = BTreeMap<FunctionId, Vec<(u64, u64)>>;

pub(super) fn pair(
    original: &BinaryContext<'_>,
    optimised: &BinaryContext<'_>,
    ran: &Families,
) -> Result<Vec<Pair>, ProfileError> {
    let namesakes = Namesakes::new(original, optimised);
    let note = match optimised.image().bolt_address_translation() {
        Some(note) => bat::parse(note).ok_or_else(|| {
            let path = optimised.binary().path().display();
            ProfileError::Unrelated(format!("the address translation note of {path} is damaged"))
        })?,
        None => Vec::new(),
    };
    let leader_at = |address| Some(optimised.function_containing(address)?.leader().id());
    let has_run = |address| leader_at(address).is_some_and(|leader| ran.contains_key(&leader));
    let paired = verify::pair(original, optimised.binary(), has_run)
        .map_err(|error| ProfileError::Unrelated(error.to_string()))?;
    // By the output's family: the anchors, and whether any rests on an unproved pairing.
    let mut walked = FxHashMap::<FunctionId, (Anchors, bool)>::default();
    for family in paired {
        for anchor in family.instructions {
            let Some(leader) = leader_at(anchor.0) else {
                continue;
            };
            let (anchors, is_doubtful) = walked.entry(leader).or_default();
            anchors.entry(family.original).or_default().push(anchor);
            *is_doubtful |= !family.is_proved;
        }
    }
    let mut pairs = Vec::new();
    for leader in distinct(ran.keys().copied()) {
        let mut members = optimised.function(leader).family();
        let is_noted = members.any(|it| !run_of(&note, |it| it.address, it.address()).is_empty());
        let family = match walked.remove(&leader) {
            Some((anchors, is_doubtful)) if !(is_doubtful && is_noted) => anchors,
            _ => namesakes.anchors(leader, &note),
        };
        let twins = family.len();
        pairs.extend(family.into_iter().map(|(original, anchors)| Pair {
            original,
            optimised: leader,
            anchors: distinct(anchors),
            twins,
        }));
    }
    Ok(pairs)
}

/// BOLT keeps each symbol's name and its place in the table, and changes its address.
struct Namesakes<'c> {
    original: &'c BinaryContext<'c>,
    optimised: &'c BinaryContext<'c>,
    /// Each symbol's address in the output, then in the input; sorted.
    moves: Vec<(u64, u64)>,
}

impl<'c> Namesakes<'c> {
    fn new(original: &'c BinaryContext<'c>, optimised: &'c BinaryContext<'c>) -> Self {
        let symbols = |context: &'c BinaryContext<'c>| {
            let is_code = |it: &&Symbol<'_>| {
                matches!(it.kind, SymbolKind::Function | SymbolKind::Resolver)
                    || it.fragment.is_some()
            };
            let mut seen = FxHashMap::<&[u8], u32>::default();
            let all = context.image().symbols.iter();
            all.filter(is_code).map(move |symbol| {
                let namesakes = seen.entry(symbol.name).or_default();
                *namesakes += 1;
                ((symbol.name, *namesakes), symbol.address)
            })
        };
        let old: FxHashMap<_, _> = symbols(original).collect();
        let moves =
            distinct(symbols(optimised).filter_map(|(name, new)| Some((new, *old.get(&name)?))));
        Self {
            original,
            optimised,
            moves,
        }
    }

    /// The functions of the input that became the one at `address`.
    fn origins(&self, address: u64) -> impl Iterator<Item = Function<'c>> {
        let moves = run_of(&self.moves, |it| it.0, address);
        let unmoved = moves.is_empty().then_some(address);
        let starts = moves.iter().map(|it| it.1).chain(unmoved);
        starts.filter_map(|start| {
            let function = self.original.function_containing(start)?;
            (function.address() == start).then_some(function)
        })
    }

    /// From the note. A function that is not in it may be as it was; if not, only its start is known.
    fn anchors(&self, leader: FunctionId, note: &[bat::Fragment]) -> Anchors {
        let mut anchors = Anchors::new();
        for member in self.optimised.function(leader).family() {
            let (start, size) = (member.address(), member.size());
            let noted = run_of(note, |fragment| fragment.address, start).first();
            for origin in self.origins(noted.map_or(start, |fragment| fragment.hot)) {
                let anchors = anchors.entry(origin.leader().id()).or_default();
                let scans = [
                    self.original.program().scan_of(origin.id()),
                    self.optimised.program().scan_of(member.id()),
                ];
                if let Some(fragment) = noted {
                    let rows = fragment.rows.iter().filter(|row| {
                        row.address.wrapping_sub(start) < size && row.input_offset < origin.size()
                    });
                    anchors
                        .extend(rows.map(|row| (row.address, origin.address() + row.input_offset)));
                } else if origin.address() == start
                    && origin.size() == size
                    && scans[0].boundaries == scans[1].boundaries
                {
                    let offsets = (0..size).filter(|&offset| scans[0].is_boundary(offset));
                    anchors.extend(offsets.map(|offset| (start + offset, start + offset)));
                } else if !member.kind().is_fragment() {
                    anchors.push((start, origin.address()));
                }
            }
        }
        anchors
    }
}
