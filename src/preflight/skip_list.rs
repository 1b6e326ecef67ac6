//! The functions that llvm-bolt must leave alone, in the form that `--skip-funcs-file` takes.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::{Problem, Remedy};
use crate::analysis::functions::FunctionId;
use crate::bolt::model::{Bolt, skip_pattern};
use crate::bolt::names::BoltNames;
use crate::support::sorted::distinct;

/// The members of each family at fault, in address order.
pub(super) fn functions(bolt: &Bolt<'_>, problems: &[Problem]) -> Vec<FunctionId> {
    let relations = bolt.context.relations();
    let to_skip = problems.iter().filter(|it| it.remedy == Remedy::Skip);
    let at_fault = to_skip.flat_map(|it| it.function.iter().chain(&it.also_skipped));
    let mut pending: Vec<FunctionId> = at_fault.copied().collect();
    let (mut leaders, mut skipped) = (FxHashSet::default(), Vec::new());
    while let Some(id) = pending.pop() {
        if leaders.insert(relations.leader(id)) {
            for &member in relations.family(id).iter().filter(|&&id| bolt.knows(id)) {
                skipped.push(member);
                pending.extend(must_stay_near(bolt, member));
            }
        }
    }
    distinct(skipped)
}

/// The functions that a skipped one names with `adr`, which would not reach their new places.
/// After a `nop` there is room for llvm-bolt to patch in a longer form.
fn must_stay_near(bolt: &Bolt<'_>, id: FunctionId) -> impl Iterator<Item = FunctionId> {
    (bolt.near_references(id))
        .filter(|&(site, _)| bolt.has_relocations && !bolt.is_nop(site.wrapping_sub(4)))
        .filter_map(|(_, target)| bolt.functions.containing(target))
}

/// llvm-bolt reads each line as a POSIX extended regex for a whole name.
pub(super) fn lines(bolt: &Bolt<'_>, skipped: &[FunctionId]) -> Vec<String> {
    let mut lines = bolt.options.skip_file_lines.clone();
    if skipped.is_empty() {
        return lines;
    }
    let (names, edits) = (BoltNames::new(bolt.context), &bolt.families.edits);
    let spell = |&id: &FunctionId| {
        let Some(symbol) = bolt.symbol(id) else {
            return skip_pattern(&names.by_address(id));
        };
        let renamed = edits.renames.get(symbol.name);
        if edits.localised.contains(symbol.name) {
            return skip_pattern(renamed.map_or(symbol.name, Vec::as_slice)) + "/[0-9]+";
        }
        let name = names.of_symbol(symbol);
        match (renamed, name.strip_prefix(symbol.name)) {
            (Some(new), Some(number)) => skip_pattern(&[new, number].concat()),
            _ => skip_pattern(&name),
        }
    };
    let own = FxHashSet::from_iter(&bolt.options.skip_file_lines);
    let new = join_parts(&Vec::from_iter(skipped.iter().map(spell)));
    lines.extend(new.into_iter().filter(|line| !own.contains(line)));
    lines
}

/// Puts the `.__part.N` fragments of a function on one line, since llvm-bolt compiles every line
/// anew for every function of the file.
fn join_parts(lines: &[String]) -> Vec<String> {
    const MARKER: &str = r"\.__part\.";
    let mut groups: BTreeMap<(&str, &str), Vec<&str>> = BTreeMap::new();
    for line in lines {
        let number_at = line
            .rfind(MARKER)
            .map_or(line.len(), |at| at + MARKER.len());
        let (stem, rest) = line.split_at(number_at);
        let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = &rest[..rest.len() - after.len()];
        let numbers = groups.entry((stem, after)).or_default();
        numbers.extend(Some(number).filter(|it| !it.is_empty()));
    }
    let join = |((stem, after), numbers): ((&str, &str), Vec<&str>)| match numbers.len() {
        0 | 1 => [stem, &numbers.concat(), after].concat(),
        _ => format!("{stem}({}){after}", numbers.join("|")),
    };
    groups.into_iter().map(join).collect()
}
