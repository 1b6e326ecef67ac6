//! Symbol names: fragment suffixes, demangling, and making bytes safe to show.

use std::borrow::Cow;
use std::fmt::{self, Write};

/// What a function is to its family.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FunctionKind {
    /// An ordinary function, or the part of a split one that holds its entry.
    Main,
    /// A fragment of rarely run code: `.cold`, `.cold.N` or `.eh`.
    Cold,
    /// The middle fragment of a three-way split.
    Warm,
    /// One of clang's basic-block sections, `.__part.N`.
    Part,
    /// The old copy that BOLT left behind when it moved a function.
    Original,
    /// A stub that jumps through the GOT.
    Plt,
}

impl FunctionKind {
    /// Whether this is a piece split off from a function.
    pub fn is_fragment(self) -> bool {
        matches!(self, Self::Cold | Self::Warm | Self::Part)
    }

    /// The name used in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Main => "main",
            Self::Cold => "cold",
            Self::Warm => "warm",
            Self::Part => "part",
            Self::Original => "original",
            Self::Plt => "plt",
        }
    }
}

/// `name` without a final `.N`, if it has one.
pub(crate) fn strip_number(name: &[u8]) -> Option<&[u8]> {
    strip_digits(name)?.strip_suffix(b".")
}

/// `name` without its final digits, if it has any.
pub(crate) fn strip_digits(name: &[u8]) -> Option<&[u8]> {
    let digits = name.iter().rev().take_while(|it| it.is_ascii_digit());
    Some(&name[..name.len() - digits.count()]).filter(|rest| rest.len() < name.len())
}

/// If `name` is a fragment's, its parent's name and its kind. Only the last suffix goes.
pub(crate) fn split_fragment(name: &[u8]) -> Option<(&[u8], FunctionKind)> {
    let numbered = strip_number(name);
    let stem = numbered.unwrap_or(name);
    let (parent, kind) = match stem {
        [parent @ .., b'.', b'c', b'o', b'l', b'd'] => (parent, FunctionKind::Cold),
        [parent @ .., b'.', b'w', b'a', b'r', b'm'] => (parent, FunctionKind::Warm),
        _ if numbered.is_some() => (stem.strip_suffix(b".__part")?, FunctionKind::Part),
        _ => (stem.strip_suffix(b".eh")?, FunctionKind::Cold),
    };
    (!parent.is_empty()).then_some((parent, kind))
}

/// `name` without all of its fragment suffixes.
pub(crate) fn stem(mut name: &[u8]) -> &[u8] {
    while let Some((parent, _)) = split_fragment(name) {
        name = parent;
    }
    name
}

/// Whether a terminal acts on the character: a control, a line break or a change of direction.
pub(crate) fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `bytes` as text on one line, with nothing in it that a terminal would act on.
pub(crate) fn printable(bytes: &[u8]) -> Cow<'_, str> {
    // Without an early exit, the loop takes many bytes at a time.
    let is_plain = (bytes.iter()).fold(true, |all, byte| all & (b' '..=b'~').contains(byte));
    if is_plain && let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let text = String::from_utf8_lossy(bytes);
    if !text.contains(is_active) {
        return text;
    }
    let escape = |c: char| {
        if is_active(c) {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    text.chars().map(escape).collect()
}

/// The name as its programmer wrote it, with any fragment suffix kept. Safe to print.
pub(crate) fn demangle(name: &[u8]) -> String {
    let stem = stem(name);
    let mut text = Bounded(String::new());
    let written = match str::from_utf8(stem).map(rustc_demangle::try_demangle) {
        Ok(Ok(rust)) => write!(text, "{rust:#}").is_ok(),
        // Without the prefix, a C function named `f` would be read as the type `float`.
        _ => {
            stem.starts_with(b"_Z")
                && cpp_demangle::Symbol::new(stem).is_ok_and(|symbol| {
                    symbol
                        .structured_demangle(&mut text, &Default::default())
                        .is_ok()
                })
        }
    };
    if written {
        format!(
            "{}{}",
            printable(text.0.as_bytes()),
            printable(&name[stem.len()..])
        )
    } else {
        printable(name).into_owned()
    }
}

/// Back-references let a short name expand exponentially; such a name stays mangled.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 16 * 1024 {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_final_suffix_makes_a_fragment() {
        for (name, parent, kind) in [
            ("f.cold", "f", FunctionKind::Cold),
            ("f.part.0.cold.17", "f.part.0", FunctionKind::Cold),
            ("f.cold.cold", "f.cold", FunctionKind::Cold),
            ("f.eh", "f", FunctionKind::Cold),
            ("f.warm.1", "f", FunctionKind::Warm),
            ("f.__part.3", "f", FunctionKind::Part),
        ] {
            assert_eq!(
                split_fragment(name.as_bytes()),
                Some((parent.as_bytes(), kind))
            );
        }
        for name in [
            "cache.warmup",
            "f.cold_start",
            "f.cold.",
            "f.__part",
            "f.eh.1",
            ".cold",
            "f.cold.org.0",
        ] {
            assert_eq!(split_fragment(name.as_bytes()), None, "{name}");
        }
    }

    #[test]
    fn demangling_keeps_the_suffix_and_leaves_c_names() {
        assert_eq!(demangle(b"_ZN1a1bEi.cold"), "a::b(int).cold");
        assert_eq!(
            demangle(b"_ZN4core3fmt5write17h0123456789abcdefE.warm"),
            "core::fmt::write.warm"
        );
        assert_eq!(demangle(b"f"), "f");
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(printable(b"a\x1b[31m\n\xff"), "a\\u{1b}[31m\\n\u{fffd}");
    }
}
