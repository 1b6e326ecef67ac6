//! The types and variables of a whole program, read in parallel.

use std::collections::BTreeSet;
use std::ops::Range;

use gimli::constants as dw;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::declarations::{Declarations, Function, Object, Signature};
use super::files::DebugFiles;
use super::index::UnitIndex;
use super::records::{Member, RecordId, Records};
use super::spelling::Speller;
use super::types::Types;
use super::units::{DieRef, Unit, Units};
use crate::support::graph::order::flood;

pub(crate) struct DebugInfo<'a> {
    pub records: Records<'a>,
    /// In the order of their addresses.
    pub globals: Vec<(u64, Object)>,
    /// What is declared of the functions that other files define, by symbol.
    pub prototypes: FxHashMap<&'a [u8], Signature>,
    /// What kept parts of the DWARF from being read.
    pub gaps: Vec<String>,
    pub(super) types: Types<'a>,
    /// For each variable of each unit's index.
    pub(super) objects: Vec<Vec<Object>>,
    /// In the order of their addresses.
    functions: Vec<Function>,
}

impl<'a> DebugInfo<'a> {
    /// A damaged unit costs that unit. Prototypes are kept for the symbols that `is_import` accepts.
    pub fn read(
        files: &'a DebugFiles<'_>,
        is_code: impl Fn(u64) -> bool + Sync,
        is_import: impl Fn(&[u8]) -> bool + Sync,
    ) -> Self {
        let units = Units::read(files);
        let each_unit = (0..units.all.len() as u32).into_par_iter();
        let indexes = each_unit
            .clone()
            .map(|unit| UnitIndex::of(&units, unit))
            .collect();
        let types = Types::merge(units, indexes);
        let declare = |unit| Declarations::of(&types, unit, &is_code, &is_import);
        let (records, parts): (_, Vec<_>) =
            rayon::join(|| types.records(), || each_unit.map(declare).collect());
        let mut debug = Self {
            records,
            globals: Vec::new(),
            prototypes: FxHashMap::default(),
            gaps: gaps(files, &types),
            types,
            objects: Vec::new(),
            functions: Vec::new(),
        };
        for part in parts {
            debug.globals.extend(part.globals);
            debug.prototypes.extend(part.prototypes);
            debug.objects.push(part.objects);
            debug.functions.extend(part.functions);
        }
        debug.functions.par_sort_by_key(|function| function.start);
        debug.globals.sort_by_key(|&(address, _)| address);
        debug
    }

    pub fn is_empty(&self) -> bool {
        self.types.units.all.is_empty() && self.gaps.is_empty()
    }

    /// The pieces of functions that start in `code`.
    pub(super) fn functions_in(&self, code: &Range<u64>) -> &[Function] {
        let first = self
            .functions
            .partition_point(|function| function.start < code.start);
        let rest = &self.functions[first..];
        &rest[..rest
            .iter()
            .take_while(|function| function.start < code.end)
            .count()]
    }

    /// The signatures of the functions at `address`: several, if the linker folded them.
    pub fn signatures_at(&self, address: u64) -> impl Iterator<Item = &Signature> {
        let found = self.functions_in(&(address..address.saturating_add(1)));
        found.iter().map(|function| &function.signature)
    }

    /// The global that holds the byte at `address`, with its position.
    pub fn global_at(&self, address: u64) -> Option<(usize, u64, Object)> {
        let position = self
            .globals
            .partition_point(|global| global.0 <= address)
            .checked_sub(1)?;
        let (start, object) = self.globals[position];
        (address - start < object.size.into()).then_some((position, start, object))
    }

    /// Whether any unit declares a constructor or destructor for it; the implicit ones are declared
    /// only where they are used.
    pub fn has_constructor(&self, record: RecordId) -> bool {
        let Types {
            units,
            indexes,
            definitions,
            ..
        } = &self.types;
        let stem = |name: &'a [u8]| name.split(|&byte| byte == b'<').next();
        definitions[record.0 as usize].iter().any(|&(unit, site)| {
            let index = &indexes[unit as usize];
            let site = &index.records[site as usize];
            let own = site
                .name
                .and_then(|name| stem(index.names[name as usize].text));
            let at = DieRef {
                unit,
                offset: site.offset,
            };
            let methods = units.children(at, |tag| tag == dw::DW_TAG_subprogram);
            methods.is_none_or(|methods| {
                methods.iter().any(|(_, method)| {
                    let name = units.string(unit, method.name);
                    method.is_artificial
                        || name.is_some_and(|name| name.starts_with(b"~") || stem(name) == own)
                })
            })
        })
    }

    /// The source files that see the record's definition, as the compiler was given them.
    pub fn sources_of(&self, record: RecordId) -> Vec<Vec<u8>> {
        let Types {
            units,
            importers,
            definitions,
            ..
        } = &self.types;
        let mut sees = vec![false; units.all.len()];
        for &(unit, _) in &definitions[record.0 as usize] {
            flood(&mut sees, unit, |unit| importers.of(unit).iter().copied());
        }
        let roots = (0..)
            .zip(&units.all)
            .filter(|&(unit, _)| sees[unit as usize] && importers.of(unit).is_empty());
        let mut users: Vec<_> = roots.map(|(_, unit)| unit).collect();
        // A type unit does not say who uses it.
        if users.iter().any(|unit| unit.name.is_none()) {
            users = units
                .all
                .iter()
                .filter(|unit| unit.name.is_some())
                .collect();
        }
        let has_one_folder = users.iter().all(|unit| unit.comp_dir == users[0].comp_dir);
        let path = |unit: &Unit<'_>| {
            let name = unit.name?.slice();
            Some(
                match unit
                    .comp_dir
                    .filter(|_| !has_one_folder && !name.starts_with(b"/"))
                {
                    Some(folder) => [folder.slice(), name].join(&b'/'),
                    None => name.to_vec(),
                },
            )
        };
        let paths: BTreeSet<_> = users.iter().filter_map(|unit| path(unit)).collect();
        paths.into_iter().collect()
    }

    /// The member's declaration without the closing `;` or `,`, if DWARF has all of it. Safe to print.
    pub fn declaration(&self, member: &Member<'_>) -> Option<String> {
        let mut speller = Speller::new(&self.types, &self.records);
        Some(speller.member(member)).filter(|_| speller.is_exact)
    }
}

fn gaps(files: &DebugFiles<'_>, types: &Types<'_>) -> Vec<String> {
    let walks = types
        .indexes
        .iter()
        .filter_map(|index| Some(index.error?.to_string()));
    let mut errors = types.units.errors.iter().cloned().chain(walks);
    let damaged = (errors.next())
        .map(|first| format!("{} damaged DWARF unit(s): {first}", 1 + errors.count()));
    let missing = files
        .missing
        .split_first()
        .map(|(first, rest)| match rest.len() {
            0 => first.clone(),
            more => format!("{first}, and {more} more"),
        });
    missing.into_iter().chain(damaged).collect()
}
