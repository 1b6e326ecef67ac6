//! The path of a demangled name: what is left without types, traits, tags and parameters.

use memchr::memmem::Finder;

/// Rust puts a method's type in brackets, and that type may be such a path again.
const MAX_NESTING: usize = 4;

/// `a::b` of `void a<int>::b[abi:cxx11](char) const`, `<a as c>::b` and `m::<impl a>::b`.
pub(crate) fn plain_path(name: &str) -> String {
    nested_path(name, 0)
}

fn nested_path(name: &str, nesting: usize) -> String {
    let name = name.trim_start_matches(['&', '*']);
    let (mut path, mut rest) = (String::new(), name.trim_start_matches("mut "));
    while let Some(first) = rest.chars().next() {
        let starts_component = path.is_empty() || path.ends_with("::");
        let length = match first {
            'o' if starts_component && operator_length(rest) > 0 => operator_length(rest),
            '<' | '(' | '[' | '{' => group_length(rest),
            _ => first.len_utf8(),
        };
        let piece;
        (piece, rest) = rest.split_at(length);
        match first {
            '<' if starts_component => {
                let inner = piece[1..].strip_suffix('>').unwrap_or(&piece[1..]);
                let own = match inner.strip_prefix("impl ") {
                    Some(both) => Some(split_outside(both, " for ").map_or(both, |it| it.1)),
                    None if path.is_empty() => {
                        Some(split_outside(inner, " as ").map_or(inner, |it| it.0))
                    }
                    None => None,
                };
                match own.filter(|_| nesting < MAX_NESTING) {
                    Some(own) => path = nested_path(own, nesting + 1),
                    None => path.truncate(path.trim_end_matches(':').len()),
                }
            }
            '(' if starts_component => rest = rest.strip_prefix("::").unwrap_or(rest),
            '(' if path == "decltype" => path.clear(),
            // What is local to a function has that function in its path.
            '(' => match rest.trim_start_matches(" const") {
                local if local.starts_with("::") => rest = local,
                _ => break,
            },
            '<' => {}
            '[' if !starts_component => {}
            ' ' if rest == "const" || rest.starts_with("const::") => rest = &rest["const".len()..],
            // What came before was a return type.
            ' ' if !rest.starts_with(['<', '[']) => path.clear(),
            ' ' => {}
            _ => path.push_str(piece),
        }
    }
    path.trim_matches(':').to_owned()
}

/// The bytes in `operator<<` or `operator new[]` at the start of `text`, or 0.
fn operator_length(text: &str) -> usize {
    let Some(rest) = text.strip_prefix("operator") else {
        return 0;
    };
    let sign = if rest.starts_with("()") || rest.starts_with("[]") {
        2
    } else if rest.starts_with(' ') {
        rest.find(['(', '<']).unwrap_or(rest.len())
    } else {
        rest.len()
            - rest
                .trim_start_matches(|c| "+-*/%^&|~!=<>,".contains(c))
                .len()
    };
    if sign > 0 { "operator".len() + sign } else { 0 }
}

/// Each byte, with the number of brackets that are open after it.
fn depths(text: &str) -> impl Iterator<Item = (usize, usize)> {
    let bytes = text.as_bytes();
    (0..bytes.len()).scan(0_usize, move |depth, at| {
        match bytes[at] {
            b'<' | b'(' | b'[' | b'{' => *depth += 1,
            b'>' if at > 0 && bytes[at - 1] == b'-' => {}
            b'>' | b')' | b']' | b'}' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some((at, *depth))
    })
}

/// The bytes up to the bracket that closes the first one, or all if none does.
fn group_length(text: &str) -> usize {
    let end = depths(text).find(|&(_, depth)| depth == 0);
    end.map_or(text.len(), |(at, _)| at + 1)
}

fn split_outside<'t>(text: &'t str, word: &str) -> Option<(&'t str, &'t str)> {
    let is_word = |at: usize| text.as_bytes()[at..].starts_with(word.as_bytes());
    let (at, _) = depths(text).find(|&(at, depth)| depth == 0 && is_word(at))?;
    Some((&text[..at], &text[at + word.len()..]))
}

/// The end of `path`, with as many components as `model` has.
pub(crate) fn last_components<'p>(path: &'p str, model: &str) -> &'p str {
    let cut = path.rmatch_indices("::").nth(model.matches("::").count());
    cut.map_or(path, |(at, _)| &path[at + 2..])
}

/// A quick test that rules out nearly all the symbols whose path cannot end in `path`.
/// Demangling them all would cost more than the analysis.
pub(crate) fn may_spell(path: &str) -> impl Fn(&[u8]) -> bool + Sync + use<> {
    const ABBREVIATED: &str = "std allocator string basic_string char_traits istream ostream \
        iostream basic_istream basic_ostream basic_iostream nullptr_t operator \
        bool char str fn u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f16 f32 f64 f128";
    let is_spelled = |word: &&str| {
        word.bytes()
            .all(|it| it.is_ascii_alphanumeric() || it == b'_')
            && !ABBREVIATED.split(' ').any(|it| it == *word)
    };
    let components = path.split("::").take_while(|it| !it.contains(['{', ' ']));
    let words = components
        .map(|it| it.trim_start_matches('~'))
        .filter(is_spelled);
    let words: Vec<_> = words.map(|word| Finder::new(word).into_owned()).collect();
    move |symbol| words.iter().rev().all(|word| word.find(symbol).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_path_has_no_types() {
        for name in [
            "void a<int, x<y> >::b(char) const",
            "std::x<int> const* a::b[abi:cxx11]() [clone .isra.0]",
            "decltype ((x)->y) a::b<int>(int)",
            "decltype(auto) a::b<int>(int)",
            "a const::b const",
            "<&mut <a as c>::b as d>",
            "<a as c<d>>::b",
            "<&mut a<<x as y>::z> as c<fn() -> d>>::b",
            "<a>::b::<u8>",
            "m::<impl a>::b",
            "m::<impl c<x> for a<y>>::b",
            "a::(anonymous namespace)::b()",
            "a(int) const::b()",
        ] {
            assert_eq!(plain_path(name), "a::b", "{name}");
        }
    }

    #[test]
    fn the_brackets_of_an_operator_or_a_closure_stay() {
        for (name, path) in [
            ("a<int>::operator<(a<int>)", "a::operator<"),
            ("bool a::operator<< <int>(int)", "a::operator<<"),
            ("a::operator->() const", "a::operator->"),
            ("operator new[](unsigned long)", "operator new[]"),
            ("a::operators(int)", "a::operators"),
            (
                "f()::{lambda(int)#1}::operator()(int) const",
                "f::{lambda(int)#1}::operator()",
            ),
        ] {
            assert_eq!(plain_path(name), path);
        }
    }
}
