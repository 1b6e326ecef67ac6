//! llvm-bolt takes an indirect jump that it cannot follow for a tail call if its block pops from the
//! stack, if it goes to a retpoline, or if it seems to index an array of function pointers.
//! If the jump does go through a table, the cases then seem dead, and are removed.

use crate::bolt::model::{Bolt, Listing};
use crate::preflight::problem::{Outcome, Problem, Rule};

pub(super) static RULE: Rule = Rule {
    code: "dropped-case",
    outcome: Outcome::Aborts,
    headline: "emission failed, for a table whose cases were removed",
    cause: "llvm-bolt takes the jump for a tail call, since its block pops from the stack",
    help: "load the entry with one `movslq`, or pop in each case",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    bolt.find_in_functions(|id| {
        if !bolt.has_table_jump(id) || !bolt.emits(id) || !bolt.is_simple(id) {
            return None;
        }
        let extent = &bolt.functions[id];
        let listing = Listing::before_indirect_jumps(bolt.program, id);
        bolt.dispatches_in(id).iter().find_map(|&(jump, table)| {
            let is_own = |target: &&u64| extent.contains(**target) && **target != extent.address;
            let mut cases = table.targets.iter().filter(is_own);
            if bolt.matches(&listing, jump, table) || extent.contains(table.origin) {
                return None;
            }
            // A table that llvm-bolt does not know of leads to the old copy, if there is one.
            let is_dead = |it: &&u64| !listing.is_label(**it) && !bolt.is_secondary_entry(**it);
            let (rule, &case) = match bolt.has_relocations {
                true if bolt.claimed_entries(table) == 0 => return None,
                true => (&RULE, cases.find(is_dead)?),
                false => (&super::overwritten_target::RULE, cases.next()?),
            };
            Some(rule.of_function(id, move |context| {
                let [jump, case] = [jump, case].map(|it| context.describe_address(it));
                format!("the jump at `{jump}` leads to `{case}`")
            }))
        })
    })
}
