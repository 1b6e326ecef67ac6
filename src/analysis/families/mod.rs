//! Every family's graph and tables, in parallel, and the second look that some need.

mod family;
mod labels;
mod references;

pub(crate) use family::FamilyInfo;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::cfg::{AnalysisInputs, Cfg, JumpTable, Reference};
use crate::analysis::fragments::{Link, ParentResolver, Relations};
use crate::analysis::functions::FunctionId;
use crate::analysis::noreturn::Calls;
use crate::analysis::scan::Program;
use crate::support::sorted::distinct;
use family::Outcome;

/// A fragment that a table reveals may hold a table that reveals another.
const ADOPTION_ROUNDS: usize = 3;
/// Code that is entered from the side may enter another family from the side.
const SIDE_ENTRY_ROUNDS: usize = 8;

/// What the graphs of all families showed.
pub(crate) struct FamilyResults {
    /// By the id of each family's leader.
    outcomes: Vec<Outcome>,
}

impl FamilyResults {
    /// Gives the final relations too, since a table entry can decide a parent.
    pub fn analyze(
        program: &Program<'_>,
        calls: &Calls,
        mut resolver: ParentResolver<'_, '_>,
        mut relations: Relations,
    ) -> (Self, Relations) {
        let inputs = AnalysisInputs {
            program,
            calls,
            relations: &relations,
        };
        let all = program
            .functions
            .par_ids()
            .with_min_len(16)
            .with_max_len(512);
        let outcomes = all
            .map_init(Cfg::default, |cfg, id| {
                family::analyze(inputs, cfg, id, Vec::new())
            })
            .collect();
        let mut families = Self { outcomes };
        for _ in 0..ADOPTION_ROUNDS {
            let links: Vec<Link> = families
                .infos()
                .flat_map(|(_, info)| &info.adoptions)
                .copied()
                .collect();
            if links.is_empty() {
                break;
            }
            resolver.add_links(&links);
            let earlier = std::mem::replace(&mut relations, resolver.relate());
            let changed = |before: &Relations, after: &Relations| -> Vec<FunctionId> {
                after
                    .split
                    .iter()
                    .filter(|family| *before.family(family[0]) != family[..])
                    .flatten()
                    .copied()
                    .collect()
            };
            let members =
                distinct([changed(&earlier, &relations), changed(&relations, &earlier)].concat());
            if members.is_empty() {
                break;
            }
            families.redo(
                AnalysisInputs {
                    program,
                    calls,
                    relations: &relations,
                },
                members.into_iter().map(|id| (id, Vec::new())).collect(),
            );
        }
        let inputs = AnalysisInputs {
            program,
            calls,
            relations: &relations,
        };
        let mut known = 0;
        for _ in 0..SIDE_ENTRY_ROUNDS {
            let entries = families.side_entries(inputs);
            let count = entries.iter().map(|(_, entries)| entries.len()).sum();
            if std::mem::replace(&mut known, count) == count {
                break;
            }
            families.redo(inputs, entries);
        }
        (families, relations)
    }

    /// The families that live code of others enters in the middle, with those references.
    fn side_entries(&self, inputs: AnalysisInputs<'_>) -> Vec<(FunctionId, Vec<Reference>)> {
        let functions = &inputs.program.functions;
        let mut entries: FxHashMap<FunctionId, Vec<Reference>> = FxHashMap::default();
        for reference in self
            .infos()
            .flat_map(|(_, info)| &info.outward)
            .filter(|it| it.kind.is_transfer())
        {
            if let Some(id) = functions.containing(reference.target)
                && functions[id].address != reference.target
            {
                entries
                    .entry(inputs.relations.leader(id))
                    .or_default()
                    .push(*reference);
            }
        }
        entries.into_iter().collect()
    }

    fn redo(&mut self, inputs: AnalysisInputs<'_>, work: Vec<(FunctionId, Vec<Reference>)>) {
        let analyze = |cfg: &mut _, (id, entries)| (id, family::analyze(inputs, cfg, id, entries));
        let redone: Vec<(FunctionId, Outcome)> = work
            .into_par_iter()
            .map_init(Cfg::default, analyze)
            .collect();
        redone
            .into_iter()
            .for_each(|(id, outcome)| self.outcomes[id.index()] = outcome);
    }

    /// The families that have anything to tell, by their leaders.
    pub fn infos(&self) -> impl Iterator<Item = (FunctionId, &FamilyInfo)> {
        let all = self.outcomes.iter().enumerate();
        all.filter_map(|(index, outcome)| Some((FunctionId::new(index), outcome.info.as_deref()?)))
    }

    /// The jump tables of every family.
    pub fn tables(&self) -> impl Iterator<Item = &JumpTable> {
        self.infos().flat_map(|(_, info)| &info.resolved.tables)
    }

    /// The best reading of each table, whichever families use it; in address order.
    pub fn distinct_tables(&self) -> Vec<&JumpTable> {
        let mut tables: Vec<&JumpTable> = self.tables().collect();
        tables.sort_by_key(|table| (table.address, std::cmp::Reverse(table.merit())));
        tables.dedup_by_key(|table| table.address);
        tables
    }

    pub fn info_of(&self, leader: FunctionId) -> Option<&FamilyInfo> {
        self.outcomes[leader.index()].info.as_deref()
    }

    pub fn block_count(&self) -> u64 {
        self.outcomes
            .iter()
            .map(|outcome| u64::from(outcome.blocks))
            .sum()
    }

    pub fn indirect_jump_count(&self) -> u64 {
        self.outcomes
            .iter()
            .map(|outcome| u64::from(outcome.indirect_jumps))
            .sum()
    }
}
