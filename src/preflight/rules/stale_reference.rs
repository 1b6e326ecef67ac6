//! A reference that llvm-bolt does not update leads to the function's old copy. That still runs,
//! unless it is overwritten or its address is compared with the new one.

use rustc_hash::FxHashMap;

use crate::arch::{InstructionKind, Record};
use crate::bolt::model::{Bolt, ComparableSlots, StaleKind, StaleReference, constant_callees};
use crate::preflight::problem::{Outcome, Problem, Remedy, Rule};

const HUGE_PAGE_BYTES: u64 = 2 << 20;

pub(super) static TWO_ADDRESSES: Rule = Rule {
    code: "two-addresses",
    outcome: Outcome::Breaks,
    headline: "pointers to one function will no longer be equal",
    cause: "llvm-bolt updates some references to it, and leaves others with the address of the old copy",
    help: "build without `-mcmodel=large`, and link without `-z pack-relative-relocs` and `--pack-dyn-relocs`",
};

pub(super) static OVERWRITTEN: Rule = Rule {
    code: "overwritten-old-copy",
    outcome: Outcome::Breaks,
    headline: "a reference that is not updated will lead into overwritten code",
    cause: "it relies on the function's old copy, which the option destroys",
    help: "leave out the option",
};

pub(super) static UNCLAIMED: Rule = Rule {
    code: "unclaimed-relocation",
    outcome: Outcome::Aborts,
    headline: "unable to proceed with --strict: unclaimed PC-relative relocations left in data",
    cause: "strict mode needs every distance from data to code to be in a jump table that it recognises",
    help: "leave out `--strict`",
};

pub(super) static PERF2BOLT: Rule = Rule {
    code: "perf2bolt-strict",
    outcome: Outcome::Works,
    headline: "perf2bolt will abort on unclaimed PC-relative relocations left in data",
    cause: "given relocations it turns on `--strict`, which needs every distance from data to code to be in a jump table that it recognises",
    help: "give perf2bolt `--strict=0`, or use `boltlite convert`",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    let mut problems = two_addresses(bolt);

    // What is skipped keeps its tables too, but strict mode skips nothing.
    let is_distance = |it: &&StaleReference| match it.kind {
        StaleKind::TableEntry => {
            let id = it.target.and_then(|it| bolt.functions.containing(it));
            id.is_none_or(|id| bolt.excluded.binary_search(&id).is_err())
        }
        kind => kind == StaleKind::Distance,
    };
    if let Some(first) = bolt.stale.iter().find(is_distance) {
        let problem = match bolt.options.is_on("strict") {
            true => UNCLAIMED.of_option("strict"),
            false => PERF2BOLT.of_file(Remedy::Options),
        };
        problems.push(problem.with_text(format!("the reference at {:#x}", first.site)));
    }
    let is_live = |it: &&StaleReference| match it.target {
        Some(_) => it.moved_function(bolt).is_some(),
        None => it.kind != StaleKind::TableEntry,
    };
    if let Some(option) = destroying_option(bolt)
        && let Some(first) = bolt.stale.iter().find(is_live)
    {
        let detail = format!("the reference at {:#x}, under `--{option}`", first.site);
        problems.push(OVERWRITTEN.of_option(option).with_text(detail));
    }
    problems
}

fn destroying_option(bolt: &Bolt<'_>) -> Option<&'static str> {
    let (options, text) = (bolt.options, bolt.image.section(".text")?);
    let page = if options.is_on("no-huge-pages") {
        4096
    } else {
        HUGE_PAGE_BYTES
    };
    let alignment = options.number("align-text").unwrap_or(page);
    let start = text.address.checked_next_multiple_of(alignment);
    // The new code starts at an aligned address, and goes elsewhere if it does not fit. It never
    // shrinks by half.
    let may_fit = start.is_some_and(|start| start - text.address < text.size / 2);
    (options.is_on("trap-old-code").then_some("trap-old-code"))
        .or((bolt.uses_old_text() && may_fit).then_some("use-old-text"))
}

fn two_addresses(bolt: &Bolt<'_>) -> Vec<Problem> {
    let program = bolt.program;
    use StaleKind::{Distance, GotOffset, Pointer};
    let is_value = |it: &&StaleReference| matches!(it.kind, Pointer | GotOffset | Distance);
    let mut old: FxHashMap<u64, Vec<&StaleReference>> = FxHashMap::default();
    for reference in bolt.stale.iter().filter(is_value) {
        if let Some((target, id)) = reference.target.zip(reference.moved_function(bolt))
            && program.functions[id].address == target
        {
            old.entry(target).or_default().push(reference);
        }
    }
    if old.is_empty() {
        return Vec::new();
    }
    let is_stale = |site| bolt.stale.binary_search_by_key(&site, |it| it.site).is_ok();
    let in_code = program.functions.ids().flat_map(|id| {
        // In the large code model a function takes its own address only to find the GOT.
        let own = program.functions[id].address;
        let taken = move |it: &Record| it.kind == InstructionKind::Address && it.target != own;
        program
            .sites(id)
            .filter_map(move |(site, it)| taken(&it).then_some((site, it.target)))
    });
    let values = ComparableSlots::of(&program.image);
    let in_data = (program.image.relocated_pointers())
        .filter_map(|(slot, pointer)| Some((slot, pointer.address()?)))
        .filter(|&(slot, target)| {
            old.contains_key(&target) && !is_stale(slot) && values.contains(slot)
        });
    let new = Vec::from_iter(in_code.filter(|it| old.contains_key(&it.1)).chain(in_data));
    // The large code model calls a function by first taking its address.
    let mut callees = FxHashMap::default();
    let mut is_call = |it: &StaleReference, target| {
        (program.functions.containing(it.site)).is_some_and(|id| {
            let find = || constant_callees(bolt.context, id);
            callees
                .entry(id)
                .or_insert_with(find)
                .binary_search(&target)
                .is_ok()
        })
    };
    let problems = new.into_iter().filter_map(|(new_site, target)| {
        let stale = old.remove(&target)?;
        let old_site = stale.iter().find(|it| !is_call(it, target))?.site;
        let id = program.functions.starting_at(target)?;
        Some(TWO_ADDRESSES.of_function(id, move |context| {
            let name = context.function(id).display_name();
            let [old, new] = [old_site, new_site].map(|it| context.describe_address(it));
            format!("`{name}` keeps its old address at `{old}`, and gets the new one at `{new}`")
        }))
    });
    problems.collect()
}
