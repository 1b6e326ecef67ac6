//! The types whose members must stay as they are.

use super::Refusal;
use crate::binary::dwarf::{Record, RecordKind};

pub(super) fn of_record(record: &Record<'_>) -> Option<Refusal> {
    match record.kind {
        _ if record.size == 0 => Some(Refusal::ZeroSize),
        RecordKind::Union | RecordKind::Variants => Some(Refusal::Union),
        _ if is_foreign(record) => Some(Refusal::Foreign),
        _ if record.is_incomplete => Some(Refusal::UnplacedMembers),
        _ if record.is_packed() => Some(Refusal::Packed),
        _ => None,
    }
}

/// Whether the system, a standard library or the compiler defines the type.
fn is_foreign(record: &Record<'_>) -> bool {
    let name = record.name.as_deref().unwrap_or_default();
    let starts = |text: &[u8], prefixes: &[&str]| {
        prefixes
            .iter()
            .any(|prefix| text.starts_with(prefix.as_bytes()))
    };
    if record.is_rust {
        let is_path = name
            .first()
            .is_some_and(|first| first.is_ascii_alphabetic() || *first == b'_');
        let outermost = name.split(|&byte| byte == b'<').next().unwrap_or_default();
        let own = outermost
            .rsplit(|&byte| byte == b':')
            .next()
            .unwrap_or_default();
        return !is_path || own.starts_with(b"{") || starts(name, &["core::", "alloc::", "std::"]);
    }
    let is_system_header = |file: &[u8]| {
        // clang names the C++ library from where it was started.
        starts(file, &["/usr/", "/bin/../lib/", "/lib/gcc"])
            && !starts(file, &["/usr/src/", "/usr/local/src/"])
            && file
                .split(|&byte| byte == b'/')
                .any(|part| part == b"include")
    };
    starts(name, &["std::", "__va_list", "FRAME."])
        || record.file.as_deref().is_some_and(is_system_header)
}
