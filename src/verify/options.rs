//! The options with which llvm-bolt changes instructions or data, and not only their order.

use super::finding::{Code, Finding, Verdict};
use crate::binary::elf::Image;

const REWRITING: [&str; 18] = [
    "cmov-conversion",
    "force-inline",
    "frame-opt",
    "hugify",
    "icp",
    "indirect-call-promotion",
    "inline-all",
    "inline-memcpy",
    "inline-small-functions",
    "insert-retpolines",
    "instrument",
    "jt-footprint-reduction",
    "memcpy1-spec",
    "reg-reassign",
    "reorder-data",
    "simplify-rodata-loads",
    "three-way-branch",
    "trap-avx512",
];

/// Those that the note in BOLT's output records, as they were written.
pub(super) fn rewriting(optimised: &Image<'_>) -> Vec<String> {
    let note = String::from_utf8_lossy(optimised.bolt_info().unwrap_or_default());
    let is_rewriting = |word: &&str| {
        let option = word.trim_start_matches('-');
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        word.starts_with('-')
            && REWRITING.contains(&name)
            && !["none", "0", "false"].contains(&value)
    };
    let words = note.split([' ', '\0']).filter(is_rewriting);
    words
        .map(|word| crate::symbols::names::printable(word.as_bytes()).to_string())
        .collect()
}

/// Whether one of these options could have made this difference in a right program.
pub(super) fn may_explain(options: &[String], finding: &Finding) -> bool {
    let touches_data = |option: &String| {
        let names = ["reorder-data", "instrument", "hugify", "jt-footprint"];
        names.iter().any(|name| option.contains(name))
    };
    match finding.code {
        code if code.verdict() != Verdict::Differs => false,
        // A lost exception table is a fault under any option.
        Code::HandlerDiffers => false,
        _ if finding.function.is_some() => !options.is_empty(),
        _ => options.iter().any(touches_data),
    }
}
