//! The types and variables of a whole program, read in parallel.

use std::ops::Range;

use gimli::constants as dw;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::declarations::{Declarations, Function, Object, Signature};
use super::entries::Die;
use super::files::DebugFiles;
use super::index::UnitIndex;
use super::records::{Member, RecordId, Records};
use super::spelling::Speller;
use super::types::{Measures, Types};
use super::units::{Unit, Units};
use crate::support::graph::order::flood;
use crate::support::sorted::{distinct, run_of, run_within};

pub(crate) struct DebugInfo<'a> {
    pub records: Records<'a>,
    /// In the order of their addresses.
    pub globals: Vec<(u64, Object)>,
    /// What is declared of the functions that other files define, by symbol.
    pub prototypes: FxHashMap<&'a [u8], Signature>,
    /// What kept parts of the DWARF from being read.
    pub gaps: Vec<String>,
    pub(super) types: Types<'a>,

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
        let index = |unit| UnitIndex::of(&units, unit);
        let indexes = each_unit.clone().map(index).collect();
        let types = Types::merge(units, indexes);
        let declare =
            |measures: &mut _, unit| Declarations::of(&types, measures, unit, &is_code, &is_import);
        let parts = each_unit.map_init(Measures::default, declare);
        let (records, parts): (_, Vec<_>) = rayon::join(|| types.records(), || parts.collect());
        let mut debug = Self {
            records,
            globals: Vec::new(),
            prototypes: FxHashMap::default(),
            gaps: gaps(files, &types),
            types,

            functions: Vec::new(),
        };
        for part in parts {
            debug.globals.extend(part.globals);
            debug.prototypes.extend(part.prototypes);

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
        run_within(&self.functions, |function| function.start, code)
    }

    /// The signatures of the functions at `address`: several, if the linker folded them.
    pub fn signatures_at(&self, address: u64) -> impl Iterator<Item = &Signature> {
        let found = run_of(&self.functions, |function| function.start, address).iter();
        found.map(|function| &function.signature)
    }

    /// The global that holds the byte at `address`, with its position.
    pub fn global_at(&self, address: u64) -> Option<(usize, u64, Object)> {
        let started = self.globals.partition_point(|it| it.0 <= address);
        let position = started.checked_sub(1)?;
        let (start, object) = self.globals[position];
        (address - start < object.size.into()).then_some((position, start, object))
    }

    /// Whether any unit declares a constructor or destructor for it; the implicit ones are declared
    /// only where they are used.
    pub fn has_constructor(&self, record: RecordId) -> bool {
        let types = &self.types;
        let stem = |name: &'a [u8]| name.split(|&byte| byte == b'<').next();
        types.definitions[record.0 as usize].iter().any(|&at| {
            let names = &types.indexes[at.unit as usize].names;
            let name = types.record_site(at).and_then(|site| site.name);
            let own = name.and_then(|name| stem(names[name as usize].text));
            let is_special = |method: &Die<'a>| {
                let name = types.units.string(at.unit, method.name);
                method.is_artificial
                    || name.is_some_and(|name| name.starts_with(b"~") || stem(name) == own)
            };
            let methods = types.units.children(at, &[dw::DW_TAG_subprogram]);
            methods.is_none_or(|methods| methods.iter().any(is_special))
        })
    }

    /// The source files that see the record's definition, as the compiler was given them.
    pub fn sources_of(&self, record: RecordId) -> Vec<Vec<u8>> {
        let (units, importers) = (&self.types.units.all, &self.types.importers);
        let mut sees = vec![false; units.len()];
        for at in &self.types.definitions[record.0 as usize] {
            flood(&mut sees, at.unit, |it| importers.of(it).iter().copied());
        }
        let is_user = |&unit: &u32| sees[unit as usize] && importers.of(unit).is_empty();
        let users = (0..units.len() as u32).filter(is_user);
        let mut users: Vec<_> = users.map(|unit| &units[unit as usize]).collect();
        // A type unit does not say who uses it.
        if users.iter().any(|unit| unit.name.is_none()) {
            users = units.iter().filter(|unit| unit.name.is_some()).collect();
        }
        let has_one_folder = users.iter().all(|unit| unit.comp_dir == users[0].comp_dir);
        let path = |unit: &Unit<'_>| match (unit.comp_dir, unit.name?.slice()) {
            (Some(folder), name) if !has_one_folder && !name.starts_with(b"/") => {
                Some([folder.slice(), name].join(&b'/'))
            }
            (_, name) => Some(name.to_vec()),
        };
        distinct(users.into_iter().filter_map(path))
    }

    /// The member's declaration without the closing `;` or `,`, if DWARF has all of it. Safe to print.
    pub fn declaration(&self, member: &Member<'_>) -> Option<String> {
        let mut speller = Speller::new(&self.types, &self.records);
        Some(speller.member(member)).filter(|_| speller.is_exact)
    }
}

fn gaps(files: &DebugFiles<'_>, types: &Types<'_>) -> Vec<String> {
    let walks = types.indexes.iter().filter_map(|index| index.error);
    let walks = walks.map(|error| error.to_string());
    let mut errors = types.units.errors.iter().cloned().chain(walks);
    let damaged = (errors.next())
        .map(|first| format!("{} damaged DWARF unit(s): {first}", 1 + errors.count()));
    let missing = match &files.missing[..] {
        [] => None,
        [only] => Some(only.clone()),
        [first, rest @ ..] => Some(format!("{first}, and {} more", rest.len())),
    };
    missing.into_iter().chain(damaged).collect()
}
