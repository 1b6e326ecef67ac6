//! GCC links a static program without `.eh_frame_hdr`: start-up code registers the old
//! `.eh_frame` by its address, so the unwinder never finds the entries that llvm-bolt writes.

use crate::bolt::model::Bolt;
use crate::preflight::problem::{Outcome, Problem, Remedy, Rule};

pub(super) static RULE: Rule = Rule {
    code: "no-eh-frame-hdr",
    outcome: Outcome::Breaks,
    headline: "throwing an exception will end the program",
    cause: "the file has no `.eh_frame_hdr`, through which the unwinder would find the new unwind entries",
    help: "link with `-Wl,--eh-frame-hdr`",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    let breaks = bolt.image.section(".eh_frame_hdr").is_none()
        && (bolt.image.symbols.iter()).any(|it| it.name == b"__cxa_throw");
    Vec::from_iter(breaks.then(|| RULE.of_file(Remedy::Rebuild)))
}
