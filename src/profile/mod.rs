//! Reads BOLT's profiles, fdata or YAML, and lays their counts on a binary's graphs.

mod family;
pub(crate) mod fdata;
pub mod hashing;
mod repair;
pub mod splitting;
pub mod stale;
mod yaml;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::cfg::{BlockId, Cfg, Edge, EdgeKind};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::bolt::names::{self, BoltNames};
use crate::support::sorted::distinct;
use crate::symbols::names::printable;
pub(crate) use family::merge;
use fdata::Event;

/// A profile of another build fits in the functions that did not change, and a sampled profile of
/// this one has a few stray records. These shares of misfits tell the two apart.
const MAX_MISFIT_RECORDS: f64 = 0.03;
const MAX_MISFIT_WEIGHT: f64 = 0.01;

/// Each edge from a jump to an entry of its table has a count of its own. CPython has under 100,000.
const MAX_TABLE_EDGES: usize = 1 << 24;

fn table_edges(context: &BinaryContext<'_>, family: FunctionId) -> usize {
    let tables = context.tables_of(family).iter();
    tables
        .map(|table| table.jumps.len() * table.targets.len())
        .sum()
}

/// Why a profile cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProfileError {
    /// A line is not in the format.
    #[error("line {line}: {cause}")]
    Malformed {
        /// Counted from 1.
        line: usize,
        /// What is wrong with it.
        cause: String,
    },
    /// The file is another of the files that go with a profile.
    #[error("it is {0}, not an fdata or YAML profile")]
    OtherFile(&'static str),
    /// The named function is past the stated limit.
    #[error(
        "`{0}` has more than {MAX_TABLE_EDGES} jump-table edges, which is the limit for a function with counts"
    )]
    TooManyEdges(String),
    /// Nothing in the binary has a count.
    #[error("the profile has no counts")]
    Empty,
    /// The profile was taken from another binary, or from another build of this one.
    #[error(
        "the profile does not belong to {binary}: {misfits} of {records} records do not fit its code, the heaviest in `{example}`"
    )]
    Foreign {
        /// The path of the binary.
        binary: String,
        /// How many records name no function, branch or edge of it.
        misfits: usize,
        /// How many records there are.
        records: usize,
        /// The function of the misfit with the highest count.
        example: String,
    },
}

/// The counts of a profile, on the graphs of the binary that it was taken from.
#[derive(Debug)]
pub struct Profile {
    /// By the family's leader.
    families: FxHashMap<FunctionId, FamilyCounts>,
    kind: ProfileKind,
    samples: Option<u64>,
}

/// What a profile's counts rest on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProfileKind {
    /// Counts of branches in fdata or YAML, which do not say whether they are exact or sampled.
    Branches,
    /// A recording with branch stacks. Counts are true only in proportion to one another.
    BranchStacks,
    /// Samples of addresses alone, as a timer gives. All counts are inferred, on a scale of their own.
    Samples,
    /// Profiles of several kinds, merged.
    Mixed,
}

/// The counts of one family, for the graph that [`BinaryContext::cfg`] gives.
#[derive(Debug, Default, Clone)]
pub struct FamilyCounts {
    /// How often each block ran, by [`BlockId::index`].
    pub blocks: Vec<u64>,
    /// How often each block was entered by a call or an exception.
    pub entered: Vec<u64>,
    /// The edges that were taken, sorted.
    pub edges: Vec<(BlockId, BlockId, u64)>,
    /// The address of each call or tail call, where it went if that is known, and how often; sorted.
    pub calls: Vec<(u64, Option<u64>, u64)>,
}

impl FamilyCounts {
    /// How often control went from one block to the other.
    pub fn edge(&self, from: BlockId, to: BlockId) -> u64 {
        self.edges
            .binary_search_by_key(&(from, to), |edge| (edge.0, edge.1))
            .map_or(0, |at| self.edges[at].2)
    }
}

/// A record, with addresses for names. `None` is code outside the binary.
#[derive(Clone, Copy)]
struct Transfer {
    from: Option<u64>,
    to: Option<u64>,
    count: u64,
}

/// The records of a profile in either format.
#[derive(Default)]
struct Transfers {
    event: Event,
    /// Whether a source may be anywhere in the block that ends with the branch.
    has_block_sources: bool,
    list: Vec<Transfer>,
    misfits: Misfits,
}

#[derive(Default)]
struct Misfits {
    records: usize,
    weight: f64,
    heaviest: (u64, String),
}

impl Misfits {
    fn add(&mut self, count: u64, function: impl FnOnce() -> String) {
        self.records += 1;
        self.weight += count as f64;
        if count > self.heaviest.0 {
            self.heaviest = (count, function());
        }
    }
}

impl Profile {
    /// Reads the text of a profile of `context`'s binary: fdata, with or without `no_lbr`, or YAML.
    ///
    /// Edges that samples or BOLT's instrumentation leave out are inferred.
    pub fn read(text: &[u8], context: &BinaryContext<'_>) -> Result<Self, ProfileError> {
        let text = without_byte_order_mark(text);
        match text {
            [0x7f, b'E', b'L', b'F', ..] => return Err(ProfileError::OtherFile("an ELF file")),
            [b'P', b'E', b'R', b'F', b'I', b'L', b'E', ..] => {
                return Err(ProfileError::OtherFile(
                    "perf's data, which perf2bolt converts",
                ));
            }
            [b'{', ..] => return Err(ProfileError::OtherFile("JSON, such as a stored profile")),
            _ => {}
        }
        let names = BoltNames::new(context);
        let is_yaml = [&b"---"[..], b"header:", b"functions:"]
            .iter()
            .any(|start| text.trim_ascii_start().starts_with(start));
        let mut transfers = if is_yaml {
            yaml::read(text, context, &names)?
        } else {
            read_fdata(text, context, &names)?
        };
        let records = transfers.list.len() + transfers.misfits.records;
        let weight = transfers
            .list
            .iter()
            .map(|transfer| transfer.count as f64)
            .sum::<f64>()
            + transfers.misfits.weight;

        let (grouped, mut strays) = family::group(context, &transfers);
        if let Some((leader, _)) = grouped
            .iter()
            .find(|(leader, _)| table_edges(context, *leader) > MAX_TABLE_EDGES)
        {
            let main = context.function(context.relations().main_of(*leader));
            return Err(ProfileError::TooManyEdges(main.display_name()));
        }
        let counted: Vec<_> = grouped
            .into_par_iter()
            .map_init(Cfg::default, |cfg, (leader, shares)| {
                context.rebuild_cfg(cfg, leader);
                (leader, family::count(context, cfg, &transfers, &shares))
            })
            .collect();
        let mut families = FxHashMap::default();
        for (leader, (counts, misfits)) in counted {
            strays.extend(misfits);
            families.extend(
                counts
                    .blocks
                    .iter()
                    .any(|&count| count > 0)
                    .then_some((leader, counts)),
            );
        }
        for stray in strays {
            transfers.misfits.add(stray.count, || {
                context.describe_address(stray.from.or(stray.to).unwrap_or(0))
            });
        }

        let Misfits {
            records: misfits,
            weight: misfit_weight,
            heaviest: (_, example),
        } = transfers.misfits;
        if misfits as f64 > MAX_MISFIT_RECORDS * records as f64
            || misfit_weight > MAX_MISFIT_WEIGHT * weight
        {
            return Err(ProfileError::Foreign {
                binary: context.binary().path().display().to_string(),
                misfits,
                records,
                example,
            });
        } else if families.is_empty() {
            return Err(ProfileError::Empty);
        } else if misfits > 0 {
            log::warn!(
                "{misfits} of the profile's {records} records do not fit the code and are left out, the heaviest in `{example}`"
            );
        }
        let is_sampled = transfers.event != Event::Branches;
        Ok(Self {
            families,
            kind: if is_sampled {
                ProfileKind::Samples
            } else {
                ProfileKind::Branches
            },
            samples: is_sampled.then_some((weight - misfit_weight) as u64),
        })
    }

    /// What the counts rest on.
    pub fn kind(&self) -> ProfileKind {
        self.kind
    }

    /// How many samples in this binary stand behind the counts, if they are known to be sampled.
    pub fn samples(&self) -> Option<u64> {
        self.samples
    }

    /// The counts of the family that `function` is in, if any of it ran.
    pub fn counts(&self, function: crate::Function<'_>) -> Option<&FamilyCounts> {
        self.families.get(&function.leader().id())
    }
}

fn read_fdata(
    text: &[u8],
    context: &BinaryContext<'_>,
    names: &BoltNames<'_>,
) -> Result<Transfers, ProfileError> {
    let fdata = fdata::parse(text)?;
    let functions = names.resolve(fdata.names.iter().map(|name| &name[..]));
    let address = |place: fdata::Place| match place {
        None => Ok(None),
        Some((name, offset)) => match functions[name as usize].map(|id| context.function(id)) {
            Some(function) if offset < function.size() => Ok(Some(function.address() + offset)),
            // BOLT counts the padding after a function as its own, and makes up names for stubs.
            Some(function)
                if offset < function.size() + 16
                    && context
                        .function_containing(function.address() + offset)
                        .is_none() =>
            {
                Ok(None)
            }
            _ if names::is_stub(&fdata.names[name as usize]) => Ok(None),
            _ => Err(name),
        },
    };
    let mut transfers = Transfers {
        event: fdata.event,
        has_block_sources: fdata.bolted,
        list: Vec::with_capacity(fdata.records.len()),
        ..Transfers::default()
    };
    for record in &fdata.records {
        match (address(record.from), address(record.to)) {
            (Ok(from), Ok(to)) => transfers.list.push(Transfer {
                from,
                to,
                count: record.count,
            }),
            (Err(name), _) | (_, Err(name)) => transfers.misfits.add(record.count, || {
                printable(&fdata.names[name as usize]).into()
            }),
        }
    }
    Ok(transfers)
}

/// The edges out of a block that a profile counts: not those of exceptions or calls.
pub(crate) fn counted_edges(cfg: &Cfg<'_>, block: BlockId) -> impl Iterator<Item = Edge> {
    cfg.successors(block).filter(is_counted)
}

fn is_counted(edge: &Edge) -> bool {
    !matches!(edge.kind, EdgeKind::Pad | EdgeKind::LocalCall)
}

/// For each block, whether calls or exceptions enter it: a function's start, or a landing pad.
pub(crate) fn entry_blocks(context: &BinaryContext<'_>, cfg: &Cfg<'_>) -> Vec<bool> {
    let mut is_entry = vec![true; cfg.blocks().len()];
    let (mut called, mut tables) = (Vec::new(), Vec::new());
    for block in cfg.block_ids() {
        cfg.own_edges(block).for_each(|edge| match edge.kind {
            EdgeKind::Pad | EdgeKind::LocalCall => called.push(edge.to),
            _ => is_entry[edge.to.index()] = false,
        });
        tables.extend(cfg.tables_of(block));
    }
    for table in distinct(tables) {
        for target in cfg.table_targets(table) {
            is_entry[target.index()] = false;
        }
    }
    let starts = cfg
        .members()
        .iter()
        .filter(|member| !context.function(member.id).kind().is_fragment());
    called.extend(starts.filter_map(|member| cfg.block_at(member.address)));
    called
        .into_iter()
        .for_each(|block| is_entry[block.index()] = true);
    is_entry
}

/// Numbered and trimmed lines. They end as the first one does: in a line feed or a carriage return.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let content = text.trim_ascii();
    let first_break = memchr::memchr2(b'\r', b'\n', content).unwrap_or(content.len());
    let mut breaks = content[first_break..]
        .iter()
        .take_while(|it| it.is_ascii_whitespace());
    let is_fed = first_break == content.len() || breaks.any(|&it| it == b'\n');
    let ends = memchr::memchr_iter(if is_fed { b'\n' } else { b'\r' }, text).chain([text.len()]);
    let mut start = 0;
    (1..).zip(ends.map(move |end| text[std::mem::replace(&mut start, end + 1)..end].trim_ascii()))
}

pub(crate) fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}
