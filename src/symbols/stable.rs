//! Names that stay the same from one build to the next.

use std::borrow::Cow;
use std::fmt::Write;

/// What comes before a number that changes with every build, and before a hash of the contents.
const BUILD_MARKERS: [&str; 2] = [".llvm.", ".__uniq."];
const CONTENT_MARKER: &str = ".content.";

/// What GCC and LLVM append, with a number, to a specialised or localised copy of a function.
const CLONE_MARKERS: [&str; 7] = [
    "isra",
    "constprop",
    "part",
    "lto_priv",
    "localalias",
    "specialized",
    "argprom",
];

/// A symbol's name without the parts that change with every build.
///
/// `.llvm.N` and `.__uniq.N` are dropped, `NAME.content.X` becomes `X`, and a Rust name is
/// demangled without its hashes and crate disambiguators. Any other suffix is kept.
///
/// ```
/// use boltlite::hashing::stable_name;
/// assert_eq!(stable_name("parse.__uniq.81.llvm.4057"), "parse");
/// assert_eq!(stable_name("_ZN4toml5parse17h0123456789abcdefE"), "toml::parse");
/// ```
pub fn stable_name(name: &str) -> Cow<'_, str> {
    let starts_marker = |dot: usize| {
        let rest = &name[dot..];
        BUILD_MARKERS
            .iter()
            .chain(&[CONTENT_MARKER])
            .any(|marker| rest.starts_with(marker))
    };
    let name = if memchr::memchr_iter(b'.', name.as_bytes()).any(starts_marker) {
        without_build_suffixes(name)
    } else {
        Cow::Borrowed(name)
    };
    if (name.starts_with("_R") || has_rust_hash(&name))
        && let Ok(rust) = rustc_demangle::try_demangle(&name)
    {
        let mut text = String::with_capacity(name.len());
        write!(text, "{rust:#}").expect("writing to memory cannot fail");
        return text.into();
    }
    name
}

/// Tells Rust's older mangling from C++, which it imitates.
fn has_rust_hash(name: &str) -> bool {
    name.starts_with("_ZN")
        && memchr::memrchr_iter(b'h', name.as_bytes())
            .find(|&at| name.as_bytes()[..at].ends_with(b"17"))
            .and_then(|at| name.as_bytes().get(at + 1..at + 18))
            .is_some_and(|hash| hash[16] == b'E' && hash[..16].iter().all(u8::is_ascii_hexdigit))
}

fn without_build_suffixes(name: &str) -> Cow<'_, str> {
    let mut name = Cow::Borrowed(match name.rsplit_once(CONTENT_MARKER) {
        Some((_, content)) if !content.is_empty() => content,
        _ => name,
    });
    for marker in BUILD_MARKERS {
        while let Some((before, after)) = name.rsplit_once(marker) {
            let (number, rest) = after.split_at(after.find('.').unwrap_or(after.len()));
            if before.is_empty() || !number.bytes().all(|digit| digit.is_ascii_hexdigit()) {
                break;
            }
            name = [before, rest].concat().into();
        }
    }
    name
}

/// A stable name without clone suffixes such as `.isra.0`: the source function that it came from.
pub(crate) fn source_name(stable: &str) -> &str {
    let mut name = stable;
    while let Some(dot) = memchr::memrchr(b'.', name.as_bytes()) {
        let (before, last) = (&name[..dot], &name[dot + 1..]);
        let is_number = !last.is_empty() && last.bytes().all(|digit| digit.is_ascii_digit());
        if before.is_empty() || !(is_number || CLONE_MARKERS.contains(&last)) {
            break;
        }
        name = before;
    }
    name
}

/// Whether a compiler made the name up for a constant, numbering it afresh in each build.
pub(crate) fn is_anonymous(name: &[u8]) -> bool {
    name.is_empty()
        || [
            ".L",
            "$",
            "anon.",
            "CSWTCH.",
            "str.",
            "vtable.",
            "__unnamed_",
        ]
        .iter()
        .any(|start| name.starts_with(start.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_suffixes_go_and_others_stay() {
        for (name, stable) in [
            ("goo", "goo"),
            ("goo.llvm.123", "goo"),
            ("goo.__uniq.456", "goo"),
            ("goo.__uniq.456.llvm.123", "goo"),
            ("goo.llvm.123.cold", "goo.cold"),
            ("goo.content.abc", "abc"),
            ("goo.llvm.1.content.abc", "abc"),
            ("goo.content.", "goo.content."),
            ("goo.invalid.789", "goo.invalid.789"),
            ("goo.isra.0", "goo.isra.0"),
            ("org.llvm.Parser", "org.llvm.Parser"),
            ("_ZN3foo3barE", "_ZN3foo3barE"),
            ("_ZN3foo3barEv.llvm.9", "_ZN3foo3barEv"),
            ("_Reset", "_Reset"),
        ] {
            assert_eq!(stable_name(name), stable);
        }
    }

    #[test]
    fn rust_names_lose_hashes_and_disambiguators() {
        assert_eq!(
            stable_name("_ZN4core3ptr13drop_in_place17h26be4335c6a11642E.llvm.77"),
            "core::ptr::drop_in_place"
        );
        assert_eq!(
            stable_name("_RNvNtCsgEmfK2I1SDS_4core3fmt5write"),
            "core::fmt::write"
        );
        assert_eq!(
            stable_name("_RNvNtCs1a_4core3fmt5write.llvm.5"),
            "core::fmt::write"
        );
    }

    #[test]
    fn clones_lead_to_their_source_function() {
        assert_eq!(source_name("step.constprop.0.isra.0"), "step");
        assert_eq!(source_name("step.lto_priv.12"), "step");
        assert_eq!(source_name("net.Dial"), "net.Dial");
    }
}
