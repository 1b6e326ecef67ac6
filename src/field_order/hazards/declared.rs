//! The types whose declarations alone say that their members must stay as they are.

use super::Hazards;
use crate::binary::dwarf::{Language, Member, MemberKind, Record, RecordId, RecordKind, Spacing};
use crate::field_order::{LINE, Refusal};
use crate::support::graph::csr::Csr;
use crate::support::graph::order::flood;

const ATOMIC_TYPES: [&str; 6] = [
    "std::atomic",
    "std::__atomic",
    "std::__1::atomic",
    "core::sync::atomic::",
    "pthread_mutex_t",
    "pthread_rwlock_t",
];

impl Hazards<'_> {
    pub(super) fn refuse_by_declaration(&mut self) {
        let records = self.records;
        let embeddings = records.iter().flat_map(|(id, record)| {
            let embedded = record.members.iter().filter_map(Member::embedded);
            embedded.map(move |inner| (inner.0, id.0))
        });
        let embedders = Csr::grouped(records.len(), embeddings.collect::<Vec<_>>().into_iter());
        let holding = |is_wanted: &dyn Fn(RecordId, &Record<'_>) -> bool| {
            let mut holds = vec![false; records.len()];
            for (id, _) in records.iter().filter(|&(id, record)| is_wanted(id, record)) {
                flood(&mut holds, id.0, |it| embedders.of(it).iter().copied());
            }
            holds
        };
        let has_volatile = holding(&|_, record| {
            record.members.iter().any(|member| member.is_volatile) && !is_foreign(record)
        });
        let has_atomic = holding(&|id, record| {
            record.members.iter().any(|member| member.is_atomic)
                || !self[id].atomics.is_empty()
                || starts(name_of(record), &ATOMIC_TYPES)
        });
        for (id, record) in records.iter() {
            let is_atomic = |member: &&Member<'_>| {
                let inner = member.embedded();
                member.is_atomic || inner.is_some_and(|inner| has_atomic[inner.0 as usize])
            };
            self.of(id).refusal = match record.kind {
                _ if record.size == 0 => Some(Refusal::ZeroSize),
                RecordKind::Union | RecordKind::Variants => Some(Refusal::Union),
                _ if is_foreign(record) => Some(Refusal::Foreign),
                _ if record.language == Language::Other => Some(Refusal::Language),
                _ if record.is_incomplete => Some(Refusal::UnplacedMembers),
                _ if record.is_packed() => Some(Refusal::Packed),
                _ if has_volatile[id.0 as usize] => Some(Refusal::Volatile),
                _ if are_apart(record.members.iter().filter(is_atomic), &self[id].atomics) => {
                    Some(Refusal::SeparateAtomics)
                }
                RecordKind::Struct | RecordKind::Class => None,
            };
            // An empty array among the members is a marker for `offsetof`.
            let mut leading = record.members.iter().rev().skip(1);
            if leading.any(|member| member.kind == MemberKind::Array(0)) && !record.is_rust() {
                self.of(id).kept_bytes = u32::MAX;
            }
        }
        let ids = records.iter().map(|(id, _)| id);
        let packed = Vec::from_iter(ids.filter(|&id| self[id].refusal == Some(Refusal::Packed)));
        self.refuse_with(packed, Member::embedded, Refusal::Packed);
    }
}

/// Whether atomics lie on several lines, or one has asked for a line of its own.
fn are_apart<'m>(members: impl Iterator<Item = &'m Member<'m>> + Clone, accessed: &[u32]) -> bool {
    let offsets = members.clone().map(|member| member.offset);
    let mut lines = (offsets.chain(accessed.iter().copied())).map(|offset| offset / LINE);
    let first = lines.next();
    let has_own_line = |it: &Member<'_>| it.spacing != Spacing::Natural && it.alignment >= LINE;
    lines.any(|line| Some(line) != first) || members.into_iter().any(has_own_line)
}

/// Whether the system, a standard library or the compiler defines the type.
pub(super) fn is_foreign(record: &Record<'_>) -> bool {
    let name = name_of(record);
    if record.is_rust() {
        let is_path = matches!(name, [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..]);
        let outermost = name.split(|&byte| byte == b'<').next().unwrap_or_default();
        let own = outermost.rsplit(|&byte| byte == b':').next();
        return !is_path
            || matches!(own, Some([b'{', ..]))
            || starts(name, &["core::", "alloc::", "std::"]);
    }
    let is_system_header = |file: &[u8]| {
        // clang names the C++ library from where it was started.
        starts(file, &["/usr/", "/bin/../lib/", "/lib/gcc"])
            && !starts(file, &["/usr/src/", "/usr/local/src/"])
            && file.split(|&byte| byte == b'/').any(|it| it == b"include")
    };
    // The members of a lambda are its captures, which have no declaration to change.
    let is_capture = |member: &Member<'_>| member.name.is_some_and(|it| it.starts_with(b"__"));
    let is_closure = record.name.is_none() && record.members.iter().any(is_capture);
    starts(name, &["std::", "__va_list", "FRAME."])
        || is_closure
        || record.file.as_deref().is_some_and(is_system_header)
}

fn name_of<'r>(record: &'r Record<'_>) -> &'r [u8] {
    record.name.as_deref().unwrap_or_default()
}

pub(super) fn starts(text: &[u8], prefixes: &[&str]) -> bool {
    prefixes.iter().any(|it| text.starts_with(it.as_bytes()))
}
