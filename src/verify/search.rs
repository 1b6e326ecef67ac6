//! Walks families, in rounds, until no claim is new.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::files::Files;
use super::finding::{Code, Finding, Pair, Verdict};
use super::roots::{Claim, Roots, Usage};
use super::walk::{Outcome, Walk, is_own_code};
use super::{PairedFamily, identity, options, runtime_tables, seeds};
use crate::analysis::functions::FunctionId;

#[derive(Clone, Copy)]
pub(super) enum Goal<'g> {
    Proof,
    /// Only the pairs of instructions, in families with an optimised entry that this accepts.
    Pairs(&'g (dyn Fn(u64) -> bool + Sync)),
}

/// What is walked as one: a family by its leader, or a place that is in none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Unit {
    Family(FunctionId),
    Loose(Pair),
}

#[derive(Default)]
struct Progress {
    entries: Vec<Claim>,
    outcome: Outcome,
}

pub(super) struct Search<'a> {
    files: &'a Files<'a>,
    goal: Goal<'a>,
    /// By function id: where it is taken to be in the optimised file.
    seeds: Vec<Option<u64>>,
    root_claims: Vec<Claim>,
    root_findings: Vec<Finding>,
    units: FxHashMap<Unit, Progress>,
    known: FxHashSet<(Usage, Pair)>,
}

impl<'a> Search<'a> {
    pub fn run(files: &'a Files<'a>, goal: Goal<'a>) -> Self {
        let (seeds, roots) = rayon::join(|| seeds::by_name(files), || Roots::find(files));
        let functions = &files.program.functions;
        let is_wanted = |address: u64| !matches!(goal, Goal::Pairs(wanted) if !wanted(address));
        let seeded = functions.ids().zip(&seeds).filter_map(|(id, seed)| {
            let target = Pair::new(functions[id].address, seed.filter(|&it| is_wanted(it))?);
            Some(Claim {
                usage: Usage::Seed,
                target,
                from: target,
            })
        });
        let mut claims: Vec<Claim> = seeded.chain(roots.claims.iter().copied()).collect();
        let mut search = Self {
            files,
            goal,
            seeds,
            root_claims: roots.claims,
            root_findings: roots.findings,
            units: FxHashMap::default(),
            known: FxHashSet::default(),
        };
        while !claims.is_empty() {
            claims = search.round(claims);
        }
        search
    }

    /// Walks each unit that gains an entry, again from all its entries, and gives what they claim.
    fn round(&mut self, claims: Vec<Claim>) -> Vec<Claim> {
        let mut grown: BTreeMap<Unit, Vec<Claim>> = BTreeMap::new();
        for (unit, claim) in claims
            .into_iter()
            .filter_map(|claim| self.admit(claim))
            .collect::<Vec<_>>()
        {
            let earlier = || self.units.remove(&unit).unwrap_or_default().entries;
            grown.entry(unit).or_insert_with(earlier).push(claim);
        }
        let (files, seeds, goal) = (self.files, &self.seeds, self.goal);
        let walk = |walk: &mut Walk<'_>, (unit, mut entries): (Unit, Vec<Claim>)| {
            entries.sort_by_key(|claim| claim.usage);
            let leader = match unit {
                Unit::Family(leader) => Some(leader),
                Unit::Loose(_) => None,
            };
            let outcome = walk.family(leader, &entries);
            (unit, Progress { entries, outcome })
        };
        let grown = Vec::from_iter(grown).into_par_iter();
        let walked: Vec<_> = grown
            .map_init(|| Walk::new(files, seeds, goal), walk)
            .collect();
        let claims = walked
            .iter()
            .flat_map(|(_, it)| &it.outcome.claims)
            .copied()
            .collect();
        self.units.extend(walked);
        claims
    }

    /// Whose walk is to test a claim, unless one has already. The first claim on a function that
    /// has no symbol is taken for its seed.
    fn admit(&mut self, mut claim: Claim) -> Option<(Unit, Claim)> {
        let (functions, target) = (&self.files.program.functions, claim.target);
        let id = functions
            .containing(target.original)
            .filter(|&id| is_own_code(self.files, id));
        if let Some(id) =
            id.filter(|&id| functions[id].address == target.original && claim.usage != Usage::Seed)
        {
            match self.seeds[id.index()] {
                Some(seed) if seed == target.optimised => return None,
                None if matches!(claim.usage, Usage::Transfer | Usage::Guess | Usage::Pointer) => {
                    self.seeds[id.index()] = Some(target.optimised);
                    claim.usage = Usage::Seed;
                }
                _ => {}
            }
        }
        let unit = id.map_or(Unit::Loose(target), |id| {
            Unit::Family(self.files.context.relations().leader(id))
        });
        (claim.usage == Usage::Seed || self.known.insert((claim.usage, target)))
            .then_some((unit, claim))
    }

    fn sorted_units(&self) -> Vec<(Unit, &Outcome)> {
        let mut units: Vec<_> = self
            .units
            .iter()
            .map(|(&unit, it)| (unit, &it.outcome))
            .collect();
        units.sort_unstable_by_key(|it| it.0);
        units
    }

    pub fn into_pairs(self) -> Vec<PairedFamily> {
        let paired = |(unit, progress): (Unit, Progress)| {
            let Unit::Family(original) = unit else {
                return None;
            };
            let Outcome {
                findings,
                refuted,
                instructions,
                ..
            } = progress.outcome;
            let is_proved = findings.is_empty() && refuted.is_empty();
            Some(PairedFamily {
                original,
                is_proved,
                instructions,
            })
        };
        let mut families: Vec<_> = self.units.into_iter().filter_map(paired).collect();
        families.sort_unstable_by_key(|family| family.original);
        families
    }

    /// The findings, and the leaders of the families that are unproved for not being reached.
    pub fn conclude(mut self) -> (Vec<Finding>, Vec<FunctionId>) {
        let mut findings = std::mem::take(&mut self.root_findings);
        let units = self.sorted_units();
        findings.extend(units.iter().flat_map(|(_, it)| &it.findings).cloned());
        findings.extend(self.blame(&units));
        findings.extend(settle_doubts(&units));
        findings.extend(runtime_tables::stale(
            self.files,
            units.iter().filter_map(|(_, it)| it.moved),
        ));
        let claims = units
            .iter()
            .flat_map(|(_, it)| &it.claims)
            .chain(&self.root_claims);
        findings.extend(identity::split_addresses(self.files, claims));
        let options = options::rewriting(self.files.optimised.image);
        for finding in findings
            .iter_mut()
            .filter(|it| it.code.verdict() == Verdict::Differs)
        {
            if options::may_explain(&options, finding) {
                finding.code = Code::UnprovedRewrite;
            }
        }
        // One cause gives one finding: the first of each code in a family, or of each cause outside.
        let (relations, mut seen) = (self.files.context.relations(), FxHashSet::default());
        findings.retain(|it| {
            let family = it.function.map(|id| relations.leader(id));
            seen.insert((it.code, family, family.is_none().then(|| it.cause.clone())))
        });
        // If all that can run was followed, what was not reached cannot run.
        let mut unreached = self.files.context.family_leaders();
        let is_complete = findings
            .iter()
            .all(|it| it.code.verdict() == Verdict::Proved);
        unreached.retain(|&leader| !is_complete && !self.units.contains_key(&Unit::Family(leader)));
        findings.extend(unreached.first().map(|&first| {
            let at = Pair::new(self.files.program.functions[first].address, 0);
            let cause = format!("families that were not reached: {}", unreached.len());
            let texts = [
                self.files.context.describe_address(at.original),
                "no symbol".into(),
            ];
            Finding::new(Code::UnprovedUnreached, at, cause, texts)
        }));
        findings.sort_by_key(|it| {
            (
                std::cmp::Reverse(it.code.verdict()),
                it.original.address,
                it.code,
            )
        });
        (findings, unreached)
    }

    /// A refuted claim counts against whatever made it, and not against the code that it names.
    fn blame(&self, units: &[(Unit, &Outcome)]) -> Vec<Finding> {
        let refuted = units.iter().flat_map(|(_, it)| &it.refuted);
        let refuted: FxHashMap<_, _> = refuted
            .map(|(claim, why)| ((claim.usage, claim.target), why))
            .collect();
        let context = self.files.context;
        let claims = units
            .iter()
            .flat_map(|(_, it)| &it.claims)
            .map(|claim| (claim, true));
        let claims = claims.chain(self.root_claims.iter().map(|claim| (claim, false)));
        let blame = |(claim, is_code): (&Claim, bool)| {
            let why = *refuted.get(&(claim.usage, claim.target))?;
            let name = context.describe_address(claim.target.original);
            let (code, cause) = match (claim.usage, why.code.verdict()) {
                (Usage::RunOn, _) => (
                    Code::UnprovedCode,
                    format!("code runs on into `{name}`, which no longer follows"),
                ),
                (Usage::Guess, _) => (
                    Code::UnprovedJump,
                    format!("code that a jump may reach leads to `{name}`, which changed"),
                ),
                (Usage::Lookalike, _) => (
                    Code::UnprovedAddress,
                    format!("what may be a pointer to `{name}` was not updated"),
                ),
                (_, Verdict::Differs) if is_code => (
                    Code::TargetDiffers,
                    format!("a reference to `{name}` leads to something else"),
                ),
                (_, Verdict::Differs) => (
                    Code::TargetDiffers,
                    format!("a pointer to `{name}` leads to something else"),
                ),
                _ => (
                    why.code,
                    format!("a reference to `{name}` leads to code that is not proved"),
                ),
            };
            let mut finding = match is_code {
                true => self.files.at_instructions(code, claim.from, cause),
                false => Finding::new(code, claim.from, cause, claim.target.as_hex()),
            };
            let function = context.function_containing(claim.from.original);
            finding.function = function.filter(|_| is_code).map(|it| it.id());
            let (a, b) = (&why.original, &why.optimised);
            finding.notes.push(format!(
                "there, {}: `{}` at {:#x} against `{}` at {:#x}",
                why.cause, a.text, a.address, b.text, b.address
            ));
            Some(finding)
        };
        claims.filter_map(blame).collect()
    }
}

/// Rows that no exception uses, and that are right for another family, are those of a folded twin.
fn settle_doubts(units: &[(Unit, &Outcome)]) -> Vec<Finding> {
    let agreed = units.iter().flat_map(|(_, it)| &it.agreed_entries);
    let agreed: FxHashSet<u64> = agreed.copied().collect();
    let settle = |(entry, finding): &(u64, Finding)| match agreed.contains(entry) {
        true => Finding {
            code: Code::ImpreciseUnwind,
            cause: "it was folded into a twin with other unwind rules".to_owned(),
            ..finding.clone()
        },
        false => finding.clone(),
    };
    units
        .iter()
        .flat_map(|(_, it)| &it.doubts)
        .map(settle)
        .collect()
}
