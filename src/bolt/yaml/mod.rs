//! BOLT's YAML profile, as `llvm-bolt -w` and `perf2bolt --profile-format=yaml` write it.

mod syntax;

use std::borrow::Cow;

use smallvec::SmallVec;

use super::text::{GIVE_APART, SyntaxError};
use syntax::{Parsed, Parser};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Document<'a> {
    pub is_sampled: bool,
    pub events: Cow<'a, [u8]>,
    /// Whether blocks are numbered by address, rather than depth first.
    pub is_in_address_order: bool,
    pub functions: Vec<Function<'a>>,
    has_version: bool,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Function<'a> {
    pub name: Cow<'a, [u8]>,
    pub id: u32,
    pub count: u64,
    /// In the order of their numbers.
    pub blocks: Vec<Block>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Block {
    pub id: u32,
    pub instructions: u32,
    /// The low 16 bits of its offset.
    pub offset: u16,
    pub count: u64,
    pub samples: u64,
    pub calls: Vec<Target>,
    pub successors: SmallVec<[Target; 2]>,
}

/// A callee or a successor.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Target {
    /// The number of the function or block.
    pub id: u32,
    /// Of a call, from the start of its block.
    pub offset: u32,
    /// Which of the callee's entries; 0 is its start.
    pub entry: u32,
    pub count: u64,
    pub mispredictions: u64,
}

pub(crate) fn is_yaml(text: &[u8]) -> bool {
    let starts = [&b"---"[..], b"#", b"header:", b"functions:"];
    let text = text.trim_ascii_start();
    starts.iter().any(|start| text.starts_with(start))
}

pub(crate) fn parse(text: &[u8]) -> Result<Document<'_>, SyntaxError> {
    let mut parser = Parser::new(text);
    let has_start = parser.take_marker(b"---");
    let mut document = Document::default();
    let read = document.read(&mut parser);
    // BOLT ends each file with a marker, so what stands before a missing one is no whole profile.
    let must_end = has_start && document.has_version;
    let has_end = || super::text::lines(text).any(|(_, line)| line == b"...");
    let is_cut = must_end && !parser.take_marker(b"...") && !has_end();
    let cause = match read {
        Ok(()) | Err(_) if is_cut => "the file is cut short: its last line is not `...`".into(),
        Err(cause) => cause,
        Ok(()) => {
            parser.take_marker(b"...");
            if parser.is_at_end() {
                return Ok(document);
            }
            format!("more follows the end of the profile; {GIVE_APART}")
        }
    };
    Err(parser.error(cause))
}

/// Reads a mapping whose `required` keys must all be there.
fn record<'a, const N: usize>(
    parser: &mut Parser<'a>,
    required: [&str; N],
    mut value: impl FnMut(&mut Parser<'a>, &[u8]) -> Parsed,
) -> Parsed {
    let mut is_seen = [false; N];
    parser.mapping(|parser, key| {
        for (name, is_seen) in required.iter().zip(&mut is_seen) {
            *is_seen |= key == name.as_bytes();
        }
        value(parser, key)
    })?;
    match is_seen.iter().position(|is_seen| !is_seen) {
        Some(missing) => Err(format!("the key `{}` is missing", required[missing])),
        None => Ok(()),
    }
}

impl<'a> Document<'a> {
    fn read(&mut self, parser: &mut Parser<'a>) -> Parsed {
        record(parser, ["header", "functions"], |parser, key| match key {
            b"header" => self.read_header(parser),
            b"functions" => {
                parser.sequence(|parser| function(parser).map(|it| self.functions.push(it)))
            }
            _ => parser.skip(),
        })
    }

    fn read_header(&mut self, parser: &mut Parser<'a>) -> Parsed {
        record(parser, ["profile-flags"], |parser, key| {
            self.has_version |= key == b"profile-version";
            match key {
                b"profile-flags" => parser.sequence(|parser| {
                    self.is_sampled |= *parser.string()? == *b"sample";
                    Ok(())
                })?,
                b"profile-events" => self.events = parser.string()?,
                b"dfs-order" => self.is_in_address_order = *parser.string()? == *b"false",
                _ => parser.skip()?,
            }
            Ok(())
        })
    }
}

fn function<'a>(parser: &mut Parser<'a>) -> Parsed<Function<'a>> {
    let mut function = Function::default();
    record(parser, ["name", "fid", "exec"], |parser, key| {
        match key {
            b"name" => function.name = parser.string()?,
            b"fid" => function.id = parser.number()?,
            b"exec" => function.count = parser.number()?,
            b"blocks" => {
                parser.sequence(|parser| block(parser).map(|it| function.blocks.push(it)))?
            }
            _ => parser.skip()?,
        }
        Ok(())
    })?;
    function.blocks.sort_by_key(|block| block.id);
    Ok(function)
}

fn block(parser: &mut Parser<'_>) -> Parsed<Block> {
    let mut block = Block::default();
    record(parser, ["bid", "hash"], |parser, key| {
        match key {
            b"bid" => block.id = parser.number()?,
            b"insns" => block.instructions = parser.number()?,
            b"hash" => block.offset = parser.number::<u64>()? as u16,
            b"exec" => block.count = parser.number()?,
            b"events" => block.samples = parser.number()?,
            b"calls" => parser.sequence(|parser| {
                target(parser, ["off", "fid", "cnt"]).map(|it| block.calls.push(it))
            })?,
            b"succ" => parser.sequence(|parser| {
                target(parser, ["bid", "cnt"]).map(|it| block.successors.push(it))
            })?,
            _ => parser.skip()?,
        }
        Ok(())
    })?;
    Ok(block)
}

fn target<const N: usize>(parser: &mut Parser<'_>, required: [&str; N]) -> Parsed<Target> {
    let mut target = Target::default();
    record(parser, required, |parser, key| {
        match key {
            b"bid" | b"fid" => target.id = parser.number()?,
            b"off" => target.offset = parser.number()?,
            b"disc" => target.entry = parser.number()?,
            b"cnt" => target.count = parser.number()?,
            b"mis" => target.mispredictions = parser.number()?,
            _ => parser.skip()?,
        }
        Ok(())
    })?;
    Ok(target)
}

#[cfg(test)]
mod tests {
    use super::*;

    const AS_BOLT_WRITES: &str = "---
header:
  profile-version: 1
  binary-name:     'it''s # a, b'
  profile-flags:   [ lbr ]
functions:
  - name:            \"f\\x41\\\"/1(*2)\"
    fid:             2
    exec:            7
    blocks:
      - bid:             0
        hash:            0xF1110004
        calls:           [ { off: 0x12, fid: 80, disc: 1, cnt: 10 } ]
        succ:            [ { bid: 2, cnt: 1, mis: 1 },
                           { bid: 1, cnt: 0 } ]
        probes:          [ { blk: [ 1, 2 ] } ]
pseudo_probe_desc:
  gs:              [ 0x1 ]
...
";

    #[test]
    fn other_styles_of_yaml_give_the_same_document() {
        let rewritten = "# by another tool
functions:
- blocks:
  - bid: 0
    calls:
    - {cnt: 10, disc: 1, fid: 80, off: 18}
    empty:
    hash: 4  # the offset
    probes:
    - blk:
      - 1
    succ:
    - bid: 2
      cnt: 1
      mis: 1
    -
      bid: 1
      cnt: 0
  exec: 7
  fid: 2
  name: fA\"/1(*2)
header:
  profile-flags:
  - lbr
  profile-version: 1";
        let document = parse(AS_BOLT_WRITES.as_bytes()).unwrap();
        let block = &document.functions[0].blocks[0];
        assert_eq!(
            (block.offset, block.calls[0].entry, block.successors.len()),
            (4, 1, 2)
        );
        assert_eq!(parse(rewritten.as_bytes()).unwrap(), document);
    }

    #[test]
    fn a_file_that_is_cut_anywhere_is_refused() {
        let header = AS_BOLT_WRITES.find("binary-name").unwrap();
        for length in 0..AS_BOLT_WRITES.len() - 1 {
            let error = parse(&AS_BOLT_WRITES.as_bytes()[..length]).unwrap_err();
            assert!(
                length < header || error.cause.contains("cut short"),
                "{length}: {error}"
            );
        }
    }

    #[test]
    fn faults_are_named_with_their_line() {
        let error = |text: &str| parse(text.as_bytes()).unwrap_err().to_string();
        let changed = |from, to| error(&AS_BOLT_WRITES.replace(from, to));
        assert_eq!(
            changed("cnt: 0", "cnt: none"),
            "line 15: expected a number, found `none`"
        );
        assert_eq!(
            changed(", cnt: 10", ""),
            "line 13: the key `cnt` is missing"
        );
        assert!(changed("    exec", "     exec").starts_with("line 9: expected a key in line"));
        assert!(changed("[ 0x1 ]", &"[".repeat(99)).contains("too deep"));
        assert!(error(&AS_BOLT_WRITES.repeat(2)).contains("joined"));
    }
}
