//! The lines of a skip list. llvm-bolt reads each as a POSIX extended regex for a whole name.

use super::Renames;
use crate::context::BinaryContext;
use crate::functions::FunctionId;
use crate::profile::names::BoltNames;

pub(super) fn lines(
    context: &BinaryContext<'_>,
    skipped: &[FunctionId],
    renames: &Renames<'_>,
) -> Vec<String> {
    if skipped.is_empty() {
        return Vec::new();
    }
    let (names, program) = (BoltNames::new(context), &context.program);
    let spell = |&id: &FunctionId| {
        // llvm-bolt takes no names from `.dynsym`.
        let symbol = program.functions.symbols(id).first();
        let Some(symbol) = symbol.filter(|_| !program.image.symbols.is_empty()) else {
            return names.by_address(id);
        };
        let name = names.name(id);
        match (renames.get(symbol.name), name.strip_prefix(symbol.name)) {
            (Some(new), Some(number)) => [new, number].concat(),
            _ => name,
        }
    };
    skipped.iter().map(|id| regex_for(&spell(id))).collect()
}

/// One line of printable ASCII. The syntax cannot spell other bytes, so a class stands for each.
fn regex_for(name: &[u8]) -> String {
    let mut regex = String::with_capacity(name.len());
    for &byte in name {
        match byte {
            _ if b"\\^$.|?*+()[]{}".contains(&byte) => regex.extend(['\\', byte.into()]),
            b' '..=b'~' => regex.push(byte.into()),
            _ => regex.push_str("[^ -~]"),
        }
    }
    regex
}
