//! The text that `perf2bolt --pa` reads: branches, runs and samples between link-time addresses.

use super::fdata::Branch;
use super::text::{Event, Fields, GIVE_APART, SyntaxError, for_each_line, number, unexpected};

/// A taken branch, and the straight run of instructions that follows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Trace {
    pub branch: Branch,
    /// If false, only the run is known, and `branch` gives just its start and count.
    pub has_branch: bool,
    /// The last instruction of the run, if there is one.
    pub end: Option<u64>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Preaggregated {
    pub event: Option<Event>,
    pub traces: Vec<Trace>,
    /// Addresses, with their numbers of samples.
    pub samples: Vec<(Option<u64>, u64)>,
}

pub(crate) fn is_preaggregated(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [kind, b' ', ..] if b"TRSEBFfr".contains(kind))
}

pub(crate) fn parse(text: &[u8]) -> Result<Preaggregated, SyntaxError> {
    let mut parsed = Preaggregated::default();
    for_each_line(text, |mut fields| {
        match fields.word() {
            b"E" => return Event::declare(&mut parsed.event, fields.rest),
            b"S" => parsed
                .samples
                .push((address(&mut fields)?, fields.count()?)),
            &[kind @ (b'T' | b'R' | b'B' | b'F' | b'f' | b'r')] => {
                parsed.traces.push(trace(kind, &mut fields)?)
            }
            other => return Err(unexpected("one of T, R, B, F, f, r, S and E", other)),
        }
        if !parsed.samples.is_empty() && !parsed.traces.is_empty() {
            return Err(format!("samples and branches are mixed; {GIVE_APART}"));
        }
        fields.end()
    })?;
    Ok(parsed)
}

fn trace(kind: u8, fields: &mut Fields<'_>) -> Result<Trace, String> {
    let has_source = b"TRB".contains(&kind);
    let from = if has_source { address(fields)? } else { None };
    let to = address(fields)?;
    let end = if kind == b'B' { None } else { address(fields)? };
    let count = fields.count()?;
    let goes_on = kind == b'B' || has_source && !fields.rest.is_empty();
    let mispredictions = if goes_on { fields.count()? } else { 0 };
    Ok(Trace {
        branch: Branch {
            from,
            to,
            count,
            mispredictions: mispredictions.min(count),
        },
        // No `B` line goes with the return before an `r`.
        has_branch: !b"Ff".contains(&kind),
        end,
    })
}

/// `X:` marks another file. Any other prefix is a build id, which BOLT ignores too.
fn address(fields: &mut Fields<'_>) -> Result<Option<u64>, String> {
    let word = fields.word();
    if word == b"-1" || word.starts_with(b"X:") {
        return Ok(None);
    }
    let digits = word.rsplit(|&byte| byte == b':').next().unwrap_or(word);
    let address = number(digits, "a hexadecimal address", 16)?;
    Ok(Some(address).filter(|&address| address != 0 && address != u64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_line_gives_its_fields() {
        let text =
            b"E cycles\nT 10 20 30 5\nR X:0 20 -1 4 1\nB id:10 20 3 2\nF 20 30 2\nr 20 30 1\n";
        let fields = |it: &Trace| {
            let Branch {
                from,
                to,
                count,
                mispredictions,
            } = it.branch;
            (
                it.has_branch,
                [from, to, it.end].map(|at| at.unwrap_or(0)),
                count,
                mispredictions,
            )
        };
        assert_eq!(
            Vec::from_iter(parse(text).unwrap().traces.iter().map(fields)),
            [
                (true, [0x10, 0x20, 0x30], 5, 0),
                (true, [0, 0x20, 0], 4, 1),
                (true, [0x10, 0x20, 0], 3, 2),
                (false, [0, 0x20, 0x30], 2, 0),
                (true, [0, 0x20, 0x30], 1, 0),
            ]
        );
    }

    #[test]
    fn a_malformed_line_is_named() {
        let error = |text: &str| parse(text.as_bytes()).unwrap_err().to_string();
        assert_eq!(
            error("S 10 1\nS 1g 1"),
            "line 2: expected a hexadecimal address, found `1g`"
        );
        assert_eq!(
            error("B 10 20 3"),
            "line 1: expected a count, but the line ends"
        );
        assert!(error("S 10 1\nF 10 20 1").contains("mixed"));
    }
}
