//! Fragments whose parent is missing or could be one of several. BOLT refuses such a file.

use super::{Checker, Code, Explanation, Finding};
use crate::analysis::fragments::Unattached;
use crate::support::sorted::run_of;

pub(super) fn find(checker: Checker<'_>) -> Vec<Finding> {
    let finding = |open: &Unattached| Finding {
        address: checker.program().functions[open.fragment].address,
        code: if open.candidate_count > 1 {
            Code::AmbiguousParent
        } else {
            Code::OrphanFragment
        },
        function: Some(open.fragment),
        other: None,
        sites: Vec::new(),
    };
    checker
        .inputs
        .relations
        .unattached
        .iter()
        .map(finding)
        .collect()
}

pub(super) fn explain(checker: Checker<'_>, finding: &Finding) -> Explanation {
    let name = checker.name(finding.function);
    if finding.code == Code::OrphanFragment {
        return Explanation {
            message: format!("the fragment {name} has no parent"),
            notes: vec![
                "no function has this name without its suffix, and no branch ties the fragment to one"
                    .to_owned(),
            ],
            help:
                "keep the parent's symbol when stripping or renaming, or remove the dead fragment"
                    .to_owned(),
        };
    }
    let open = &run_of(
        &checker.inputs.relations.unattached,
        |open| Some(open.fragment),
        finding.function,
    )[0];
    let candidate = |&id| {
        format!(
            "it could be {} at {:#x}",
            checker.name(Some(id)),
            checker.program().functions[id].address
        )
    };
    Explanation {
        message: format!("the fragment {name} has {} possible parents, and no evidence for any", open.candidate_count),
        notes: open.candidates.iter().map(candidate).collect(),
        help: "keep the FILE symbols (`strip --keep-file-symbols`), or give the functions distinct names".to_owned(),
    }
}
