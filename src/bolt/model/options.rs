//! llvm-bolt's command line, as far as it decides whether a run succeeds.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use regex::bytes::{Regex, RegexBuilder};

/// The options that bear on a prediction and take no separate value.
const SWITCHES: &[&str] = &[
    "allow-stripped",
    "compact-code-model",
    "hot-text",
    "hugify",
    "icf",
    "instrument",
    "instrumentation-file-append-pid",
    "instrumentation-wait-forks",
    "keep-nops",
    "lite",
    "no-huge-pages",
    "relocs",
    "split-functions",
    "strict",
    "trap-old-code",
    "update-debug-sections",
    "use-gnu-stack",
    "use-old-text",
];

/// The other options that are modelled, or known to change nothing that is predicted.
const OTHERS: &[&str] = &[
    "align-text",
    "b",
    "data",
    "dyno-stats",
    "enable-bat",
    "frame-opt",
    "funcs",
    "funcs-file",
    "funcs-file-no-regex",
    "funcs-no-regex",
    "infer-stale-profile",
    "instrumentation-file",
    "instrumentation-sleep-time",
    "no-threads",
    "o",
    "p",
    "perfdata",
    "plt",
    "reorder-blocks",
    "reorder-functions",
    "skip-funcs",
    "skip-funcs-file",
    "split-all-cold",
    "split-eh",
    "split-strategy",
    "thread-count",
    "v",
    "w",
];

/// A list of 100,000 names fits.
const MAX_PATTERN_BYTES: usize = 1 << 30;

/// The options that llvm-bolt will be given.
///
/// The default stands for options that are not known: any that reorder blocks and functions.
#[derive(Debug, Default, Clone)]
pub struct BoltOptions {
    arguments: Vec<Argument>,
    /// The lines of `--skip-funcs-file`.
    pub(crate) skip_file_lines: Vec<String>,
    skipped: Option<Regex>,
    chosen: Option<Regex>,
}

#[derive(Debug, Clone)]
struct Argument {
    /// Without dashes.
    name: String,
    value: Option<Vec<u8>>,
    /// As they were typed.
    words: Vec<Vec<u8>>,
}

/// Why llvm-bolt's options cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OptionError {
    /// A list of functions has a line that is no regular expression.
    #[error("llvm-bolt's --{option} is not a list of regular expressions: {cause}")]
    Pattern {
        /// The option, without dashes.
        option: &'static str,
        /// What is wrong.
        cause: String,
    },
    /// An argument is `@FILE`.
    #[error("response files are not read; give the options in {0} themselves")]
    ResponseFile(String),
}

impl BoltOptions {
    /// Reads options in any of llvm-bolt's spellings, and the lists of functions that they name.
    /// As llvm-bolt does, it takes a list that cannot be read for an empty one.
    pub fn parse(words: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Self, OptionError> {
        let mut options = Self::default();
        for word in words {
            options.push(word.as_ref().as_bytes())?;
        }
        options.skip_file_lines = options.lines_of("skip-funcs-file");
        let skipped = [options.items("skip-funcs"), options.skip_file_lines.clone()].concat();
        let mut chosen = [options.items("funcs"), options.lines_of("funcs-file")].concat();
        let literals = [
            options.items("funcs-no-regex"),
            options.lines_of("funcs-file-no-regex"),
        ];
        chosen.extend(literals.concat().iter().map(|name| regex::escape(name)));
        options.skipped = any_of("skip-funcs", &skipped)?;
        options.chosen = any_of("funcs", &chosen)?;
        Ok(options)
    }

    fn push(&mut self, word: &[u8]) -> Result<(), OptionError> {
        if word.starts_with(b"@") {
            return Err(OptionError::ResponseFile(word.escape_ascii().to_string()));
        } else if let Some(rest) = word.strip_prefix(b"--").or(word.strip_prefix(b"-")) {
            let mut parts = rest.splitn(2, |&byte| byte == b'=');
            self.arguments.push(Argument {
                name: String::from_utf8_lossy(parts.next().unwrap_or_default()).into(),
                value: parts.next().map(Vec::from),
                words: vec![word.into()],
            });
        } else if let Some(last) = self.arguments.last_mut()
            && last.value.is_none()
            && !SWITCHES.contains(&&last.name[..])
        {
            last.value = Some(word.into());
            last.words.push(word.into());
        }
        // Any other word is the input file.
        Ok(())
    }

    fn named(&self, name: &str) -> impl DoubleEndedIterator<Item = &Argument> {
        self.arguments.iter().filter(move |it| it.name == name)
    }

    fn items(&self, name: &str) -> Vec<String> {
        let lists = self.named(name).filter_map(|it| it.value.as_deref());
        let items = lists.flat_map(|list| list.split(|&byte| byte == b','));
        items.map(|it| String::from_utf8_lossy(it).into()).collect()
    }

    fn lines_of(&self, name: &str) -> Vec<String> {
        let Some(path) = self.value(name).map(OsStr::from_bytes) else {
            return Vec::new();
        };
        let text = std::fs::read(path).unwrap_or_else(|error| {
            log::warn!("llvm-bolt will ignore --{name}={path:?}: {error}");
            Vec::new()
        });
        // llvm-bolt keeps a carriage return, so that such a line matches nothing.
        Vec::from_iter((String::from_utf8_lossy(&text).split_terminator('\n')).map(String::from))
    }

    pub(crate) fn are_known(&self) -> bool {
        !self.arguments.is_empty()
    }

    pub(crate) fn value(&self, name: &str) -> Option<&[u8]> {
        self.named(name).next_back()?.value.as_deref()
    }

    pub(crate) fn number(&self, name: &str) -> Option<u64> {
        let text = str::from_utf8(self.value(name)?).ok()?;
        (text.strip_prefix("0x")).map_or(text.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok())
    }

    /// Whether the option is turned on or off, if it is given at all.
    pub(crate) fn setting(&self, name: &str) -> Option<bool> {
        let value = self.named(name).next_back()?.value.as_deref();
        Some(!matches!(
            value,
            Some(b"0" | b"false" | b"False" | b"FALSE" | b"none")
        ))
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.setting(name) == Some(true)
    }

    pub(crate) fn may_reorder_blocks(&self) -> bool {
        !self.are_known() || self.is_on("reorder-blocks") || self.is_on("split-functions")
    }

    pub(crate) fn has_profile(&self) -> bool {
        ["data", "b", "p", "perfdata"]
            .iter()
            .any(|name| self.setting(name).is_some())
    }

    pub(crate) fn skips_functions(&self) -> bool {
        self.skipped.is_some()
    }

    pub(crate) fn chooses_functions(&self) -> bool {
        self.chosen.is_some()
    }

    /// Whether the lists keep llvm-bolt from a function that has these names.
    pub(crate) fn excludes(&self, names: &[Vec<u8>]) -> bool {
        let lists = |list: &Regex| names.iter().any(|name| list.is_match(name));
        self.skipped.as_ref().is_some_and(lists) || !self.chosen.as_ref().is_none_or(lists)
    }

    /// The words of all options but those named.
    pub(crate) fn words_without(&self, names: &[&str]) -> Vec<&[u8]> {
        let kept = (self.arguments.iter()).filter(|it| !names.contains(&&it.name[..]));
        kept.flat_map(|it| &it.words).map(Vec::as_slice).collect()
    }

    /// The names of the options whose failures are not predicted.
    pub fn unmodelled(&self) -> impl Iterator<Item = &str> {
        let names = self.arguments.iter().map(|it| &it.name[..]);
        names.filter(|name| !SWITCHES.contains(name) && !OTHERS.contains(name))
    }
}

/// The line of a skip list that matches `name`, in printable ASCII. The syntax cannot spell other
/// bytes, so a class stands for each.
pub(crate) fn skip_pattern(name: &[u8]) -> String {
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

/// llvm-bolt puts each pattern between `^` and `$` without grouping it.
fn any_of(option: &'static str, patterns: &[String]) -> Result<Option<Regex>, OptionError> {
    if patterns.is_empty() {
        return Ok(None);
    }
    let anchored = Vec::from_iter(patterns.iter().map(|pattern| format!("^{pattern}$")));
    let mut builder = RegexBuilder::new(&anchored.join("|"));
    let regex = builder.unicode(false).size_limit(MAX_PATTERN_BYTES).build();
    regex.map(Some).map_err(|error| OptionError::Pattern {
        option,
        // The earlier lines quote the whole list.
        cause: error.to_string().lines().last().unwrap_or_default().into(),
    })
}

#[cfg(test)]
mod tests {
    use super::BoltOptions;

    fn parse(line: &str) -> BoltOptions {
        BoltOptions::parse(line.split(' ')).unwrap()
    }

    #[test]
    fn every_spelling_is_read_and_the_last_wins() {
        let options =
            parse("app -strict app -o out --lite=false -plt all --icf=safe -icf=none -x=1");
        assert_eq!(options.value("o"), Some(&b"out"[..]));
        let settings = ["strict", "lite", "plt", "icf", "relocs"].map(|it| options.setting(it));
        assert_eq!(
            settings,
            [Some(true), Some(false), Some(true), Some(false), None]
        );
        assert_eq!(
            options.words_without(&["o", "icf"]).join(&b' '),
            b"-strict --lite=false -plt all -x=1"
        );
        assert!(options.unmodelled().eq(["x"]));
    }

    #[test]
    fn lists_match_whole_names() {
        let excludes = |line, name: &str| parse(line).excludes(&[name.into()]);
        assert!(excludes("-skip-funcs=a,run.*", "run/1") && !excludes("-skip-funcs=run", "run/1"));
        assert!(excludes("-funcs-no-regex=a.c", "abc") && !excludes("-funcs=a.c", "abc"));
        assert!(
            BoltOptions::parse(["-skip-funcs=("]).is_err() && BoltOptions::parse(["@x"]).is_err()
        );
    }
}
