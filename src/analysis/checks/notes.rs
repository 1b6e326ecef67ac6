//! What the analysis could not work out, or had to assume.

use super::{Checker, Code, Explanation, Finding, Site};
use crate::analysis::fragments::Evidence;
use crate::binary::elf::Damage;

pub(super) fn find(checker: Checker<'_>) -> Vec<Finding> {
    let functions = &checker.program().functions;
    let note = |code, address, function, other, sites| Finding {
        address,
        code,
        function,
        other,
        sites,
    };
    let mut findings = Vec::new();
    for (_, info) in checker.families.infos() {
        for (code, places) in [
            (Code::UnresolvedIndirectJump, &info.unresolved),
            (Code::UndecodableInstruction, &info.undecodable),
        ] {
            for run in places.chunk_by(|&a, &b| functions.containing(a) == functions.containing(b))
            {
                let sites = run
                    .iter()
                    .map(|&place| Site {
                        from: place,
                        to: place,
                    })
                    .collect();
                findings.push(note(
                    code,
                    run[0],
                    functions.containing(run[0]),
                    None,
                    sites,
                ));
            }
        }
    }
    let program = checker.program();
    let damage = program.unwind.damage.iter().chain(&program.lsdas.damage);
    findings.extend(damage.map(|damage| {
        note(
            Code::DamagedUnwindData,
            damage.address,
            None,
            None,
            Vec::new(),
        )
    }));
    let folded = checker
        .inputs
        .relations
        .parents
        .iter()
        .filter(|link| link.evidence == Evidence::Folding);
    findings.extend(folded.map(|link| {
        note(
            Code::FoldedFragment,
            functions[link.fragment].address,
            Some(link.parent),
            Some(link.fragment),
            Vec::new(),
        )
    }));
    findings
}

pub(super) fn explain(checker: Checker<'_>, finding: &Finding) -> Explanation {
    let name = checker.name(finding.function);
    let (message, note, help) = match finding.code {
        Code::UnresolvedIndirectJump => (
            format!("the targets of an indirect jump in {name} are unknown"),
            "code that only this jump reaches is not checked",
            "if it jumps to labels of this function, have the rewriter skip the function",
        ),
        Code::UndecodableInstruction => (
            format!("{name} has reachable bytes that are no known instruction"),
            "code that only follows these bytes is not checked",
            "if the bytes are data, move them to a data section",
        ),
        Code::FoldedFragment => (
            format!(
                "{name} shares {}, which gold folded with its own fragment",
                checker.name(finding.other)
            ),
            "the two functions are treated as one family",
            "link without --icf, or with lld, to keep a name for each fragment",
        ),
        _ => (
            damage(checker, finding.address),
            "the function that it describes is analysed without it",
            "compare `readelf --debug-dump=frames`, and link the file again",
        ),
    };
    Explanation {
        message,
        notes: vec![note.to_owned()],
        help: help.to_owned(),
    }
}

fn damage(checker: Checker<'_>, address: u64) -> String {
    let find = |list: &[Damage], what: &str| {
        let damage = &list[list
            .binary_search_by_key(&address, |damage| damage.address)
            .ok()?];
        Some(format!(
            "the {what} at {address:#x} is damaged: {}",
            damage.cause
        ))
    };
    let program = checker.program();
    let known = find(&program.lsdas.damage, "exception table")
        .or_else(|| find(&program.unwind.damage, "unwind entry"));
    known.unwrap_or_else(|| format!("the unwind data at {address:#x} is damaged"))
}
