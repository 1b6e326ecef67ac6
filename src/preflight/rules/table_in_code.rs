//! On AArch64 llvm-bolt reads no jump table. It keeps the order of the function's instructions,
//! but moves any data among them to the end, which changes the distances that a table holds.

use crate::analysis::cfg::JumpTable;
use crate::binary::elf::Architecture;
use crate::bolt::model::Bolt;
use crate::preflight::problem::{Outcome, Problem, Rule};

static RULE: Rule = Rule {
    code: "table-in-code",
    outcome: Outcome::Breaks,
    headline: "the offsets in a jump table will go stale",
    cause: "llvm-bolt moves data that lies inside AArch64 code to the end of the function",
    help: "skip the family, or move the data to `.rodata`",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    if !bolt.has_relocations || bolt.architecture() != Architecture::AArch64 {
        return Vec::new();
    }
    let tables = bolt.context.family_results().tables();
    let check = |table: &JumpTable| {
        let id = bolt.program.functions.containing(*table.jumps.first()?)?;
        (table.entry_size < 8 && goes_stale(bolt, table)? && bolt.gets_graph(id)).then(|| {
            let address = table.address;
            RULE.of_function(id, move |context| {
                let name = context.function(id).display_name();
                format!("the table at {address:#x} of `{name}`")
            })
        })
    };
    tables.filter_map(check).collect()
}

fn goes_stale(bolt: &Bolt<'_>, table: &JumpTable) -> Option<bool> {
    let image = &bolt.program.image;
    let entry = image.integer(table.address, table.entry_size)?;
    let distance = table.targets.first()?.wrapping_sub(table.address);
    let mask = u64::MAX >> (64 - 8 * table.entry_size);
    if [0, 2].iter().any(|shift| distance >> shift & mask == entry) {
        // The offsets count from the table. Outside the code, relocations keep them right.
        return Some(image.is_code(table.address));
    }
    // They count from a label, which stands near the jump.
    let places = table.targets.iter().chain(&table.jumps).copied();
    Some(
        bolt.program
            .scanner
            .has_data(places.clone().min()?..places.max()?),
    )
}
