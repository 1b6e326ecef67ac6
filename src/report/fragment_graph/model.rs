//! The fragment graph: which fragments make up each family, and what connects them.

use petgraph::graph::{DiGraph, NodeIndex};
use rayon::prelude::*;

use crate::analysis::cfg::{Cfg, EdgeKind};
use crate::analysis::checks::{Code, Finding, Severity, Site};
use crate::analysis::context::BinaryContext;
use crate::analysis::fragments::Evidence;
use crate::analysis::functions::FunctionId;
use crate::support::sorted::distinct;

/// An interpreter with a section for each block can jump through one table from every fragment
/// to every other. Only this many of them get the table's edges, or the graph would be quadratic.
const MAX_SOURCES_PER_TABLE: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Connection {
    /// From a fragment to its parent.
    Parent(Evidence),
    Branch,
    Table,
    Pad,
}

impl Connection {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Parent(_) => "parent",
            Self::Branch => "branch",
            Self::Table => "table",
            Self::Pad => "pad",
        }
    }

    pub fn evidence(self) -> Option<Evidence> {
        match self {
            Self::Parent(evidence) => Some(evidence),
            _ => None,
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
/// with. Given `None`, that of all fragments, and of all functions with a warning or an error.
pub(crate) fn fragment_graph(
    context: &BinaryContext<'_>,
    functions: Option<&[FunctionId]>,
) -> FragmentGraph {
    let relations = context.relations();
    let mut leaders = match functions {
        Some(functions) => distinct(functions.iter().map(|&id| relations.leader(id))),
        None => {
            let fragments = context.functions().filter(|it| it.kind().is_fragment());
            let faults = context
                .findings()
                .iter()
                .filter(|it| it.code.severity() > Severity::Note);
            let at_fault = faults.flat_map(|it| it.function.into_iter().chain(it.other));
            let shown = fragments.map(|it| it.id()).chain(at_fault);
            distinct(shown.map(|id| relations.leader(id)))
        }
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
    let mut references: Vec<Reference> = inner.flatten_iter().chain(unrelated).collect();
    references.par_sort_unstable();
    let members = distinct(
        leaders
            .iter()
            .flat_map(|&leader| relations.family(leader).to_vec()),
    );
    let mut graph = FragmentGraph::with_capacity(members.len(), members.len());
    for &member in &members {
        graph.add_node(member);
    }
    let node = |id| NodeIndex::new(members.partition_point(|&member| member < id));
    for run in references.chunk_by(|a, b| a == b) {
        let ((from, to, connection), count) = (run[0], run.len());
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
    let family = context.relations().family(leader);
    let parents = family
        .iter()
        .flat_map(|&id| context.relations().parents_of(id));
    let mut references: Vec<Reference> = parents
        .map(|link| {
            (
                link.fragment,
                link.parent,
                Connection::Parent(link.evidence),
            )
        })
        .collect();
    if family.len() == 1 {
        return references;
    }
    context.rebuild_cfg(cfg, leader);
    references.extend(table_references(cfg));
    for id in cfg.block_ids() {
        let connection = |kind| match kind {
            EdgeKind::Table => Connection::Table,
            EdgeKind::Pad => Connection::Pad,
            EdgeKind::FallThrough | EdgeKind::Taken | EdgeKind::LocalCall => Connection::Branch,
        };
        let crossing = cfg
            .own_edges(id)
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

/// One reference for each block that a table leads to, however many jumps of a fragment use it.
fn table_references(cfg: &Cfg<'_>) -> Vec<Reference> {
    let uses = cfg.block_ids().flat_map(|id| {
        cfg.tables_of(id)
            .map(move |table| (table, cfg[id].function))
    });
    let mut references = Vec::new();
    for sources in distinct(uses).chunk_by(|a, b| a.0 == b.0) {
        for &(table, from) in sources.iter().take(MAX_SOURCES_PER_TABLE) {
            let targets = cfg.table_targets(table).iter().map(|&to| cfg[to].function);
            references.extend(
                targets
                    .filter(|&to| to != from)
                    .map(|to| (from, to, Connection::Table)),
            );
        }
    }
    references
}

/// The references that findings report for leaving their family.
pub(crate) fn unrelated_sites<'c>(
    context: &'c BinaryContext<'_>,
) -> impl Iterator<Item = (&'c Finding, Site, Connection)> {
    let leaving = context
        .findings()
        .iter()
        .filter_map(|finding| match finding.code {
            Code::UnrelatedFragmentReference => Some((finding, Connection::Branch)),
            Code::JumpTableEscapesFamily => Some((finding, Connection::Table)),
            Code::LandingPadOutsideFamily => Some((finding, Connection::Pad)),
            _ => None,
        });
    leaving.flat_map(|(finding, connection)| {
        finding
            .sites
            .iter()
            .map(move |&site| (finding, site, connection))
    })
}

fn unrelated_references(context: &BinaryContext<'_>) -> Vec<Reference> {
    let at = |address| context.program().functions.containing(address);
    let references = unrelated_sites(context).filter_map(|(finding, site, connection)| {
        // A site that names a shared table stands for a tie to the other user.
        let to = if site.to == finding.address {
            finding.other
        } else {
            at(site.to)
        };
        Some((at(site.from)?, to?, connection))
    });
    references.filter(|(from, to, _)| from != to).collect()
}
