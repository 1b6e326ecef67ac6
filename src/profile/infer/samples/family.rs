//! What the inference keeps of one family: its flow network, and what was seen at each instruction.

use super::costs::{Arrival, Observation, Trait, Work};
use super::laplacian::Laplacian;
use super::{Sampling, odds};
use crate::analysis::cfg::{Block, BlockId, Cfg, EdgeKind, Exit};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::arch::{Class, Instruction, InstructionKind, Lowered, Op, Reg};
use crate::bolt::text::Event;
use crate::profile::graph::{departures, entry_blocks, starts_function};
use crate::profile::infer::flow_graph::FlowGraph;
use crate::support::graph::csr::Csr;

/// The static odds of a branch count for this many of its runs, and those of a table for this many
/// for each target. It is small, since most branches nearly always go one way; 0.25 to 0.5 did equally well.
const BRANCH_PRIOR: f64 = 0.3;

/// Each node of the graph is split in two, `2n` and `2n + 1`, and an arc between them carries its count.
#[derive(Clone, Copy)]
pub(super) struct Arc {
    /// `None` is the callers.
    pub from: Option<u32>,
    pub to: Option<u32>,
    pub role: Role,
}

impl Arc {
    fn new(from: Option<u32>, to: Option<u32>, role: Role) -> Self {
        Self { from, to, role }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Node,
    /// An edge or a conditional tail call, with its static odds, and the weight of those of its source.
    Way {
        odds: f64,
        prior: f64,
    },
    Exit,
    /// The start of a function.
    Start,
    /// A landing pad, or code that nothing is known to lead to.
    RareEntry,
}

pub(super) struct Family {
    pub leader: FunctionId,
    pub graph: FlowGraph,
    /// Those of the nodes, then those of the graph's edges, then those that enter and leave.
    pub arcs: Vec<Arc>,
    pub laplacian: Laplacian,
    /// On each arc, in samples for an instruction of average cost.
    pub flow: Vec<f64>,
    /// By node.
    pub block_samples: Vec<f64>,
    /// Each function's address, and the arc that enters it.
    pub starts: Vec<(u64, usize)>,
    /// The block and the target of each direct call.
    pub calls: Vec<(u32, u64)>,
    unnumbered: Csr<Observation>,
    observations: Csr,
}

impl Family {
    pub fn new(
        context: &BinaryContext<'_>,
        cfg: &Cfg<'_>,
        sampling: Sampling,
        samples: impl Iterator<Item = (u64, f64)>,
    ) -> Self {
        let (graph, is_entry) = (FlowGraph::of(cfg), entry_blocks(context, cfg));
        let is_live = |from: u32| from >= graph.blocks || cfg[BlockId(from)].is_reachable;
        let live = graph.edges.iter().filter(|edge| is_live(edge.0));
        let reversed = live.map(|&(from, to, kind)| (to, (from, kind)));
        let predecessors = Csr::grouped(graph.nodes as usize, reversed);
        let (mut unnumbered, mut block_samples, mut conditions) =
            (Csr::default(), Vec::new(), Vec::new());
        let (mut samples, mut block) = (samples.peekable(), SampledBlock::default());
        let stack_pointer = context.program().decoder().abi().stack_pointer;
        for id in cfg.block_ids() {
            let own = std::iter::from_fn(|| samples.next_if(|it| it.0 < cfg[id].end()));
            block.load(context, &cfg[id], own);
            block_samples.push(total(&block.samples));
            conditions.push(odds::of_condition(&block.code));
            let arrival = match is_entry[id.index()] {
                true => Arrival::Call,
                false => arrival(predecessors.of(id.0)),
            };
            unnumbered.push_with(|out| block.observe(arrival, sampling, stack_pointer, out));
        }
        block_samples.resize(graph.nodes as usize, 0.0);
        for _ in graph.blocks..graph.nodes {
            unnumbered.push([]);
        }

        let scorer = odds::Scorer::new(context, cfg, &graph, &predecessors);
        let score = |edge: (u32, u32, EdgeKind)| {
            let (condition, way) = (conditions.get(edge.0 as usize), edge.2 != EdgeKind::Taken);
            scorer.score(edge) + condition.map_or(0.0, |it| it[usize::from(way)])
        };
        let mut arcs = arcs(cfg, &graph, score);
        let mut starts = Vec::new();
        let may_run = |id: &BlockId| cfg[*id].is_reachable || block_samples[id.index()] > 0.0;
        for block in cfg
            .block_ids()
            .filter(|id| is_entry[id.index()] && may_run(id))
        {
            let mut role = Role::RareEntry;
            if starts_function(cfg, block)
                && !context.function(cfg[block].function).kind().is_fragment()
            {
                starts.push((cfg[block].address, arcs.len()));
                role = Role::Start;
            }
            arcs.push(Arc::new(None, Some(2 * block.0), role));
        }
        let calls = cfg.block_ids().flat_map(|block| {
            let always = departures(cfg, block)
                .filter(|it| matches!(it.1.kind, InstructionKind::Call | InstructionKind::Jump));
            always.map(move |(_, record)| (block.0, record.target))
        });
        let ends = arcs.iter().map(|arc| (arc.from, arc.to));
        Self {
            leader: context.function(cfg.members()[0].id).leader().id(),
            laplacian: Laplacian::new(2 * graph.nodes as usize, ends),
            flow: first_guess(&arcs, &block_samples, &unnumbered),
            calls: calls.collect(),
            observations: Csr::default(),
            graph,
            arcs,
            block_samples,
            starts,
            unnumbered,
        }
    }

    pub fn number_observations(&mut self, number: impl FnMut(Observation) -> u32) {
        self.observations = std::mem::take(&mut self.unnumbered).map(number);
    }

    /// Each node's observations, and its count so far.
    pub fn observed(&self) -> impl Iterator<Item = (&[u32], f64)> {
        (0..self.graph.nodes).map(|node| (self.observations.of(node), self.flow[node as usize]))
    }
}

/// All but those that enter.
fn arcs(cfg: &Cfg<'_>, graph: &FlowGraph, score: impl Fn((u32, u32, EdgeKind)) -> f64) -> Vec<Arc> {
    let through = |node| Arc::new(Some(2 * node), Some(2 * node + 1), Role::Node);
    let mut arcs = Vec::from_iter((0..graph.nodes).map(through));
    let (mut exits, mut rest) = (Vec::new(), &graph.edges[..]);
    for node in 0..graph.nodes {
        let edges = split_while(&mut rest, |edge| edge.0 == node);
        let is_branch = node < graph.blocks && cfg[BlockId(node)].exit == Exit::Branch;
        let branches_out =
            is_branch && !edges.is_empty() && edges.iter().all(|edge| edge.2 != EdgeKind::Taken);
        let prior = match edges.len() + usize::from(branches_out) {
            0 | 1 => 0.0,
            _ if is_branch => BRANCH_PRIOR,
            ways => BRANCH_PRIOR * ways as f64,
        };
        let weights =
            smallvec::SmallVec::<[f64; 2]>::from_iter(edges.iter().map(|&edge| score(edge).exp()));
        let total = weights.iter().sum::<f64>() + f64::from(branches_out);
        let leaving = |to, role| Arc::new(Some(2 * node + 1), to, role);
        let way = |to, odds| leaving(to, Role::Way { odds, prior });
        for (edge, weight) in edges.iter().zip(weights) {
            arcs.push(way(Some(2 * edge.1), weight / total));
        }
        exits.extend(branches_out.then(|| way(None, 1.0 / total)));
        exits.extend(edges.is_empty().then(|| leaving(None, Role::Exit)));
    }
    arcs.extend(exits);
    arcs
}

/// Each block as its own samples say. It need not be conserved.
fn first_guess(arcs: &[Arc], samples: &[f64], places: &Csr<Observation>) -> Vec<f64> {
    let count = |half: Option<u32>| {
        half.map(|half| (samples[half as usize / 2] + 0.1) / (places.of(half / 2).len() + 1) as f64)
    };
    let guess = |arc: &Arc| match (arc.role, count(arc.from), count(arc.to)) {
        (Role::Way { odds, .. }, Some(from), to) => (from * odds * to.unwrap_or(from)).sqrt(),
        (Role::RareEntry, ..) => 1e-3,
        (_, from, to) => from.or(to).unwrap_or(1.0),
    };
    arcs.iter().map(guess).collect()
}

fn arrival(edges: &[(u32, EdgeKind)]) -> Arrival {
    let all_are = |kind| edges.iter().all(|edge| edge.1 == kind);
    if edges.iter().any(|edge| edge.1 == EdgeKind::Table) {
        Arrival::Table
    } else if all_are(EdgeKind::FallThrough) {
        Arrival::FallThrough
    } else if all_are(EdgeKind::Taken) {
        Arrival::Branch
    } else {
        Arrival::Several
    }
}

/// One block's code and samples.
#[derive(Default)]
struct SampledBlock {
    code: Vec<Instruction>,
    operations: Vec<Lowered>,
    samples: Vec<(u64, f64)>,
}

impl SampledBlock {
    fn load(
        &mut self,
        context: &BinaryContext<'_>,
        block: &Block,
        samples: impl Iterator<Item = (u64, f64)>,
    ) {
        self.code.clear();
        self.operations.clear();
        self.samples.clear();
        self.samples.extend(samples);
        if block.exit != Exit::Data {
            let (program, start, size) = (context.program(), block.address, block.size.into());
            program.describe(start, size, &mut self.code);
            let bytes = program.image.bytes(start, size);
            program.decoder().lower(bytes, start, &mut self.operations);
        }
    }

    fn observe(
        &self,
        arrival: Arrival,
        sampling: Sampling,
        stack_pointer: Reg,
        out: &mut Vec<Observation>,
    ) {
        let (mut samples, mut operations) = (&self.samples[..], &self.operations[..]);
        if sampling.is_by_block || sampling.event == Event::Branches {
            let can_draw =
                |it: &&Instruction| sampling.event != Event::Branches || it.kind.is_some();
            let chances = self.code.iter().filter(can_draw).count();
            let chances = chances.max(usize::from(!samples.is_empty()));
            let each = Observation::new([None; 2], total(samples) / chances.max(1) as f64);
            return out.extend(std::iter::repeat_n(each, chances));
        }
        let mut starts = [Trait::First(arrival), Trait::Second(arrival)].into_iter();
        let mut before = None;
        for instruction in &self.code {
            let drawn = total(split_while(&mut samples, |it| it.0 <= instruction.address));
            out.push(Observation::new([starts.next(), before], drawn));
            let own = split_while(&mut operations, |it| it.address <= instruction.address);
            before = work(instruction, own, stack_pointer).map(Trait::After);
        }
    }
}

fn total(samples: &[(u64, f64)]) -> f64 {
    samples.iter().fold(0.0, |sum, sample| sum + sample.1)
}

/// Takes the leading items that are `wanted` off `rest`.
fn split_while<'a, T>(rest: &mut &'a [T], wanted: impl Fn(&T) -> bool) -> &'a [T] {
    let taken;
    (taken, *rest) = rest.split_at(rest.iter().take_while(|it| wanted(it)).count());
    taken
}

fn work(instruction: &Instruction, operations: &[Lowered], stack_pointer: Reg) -> Option<Work> {
    let access = |operation: &Lowered| match operation.op {
        Op::Load { memory, .. }
            if memory.base == Some(stack_pointer) || memory.base.or(memory.index).is_none() =>
        {
            Some(Work::NearLoad)
        }
        Op::Load { memory, .. } if memory.index.is_some() => Some(Work::IndexedLoad),
        Op::Load { .. } => Some(Work::Load),
        Op::Store { .. } => Some(Work::Store),
        _ => None,
    };
    let computes = instruction.class == Class::Other && !instruction.is_nop;
    let is_call = instruction.kind.is_some_and(InstructionKind::is_call);
    let call = is_call.then_some(Work::Call);
    call.or(operations.iter().filter_map(access).min())
        .or(computes.then_some(Work::Computation))
}
