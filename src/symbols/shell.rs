//! Words of the shell commands that reports print.

use crate::symbols::names::is_active;

/// `bytes` as one word. Only what cannot be printed needs bash's `$'...'`.
pub(crate) fn word(bytes: &[u8]) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=.,/:@".contains(c);
    match str::from_utf8(bytes) {
        Ok(text) if !text.is_empty() && text.chars().all(is_plain) => text.to_owned(),
        Ok(text) if !text.contains(is_active) => format!("'{}'", text.replace('\'', r"'\''")),
        _ => format!("$'{}'", bytes.escape_ascii()),
    }
}

/// A path as one word that no tool takes for an option or a response file.
pub(crate) fn file(path: &[u8]) -> String {
    match path {
        [b'-' | b'@', ..] => word(&[b"./", path].concat()),
        _ => word(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_stay_one_word() {
        assert_eq!(word(b"a::b,c"), "a::b,c");
        assert_eq!(word(b""), "''");
        assert_eq!(word("it's $HOME é.c".as_bytes()), r"'it'\''s $HOME é.c'");
        assert_eq!(word(b"caf\xe9's\n.c"), r"$'caf\xe9\'s\n.c'");
    }

    #[test]
    fn a_file_is_never_an_option() {
        assert_eq!([file(b"-a.c"), file(b"@a.c")], ["./-a.c", "./@a.c"]);
    }
}
