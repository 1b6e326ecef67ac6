//! What BOLT's text formats share: lines, fields, errors and the names of events.

/// A line that is not in its format.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub(crate) struct SyntaxError {
    /// Counted from 1.
    pub line: usize,
    pub cause: String,
}

/// What draws samples that have no branch stack, the most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Event {
    Instructions,
    /// Cycles or a timer, and whatever goes unnamed.
    Time,
    Branches,
}

impl Event {
    pub fn named(name: &[u8]) -> Self {
        let holds = |word: &str| memchr::memmem::find(name, word.as_bytes()).is_some();
        if holds("branch") {
            Self::Branches
        } else if holds("instructions") {
            Self::Instructions
        } else {
            Self::Time
        }
    }

    /// Takes in a header of a file that may be several files joined.
    pub(super) fn declare(known: &mut Option<Self>, name: &[u8]) -> Result<(), String> {
        let event = Self::named(name);
        if *known.get_or_insert(event) != event {
            return Err(format!("samples of another event start here; {GIVE_APART}"));
        }
        Ok(())
    }
}

pub(super) const GIVE_APART: &str = "give profiles as separate files rather than joined";

/// Numbered and trimmed lines.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let ends = memchr::memchr_iter(line_end(text), text).chain([text.len()]);
    let mut start = 0;
    (1..).zip(ends.map(move |end| text[std::mem::replace(&mut start, end + 1)..end].trim_ascii()))
}

/// Lines end as the first one does: in a line feed or a carriage return.
pub(super) fn line_end(text: &[u8]) -> u8 {
    let content = text.trim_ascii();
    let first_break = memchr::memchr2(b'\r', b'\n', content).unwrap_or(content.len());
    let mut breaks = content[first_break..]
        .iter()
        .take_while(|it| it.is_ascii_whitespace());
    let is_fed = first_break == content.len() || breaks.any(|&it| it == b'\n');
    if is_fed { b'\n' } else { b'\r' }
}

pub(crate) fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// Runs `parse` on each line that is not blank.
pub(super) fn for_each_line<'a>(
    text: &'a [u8],
    mut parse: impl FnMut(Fields<'a>) -> Result<(), String>,
) -> Result<(), SyntaxError> {
    for (line, rest) in lines(text).filter(|line| !line.1.is_empty()) {
        parse(Fields { rest }).map_err(|mut cause| {
            if rest.contains(&b'\r') {
                cause += "; line ends are mixed, and a carriage return alone ends no line here";
            }
            SyntaxError { line, cause }
        })?;
    }
    Ok(())
}

/// What is left of a line whose fields are separated by spaces.
pub(super) struct Fields<'a> {
    pub rest: &'a [u8],
}

impl<'a> Fields<'a> {
    #[inline]
    pub fn word(&mut self) -> &'a [u8] {
        let end = self.rest.iter().position(u8::is_ascii_whitespace);
        self.take(end.unwrap_or(self.rest.len()))
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> &'a [u8] {
        let (field, rest) = self.rest.split_at(length);
        self.rest = rest.trim_ascii_start();
        field
    }

    #[inline(always)]
    pub fn number(&mut self, what: &str, radix: u32) -> Result<u64, String> {
        number(self.word(), what, radix)
    }

    #[inline]
    pub fn count(&mut self) -> Result<u64, String> {
        match self.number("a count", 10)? {
            count if count > i64::MAX as u64 => {
                Err(format!("the count {count} does not fit in 63 bits"))
            }
            count => Ok(count),
        }
    }

    #[inline]
    pub fn end(&self) -> Result<(), String> {
        match self.rest {
            [] => Ok(()),
            rest => Err(unexpected("the end of the line", rest)),
        }
    }
}

#[inline(always)]
pub(super) fn number(digits: &[u8], what: &str, radix: u32) -> Result<u64, String> {
    let append = |number: u64, &digit: &u8| {
        number
            .checked_mul(radix.into())?
            .checked_add(char::from(digit).to_digit(radix)?.into())
    };
    let number = digits.iter().try_fold(0, append);
    (number.filter(|_| !digits.is_empty())).ok_or_else(|| unexpected(what, digits))
}

#[cold]
pub(super) fn unexpected(expected: &str, found: &[u8]) -> String {
    match found {
        [] => format!("expected {expected}, but the line ends"),
        _ => format!(
            "expected {expected}, found `{}`",
            found[..found.len().min(40)].escape_ascii()
        ),
    }
}
