//! How likely each way out of a block is before any sample is seen.

use crate::analysis::cfg::{BlockId, Cfg, EdgeKind, Exit};
use crate::analysis::context::BinaryContext;
use crate::arch::{Class, Instruction, Relation};
use crate::profile::graph::fall_through;
use crate::profile::infer::flow_graph::FlowGraph;
use crate::support::graph::csr::Csr;
use crate::support::graph::order::flood;
use crate::symbols::names::FunctionKind;

// Each is added to the logarithm of an edge's odds. They come from a logistic regression on the
// exact profiles of six of the benchmark's programs, times 1.5, which suited the gain best.
const NEVER_RETURNS: f64 = -6.7;
const LOOPS_TO_ITSELF: f64 = 1.0;
const RETURNS: f64 = -0.6;
const CALLS: f64 = -0.5;
const JOINS: f64 = -0.35;
const OUT_OF_LINE: f64 = -0.8;
const JUMPS_BACK: f64 = -0.5;
const BITS_CLEAR: f64 = 1.1;
const EQUAL: f64 = -0.3;
const NEGATIVE: f64 = -0.7;
const BELOW: f64 = 0.5;
/// Not fitted, as those programs never enter one. The compiler or BOLT expected it not to run.
const ENTERS_COLD_FRAGMENT: f64 = -4.0;

/// What a branch's condition adds to its taken edge's score, and to the other's.
pub(super) fn of_condition(block: &[Instruction]) -> [f64; 2] {
    let Some(predicate) = block.last().and_then(|last| last.predicate) else {
        return [0.0; 2];
    };
    let is_test = |it: &&Instruction| matches!(it.class, Class::Compare | Class::TestBits);
    let test = block.iter().rfind(is_test);
    let tests_mask = test.is_some_and(|it| it.class == Class::TestBits && it.immediate.is_some());
    let score = match predicate.relation {
        Relation::Equal if tests_mask => BITS_CLEAR,
        Relation::Equal => EQUAL,
        Relation::Negative => NEGATIVE,
        Relation::Below | Relation::BelowOrEqual => BELOW,
        _ => 0.0,
    };
    if predicate.is_negated {
        [0.0, score]
    } else {
        [score, 0.0]
    }
}

pub(super) struct Scorer<'a> {
    context: &'a BinaryContext<'a>,
    cfg: &'a Cfg<'a>,
    /// The reachable sources of each node's edges.
    predecessors: &'a Csr<(u32, EdgeKind)>,
    can_return: Vec<bool>,
}

impl<'a> Scorer<'a> {
    pub fn new(
        context: &'a BinaryContext<'a>,
        cfg: &'a Cfg<'a>,
        graph: &FlowGraph,
        predecessors: &'a Csr<(u32, EdgeKind)>,
    ) -> Self {
        let mut can_return = vec![false; graph.nodes as usize];
        let leaves = |&block: &BlockId| {
            matches!(cfg[block].exit, Exit::Return | Exit::Jump | Exit::Indirect)
                && cfg.successors(block).all(|it| it.kind == EdgeKind::Pad)
        };
        for block in cfg.block_ids().filter(leaves) {
            flood(&mut can_return, block.0, |node| {
                predecessors.of(node).iter().map(|it| it.0)
            });
        }
        Self {
            context,
            cfg,
            predecessors,
            can_return,
        }
    }

    /// The logarithm of an edge's odds, but for its condition.
    pub fn score(&self, (from, to, kind): (u32, u32, EdgeKind)) -> f64 {
        let when = |holds: bool, score: f64| if holds { score } else { 0.0 };
        let is_doomed = self.can_return[from as usize] && !self.can_return[to as usize];
        let doom = when(is_doomed, NEVER_RETURNS);
        let [Some(source), Some(target)] =
            [from, to].map(|node| self.cfg.blocks().get(node as usize))
        else {
            return doom;
        };
        let is_cold = target.function != source.function
            && self.context.function(target.function).kind() == FunctionKind::Cold;
        let score = doom + when(is_cold, ENTERS_COLD_FRAGMENT);
        if source.exit != Exit::Branch {
            return score;
        }
        let arrivals = self.predecessors.of(to);
        let onward = self.cfg.own_edges(BlockId(to)).next();
        let jumps_back = target.exit == Exit::Jump && onward.is_some_and(|edge| edge.to.0 < to);
        let calls = self.cfg.records(BlockId(to)).any(|it| it.1.kind.is_call());
        let is_fallen_into = || {
            fall_through(self.cfg, BlockId(to - 1)).is_some()
                && self.cfg[BlockId(to - 1)].is_reachable
        };
        let is_out_of_line = kind == EdgeKind::Taken && to > from && !is_fallen_into();
        score
            + when(to == from, LOOPS_TO_ITSELF)
            + when(target.exit == Exit::Return, RETURNS)
            + when(calls, CALLS)
            + when(arrivals.len() > 1, JOINS)
            + when(arrivals.len() == 1 && jumps_back, JUMPS_BACK)
            + when(is_out_of_line, OUT_OF_LINE)
    }
}
