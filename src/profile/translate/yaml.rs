//! Turns the block numbers of BOLT's YAML into addresses.
//!
//! The numbers are BOLT's own, but the low 16 bits of a block's hash are its offset.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Mismatches, Observations, Translated};
use crate::analysis::cfg::{BlockId, Cfg, Exit};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::bolt::fdata::Branch;
use crate::bolt::names::{BoltNames, is_stub, without_name_count};
use crate::bolt::text::Event;
use crate::bolt::yaml::{Block, Document, Function, Target};
use crate::profile::Format;
use crate::profile::counts::add;
use crate::profile::graph::{
    counted_edges, entry_blocks, fall_through, is_instruction, secondary_entries, transfer_at,
};
use crate::support::sorted::{distinct, run_within};
use crate::symbols::names::printable;

const OFFSET_RANGE: usize = 1 << 16;
/// BOLT multiplies a block's samples by this.
const SAMPLE_SCALE: f64 = 1000.0;

pub(super) fn translate(
    document: &Document<'_>,
    context: &BinaryContext<'_>,
    names: &BoltNames<'_>,
) -> Translated {
    let functions = &document.functions;
    let ids = names.resolve(functions.iter().map(|it| without_name_count(&it.name)));
    let resolved = functions.iter().zip(&ids);
    let callees = resolved
        .filter_map(|(it, &id)| Some((it.id, id?)))
        .collect();
    let translate = |cfg: &mut _, (function, &id): (&Function<'_>, &Option<FunctionId>)| {
        context.rebuild_cfg(cfg, id?);
        let mut reader = Reader {
            context,
            document,
            callees: &callees,
            cfg,
            function: context.function(id?),
            listed: Vec::new(),
            listed_addresses: Vec::new(),
        };
        reader.read(function)
    };
    let resolved = functions.par_iter().zip(&ids);
    let read: Vec<_> = resolved.map_init(Cfg::default, translate).collect();

    let (mut records, mut entries, mut mismatches) =
        (Vec::new(), Vec::new(), Mismatches::default());
    for (function, read) in functions.iter().zip(read) {
        let name = without_name_count(&function.name);
        if let Some(read) = read {
            records.extend(read.records);
            entries.extend(read.entries);
        } else if !is_stub(name) {
            let counts = function.blocks.iter().flat_map(|block| {
                let edges = block.successors.iter().map(|it| it.count);
                edges.chain([block.samples])
            });
            for count in counts.chain([function.count]).filter(|&count| count > 0) {
                mismatches.add(count, || printable(name).into());
            }
        }
    }
    // An entry's count includes the calls that are listed too.
    let mut called: FxHashMap<u64, u64> = entries.iter().map(|entry| (entry.0, 0)).collect();
    for record in records.iter().filter(|record| record.from.is_some()) {
        if let Some(sum) = record.to.and_then(|to| called.get_mut(&to)) {
            add(sum, record.count);
        }
    }
    for (to, count) in entries {
        records.push(arrival(to, count.saturating_sub(called[&to])));
    }
    records.retain(|record| record.count > 0);
    let observations = if document.is_sampled {
        let samples = records.iter().map(|it| (it.to, it.count));
        Observations::Samples(Event::named(&document.events), samples.collect())
    } else {
        Observations::Records(records)
    };
    Translated {
        is_by_block: true,
        mismatches,
        ..Translated::new(Format::Yaml, observations)
    }
}

fn arrival(to: u64, count: u64) -> Branch {
    Branch {
        from: None,
        to: Some(to),
        count,
        mispredictions: 0,
    }
}

#[derive(Default)]
struct Read {
    records: Vec<Branch>,
    /// How often each entry was reached, by any way that BOLT counts as entering.
    entries: Vec<(u64, u64)>,
}

struct Reader<'a> {
    context: &'a BinaryContext<'a>,
    document: &'a Document<'a>,
    /// By BOLT's number for the function.
    callees: &'a FxHashMap<u32, FunctionId>,
    cfg: &'a Cfg<'a>,
    function: crate::analysis::context::Function<'a>,
    /// The number and address of each block that the profile lists, in order.
    listed: Vec<(u32, u64)>,
    /// Sorted.
    listed_addresses: Vec<u64>,
}

impl Reader<'_> {
    /// `None` if the function's blocks are not those of the profile.
    fn read(&mut self, function: &Function<'_>) -> Option<Read> {
        let start = self.function.address();
        for block in &function.blocks {
            let previous = self.listed.last().map_or(start, |last| last.1);
            self.listed.push((block.id, self.address(block, previous)?));
        }
        let mut read = Read::default();
        let addresses = self.listed.iter().map(|listed| listed.1);
        self.listed_addresses = distinct(addresses.clone());
        let blocks = function.blocks.iter().zip(addresses);
        if self.document.is_sampled {
            let sampled = |(block, address)| arrival(address, self.samples(block, address));
            read.records.extend(blocks.map(sampled));
            return Some(read);
        }
        read.entries.push((start, function.count));
        let mut is_entry = None;
        for (block, address) in blocks {
            let first = self.cfg.block_containing(address)?;
            if block.count > 0 && address != start {
                let is_entry = is_entry.get_or_insert_with(|| entry_blocks(self.context, self.cfg));
                if is_entry[first.index()] {
                    read.entries.push((address, block.count));
                } else {
                    read.records.push(arrival(address, block.count));
                }
            }
            let mut add = |from, to, target: &Target| {
                read.records.push(Branch {
                    from: Some(from),
                    to,
                    count: target.count,
                    mispredictions: target.mispredictions,
                })
            };
            for call in &block.calls {
                let site = address + u64::from(call.offset);
                add(site, self.callee(site, call), call);
            }
            let source = self.last_piece(first, block);
            let mut unlisted = None;
            for edge in block.successors.iter().filter(|edge| edge.count > 0) {
                let to = self.listed(edge.id).or_else(|| {
                    let all = unlisted.get_or_insert_with(|| self.unlisted_targets(source, block));
                    all.get(&edge.id).copied()
                });
                add(self.cfg.last_instruction(source), Some(to?), edge);
            }
        }
        Some(read)
    }

    fn listed(&self, id: u32) -> Option<u64> {
        let found = self.listed.binary_search_by_key(&id, |listed| listed.0);
        found.ok().map(|at| self.listed[at].1)
    }

    /// A secondary entry is given by its number, in address order, among those that BOLT knows.
    fn callee(&self, site: u64, call: &Target) -> Option<u64> {
        let callee = self.context.function(*self.callees.get(&call.id)?);
        if call.entry == 0 {
            return Some(callee.address());
        }
        let inside = callee.address() + 1..callee.address() + callee.size();
        let direct = transfer_at(self.context, site).map(|record| record.target);
        direct.filter(|it| inside.contains(it)).or_else(|| {
            let labels = &self.context.program().functions.labels;
            let labels = run_within(labels, |label| label.address, &inside).iter();
            let cfg = self.context.cfg(callee.id());
            let entered = secondary_entries(self.context, &cfg).filter(|it| inside.contains(it));
            let entries = distinct(entered.chain(labels.map(|label| label.address)));
            entries.get(call.entry as usize - 1).copied()
        })
    }

    /// For some events, BOLT divides a block's samples by its chances to draw one.
    fn samples(&self, block: &Block, address: u64) -> u64 {
        let has =
            |word: &str| memchr::memmem::find(&self.document.events, word.as_bytes()).is_some();
        let chances = match self.cfg.block_containing(address) {
            _ if has("cycles") || has("instructions") => block.instructions as usize,
            Some(id) if has("branches") => {
                let records = self.cfg.records(id);
                1 + records.filter(|(_, record)| record.kind.is_call()).count()
            }
            _ => 1,
        };
        (block.samples as f64 * chances.max(1) as f64 / SAMPLE_SCALE).ceil() as u64
    }

    /// Of the addresses with the block's 16 bits of offset, the first from `previous` on that starts a block.
    fn address(&self, block: &Block, previous: u64) -> Option<u64> {
        let start = self.function.address();
        let end = start + self.function.size();
        let candidates = (start + u64::from(block.offset)..end).step_by(OFFSET_RANGE);
        let later = || candidates.clone().filter(|&address| address >= previous);
        let starts_block = |&address: &u64| self.cfg.block_at(address).is_some();
        later()
            .find(starts_block)
            .or_else(|| candidates.clone().find(starts_block))
            .or_else(|| later().find(|&address| is_instruction(self.cfg, address)))
    }

    /// The last of our blocks that make up one of BOLT's.
    fn last_piece(&self, mut piece: BlockId, block: &Block) -> BlockId {
        let next_id = block.id.wrapping_add(1);
        let is_sure = self.document.is_in_address_order || block.successors.len() > 1;
        let only_falls = matches!(&block.successors[..], [only] if only.id == next_id);
        while is_sure
            && !only_falls
            && self.cfg[piece].exit == Exit::FallThrough
            && self.listed(next_id) != Some(self.cfg[piece].end())
            && let Some(next) = fall_through(self.cfg, piece)
        {
            piece = next;
        }
        piece
    }

    /// BOLT omits blocks that have no counts of their own, so our graph must say where those successors are.
    fn unlisted_targets(&self, source: BlockId, block: &Block) -> FxHashMap<u32, u64> {
        let mut targets = self.targets(source);
        let numbers = block.successors.iter().map(|edge| edge.id);
        if !self.document.is_in_address_order && self.cfg[source].exit != Exit::Indirect {
            // A branch lists its taken edge first, as we do.
            return numbers.zip(targets).collect();
        }
        // Through BAT only the edges that ran are listed. Each leads to a target that lies between the
        // listed blocks around its number, and about as many blocks on as that number says.
        targets.retain(|target| self.listed_addresses.binary_search(target).is_err());
        let targets = distinct(targets);
        let numbers = distinct(numbers.filter(|&id| self.listed(id).is_none()));
        if numbers.len() == targets.len() {
            return numbers.into_iter().zip(targets).collect();
        }
        let place = |id: u32| {
            let next = self.listed.partition_point(|listed| listed.0 < id);
            let before = self.listed[..next].last().copied();
            let (base, low) = before.unwrap_or((0, self.function.address()));
            let high = self.listed.get(next).map_or(u64::MAX, |listed| listed.1);
            let between = run_within(&targets, |&it| it, &(low..high)).iter();
            let distance =
                |target: &&u64| (self.blocks_between(low, **target) - i64::from(id - base)).abs();
            between.min_by_key(distance).map(|&target| (id, target))
        };
        numbers.into_iter().filter_map(place).collect()
    }

    /// Where the block of BOLT's that ends with `source` may go, within its function.
    fn targets(&self, source: BlockId) -> Vec<u64> {
        let through = |to: BlockId| match counted_edges(self.cfg, to).next() {
            Some(edge) if self.is_joined(to) => edge.to,
            _ => to,
        };
        let blocks = counted_edges(self.cfg, source).map(|edge| &self.cfg[through(edge.to)]);
        let own = blocks.filter(|to| to.function == self.function.id());
        own.map(|to| to.address).collect()
    }

    /// To BOLT, a jump right after a branch is part of that branch's block.
    fn is_joined(&self, block: BlockId) -> bool {
        self.cfg[block].exit == Exit::Jump
            && self.cfg.last_instruction(block) == self.cfg[block].address
            && block.0 > 0
            && self.cfg[BlockId(block.0 - 1)].exit == Exit::Branch
    }

    /// How many blocks BOLT has from one address up to another.
    fn blocks_between(&self, low: u64, high: u64) -> i64 {
        let [low, high] =
            [low, high].map(|address| self.cfg.block_containing(address).map_or(0, |id| id.0));
        let blocks = (low..high).map(BlockId);
        blocks.filter(|&block| !self.is_joined(block)).count() as i64
    }
}
