//! What the inference keeps of one family: its flow network, and what was seen at each instruction.

use super::costs::{Arrival, Observation, Trait, Work};
use super::laplacian::Laplacian;
use super::{Sampling, odds};
use crate::analysis::cfg::{BlockId, Cfg, EdgeKind, Exit};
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
        let (program, graph, is_entry) = (
            context.program(),
            FlowGraph::of(cfg),
            entry_blocks(context, cfg),
        );
        let is_live = |edge: &&(u32, u32, EdgeKind)| {
            cfg.blocks()
                .get(edge.0 as usize)
                .is_none_or(|it| it.is_reachable)
        };
        let predecessors = Csr::grouped(
            graph.nodes as usize,
            graph
                .edges
                .iter()
                .filter(is_live)
                .map(|&(from, to, kind)| (to, (from, kind))),
        );
        let (mut unnumbered, mut block_samples, mut conditions) =
            (Csr::default(), Vec::new(), Vec::new());
        let (mut samples, mut code, mut operations, mut own) =
            (samples.peekable(), Vec::new(), Vec::new(), Vec::new());
        for id in cfg.block_ids() {
            let block = &cfg[id];
            code.clear();
            operations.clear();
            own.clear();
            if block.exit != Exit::Data {
                program.describe(block.address, block.size.into(), &mut code);
                program.decoder().lower(
                    program.image.bytes(block.address, block.size.into()),
                    block.address,
                    &mut operations,
                );
            }
            own.extend(std::iter::from_fn(|| {
                samples.next_if(|sample| sample.0 < block.end())
            }));
            block_samples.push(own.iter().fold(0.0, |sum, sample| sum + sample.1));
            conditions.push(odds::of_condition(&code));
            let arrival = if is_entry[id.index()] {
                Arrival::Call
            } else {
                arrival(predecessors.of(id.0))
            };
            let stack_pointer = program.decoder().abi().stack_pointer;
            unnumbered.push_with(|out| {
                observe(
                    Place {
                        code: &code,
                        operations: &operations,
                        arrival,
                        stack_pointer,
                    },
                    sampling,
                    &own,
                    out,
                )
            });
        }
        block_samples.resize(graph.nodes as usize, 0.0);
        for _ in graph.blocks..graph.nodes {
            unnumbered.push([]);
        }

        let scorer = odds::Scorer::new(context, cfg, &graph, &predecessors);
        let score = |edge: (u32, u32, EdgeKind)| {
            let condition = conditions
                .get(edge.0 as usize)
                .map_or(0.0, |it| it[usize::from(edge.2 != EdgeKind::Taken)]);
            scorer.score(edge) + condition
        };
        let mut arcs = arcs(cfg, &graph, score);
        let mut starts = Vec::new();
        let may_run =
            |block: BlockId| cfg[block].is_reachable || block_samples[block.index()] > 0.0;
        for block in cfg
            .block_ids()
            .filter(|&block| is_entry[block.index()] && may_run(block))
        {
            let is_start = starts_function(cfg, block)
                && !context.function(cfg[block].function).kind().is_fragment();
            starts.extend(is_start.then_some((cfg[block].address, arcs.len())));
            arcs.push(Arc {
                from: None,
                to: Some(2 * block.0),
                role: if is_start {
                    Role::Start
                } else {
                    Role::RareEntry
                },
            });
        }
        let calls = cfg.block_ids().flat_map(|block| {
            let always = departures(cfg, block)
                .filter(|it| matches!(it.1.kind, InstructionKind::Call | InstructionKind::Jump));
            always.map(move |(_, record)| (block.0, record.target))
        });
        Self {
            leader: context.function(cfg.members()[0].id).leader().id(),
            laplacian: Laplacian::new(
                2 * graph.nodes as usize,
                arcs.iter().map(|arc| (arc.from, arc.to)),
            ),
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

    pub fn number_observations(&mut self, mut number: impl FnMut(Observation) -> u32) {
        let unnumbered = std::mem::take(&mut self.unnumbered);
        for node in 0..self.graph.nodes {
            self.observations
                .push(unnumbered.of(node).iter().map(|&it| number(it)));
        }
    }

    /// Each node's observations, and its count so far.
    pub fn observed(&self) -> impl Iterator<Item = (&[u32], f64)> {
        (0..self.graph.nodes).map(|node| (self.observations.of(node), self.flow[node as usize]))
    }
}

/// All but those that enter.
fn arcs(cfg: &Cfg<'_>, graph: &FlowGraph, score: impl Fn((u32, u32, EdgeKind)) -> f64) -> Vec<Arc> {
    let mut arcs = Vec::from_iter((0..graph.nodes).map(|node| Arc {
        from: Some(2 * node),
        to: Some(2 * node + 1),
        role: Role::Node,
    }));
    let (mut exits, mut rest) = (Vec::new(), &graph.edges[..]);
    for node in 0..graph.nodes {
        let edges;
        (edges, rest) = rest.split_at(rest.iter().take_while(|edge| edge.0 == node).count());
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
        let way = |to, weight: f64| Arc {
            from: Some(2 * node + 1),
            to,
            role: Role::Way {
                odds: weight / total,
                prior,
            },
        };

        arcs.extend(
            edges
                .iter()
                .zip(&weights)
                .map(|(edge, &weight)| way(Some(2 * edge.1), weight)),
        );
        exits.extend(branches_out.then(|| way(None, 1.0)));
        exits.extend(edges.is_empty().then_some(Arc {
            from: Some(2 * node + 1),
            to: None,
            role: Role::Exit,
        }));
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

/// One block's code.
struct Place<'a> {
    code: &'a [Instruction],
    operations: &'a [Lowered],
    arrival: Arrival,
    stack_pointer: Reg,
}

fn observe(
    place: Place<'_>,
    sampling: Sampling,
    mut samples: &[(u64, f64)],
    out: &mut Vec<Observation>,
) {
    let Place {
        code,
        mut operations,
        arrival,
        stack_pointer,
    } = place;
    if sampling.is_by_block || sampling.event == Event::Branches {
        let can_draw = |it: &&Instruction| sampling.event != Event::Branches || it.kind.is_some();
        let chances = code
            .iter()
            .filter(can_draw)
            .count()
            .max(usize::from(!samples.is_empty()));
        let each = samples.iter().fold(0.0, |sum, sample| sum + sample.1) / chances.max(1) as f64;
        return out.extend(std::iter::repeat_n(
            Observation::new([None; 2], each),
            chances,
        ));
    }
    let mut before = None;
    for (position, instruction) in code.iter().enumerate() {
        let (own_samples, own_operations);
        (own_samples, samples) = samples.split_at(
            samples
                .iter()
                .take_while(|it| it.0 <= instruction.address)
                .count(),
        );
        (own_operations, operations) = operations.split_at(
            operations
                .iter()
                .take_while(|it| it.address <= instruction.address)
                .count(),
        );
        let start = [Trait::First(arrival), Trait::Second(arrival)]
            .get(position)
            .copied();
        out.push(Observation::new(
            [start, before.map(Trait::After)],
            own_samples.iter().fold(0.0, |sum, sample| sum + sample.1),
        ));
        before = work(instruction, own_operations, stack_pointer);
    }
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
    let call = instruction
        .kind
        .is_some_and(InstructionKind::is_call)
        .then_some(Work::Call);
    call.or(operations.iter().filter_map(access).min())
        .or(computes.then_some(Work::Computation))
}
