//! The unwind rows of one file, read an entry at a time as a walk meets them.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::binary::unwind::{Fde, UnwindRule};
use crate::verify::files::File;

/// What the unwinder finds for an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Found {
    Nothing,
    /// By its position in `Rows::rows`.
    Row(usize),
    /// An entry whose instructions cannot be followed.
    Unreadable(u64),
}

pub(super) struct Row<'a> {
    pub code: Range<u64>,
    pub cfa: UnwindRule<'a>,
    registers: Range<usize>,
    pub arguments_size: u64,
    traits: Traits,
}

/// What must agree of two rows.
#[derive(PartialEq)]
pub(super) struct Rules<'r, 'a> {
    pub cfa: UnwindRule<'a>,
    pub registers: &'r [(u16, UnwindRule<'a>)],
    pub traits: Traits,
}

/// What a CIE says of all its rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Traits {
    return_address: u16,
    /// Whether it has each of `LETTERS`.
    letters: [bool; 3],
    signs_with_pc: bool,
}

/// A signal frame, the B key for return addresses, and a tagged stack.
const LETTERS: [u8; 3] = *b"SBG";

/// The rows of the entries that one side of a walk has met.
#[derive(Default)]
pub(super) struct Rows<'a> {
    pub rows: Vec<Row<'a>>,
    registers: Vec<(u16, UnwindRule<'a>)>,
    /// By the start of the entry: its part of `rows`, or `None` if it is unreadable.
    pub entries: FxHashMap<u64, Option<Range<usize>>>,
    /// The entry and the row that were found last.
    pub last_entry: Range<usize>,
    last: (Range<u64>, usize),
}

impl<'a> Rows<'a> {
    pub fn clear(&mut self) {
        self.rows.clear();
        self.registers.clear();
        self.entries.clear();
        (self.last_entry, self.last) = Default::default();
    }

    #[inline]
    pub fn at(&mut self, file: &File<'a>, address: u64) -> Found {
        match self.last.0.contains(&address) {
            true => Found::Row(self.last.1),
            false => self.search(file, address),
        }
    }

    pub fn search(&mut self, file: &File<'a>, address: u64) -> Found {
        let rows = &self.rows[self.last_entry.clone()];
        let covers = |(first, last): (&Row<'_>, &Row<'_>)| {
            (first.code.start..last.code.end).contains(&address)
        };
        if !rows.first().zip(rows.last()).is_some_and(covers) {
            let Some(fde) = file.fde_at(address) else {
                return Found::Nothing;
            };
            match self.read(file, &fde) {
                Some(rows) => self.last_entry = rows,
                None => return Found::Unreadable(fde.address),
            }
        }
        let rows = &self.rows[self.last_entry.clone()];
        let position = rows.partition_point(|row| row.code.end <= address);
        let Some(row) = rows.get(position) else {
            return Found::Nothing;
        };
        self.last = (row.code.clone(), self.last_entry.start + position);
        Found::Row(self.last.1)
    }

    fn read(&mut self, file: &File<'a>, fde: &Fde) -> Option<Range<usize>> {
        if let Some(known) = self.entries.get(&fde.address) {
            return known.clone();
        }
        // An entry that starts inside this one takes over from there.
        let table = &file.search_table;
        let next = table.get(table.partition_point(|entry| entry.0 <= fde.address));
        let limit = next.map_or(u64::MAX, |entry| entry.0);
        let first = self.rows.len();
        let is_read = file.unwind.describe(fde).is_some_and(|entry| {
            let traits = Traits {
                return_address: entry.return_address,
                letters: LETTERS.map(|letter| entry.augmentation.contains(&letter)),
                signs_with_pc: entry.signs_with_pc,
            };
            let visited = file.unwind.visit_rows(fde, |row| {
                let start = self.registers.len();
                // Having no rule, a register keeps its value too.
                let changes = |&&(register, rule): &&(u16, UnwindRule<'_>)| {
                    rule != UnwindRule::SameValue && rule != UnwindRule::Register(register, 0)
                };
                self.registers.extend(row.registers.iter().filter(changes));
                self.rows.push(Row {
                    code: row.code.start.min(limit)..row.code.end.min(limit),
                    cfa: row.cfa,
                    registers: start..self.registers.len(),
                    arguments_size: row.arguments_size,
                    traits,
                });
            });
            visited.is_ok()
        });
        let rows = is_read.then_some(first..self.rows.len());
        self.entries.insert(fde.address, rows.clone());
        rows
    }

    pub fn rules(&self, row: usize) -> Rules<'_, 'a> {
        let row = &self.rows[row];
        Rules {
            cfa: row.cfa,
            registers: &self.registers[row.registers.clone()],
            traits: row.traits,
        }
    }

    pub fn describe(&self, found: Found) -> String {
        let row = match found {
            Found::Nothing => return "no unwind entry".to_owned(),
            Found::Unreadable(_) => return "an unwind entry that cannot be followed".to_owned(),
            Found::Row(row) => row,
        };
        let rule = |rule| match rule {
            UnwindRule::Register(register, offset) => format!("r{register}{offset:+}"),
            UnwindRule::AtOffset(offset) => format!("[cfa{offset:+}]"),
            UnwindRule::IsOffset(offset) => format!("cfa{offset:+}"),
            other => format!("{other:x?}").to_lowercase(),
        };
        let rules @ Rules { traits, .. } = self.rules(row);
        let mut parts = vec![format!("cfa={}", rule(rules.cfa))];
        let saved = |&(register, it)| format!("r{register}={}", rule(it));
        parts.extend(rules.registers.iter().map(saved));
        parts.push(format!("return=r{}", traits.return_address));
        let letters = LETTERS.iter().zip(traits.letters).filter(|it| it.1);
        parts.extend(letters.map(|(&letter, _)| format!("augmentation={}", char::from(letter))));
        parts.extend(traits.signs_with_pc.then(|| "signed-with-pc".to_owned()));
        parts.join(" ")
    }
}
