//! Which tool would make each fold. Neither lld nor llvm-bolt finds every twin.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use super::refine::Partition;
use super::shape::Shape;
use super::{Twin, TwinGroup, node, settle};
use crate::analysis::cfg::JumpTable;
use crate::analysis::context::{BinaryContext, Function};
use crate::analysis::functions::FunctionId;
use crate::support::sorted::distinct;

/// The part of the savings that each tool would collect.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Collectors {
    /// `ld.lld --icf`, given function sections. It folds nothing with a jump table in data or an exception table.
    pub lld: Savings,
    /// `llvm-bolt --icf`, given relocations. It folds nothing that is split or mutually recursive.
    pub bolt: Savings,
    /// What is left after both.
    pub neither: Savings,
}

/// Functions, and their bytes of code, that folding removes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Savings {
    /// If addresses may merge.
    pub folds: u64,
    /// The bytes of those.
    pub saved_bytes: u64,
    /// With every address that the program can see kept distinct.
    pub safe_folds: u64,
    /// The bytes of those.
    pub safe_saved_bytes: u64,
}

impl Savings {
    fn add(&mut self, [folds, safe_folds]: [u64; 2], size: u64) {
        self.folds += folds;
        self.saved_bytes += folds * size;
        self.safe_folds += safe_folds;
        self.safe_saved_bytes += safe_folds * size;
    }
}

impl Collectors {
    pub(super) fn of(context: &BinaryContext<'_>, groups: &[TwinGroup], shapes: &[Shape]) -> Self {
        let shapes: FxHashMap<_, _> = shapes.iter().map(|it| (it.main, it)).collect();
        let classes = |folds: &dyn Fn(Function<'_>) -> bool| {
            let members = |group: &TwinGroup| -> Vec<_> {
                let functions = group.members.iter().map(|twin| twin.function);
                let folded = functions.filter(|&id| folds(context.function(id)));
                folded.map(|id| shapes[&id]).collect()
            };
            let classes = Vec::from_iter(groups.iter().map(members));
            settle(context, classes.iter().map(Vec::as_slice))
        };
        let program = context.program();
        let has_lsda = |it: Function<'_>| program.fde(it.id()).is_some_and(|fde| fde.lsda != 0);
        // Entries that count from a label are plain numbers to a linker.
        let is_from_label = |table: &JumpTable| program.image.is_code(table.origin);
        let tables = |it: Function<'_>| context.tables_of(it.id()).iter();
        let lld = classes(&|it| !it.family().any(has_lsda) && tables(it).all(is_from_label));
        let recursive = mutually_recursive(groups, &shapes);
        let bolt = classes(&|it| {
            it.family().count() == 1
                && !tables(it).any(is_from_label)
                && recursive.binary_search(&it.id()).is_err()
        });
        let mut collectors = Self::default();
        for group @ TwinGroup { members, size } in groups {
            let [all, safe] = folds(members, &[&lld, &bolt]);
            let left = [group.folds() - all, group.safe_folds() - safe];
            collectors.lld.add(folds(members, &[&lld]), *size);
            collectors.bolt.add(folds(members, &[&bolt]), *size);
            collectors.neither.add(left, *size);
        }
        collectors
    }
}

/// How many of the `members` the tools remove together: if addresses may merge, and safely.
fn folds(members: &[Twin], tools: &[&Partition]) -> [u64; 2] {
    let (mut joined, mut count) = (UnionFind::new(members.len()), 0);
    for tool in tools {
        let mut firsts = FxHashMap::default();
        for (at, twin) in members.iter().enumerate() {
            let first = *firsts
                .entry(tool.class_of(node(twin.function)))
                .or_insert(at);
            count += u64::from(joined.union(first, at));
        }
    }
    // Of the members that share a survivor and a class, one must stay.
    let survivors = members
        .iter()
        .map(|it| it.folds_safely_into.unwrap_or(it.function));
    let safe = survivors.zip(joined.into_labeling());
    [count, (members.len() - distinct(safe).len()) as u64]
}

/// The twins that call themselves through other twins, in order.
fn mutually_recursive(
    groups: &[TwinGroup],
    shapes: &FxHashMap<FunctionId, &Shape>,
) -> Vec<FunctionId> {
    let members = groups.iter().flat_map(|group| &group.members);
    let twins = distinct(members.map(|twin| twin.function));
    let position = |id: &FunctionId| Some(twins.binary_search(id).ok()? as u32);
    let calls = (0..).zip(&twins).flat_map(|(from, id)| {
        let links = shapes[id].links.iter();
        links.filter_map(move |link| Some((from, position(&link.0)?)))
    });
    let cycles = kosaraju_scc(&DiGraph::<(), ()>::from_edges(calls))
        .into_iter()
        .filter(|cycle| cycle.len() > 1);
    distinct(cycles.flatten().map(|at| twins[at.index()]))
}
