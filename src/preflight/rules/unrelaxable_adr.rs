//! `adr` and literal loads reach 1 MiB, so llvm-bolt turns one that leaves its function into two
//! instructions. Where it dares not change the function's layout, it needs a `nop` to give up.

use rustc_hash::FxHashSet;

use crate::elf::Architecture;
use crate::preflight::bolt::{Bolt, Listing, Reading};
use crate::preflight::problem::{Outcome, Problem, Rule};

static RULE: Rule = Rule {
    code: "unrelaxable-adr",
    outcome: Outcome::Aborts,
    headline: "cannot relax ADR in non-simple function",
    cause: "the instruction must grow when its function moves, and llvm-bolt must keep that function's layout",
    help: "skip the family, or use `adrp` and `add`, as compilers do without `-mcmodel=tiny`",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    if !bolt.has_relocations || bolt.architecture() != Architecture::AArch64 {
        return Vec::new();
    }
    let with_foreign_pads = FxHashSet::from_iter(bolt.find_in_functions(|id| {
        matches!(bolt.exception_table(id), Reading::StopsAtPad(_)).then(|| bolt.family_of(id))
    }));
    bolt.find_in_functions(|id| {
        // It keeps the `nop`s of a function only for the sake of an indirect jump.
        let keeps_nops = bolt
            .gets_graph(id)
            .then(|| !bolt.follows_indirect_jumps(id))?;
        if !keeps_nops && !with_foreign_pads.contains(&bolt.family_of(id)) {
            return None;
        }
        let extent = &bolt.program.functions[id];
        let leaves = |target: u64| {
            let is_table_base = target == extent.end() && bolt.has_table_jump(id);
            !extent.contains(target)
                && !is_table_base
                && !bolt
                    .program
                    .scanner
                    .has_data(target..target.saturating_add(1))
        };
        let listing = Listing::of(bolt.program, id);
        let stuck = listing.blocks().find_map(|block| {
            let has_nop = |at: usize| {
                block.0[at.saturating_sub(1)..=(at + 1).min(block.0.len() - 1)]
                    .iter()
                    .any(|it| it.is_nop)
            };
            block.0.iter().enumerate().find(|&(at, it)| {
                Listing::is_short_range(it)
                    && it.reference.is_some_and(leaves)
                    && !(keeps_nops && has_nop(at))
            })
        });
        let address = stuck?.1.address;
        let (text, place) = (
            bolt.program.instruction_text(address),
            bolt.context.describe_address(address),
        );
        Some(RULE.of_function(id, format!("`{text}` at `{place}`")))
    })
}
