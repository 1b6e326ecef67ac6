//! BOLT's YAML profile, as `llvm-bolt -w` and `perf2bolt --profile-format=yaml` write it.
//!
//! It names blocks by BOLT's own numbers, but the low 16 bits of a block's hash are its offset.

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::fdata::Event;
use super::repair::SAMPLE_SCALE;
use super::{ProfileError, Transfer, Transfers, counted_edges};
use crate::analysis::cfg::{BlockId, Cfg, EdgeKind, Exit};
use crate::analysis::context::BinaryContext;
use crate::bolt::names::{BoltNames, is_stub};
use crate::symbols::names::printable;

const OFFSET_RANGE: u64 = 1 << 16;

#[derive(Deserialize)]
struct Document {
    header: Header,
    functions: Vec<Function>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Header {
    profile_flags: Vec<String>,
    #[serde(default)]
    profile_events: String,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    fid: u32,
    exec: u64,
    #[serde(default)]
    blocks: Vec<Block>,
}

#[derive(Deserialize)]
struct Block {
    bid: u32,
    #[serde(default)]
    insns: u32,
    hash: u64,
    #[serde(default)]
    exec: u64,
    #[serde(default)]
    events: u64,
    #[serde(default)]
    calls: Vec<Call>,
    #[serde(default)]
    succ: Vec<Successor>,
}

#[derive(Deserialize)]
struct Call {
    off: u32,
    fid: u32,
    cnt: u64,
}

#[derive(Deserialize)]
struct Successor {
    bid: u32,
    cnt: u64,
}

pub(super) fn read(
    text: &[u8],
    context: &BinaryContext<'_>,
    names: &BoltNames<'_>,
) -> Result<Transfers, ProfileError> {
    let options = serde_saphyr::options! { budget: None, with_snippet: false };
    let mut document: Document =
        serde_saphyr::from_str_with_options(&String::from_utf8_lossy(text), options).map_err(
            |error| {
                let line = error
                    .location()
                    .map_or(1, |location| location.line() as usize);
                ProfileError::Malformed {
                    line,
                    cause: printable(
                        error
                            .to_string()
                            .replace(&format!("line {line}, "), "")
                            .as_bytes(),
                    )
                    .into(),
                }
            },
        )?;
    let is_sampled = document
        .header
        .profile_flags
        .iter()
        .any(|flag| flag == "sample");
    let event = if is_sampled {
        Event::of_samples(document.header.profile_events.as_bytes())
    } else {
        Event::Branches
    };
    let mut transfers = Transfers {
        event,
        has_block_sources: true,
        ..Transfers::default()
    };
    document
        .functions
        .iter_mut()
        .for_each(|function| function.blocks.sort_by_key(|block| block.bid));

    // `foo/1(*2)` says that `foo/1` has two names.
    let ids = names.resolve(document.functions.iter().map(|f| {
        f.name
            .rsplit_once("(*")
            .map_or(&f.name[..], |split| split.0)
            .as_bytes()
    }));
    let addresses: FxHashMap<u32, u64> = document
        .functions
        .iter()
        .zip(&ids)
        .filter_map(|(function, &id)| Some((function.fid, context.function(id?).address())))
        .collect();
    let mut called: FxHashMap<u32, u64> = FxHashMap::default();
    for call in document
        .functions
        .iter()
        .flat_map(|function| &function.blocks)
        .flat_map(|block| &block.calls)
    {
        let total = called.entry(call.fid).or_default();
        *total = total.saturating_add(call.cnt);
    }
    let mut cfg = Cfg::default();
    for (function, id) in document.functions.iter().zip(ids) {
        let first = transfers.list.len();
        let fits = id.is_some_and(|id| {
            context.rebuild_cfg(&mut cfg, id);
            let reader = Reader {
                cfg: &cfg,
                function: context.function(id),
                addresses: &addresses,
                events: &document.header.profile_events,
            };
            reader
                .read(
                    function,
                    called.get(&function.fid).copied().unwrap_or(0),
                    &mut transfers,
                )
                .is_some()
        });
        if !fits && !is_stub(function.name.as_bytes()) {
            transfers.list.truncate(first);
            let edges = function
                .blocks
                .iter()
                .flat_map(|block| block.succ.iter().map(|edge| edge.cnt).chain([block.events]));
            edges
                .chain([function.exec])
                .filter(|&count| count > 0)
                .for_each(|count| {
                    transfers
                        .misfits
                        .add(count, || printable(function.name.as_bytes()).into())
                });
        }
    }
    transfers.list.retain(|transfer| transfer.count > 0);
    Ok(transfers)
}

struct Reader<'a> {
    cfg: &'a Cfg<'a>,
    function: crate::Function<'a>,
    /// By BOLT's number for the function.
    addresses: &'a FxHashMap<u32, u64>,
    events: &'a str,
}

impl Reader<'_> {
    fn read(&self, function: &Function, called: u64, transfers: &mut Transfers) -> Option<()> {
        let start = self.function.address();
        let mut previous = start;
        let mut listed = FxHashMap::default();
        for block in &function.blocks {
            previous = self.address(block, previous)?;
            listed.insert(block.bid, previous);
        }
        let mut add = |from, to, count| transfers.list.push(Transfer { from, to, count });
        if transfers.event != Event::Branches {
            for block in &function.blocks {
                let address = listed[&block.bid];
                add(
                    None,
                    Some(address),
                    self.samples(block, self.cfg.block_containing(address)?),
                );
            }
            return Some(());
        }
        // BOLT counts jumps back to the start as executions of the function.
        let loops = function
            .blocks
            .iter()
            .flat_map(|block| &block.succ)
            .filter(|edge| edge.bid == 0);
        add(
            None,
            Some(start),
            loops.fold(function.exec.saturating_sub(called), |rest, edge| {
                rest.saturating_sub(edge.cnt)
            }),
        );
        for block in &function.blocks {
            let address = listed[&block.bid];
            add(
                None,
                Some(address),
                if address == start { 0 } else { block.exec },
            );
            for call in &block.calls {
                add(
                    Some(address + u64::from(call.off)),
                    self.addresses.get(&call.fid).copied(),
                    call.cnt,
                );
            }
            let source = self.last_piece(self.cfg.block_containing(address)?, block, &listed);
            let mut unlisted = self.unlisted_targets(source, block, &listed);
            for edge in &block.succ {
                match listed
                    .get(&edge.bid)
                    .copied()
                    .or_else(|| unlisted.remove(&edge.bid))
                {
                    Some(to) => add(Some(self.cfg.last_instruction(source)), Some(to), edge.cnt),
                    None if edge.cnt > 0 => return None,
                    None => {}
                }
            }
        }
        Some(())
    }

    /// BOLT scales a block's samples, and for some events divides them by its chances to draw one.
    fn samples(&self, block: &Block, id: BlockId) -> u64 {
        let chances = if self.events.contains("cycles") || self.events.contains("instructions") {
            block.insns as usize
        } else if self.events.contains("branches") {
            1 + self
                .cfg
                .records(id)
                .filter(|(_, record)| record.kind.is_call())
                .count()
        } else {
            1
        };
        (block.events as f64 * chances.max(1) as f64 / SAMPLE_SCALE).ceil() as u64
    }

    /// Of the addresses with the block's 16 bits of offset, the first from `previous` on that starts a block.
    fn address(&self, block: &Block, previous: u64) -> Option<u64> {
        let start = self.function.address();
        let candidates = || {
            (start + block.hash % OFFSET_RANGE..start + self.function.size())
                .step_by(OFFSET_RANGE as usize)
        };
        let starts = || candidates().filter(|&address| self.cfg.block_at(address).is_some());
        let member = self.cfg.member_containing(start)?;
        let inner = || {
            candidates()
                .find(|&address| address >= previous && member.instruction_at(address) == address)
        };
        starts()
            .find(|&address| address >= previous)
            .or_else(|| starts().next())
            .or_else(inner)
    }

    /// The last of our blocks that make up one of BOLT's.
    fn last_piece(
        &self,
        mut piece: BlockId,
        block: &Block,
        listed: &FxHashMap<u32, u64>,
    ) -> BlockId {
        while block.succ.len() > 1
            && self.cfg[piece].exit == Exit::FallThrough
            && listed.get(&(block.bid + 1)) != Some(&self.cfg[piece].end())
        {
            let Some(next) = counted_edges(self.cfg, piece).next() else {
                break;
            };
            piece = next.to;
        }
        piece
    }

    /// BOLT omits the blocks that lead nowhere, so our graph must say where those successors are.
    fn unlisted_targets(
        &self,
        source: BlockId,
        block: &Block,
        listed: &FxHashMap<u32, u64>,
    ) -> FxHashMap<u32, u64> {
        let edges = counted_edges(self.cfg, source)
            .filter(|edge| self.cfg[edge.to].function == self.function.id());
        let mut numbers: Vec<u32> = block.succ.iter().map(|edge| edge.bid).collect();
        let mut targets: Vec<u64> = edges.map(|edge| self.cfg[edge.to].address).collect();
        // A branch lists its taken edge first, as we do; a table's targets are numbered in address order.
        if counted_edges(self.cfg, source).any(|edge| edge.kind == EdgeKind::Table) {
            let known: rustc_hash::FxHashSet<_> = numbers
                .iter()
                .filter_map(|number| listed.get(number))
                .collect();
            targets.retain(|target| !known.contains(target));
            numbers.retain(|number| !listed.contains_key(number));
            numbers.sort_unstable();
        }
        numbers.into_iter().zip(targets).collect()
    }
}
