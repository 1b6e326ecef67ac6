//! llvm-bolt refuses a file whose `.symtab` defines or imports the mark of an instrumented build.

use rayon::prelude::*;

use crate::binary::elf::{Image, Pointer};
use crate::bolt::model::own_symbols;
use crate::preflight::problem::{Outcome, Problem, Remedy, Rule};

pub(super) static RULE: Rule = Rule {
    code: "sanitizer",
    outcome: Outcome::Refuses,
    headline: "the file was built with sanitizer or coverage support",
    cause: "it has an `__asan_init` or `__llvm_coverage_mapping` symbol",
    help: "build without `-fsanitize=address` and `-fcoverage-mapping`",
};

pub(super) fn find(image: &Image<'_>) -> Option<Problem> {
    let is_mark = |name: &[u8]| {
        name.starts_with(b"__asan_init") || name.starts_with(b"__llvm_coverage_mapping")
    };
    let is_import = |(_, pointer)| matches!(pointer, Pointer::Symbol { name, .. } if is_mark(name));
    let is_marked = !own_symbols(image).is_empty()
        && (image.symbols.par_iter().any(|symbol| is_mark(symbol.name))
            || image.relocated_pointers().any(is_import));
    is_marked.then(|| RULE.of_file(Remedy::Rebuild))
}
