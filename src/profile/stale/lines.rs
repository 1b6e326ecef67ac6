//! Source lines, which tell branches apart and survive a change of compiler or flags.

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::model::{Body, Function, FunctionIndex, Line};
use crate::binary::dwarf::{Reader, Sections};
use crate::binary::elf::Image;
use crate::support::ids::Id;
use crate::support::sorted::run_of;

/// A [`Line`] has the line's number in these low bits, and a hash of the file's name above them.
const NUMBER_BITS: u32 = 18;

/// The line from each address on, in their order; 0 for none.
#[derive(Default)]
pub struct LineTable(Vec<(u64, Line)>);

impl LineTable {
    /// The lines of the units that hold any of the sorted `addresses`. Lines are only a help, so
    /// what cannot be read is left out.
    pub fn read(image: &Image<'_>, addresses: &[u64]) -> Self {
        let Ok(sections) = Sections::of(image) else {
            return Self::default();
        };
        let dwarf = sections.dwarf();
        let code_start = image.span(|section| section.is_code()).start;
        let mut headers = dwarf.units();
        let headers: Vec<_> = std::iter::from_fn(|| headers.next().ok()?).collect();
        let rows = |header| unit_rows(&dwarf, header, addresses, code_start).unwrap_or_default();
        let mut sequences: Vec<_> = headers.into_par_iter().flat_map_iter(rows).collect();
        sequences.sort_by_key(|rows| rows[0].0);
        let mut all: Vec<(u64, Line)> = Vec::new();
        for rows in sequences {
            // The copies of a function that the linker merged each describe its code.
            if all.last().is_none_or(|last| last.0 <= rows[0].0) {
                all.extend(rows);
            }
        }
        Self(all)
    }

    /// The line that opens the function at `address`.
    pub fn opening(&self, address: u64) -> Line {
        let rows = run_of(&self.0, |row| row.0, address).iter();
        rows.map(|row| row.1)
            .find(|&line| line != 0)
            .unwrap_or_else(|| self.at(address))
    }

    #[inline]
    pub fn at(&self, address: u64) -> Line {
        let before = &self.0[..self.0.partition_point(|row| row.0 <= address)];
        before.last().map_or(0, |row| row.1)
    }
}

/// The rows of each sequence in a unit. None is empty.
fn unit_rows(
    dwarf: &gimli::Dwarf<Reader<'_>>,
    header: gimli::UnitHeader<Reader<'_>>,
    addresses: &[u64],
    code_start: u64,
) -> gimli::Result<Vec<Vec<(u64, Line)>>> {
    let mut unit = dwarf.unit(header)?;
    let (mut ranges, mut is_wanted) = (dwarf.unit_ranges(&unit)?, false);
    while !is_wanted && let Some(range) = ranges.next()? {
        let next = addresses.get(addresses.partition_point(|&it| it < range.begin));
        is_wanted = range.begin >= code_start && next.is_some_and(|&it| it < range.end);
    }
    let Some(program) = unit.line_program.take().filter(|_| is_wanted) else {
        return Ok(Vec::new());
    };
    // Folders differ from build to build.
    let file_hash = |index| {
        let path = dwarf
            .attr_string(&unit, program.header().file(index)?.path_name())
            .ok()?;
        Some(xxh3_64(path.slice().rsplit(|&byte| byte == b'/').next()?) as Line)
    };
    let files: Vec<_> = (0..=program.header().file_names().len() as u64)
        .map(file_hash)
        .collect();
    let (mut sequences, mut rows) = (Vec::new(), Vec::<(u64, Line)>::new());
    let mut machine = program.rows();
    while let Some((_, row)) = machine.next_row()? {
        let file = files.get(row.file_index() as usize).copied().flatten();
        let line = file.zip(row.line()).filter(|_| !row.end_sequence());
        let line = line.map_or(0, |(file, line)| {
            file << NUMBER_BITS | line.get() as Line & ((1 << NUMBER_BITS) - 1)
        });
        // Of the rows for one address the last counts, but a function's first says where it opens.
        let is_start = |address| addresses.binary_search(&address).is_ok();
        rows.pop_if(|last| last.0 == row.address() && !is_start(last.0));
        if rows.last().is_none_or(|last| last.1 != line) {
            rows.push((row.address(), line));
        }
        if row.end_sequence() {
            // A linker leaves the lines of discarded code at address zero.
            sequences
                .extend(Some(std::mem::take(&mut rows)).filter(|rows| rows[0].0 >= code_start));
        }
    }
    Ok(sequences)
}

/// Where the old build's lines are in the new one's sources.
///
/// Edits move lines, so each is taken to have moved as far as the start of the nearest function
/// above it in its file did.
pub struct LineMap(Vec<(Line, Line)>);

impl LineMap {
    pub fn new<'a>(
        old: &[Function],
        successor: impl Fn(FunctionIndex) -> Option<&'a Body>,
    ) -> Self {
        let anchor = |(index, function): (FunctionIndex, &Function)| {
            let from = function.body.as_ref()?.first_line;
            let to = successor(Some(index).filter(|_| from != 0)?)?.first_line;
            (from >> NUMBER_BITS == to >> NUMBER_BITS).then_some((from, to))
        };
        let mut anchors: Vec<_> = FunctionIndex::zip(old).filter_map(anchor).collect();
        anchors.sort_unstable();
        anchors.dedup_by_key(|anchor| anchor.0);
        // Compilers disagree on a function's first line, so a move counts only if a neighbour made it too.
        let agree = |a: (Line, Line), b: (Line, Line)| {
            a.0 >> NUMBER_BITS == b.0 >> NUMBER_BITS
                && a.1.wrapping_sub(a.0) == b.1.wrapping_sub(b.0)
        };
        let runs = anchors.chunk_by(|&a, &b| agree(a, b));
        let is_believed = |run: &&[(Line, Line)]| run.len() > 1 || run[0].0 == run[0].1;
        Self(runs.filter(is_believed).map(|run| run[0]).collect())
    }

    #[inline]
    pub fn moved(&self, line: Line) -> Line {
        match self.0[..self.0.partition_point(|anchor| anchor.0 <= line)].last() {
            Some(&(from, to)) if from >> NUMBER_BITS == line >> NUMBER_BITS => {
                to.wrapping_add(line - from)
            }
            _ => line,
        }
    }
}
