//! `adr` and literal loads reach 1 MiB, so llvm-bolt turns one that leaves its function into two
//! instructions. Where it dares not change the function's layout, it needs a `nop` to give up.

use rustc_hash::FxHashSet;

use crate::binary::elf::Architecture;
use crate::bolt::model::{Bolt, Reading};
use crate::preflight::problem::{Outcome, Problem, Rule};

pub(super) static RULE: Rule = Rule {
    code: "unrelaxable-adr",
    outcome: Outcome::Aborts,
    headline: "cannot relax ADR in non-simple function",
    cause: "the instruction must grow when its function moves, and llvm-bolt must keep that function's layout",
    help: "use `adrp` and `add`, as compilers do without `-mcmodel=tiny`",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    if !bolt.has_relocations || bolt.architecture() != Architecture::AArch64 {
        return Vec::new();
    }
    let with_foreign_pads: FxHashSet<u64> = (bolt.unsound_exception_tables().iter())
        .filter(|it| matches!(it.1, Reading::StopsAtPad(_)))
        .map(|it| bolt.family_of(it.0))
        .collect();
    bolt.find_in_functions(|id| {
        // It keeps the `nop`s of a function only for the sake of an indirect jump.
        let has_nop = |site: u64| bolt.is_nop(site.wrapping_sub(4)) || bolt.is_nop(site + 4);
        let sites = Vec::from_iter(bolt.near_references(id).map(|(site, _)| site));
        let (&first, bare) = (sites.first()?, sites.iter().find(|&&site| !has_nop(site)));
        let has_foreign_pads = with_foreign_pads.contains(&bolt.family_of(id));
        if bare.is_none() && !has_foreign_pads || !bolt.has_cfg(id) {
            return None;
        }
        let site = if bolt.follows_indirect_jumps(id) {
            has_foreign_pads.then_some(first)?
        } else {
            *bare?
        };
        Some(RULE.of_function(id, move |context| {
            let text = context.program().instruction_text(site);
            format!("`{text}` at `{}`", context.describe_address(site))
        }))
    })
}
