//! BOLT's `fdata` text format: branch records, or samples under a `no_lbr` header.

use std::borrow::Cow;
use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::names::BoltNames;
use super::text::{Event, Fields, GIVE_APART, SyntaxError, for_each_line, unexpected};
use crate::analysis::context::BinaryContext;

/// Few branch records are shorter than this.
const SHORT_RECORD: usize = 40;
/// Room for this many bytes a record costs nothing until it is used, and saves copying the text.
const LONG_RECORD: usize = 160;

/// How often control went from one place to another. `None` is unknown code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Branch<Place = u64> {
    pub from: Option<Place>,
    pub to: Option<Place>,
    pub count: u64,
    pub mispredictions: u64,
}

/// A position in [`Fdata::names`], and an offset from that function's start.
pub(crate) type NamedPlace = (u32, u64);

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Fdata<'a> {
    /// Given if the records are samples, which have no source.
    pub event: Option<Event>,
    /// Taken from BOLT's output, so a source may be a block's start rather than its branch.
    pub bolted: bool,
    pub names: Vec<Cow<'a, [u8]>>,
    pub records: Vec<Branch<NamedPlace>>,
}

pub(crate) fn parse(text: &[u8]) -> Result<Fdata<'_>, SyntaxError> {
    let mut parser = Parser::default();
    parser.fdata.records.reserve(text.len() / SHORT_RECORD);
    for_each_line(text, |fields| parser.line(fields))?;
    Ok(parser.fdata)
}

#[derive(Default)]
struct Parser<'a> {
    fdata: Fdata<'a>,
    numbers: FxHashMap<&'a [u8], u32>,
    /// Most names repeat the one before, which saves scanning and hashing them.
    last_name: (&'a [u8], u32),
}

impl<'a> Parser<'a> {
    fn line(&mut self, mut fields: Fields<'a>) -> Result<(), String> {
        let has_branches = self.fdata.event.is_none();
        if fields.rest == b"boltedcollection" {
            self.fdata.bolted = true;
            return Ok(());
        } else if let Some(events) = fields.rest.strip_prefix(b"no_lbr") {
            if has_branches && !self.fdata.records.is_empty() {
                return Err(format!(
                    "a `no_lbr` header follows branch records; {GIVE_APART}"
                ));
            }
            return Event::declare(&mut self.fdata.event, events);
        }
        let is_memory = matches!(fields.rest[0], b'3'..=b'5');
        let first = self.place(&mut fields)?;
        let (from, to) = if is_memory || has_branches {
            (first, self.place(&mut fields)?)
        } else {
            (None, first)
        };
        let mispredictions = if has_branches && !is_memory {
            fields.number("a count of mispredictions", 10)?
        } else {
            0
        };
        let count = fields.count()?;
        if !has_branches && count <= 2 && fields.rest.contains(&b' ') {
            return Err(format!("a branch record follows samples; {GIVE_APART}"));
        }
        fields.end()?;
        if !is_memory && count > 0 {
            self.fdata.records.push(Branch {
                from,
                to,
                count,
                mispredictions: mispredictions.min(count),
            });
        }
        Ok(())
    }

    fn place(&mut self, fields: &mut Fields<'a>) -> Result<Option<NamedPlace>, String> {
        let name = match fields.word() {
            b"1" | b"2" => Some(self.symbol(fields)),
            b"0" | b"3" | b"4" | b"5" => {
                name(fields);
                None
            }
            other => return Err(unexpected("a location kind from 0 to 5", other)),
        };
        let offset = fields.number("a hexadecimal offset", 16)?;
        Ok(name.map(|name| (name, offset)))
    }

    /// The number of the name that comes next.
    fn symbol(&mut self, fields: &mut Fields<'a>) -> u32 {
        let (last, number) = self.last_name;
        if !last.is_empty()
            && fields.rest.get(last.len()) == Some(&b' ')
            && fields.rest.starts_with(last)
        {
            fields.take(last.len());
            return number;
        }
        let (name, names) = (name(fields), &mut self.fdata.names);
        let number = *self.numbers.entry(name).or_insert_with(|| {
            names.push(unescape(name));
            names.len() as u32 - 1
        });
        self.last_name = (name, number);
        number
    }
}

fn name<'a>(fields: &mut Fields<'a>) -> &'a [u8] {
    let (rest, mut end) = (fields.rest, 0);
    while let Some(found) = (rest.get(end..)).and_then(|rest| memchr::memchr2(b' ', b'\\', rest)) {
        if rest[end + found] == b' ' {
            return fields.take(end + found);
        }
        end += found + 2;
    }
    fields.take(rest.len())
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
fn escape(name: &[u8]) -> Option<Vec<u8>> {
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

/// The text of branch records between addresses of `context`'s binary, in the order given.
pub(crate) fn write(context: &BinaryContext<'_>, records: &[Branch]) -> Vec<u8> {
    let names = BoltNames::new(context);
    let spelt = vec![OnceCell::new(); context.functions().len()];
    let place = |address: u64| {
        let function = context.function_containing(address)?;
        let name = spelt[function.id().index()].get_or_init(|| escape(&names.name(function.id())));
        Some((name.as_deref()?, address - function.address()))
    };
    let mut text = Vec::with_capacity(records.len() * LONG_RECORD);
    for record in records {
        let (from, to) = (record.from.and_then(place), record.to.and_then(place));
        if from.or(to).is_some() {
            let Branch {
                count,
                mispredictions,
                ..
            } = *record;
            write_record(
                &mut text,
                Branch {
                    from,
                    to,
                    count,
                    mispredictions,
                },
            );
        }
    }
    text
}

/// The places are [escaped](escape) names, with offsets.
fn write_record(out: &mut Vec<u8>, record: Branch<(&[u8], u64)>) {
    for location in [record.from, record.to] {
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
    let count = record.count.min(i64::MAX as u64);
    write_number::<10>(out, record.mispredictions.min(count));
    out.push(b' ');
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

    fn branch<Place>(from: Option<Place>, to: Option<Place>, count: u64) -> Branch<Place> {
        Branch {
            from,
            to,
            count,
            mispredictions: 1,
        }
    }

    fn error(text: &str) -> String {
        parse(text.as_bytes()).unwrap_err().to_string()
    }

    #[test]
    fn what_is_written_is_read_back() {
        let mut text = Vec::new();
        let name = escape(b"a b\\c/1").unwrap();
        write_record(
            &mut text,
            branch(Some((&name, 0x1f)), Some((b"\xff", 0)), 7),
        );
        write_record(&mut text, branch(None, Some((&name, 0)), 2));
        let fdata = parse(&text).unwrap();
        assert_eq!(fdata.names, [&b"a b\\c/1"[..], b"\xff"]);
        assert_eq!(
            fdata.records,
            [
                branch(Some((0, 0x1f)), Some((1, 0)), 7),
                branch(None, Some((0, 0)), 2)
            ]
        );
    }

    #[test]
    fn joined_profiles_of_different_kinds_are_refused() {
        let (branches, cycles) = ("1 f 4 1 f 6 0 25\n", "no_lbr cycles:u\n1 f 4 9\n");
        for (first, second, line) in [
            (branches, cycles, 2),
            (cycles, branches, 3),
            (cycles, "no_lbr branches:u\n1 f 4 9\n", 3),
        ] {
            let message = error(&[first, second].concat());
            assert!(
                message.starts_with(&format!("line {line}: ")) && message.contains("joined"),
                "{message}"
            );
        }
        assert_eq!(parse(cycles.repeat(2).as_bytes()).unwrap().records.len(), 2);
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
            [Branch {
                mispredictions: 0,
                ..branch(None, Some((0, 4)), 9)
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
