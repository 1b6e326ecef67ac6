//! BOLT's `fdata` text format: branch records, or samples under a `no_lbr` header.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::ProfileError;

/// An offset into one of [`Fdata::names`]; `None` is code that has no symbol.
pub(super) type Place = Option<(u32, u64)>;

#[derive(Debug, PartialEq)]
pub(super) struct Record {
    /// `None` in a sample.
    pub from: Place,
    pub to: Place,
    pub count: u64,
}

/// What the records count.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Event {
    #[default]
    Branches,
    /// Samples of time or instructions, of which a long block draws more than a short one.
    Instructions,
    /// Samples taken at branches and calls.
    BranchSamples,
}

impl Event {
    pub fn of_samples(event_names: &[u8]) -> Self {
        match memchr::memmem::find(event_names, b"branches") {
            Some(_) => Self::BranchSamples,
            None => Self::Instructions,
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Fdata<'a> {
    pub event: Event,
    /// Taken from BOLT's output, so a source may be a block's start rather than its branch.
    pub bolted: bool,
    pub names: Vec<Cow<'a, [u8]>>,
    pub records: Vec<Record>,
}

/// Few branch records are shorter than this.
const SHORT_RECORD: usize = 40;

pub(super) fn parse(text: &[u8]) -> Result<Fdata<'_>, ProfileError> {
    let mut parser = Parser::default();
    parser.fdata.records.reserve(text.len() / SHORT_RECORD);
    for (line, text) in super::lines(text) {
        parser.line(text).map_err(|mut cause| {
            if text.contains(&b'\r') {
                cause += "; line ends are mixed, and a carriage return alone ends no line here";
            }
            ProfileError::Malformed { line, cause }
        })?;
    }
    Ok(parser.fdata)
}

#[derive(Default)]
struct Parser<'a> {
    fdata: Fdata<'a>,
    numbers: FxHashMap<&'a [u8], u32>,
    /// Most names repeat the one before, which saves scanning and hashing them.
    last_name: (&'a [u8], u32),
    rest: &'a [u8],
}

impl<'a> Parser<'a> {
    fn line(&mut self, line: &'a [u8]) -> Result<(), String> {
        self.rest = line;
        if line.is_empty() {
            return Ok(());
        } else if line == b"boltedcollection" {
            self.fdata.bolted = true;
            return Ok(());
        } else if let Some(events) = line.strip_prefix(b"no_lbr") {
            if self.fdata.event == Event::Branches && !self.fdata.records.is_empty() {
                return Err("a `no_lbr` header follows branch records".into());
            }
            self.fdata.event = Event::of_samples(events);
            return Ok(());
        }
        let is_memory = matches!(line[0], b'3'..=b'5');
        let first = self.place()?;
        let (from, to) = if is_memory || self.fdata.event == Event::Branches {
            (first, self.place()?)
        } else {
            (None, first)
        };
        if !is_memory && self.fdata.event == Event::Branches {
            self.number("a count of mispredictions", 10)?;
        }
        let count = self.number("a count", 10)?;
        if count > i64::MAX as u64 {
            return Err(format!("the count {count} does not fit in 63 bits"));
        } else if !self.rest.is_empty() {
            return Err(unexpected("the end of the line", self.rest));
        } else if !is_memory && count > 0 {
            self.fdata.records.push(Record { from, to, count });
        }
        Ok(())
    }

    fn place(&mut self) -> Result<Place, String> {
        let is_symbol = match self.field() {
            b"1" | b"2" => true,
            b"0" | b"3" | b"4" | b"5" => false,
            other => return Err(unexpected("a location kind from 0 to 5", other)),
        };
        let name = if is_symbol {
            Some(self.symbol())
        } else {
            self.name();
            None
        };
        let offset = self.number("a hexadecimal offset", 16)?;
        Ok(name.map(|name| (name, offset)))
    }

    /// The number of the name that comes next.
    fn symbol(&mut self) -> u32 {
        let (last, number) = self.last_name;
        if self.rest.get(last.len()) == Some(&b' ') && self.rest.starts_with(last) {
            self.take(last.len());
            return number;
        }
        let (name, names) = (self.name(), &mut self.fdata.names);
        let number = *self.numbers.entry(name).or_insert_with(|| {
            names.push(unescape(name));
            names.len() as u32 - 1
        });
        self.last_name = (name, number);
        number
    }

    fn name(&mut self) -> &'a [u8] {
        let mut end = 0;
        while let Some(found) = self
            .rest
            .get(end..)
            .and_then(|rest| memchr::memchr2(b' ', b'\\', rest))
        {
            if self.rest[end + found] == b' ' {
                return self.take(end + found);
            }
            end += found + 2;
        }
        self.take(self.rest.len())
    }

    #[inline]
    fn field(&mut self) -> &'a [u8] {
        self.take(
            self.rest
                .iter()
                .position(u8::is_ascii_whitespace)
                .unwrap_or(self.rest.len()),
        )
    }

    #[inline]
    fn take(&mut self, length: usize) -> &'a [u8] {
        let (field, rest) = self.rest.split_at(length);
        self.rest = rest.trim_ascii_start();
        field
    }

    #[inline(always)]
    fn number(&mut self, what: &str, radix: u32) -> Result<u64, String> {
        let field = self.field();
        let append = |number: u64, &digit: &u8| {
            number
                .checked_mul(radix.into())?
                .checked_add(char::from(digit).to_digit(radix)?.into())
        };
        let number = field
            .iter()
            .try_fold(0, append)
            .filter(|_| !field.is_empty());
        number.ok_or_else(|| unexpected(what, field))
    }
}

#[cold]
fn unexpected(expected: &str, found: &[u8]) -> String {
    match found {
        [] => format!("expected {expected}, but the line ends"),
        _ => format!(
            "expected {expected}, found `{}`",
            found[..found.len().min(40)].escape_ascii()
        ),
    }
}

fn unescape(name: &[u8]) -> Cow<'_, [u8]> {
    if !name.contains(&b'\\') {
        return name.into();
    }
    let mut bytes = name.iter().copied();
    std::iter::from_fn(|| {
        bytes.next().and_then(|byte| {
            if byte == b'\\' {
                bytes.next()
            } else {
                Some(byte)
            }
        })
    })
    .collect()
}

/// A name as a record holds it; `None` if it has a line break, which the format cannot spell.
pub(crate) fn escape(name: &[u8]) -> Option<Vec<u8>> {
    let mut escaped = Vec::with_capacity(name.len());
    let mut start = 0;
    for at in memchr::memchr2_iter(b' ', b'\\', name) {
        escaped.extend_from_slice(&name[start..at]);
        escaped.push(b'\\');
        start = at;
    }
    escaped.extend_from_slice(&name[start..]);
    (!name.contains(&b'\n')).then_some(escaped)
}

/// An [escaped](escape) name and an offset from it, or `None` for unknown code.
pub(crate) type Location<'a> = Option<(&'a [u8], u64)>;

/// Appends one branch record.
pub(crate) fn write_record(out: &mut Vec<u8>, from: Location, to: Location, count: u64) {
    for location in [from, to] {
        let Some((name, offset)) = location else {
            out.extend_from_slice(b"0 [unknown] 0 ");
            continue;
        };
        out.extend_from_slice(b"1 ");
        out.extend_from_slice(name);
        out.push(b' ');
        write_number::<16>(out, offset);
        out.push(b' ');
    }
    out.extend_from_slice(b"0 ");
    write_number::<10>(out, count);
    out.push(b'\n');
}

/// `write!` would cost more than all the rest of a record.
fn write_number<const RADIX: u64>(out: &mut Vec<u8>, mut number: u64) {
    let start = out.len();
    while number > 0 || out.len() == start {
        out.push(b"0123456789abcdef"[(number % RADIX) as usize]);
        number /= RADIX;
    }
    out[start..].reverse();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        parse(text.as_bytes()).unwrap_err().to_string()
    }

    #[test]
    fn what_is_written_is_read_back() {
        let mut text = Vec::new();
        let name = escape(b"a b\\c/1").unwrap();
        write_record(&mut text, Some((&name, 0x1f)), Some((b"\xff", 0)), 7);
        write_record(&mut text, None, Some((&name, 0)), 2);
        let fdata = parse(&text).unwrap();
        assert_eq!(fdata.names, [&b"a b\\c/1"[..], b"\xff"]);
        assert_eq!(
            fdata.records,
            [
                Record {
                    from: Some((0, 0x1f)),
                    to: Some((1, 0)),
                    count: 7
                },
                Record {
                    from: None,
                    to: Some((0, 0)),
                    count: 2
                }
            ]
        );
    }

    #[test]
    fn blank_lines_line_endings_and_memory_records_lose_nothing() {
        let clean = parse(b"1 f 4 1 f 20 0 75\n1 f 4 1 f 6 0 25\n").unwrap();
        assert_eq!(
            parse(b"\r\n1 f 4 1 f 20 0 75 \r\n\r\n4 f 8 4 table 10 3\r\n1 f 4 1 f 6 0 25").unwrap(),
            clean
        );
    }

    #[test]
    fn mixed_line_ends_are_named_as_the_cause() {
        let message = error("1 f 4 1 f 6 0 25\n1 f 4 1 f 8 0 1\r1 f 8 1 f 9 0 1\r");
        assert!(
            message.starts_with("line 2: ") && message.contains("carriage return"),
            "{message}"
        );
    }

    #[test]
    fn headers_come_in_either_order() {
        let samples = parse(b"no_lbr cycles:u\nboltedcollection\n1 f 4 9\n").unwrap();
        assert_eq!(
            samples,
            parse(b"boltedcollection\nno_lbr cycles:u\n1 f 4 9\n").unwrap()
        );
        assert_eq!(
            samples.records,
            [Record {
                from: None,
                to: Some((0, 4)),
                count: 9
            }]
        );
    }

    #[test]
    fn a_malformed_line_is_named() {
        assert_eq!(
            error("\n1 f 4 1 f 6 0 25\n1 f zz 1 f 6 0 1"),
            "line 3: expected a hexadecimal offset, found `zz`"
        );
        assert_eq!(
            error("1 f 4 1 f 6 0"),
            "line 1: expected a count, but the line ends"
        );
        assert_eq!(
            error("1 f 4 1 f 6 0 -1"),
            "line 1: expected a count, found `-1`"
        );
        assert_eq!(
            error("1 f 4 1 f 6 0 1 1"),
            "line 1: expected the end of the line, found `1`"
        );
        assert_eq!(
            error("1 f\\"),
            "line 1: expected a hexadecimal offset, but the line ends"
        );
    }
}
