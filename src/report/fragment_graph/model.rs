//! The fragment graph: which fragments make up each family, and what connects them.

use std::collections::BTreeMap;

use petgraph::graph::{DiGraph, NodeIndex};
use rayon::prelude::*;

use crate::analysis::cfg::{Cfg, EdgeKind};
use crate::analysis::checks::{Code, Finding, Severity, Site};
use crate::analysis::context::{BinaryContext, Function};
use crate::analysis::fragments::{Evidence, Parent};
use crate::analysis::functions::FunctionId;
use crate::report::execution::Execution;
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

    fn of(kind: EdgeKind) -> Self {
        match kind {
            EdgeKind::Table => Self::Table,
            EdgeKind::Pad => Self::Pad,
            EdgeKind::FallThrough | EdgeKind::Taken | EdgeKind::LocalCall => Self::Branch,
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
    /// How often a profile saw control take it. No profile counts exceptions.
    pub taken: Option<u64>,
}

/// Nodes are in address order.
pub(crate) type FragmentGraph = DiGraph<FunctionId, Arrow>;

type Reference = (FunctionId, FunctionId, Connection);

/// Which families a graph has, besides those that they have unrelated references with.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'s> {
    /// Those of these leaders, which are sorted.
    Families(&'s [FunctionId]),
    /// Those with a fragment, a warning or an error.
    Split,
    /// Also those that the profile saw run.
    SplitOrRun,
}

/// The leaders of the families that these functions are in, sorted.
pub(crate) fn leaders_of<'f>(
    context: &BinaryContext<'_>,
    functions: impl IntoIterator<Item = &'f FunctionId>,
) -> Vec<FunctionId> {
    let leader = |&id| context.function(id).leader().id();
    distinct(functions.into_iter().map(leader))
}

pub(crate) fn fragment_graph(
    context: &BinaryContext<'_>,
    scope: Scope<'_>,
    execution: Option<&Execution>,
) -> FragmentGraph {
    let leader = |id| context.function(id).leader().id();
    let mut leaders = match scope {
        Scope::Families(leaders) => leaders.to_vec(),
        Scope::Split | Scope::SplitOrRun => {
            let fragments = context.functions().filter(|it| it.kind().is_fragment());
            let findings = context.findings().iter();
            let faults = findings.filter(|it| it.code.severity() > Severity::Note);
            let at_fault = faults.flat_map(|it| it.function.into_iter().chain(it.other));
            let run = execution.filter(|_| matches!(scope, Scope::SplitOrRun));
            let run = run.iter().flat_map(|it| &it.splitting.parts);
            let run = run.map(|part| part.function);
            let shown = fragments.map(|it| it.id()).chain(at_fault).chain(run);
            distinct(shown.map(leader))
        }
    };
    let mut unrelated = unrelated_references(context);
    let is_shown =
        |id| !matches!(scope, Scope::Families(_)) || leaders.binary_search(&leader(id)).is_ok();
    unrelated.retain(|&(from, to, _)| is_shown(from) || is_shown(to));
    let ends = unrelated.iter().flat_map(|&(from, to, _)| [from, to]);
    leaders.extend(ends.map(leader));
    let leaders = distinct(leaders);

    let inner = leaders.par_iter().map_init(Cfg::default, |cfg, &leader| {
        references_within(context, cfg, leader)
    });
    let mut references: Vec<Reference> = inner.flatten_iter().chain(unrelated).collect();
    references.par_sort_unstable();
    let members = leaders.iter().flat_map(|&id| context.function(id).family());
    let members = distinct(members.map(Function::id));
    let mut graph = FragmentGraph::with_capacity(members.len(), members.len());
    for &member in &members {
        graph.add_node(member);
    }
    let node = |id| NodeIndex::new(members.partition_point(|&member| member < id));
    let taken = execution.map(|it| taken_counts(context, it));
    for run in references.chunk_by(|a, b| a == b) {
        let ((from, to, connection), count) = (run[0], run.len());
        let is_unrelated = !context.are_related_fragments(from, to);
        let is_counted = matches!(connection, Connection::Branch | Connection::Table);
        let taken = taken.as_ref().filter(|_| is_counted && !is_unrelated);
        let arrow = Arrow {
            connection,
            count,
            is_unrelated,
            taken: taken.map(|taken| taken.get(&run[0]).copied().unwrap_or(0)),
        };
        graph.add_edge(node(from), node(to), arrow);
    }
    graph
}

fn taken_counts(context: &BinaryContext<'_>, execution: &Execution) -> BTreeMap<Reference, u64> {
    let mut taken = BTreeMap::<Reference, u64>::new();
    for crossing in &execution.splitting.crossings {
        let ends = [crossing.from, crossing.to].map(|it| context.function_containing(it));
        if let [Some(from), Some(to)] = ends {
            let reference = (from.id(), to.id(), Connection::of(crossing.kind));
            let sum = taken.entry(reference).or_default();
            *sum = sum.saturating_add(crossing.count);
        }
    }
    taken
}

fn references_within<'c>(
    context: &'c BinaryContext<'c>,
    cfg: &mut Cfg<'c>,
    leader: FunctionId,
) -> Vec<Reference> {
    let family = || context.function(leader).family();
    let parents = family().flat_map(Function::parents);
    let to_parent = |it: &Parent| (it.fragment, it.parent, Connection::Parent(it.evidence));
    let mut references = Vec::from_iter(parents.map(to_parent));
    if family().nth(1).is_none() {
        return references;
    }
    context.rebuild_cfg(cfg, leader);
    references.extend(table_references(cfg));
    for id in cfg.block_ids() {
        for edge in cfg.own_edges(id) {
            let (from, to) = (cfg[id].function, cfg[edge.to].function);
            if from != to && (cfg[id].is_reachable || edge.kind != EdgeKind::FallThrough) {
                references.push((from, to, Connection::of(edge.kind)));
            }
        }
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
            let others = targets.filter(|&to| to != from);
            references.extend(others.map(|to| (from, to, Connection::Table)));
        }
    }
    references
}

/// The references that findings report for leaving their family.
pub(crate) fn unrelated_sites<'c>(
    context: &'c BinaryContext<'_>,
) -> impl Iterator<Item = (&'c Finding, Site, Connection)> {
    let leaving = context.findings().iter().filter_map(|finding| {
        let connection = match finding.code {
            Code::UnrelatedFragmentReference => Connection::Branch,
            Code::JumpTableEscapesFamily => Connection::Table,
            Code::LandingPadOutsideFamily => Connection::Pad,
            _ => return None,
        };
        let sites = finding.sites.iter();
        Some(sites.map(move |&site| (finding, site, connection)))
    });
    leaving.flatten()
}

fn unrelated_references(context: &BinaryContext<'_>) -> Vec<Reference> {
    let at = |address| context.function_containing(address).map(|it| it.id());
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
