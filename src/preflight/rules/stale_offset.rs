//! A jump goes to an address in code plus an offset: an entry of a table, the difference of two
//! labels, a multiple of a stride. No relocation marks the offset, so the distance must not change.

use rayon::prelude::*;

use crate::analysis::cfg::JumpTable;

use crate::binary::elf::Architecture;
use crate::bolt::model::{Bolt, ComputedJump, computed_jumps};
use crate::preflight::problem::{Outcome, Problem, Rule};

pub(super) static RULE: Rule = Rule {
    code: "stale-offset",
    outcome: Outcome::Breaks,
    headline: "a jump to a label plus an offset will miss its target",
    cause: "llvm-bolt updates the label but not the offset, and changes the code in between",
    help: "jump through a `switch` or a table of whole addresses, in place of label differences or a stride",
};

pub(super) static IN_CODE: Rule = Rule {
    code: "table-in-code",
    outcome: Outcome::Breaks,
    headline: "the offsets in a jump table will go stale",
    cause: "llvm-bolt moves data that lies inside AArch64 code to an aligned place after the function",
    help: "move the data to `.rodata`",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    let tables = bolt.context.family_results().tables();
    let mut problems = Vec::from_iter(tables.filter_map(|table| check_table(bolt, table)));
    let leaders = bolt
        .functions
        .par_ids()
        .filter(|&id| bolt.leader(id) == id && bolt.knows(id));
    let jumps = leaders.flat_map_iter(|id| computed_jumps(bolt.context, id));
    problems.par_extend(jumps.filter_map(|jump| check_jump(bolt, jump)));
    problems
}

fn check_table(bolt: &Bolt<'_>, table: &JumpTable) -> Option<Problem> {
    let (functions, scanner) = (bolt.functions, &bolt.program.scanner);
    let jump = *table.jumps.first()?;
    // AArch64 data that follows a function moves with it.
    let is_island = scanner.is_data(table.origin);
    let id = match is_island {
        true => functions.last_before(table.origin + 1)?,
        false => bolt.function_containing(table.origin)?,
    };
    let places = table.targets.iter().copied().chain([table.origin]);
    // An entry outside the family stands for a case that cannot happen, and may lead anywhere.
    let family = |place| functions.containing(place).map(|id| bolt.leader(id));
    let own = [Some(bolt.leader(id)), family(jump)];
    let is_own = |&place: &u64| place == table.origin || own.contains(&family(place));
    let places = places.filter(is_own);
    let span = places.clone().min()?..places.max()?;
    let rule = match bolt.architecture() {
        Architecture::AArch64 if scanner.has_data(span.start..span.end + 1) => &IN_CODE,
        _ => &RULE,
    };

    (!bolt.keeps_distance(id, span)).then(|| Problem {
        also_skipped: (table.targets.iter().filter(|it| is_own(it)))
            .filter_map(|&target| functions.containing(target))
            .collect(),
        ..rule.of_table(id, table.address)
    })
}

fn check_jump(bolt: &Bolt<'_>, jump: ComputedJump) -> Option<Problem> {
    let id = bolt.function_containing(jump.base)?;
    let extent = &bolt.functions[id];
    let reach = match jump.is_signed {
        true => extent.address..extent.end() - 1,
        false => jump.base..extent.end() - 1,
    };
    (!bolt.keeps_distance(id, reach)).then(|| {
        RULE.of_function(id, move |context| {
            let [site, base] = [jump.site, jump.base].map(|it| context.describe_address(it));
            format!("the jump at `{site}` counts from `{base}`")
        })
    })
}
