//! The fragment graph: which fragments make up each family, and what connects them.

use std::collections::BTreeMap;

use petgraph::graph::{DiGraph, NodeIndex};
use rayon::prelude::*;

use crate::cfg::{Cfg, EdgeKind};
use crate::checks::Code;
use crate::context::BinaryContext;
use crate::functions::FunctionId;
use crate::sorted::distinct;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Connection {
    /// From a fragment to its parent.
    Parent,
    Branch,
    Table,
    Pad,
}

impl Connection {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Parent => "parent",
            Self::Branch => "branch",
            Self::Table => "table",
            Self::Pad => "pad",
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Arrow {
    pub connection: Connection,
    /// How many references it stands for.
    pub count: usize,
    /// Whether it joins two families, as a finding reports.
    pub is_unrelated: bool,
}

/// Nodes are in address order.
pub(crate) type FragmentGraph = DiGraph<FunctionId, Arrow>;

type Reference = (FunctionId, FunctionId, Connection);

/// The graph of the families of `functions`, and of those that they have unrelated references
/// with. Given `None`, that of all fragments.
pub(crate) fn fragment_graph(
    context: &BinaryContext<'_>,
    functions: Option<&[FunctionId]>,
) -> FragmentGraph {
    let relations = &context.relations;
    let mut leaders = match functions {
        Some(functions) => distinct(functions.iter().map(|&id| relations.leader(id))),
        None => distinct(
            context
                .functions()
                .filter(|it| it.kind().is_fragment())
                .map(|it| it.leader().id()),
        ),
    };
    let mut unrelated = unrelated_references(context);
    let is_shown = |id| functions.is_none() || leaders.binary_search(&relations.leader(id)).is_ok();
    unrelated.retain(|&(from, to, _)| is_shown(from) || is_shown(to));
    leaders.extend(
        unrelated
            .iter()
            .flat_map(|&(from, to, _)| [relations.leader(from), relations.leader(to)]),
    );
    let leaders = distinct(leaders);

    let inner = leaders.par_iter().map_init(Cfg::default, |cfg, &leader| {
        references_within(context, cfg, leader)
    });
    let mut counts: BTreeMap<Reference, usize> = BTreeMap::new();
    for reference in inner
        .flatten_iter()
        .collect::<Vec<_>>()
        .into_iter()
        .chain(unrelated)
    {
        *counts.entry(reference).or_default() += 1;
    }
    let members = distinct(
        leaders
            .iter()
            .flat_map(|&leader| relations.family(leader).to_vec()),
    );
    let mut graph = FragmentGraph::with_capacity(members.len(), counts.len());
    for &member in &members {
        graph.add_node(member);
    }
    let node = |id| NodeIndex::new(members.partition_point(|&member| member < id));
    for ((from, to, connection), count) in counts {
        graph.add_edge(
            node(from),
            node(to),
            Arrow {
                connection,
                count,
                is_unrelated: !relations.are_related(from, to),
            },
        );
    }
    graph
}

fn references_within<'c>(
    context: &'c BinaryContext<'c>,
    cfg: &mut Cfg<'c>,
    leader: FunctionId,
) -> Vec<Reference> {
    let family = context.relations.family(leader);
    let parents = family
        .iter()
        .flat_map(|&id| context.relations.parents_of(id));
    let mut references: Vec<Reference> = parents
        .map(|link| (link.fragment, link.parent, Connection::Parent))
        .collect();
    if family.len() == 1 {
        return references;
    }
    context.rebuild_cfg(cfg, leader);
    for id in cfg.block_ids() {
        let connection = |kind| match kind {
            EdgeKind::Table => Connection::Table,
            EdgeKind::Pad => Connection::Pad,
            EdgeKind::FallThrough | EdgeKind::Taken | EdgeKind::LocalCall => Connection::Branch,
        };
        let crossing = cfg
            .successors(id)
            .filter(|edge| cfg[edge.to].function != cfg[id].function);
        let real =
            crossing.filter(|edge| cfg[id].is_reachable || edge.kind != EdgeKind::FallThrough);
        references.extend(real.map(|edge| {
            (
                cfg[id].function,
                cfg[edge.to].function,
                connection(edge.kind),
            )
        }));
    }
    references
}

fn unrelated_references(context: &BinaryContext<'_>) -> Vec<Reference> {
    let at = |address| context.program.functions.containing(address);
    let mut references = Vec::new();
    for finding in context.findings() {
        let connection = match finding.code {
            Code::UnrelatedFragmentReference => Connection::Branch,
            Code::JumpTableEscapesFamily => Connection::Table,
            Code::LandingPadOutsideFamily => Connection::Pad,
            _ => continue,
        };
        let ends = finding
            .sites
            .iter()
            .filter_map(|site| at(site.from).zip(at(site.to).or(finding.other)));
        references.extend(
            ends.filter(|(from, to)| from != to)
                .map(|(from, to)| (from, to, connection)),
        );
    }
    references
}
