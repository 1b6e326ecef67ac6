//! The types and variables of a whole program, read in parallel.

use std::collections::BTreeSet;
use std::ops::Range;

use rayon::prelude::*;

use super::Sections;
use super::declarations::{Declarations, Function, Object, Returned};
use super::index::UnitIndex;
use super::records::{Member, RecordId, Records};
use super::spelling::Speller;
use super::types::{MAX_CHAIN, Types};
use super::units::{DieRef, Unit, Units};

pub(crate) struct DebugInfo<'a> {
    pub records: Records<'a>,
    pub globals: Vec<(u64, Object)>,
    pub(super) types: Types<'a>,
    /// For each variable of each unit's index.
    pub(super) objects: Vec<Vec<Object>>,
    /// In the order of their addresses.
    functions: Vec<Function>,
}

impl<'a> DebugInfo<'a> {
    /// A damaged unit costs that unit.
    pub fn read(sections: &'a Sections<'_>, is_code: impl Fn(u64) -> bool + Sync) -> Self {
        let units = Units::read(sections.dwarf());
        let each_unit = (0..units.all.len() as u32).into_par_iter();
        let indexes = each_unit
            .clone()
            .map(|unit| UnitIndex::of(&units, unit))
            .collect();
        let types = Types::merge(units, indexes);
        let declare = |unit| Declarations::of(&types, unit, &is_code);
        let (records, parts): (_, Vec<_>) =
            rayon::join(|| types.records(), || each_unit.map(declare).collect());
        let mut functions: Vec<_> = parts
            .iter()
            .flat_map(|part| &part.functions)
            .copied()
            .collect();
        functions.par_sort_by_key(|function| function.start);
        Self {
            records,
            globals: parts
                .iter()
                .flat_map(|part| &part.globals)
                .copied()
                .collect(),
            types,
            objects: parts.into_iter().map(|part| part.objects).collect(),
            functions,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.types.units.all.is_empty()
    }

    /// What kept parts of the DWARF from being read.
    pub fn gaps(&self) -> Vec<String> {
        let units = &self.types.units;
        let walks = self
            .types
            .indexes
            .iter()
            .filter_map(|index| index.error.as_ref());
        let mut errors = units.errors.iter().chain(walks);
        let damaged = errors
            .next()
            .map(|first| format!("{} damaged DWARF unit(s): {first}", 1 + errors.count()));
        let is_split = units.all.iter().any(|unit| unit.dwo_id.is_some());
        let split = is_split
            .then(|| "split DWARF (.dwo) is not read; build without -gsplit-dwarf".to_owned());
        damaged.into_iter().chain(split).collect()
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

    /// `Some` if a function at `address` is described. Of several that were folded, the widest counts.
    pub fn result_of(&self, address: u64) -> Option<Returned> {
        let found = self.functions_in(&(address..address.saturating_add(1)));
        found
            .iter()
            .map(|function| function.result)
            .max_by_key(|result| result.words)
    }

    /// The source files that see the record's definition, as the compiler was given them.
    pub fn sources_of(&self, record: RecordId) -> Vec<Vec<u8>> {
        let units = &self.types.units;
        let definitions = &self.types.definitions[record.0 as usize];
        let mut users: Vec<_> = definitions
            .iter()
            .map(|&(unit, _)| units.unit(unit))
            .collect();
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

    /// An inlined copy leaves the name to its origin.
    pub fn name_of(&self, object: &Object) -> Option<&'a [u8]> {
        let units = &self.types.units;
        let entry = |at: DieRef| Some((at, units.get(at)?.1));
        let origins = std::iter::successors(entry(object.variable), |(_, die)| entry(die.origin?));
        origins
            .take(MAX_CHAIN)
            .find_map(|(at, die)| units.string(at.unit, die.name))
    }

    /// The member's declaration, without the closing `;` or `,`. Safe to print.
    pub fn declaration(&self, member: &Member<'_>) -> String {
        Speller::new(&self.types, &self.records).member(member)
    }
}
