//! Jump tables that lead out of their family. A rewriter moves a table with its function, and
//! cannot keep an entry that points into the middle of another.

use super::{Checker, Code, Explanation, Finding, Site};
use crate::analysis::cfg::TableBound;
use crate::analysis::fragments::LinkKind;
use crate::analysis::functions::FunctionId;
use crate::support::sorted::{distinct, run_of};

pub(super) fn find(checker: Checker<'_>) -> Vec<Finding> {
    let functions = &checker.program().functions;
    // Each table's address, with the leader of a family that uses it and the jump.
    let mut users: Vec<(u64, FunctionId, u64)> = Vec::new();
    let mut escapes: Vec<(u64, Site)> = Vec::new();
    for (leader, info) in checker.families.infos() {
        let outward = distinct(
            info.outward
                .iter()
                .filter(|it| it.kind == LinkKind::Table)
                .copied(),
        );
        for table in &info.resolved.tables {
            users.push((table.address, leader, table.jumps[0]));
            let leaving = run_of(&outward, |it| it.site, table.jumps[0]).iter();
            // A relative entry of zero stands in for a case that cannot happen.
            let leaving = leaving.filter(|it| {
                table.bound == TableBound::Proved
                    && it.target != table.address
                    && !functions.may_have_been_empty_fragment(&checker.program().image, it.target)
            });
            escapes.extend(
                leaving
                    .filter(|it| !checker.lacks_parent(it.site))
                    .map(|it| {
                        (
                            table.address,
                            Site {
                                from: it.site,
                                to: it.target,
                            },
                        )
                    }),
            );
        }
        users.extend(
            info.borrowed_tables
                .iter()
                .map(|&(jump, table)| (table, leader, jump)),
        );
    }
    // Where a function's end is inferred, what seems to be another function may be a case of it.
    users.retain(|user| !checker.lacks_parent(user.2) && functions.is_declared_at(user.2));
    users.sort_unstable();
    escapes.sort_unstable();
    let finding = |users: &[(u64, FunctionId, u64)]| {
        let (address, owner, _) = users[0];
        let mut sites: Vec<Site> = run_of(&escapes, |escape| escape.0, address)
            .iter()
            .map(|escape| escape.1)
            .collect();
        let owns = |user: &(u64, FunctionId, u64)| {
            checker
                .families
                .info_of(user.1)
                .is_some_and(|info| !info.borrowed_tables.contains(&(user.2, address)))
        };
        let other = match sites.first() {
            Some(first) => functions.containing(first.to),
            None => {
                let sharer = users
                    .iter()
                    .find(|user| user.1 != owner)
                    .filter(|_| users.iter().any(owns))?;
                sites.extend(users.iter().map(|user| Site {
                    from: user.2,
                    to: address,
                }));
                sites.sort_unstable();
                functions.containing(if sites[0].from == sharer.2 {
                    users[0].2
                } else {
                    sharer.2
                })
            }
        };
        Some(Finding {
            address,
            code: Code::JumpTableEscapesFamily,
            function: functions.containing(sites[0].from),
            other,
            sites,
        })
    };
    users
        .chunk_by(|a, b| a.0 == b.0)
        .filter_map(finding)
        .collect()
}

pub(super) fn explain(checker: Checker<'_>, finding: &Finding) -> Explanation {
    let (table, source, other) = (
        finding.address,
        checker.name(finding.function),
        checker.name(finding.other),
    );
    let mut notes = checker.lineages(finding);
    let message = if finding.sites[0].to == table {
        format!(
            "the jump table at {table:#x} is shared by the unrelated functions {source} and {other}"
        )
    } else {
        notes.insert(
            0,
            "the range of the index is proved, so the entry belongs to this table".to_owned(),
        );
        match finding.other {
            Some(_) => format!(
                "the jump table at {table:#x} leads from {source} into the unrelated {other}"
            ),
            None => format!(
                "the jump table at {table:#x} leads from {source} to an address outside every function"
            ),
        }
    };
    let help = "give each function a table that points only at its own labels, or have the rewriter skip both";
    Explanation {
        message,
        notes,
        help: help.to_owned(),
    }
}
