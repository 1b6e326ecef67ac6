//! References to a fragment of another family. A rewriter merges a fragment back into its
//! parent, or moves it, and then the stranger's reference points at nothing.

use super::{Checker, Code, Explanation, Finding};
use crate::analysis::cfg::Reference;
use crate::analysis::fragments::LinkKind;
use crate::symbols::names;

pub(super) fn find(checker: Checker<'_>) -> Vec<Finding> {
    let references = checker.references(|info| &info.outward);
    checker.group(references.filter_map(|reference| Some((judge(checker, &reference)?, reference))))
}

fn judge(checker: Checker<'_>, reference: &Reference) -> Option<Code> {
    let (functions, relations) = (&checker.program().functions, checker.inputs.relations);
    let target = functions.containing(reference.target)?;
    if relations.parents_of(target).is_empty() || checker.lacks_parent(reference.site) {
        return None;
    }
    let at_start = functions[target].address == reference.target;
    // Folding can leave an ordinary function at a fragment's address.
    let is_also_function = || {
        functions
            .symbols(target)
            .iter()
            .any(|symbol| names::split_fragment(symbol.name).is_none())
    };
    // Hand-written code gives one function several FDEs in a row.
    let may_be_parents_tail = || {
        let before = functions.last_before(functions[target].address);
        !functions[target].is_named() && before.is_some_and(|id| relations.are_related(id, target))
    };
    match reference.kind {
        LinkKind::Pad => None,
        _ if may_be_parents_tail() => None,
        _ if at_start && !functions[target].is_named() => {
            Some(Code::PossibleEmptyFragment).filter(|_| reference.kind.is_transfer())
        }
        LinkKind::Table => None,
        LinkKind::Constant if !at_start => None,
        _ if at_start && is_also_function() => None,
        _ => Some(Code::UnrelatedFragmentReference),
    }
}

pub(super) fn explain(checker: Checker<'_>, finding: &Finding) -> Explanation {
    let (source, target) = (checker.name(finding.function), checker.name(finding.other));
    let (message, help) = match finding.code {
        Code::PossibleEmptyFragment => (
            format!(
                "{source} branches to the first byte of {target}, a fragment of another function"
            ),
            "this is how an unreachable case looks once its empty fragment has lost its name; pass --debug-file to be sure",
        ),
        _ => (
            format!("interprocedural reference between unrelated fragments: {source} and {target}"),
            "make the target a function of its own (in assembly, with `.type` and `.size`), or have the rewriter skip both families",
        ),
    };
    Explanation {
        message,
        notes: checker.lineages(finding),
        help: help.to_owned(),
    }
}
