//! Walks families, in rounds, until no claim is new.

use std::cmp::Reverse;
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

impl Unit {
    fn leader(self) -> Option<FunctionId> {
        match self {
            Self::Family(leader) => Some(leader),
            Self::Loose(_) => None,
        }
    }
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
    roots: Roots<'a>,
    units: BTreeMap<Unit, Progress>,
    known: FxHashSet<(Usage, Pair)>,
}

impl<'a> Search<'a> {
    pub fn run(files: &'a Files<'a>, goal: Goal<'a>) -> Self {
        let (seeds, roots) = rayon::join(|| seeds::by_name(files), || Roots::find(files));
        let functions = &files.program.functions;
        let is_wanted = |address: u64| !matches!(goal, Goal::Pairs(wanted) if !wanted(address));
        let seeded = functions.ids().zip(&seeds).filter_map(|(id, seed)| {
            let target = Pair::new(functions[id].address, seed.filter(|&it| is_wanted(it))?);
            Some(Claim::new(Usage::Seed, target, target))
        });
        let mut claims: Vec<Claim> = seeded.chain(roots.claims.iter().copied()).collect();
        let mut search = Self {
            files,
            goal,
            seeds,
            roots,
            units: BTreeMap::new(),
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
        for claim in claims {
            if let Some((unit, claim)) = self.admit(claim) {
                let earlier = || self.units.remove(&unit).unwrap_or_default().entries;
                grown.entry(unit).or_insert_with(earlier).push(claim);
            }
        }
        let (files, seeds, goal) = (self.files, &self.seeds, self.goal);
        let walk = |walk: &mut Walk<'_>, (unit, mut entries): (Unit, Vec<Claim>)| {
            entries.sort_by_key(|claim| claim.usage);
            let outcome = walk.family(unit.leader(), &entries);
            (unit, Progress { entries, outcome })
        };
        let grown = Vec::from_iter(grown).into_par_iter();
        let walked = grown.map_init(|| Walk::new(files, seeds, goal), walk);
        let walked: Vec<_> = walked.collect();
        let claims = Vec::from_iter(
            walked
                .iter()
                .flat_map(|(_, it)| &it.outcome.claims)
                .copied(),
        );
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

    /// In the order of the units.
    fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.units.values().map(|it| &it.outcome)
    }

    pub fn into_pairs(self) -> Vec<PairedFamily> {
        let paired = |(unit, Progress { outcome, .. }): (Unit, Progress)| {
            Some(PairedFamily {
                original: unit.leader()?,
                is_proved: outcome.findings.is_empty() && outcome.refuted.is_empty(),
                instructions: outcome.instructions,
            })
        };
        self.units.into_iter().filter_map(paired).collect()
    }

    /// The findings, and the leaders of the families that are unproved for not being reached.
    /// `options` are those with which llvm-bolt rewrote more than the layout.
    pub fn conclude(mut self, options: &[String]) -> (Vec<Finding>, Vec<FunctionId>) {
        let (context, mut findings) =
            (self.files.context, std::mem::take(&mut self.roots.findings));
        findings.extend(self.outcomes().flat_map(|it| &it.findings).cloned());
        findings.extend(self.blame());
        findings.extend(self.settle_doubts());
        let moved = self.outcomes().filter_map(|it| it.moved);
        findings.extend(runtime_tables::stale(self.files, moved));
        let claims = self.outcomes().flat_map(|it| &it.claims);
        let claims = claims.chain(&self.roots.claims);
        findings.extend(identity::split_addresses(self.files, claims));
        for finding in &mut findings {
            if options::may_explain(options, finding) {
                finding.code = Code::UnprovedRewrite;
            }
        }
        // One cause gives one finding: the first of each code in a family, or of each cause outside.
        let mut seen = FxHashSet::default();
        findings.retain(|it| {
            let family = it.function.map(|id| context.function(id).leader().id());
            seen.insert((it.code, family, family.is_none().then(|| it.cause.clone())))
        });
        // If all that can run was followed, what was not reached cannot run.
        let mut unreached = context.family_leaders();
        let is_complete = findings
            .iter()
            .all(|it| it.code.verdict() == Verdict::Proved);
        unreached.retain(|&leader| !is_complete && !self.units.contains_key(&Unit::Family(leader)));
        findings.extend(unreached.first().map(|&first| {
            let at = Pair::new(context.function(first).address(), 0);
            let cause = format!("families that were not reached: {}", unreached.len());
            let texts = [context.describe_address(at.original), "no symbol".into()];
            Finding::new(Code::UnprovedUnreached, at, cause, texts)
        }));
        findings.sort_by_key(|it| (Reverse(it.code.verdict()), it.original.address, it.code));
        (findings, unreached)
    }

    /// A refuted claim counts against whatever made it, and not against the code that it names.
    fn blame(&self) -> Vec<Finding> {
        let refuted = self.outcomes().flat_map(|it| &it.refuted);
        let refuted: FxHashMap<_, _> = refuted
            .map(|(claim, why)| ((claim.usage, claim.target), why))
            .collect();
        let context = self.files.context;
        let blame = |claim: &Claim, is_code: bool| {
            let why = *refuted.get(&(claim.usage, claim.target))?;
            let name = context.describe_address(claim.target.original);
            let (code, cause) = accusation(claim.usage, why.code, is_code, &name);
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
        let of_code = self.outcomes().flat_map(|it| &it.claims);
        let of_data = self.roots.claims.iter().filter_map(|it| blame(it, false));
        Vec::from_iter(of_code.filter_map(|it| blame(it, true)).chain(of_data))
    }

    /// Rows that no exception uses, and that are right for another family, are those of a folded twin.
    fn settle_doubts(&self) -> impl Iterator<Item = Finding> {
        let agreed = self.outcomes().flat_map(|it| &it.agreed_entries);
        let agreed: FxHashSet<&u64> = agreed.collect();
        let doubts = self.outcomes().flat_map(|it| &it.doubts);
        doubts.map(move |(entry, finding)| match agreed.contains(entry) {
            true => Finding {
                code: Code::ImpreciseUnwind,
                cause: "it was folded into a twin with other unwind rules".to_owned(),
                ..finding.clone()
            },
            false => finding.clone(),
        })
    }
}

/// The code and the cause for a claim on `name` that a finding of the code `why` refuted.
fn accusation(usage: Usage, why: Code, is_code: bool, name: &str) -> (Code, String) {
    let holder = if is_code { "reference" } else { "pointer" };
    match usage {
        Usage::RunOn => (
            Code::UnprovedCode,
            format!("code runs on into `{name}`, which no longer follows"),
        ),
        Usage::Guess => (
            Code::UnprovedJump,
            format!("code that a jump may reach leads to `{name}`, which changed"),
        ),
        Usage::Lookalike => (
            Code::UnprovedAddress,
            format!("what may be a pointer to `{name}` was not updated"),
        ),
        _ if why.verdict() == Verdict::Differs => (
            Code::TargetDiffers,
            format!("a {holder} to `{name}` leads to something else"),
        ),
        _ => (
            why,
            format!("a reference to `{name}` leads to code that is not proved"),
        ),
    }
}
