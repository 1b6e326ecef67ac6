//! The lines of a skip list. llvm-bolt reads each as a POSIX extended regex for a whole name.

use super::bolt::Bolt;
use crate::functions::FunctionId;
use crate::profile::names::BoltNames;

pub(super) fn lines(bolt: &Bolt<'_>, skipped: &[FunctionId]) -> Vec<String> {
    if skipped.is_empty() {
        return Vec::new();
    }
    let (names, edits) = (BoltNames::new(bolt.context), &bolt.families.edits);
    let spell = |&id: &FunctionId| {
        if !bolt.knows_name(id) {
            return regex_for(&names.by_address(id));
        }
        let symbol = bolt.program.functions.symbols(id)[0];
        let mut name = names.name(id);
        if let Some(new) = edits.renames.get(symbol.name)
            && let Some(number) = name.strip_prefix(symbol.name)
        {
            name = [new, number].concat();
        }
        if edits.localised.contains(symbol.name) {
            name.truncate(memchr::memchr(b'/', &name).unwrap_or(name.len()));
            return regex_for(&name) + "/[0-9]+";
        }
        regex_for(&name)
    };
    skipped.iter().map(spell).collect()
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
