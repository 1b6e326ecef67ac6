//! The types and variables of a whole program, read in parallel.

use std::collections::BTreeSet;
use std::ops::Range;

use rayon::prelude::*;

use super::Sections;
use super::index::UnitIndex;
use super::records::{Member, RecordId, Records};
use super::spelling::Speller;
use super::types::Types;
use super::units::{DieRef, Unit, Units};
use super::variables::{
    self, Object, RegisterVariable, Returned, StackVariable, UnitReader, Variables,
};

pub(crate) struct DebugInfo<'a> {
    pub records: Records<'a>,
    types: Types<'a>,
    /// Each list is in the order of addresses.
    variables: Variables,
}

impl<'a> DebugInfo<'a> {
    /// `stack_registers` are the stack and frame pointers. A damaged unit costs that unit.
    pub fn read(
        sections: &'a Sections<'_>,
        stack_registers: [u8; 2],
        is_code: impl Fn(u64) -> bool + Sync,
    ) -> Self {
        let units = Units::read(sections.dwarf());
        let each_unit = (0..units.all.len() as u32).into_par_iter();
        let indexes = each_unit
            .clone()
            .map(|unit| UnitIndex::of(&units, unit))
            .collect();
        let types = Types::merge(units, indexes);
        let records = types.records();
        let read = |unit| {
            UnitReader {
                types: &types,
                records: &records,
                unit,
                stack_registers,
                found: Variables::default(),
            }
            .read(&is_code)
        };
        let parts: Vec<_> = each_unit.map(read).collect();
        let variables = Variables {
            in_registers: gather(
                &parts,
                |part| &part.in_registers,
                |variable| variable.code.start,
            ),
            on_stack: gather(
                &parts,
                |part| &part.on_stack,
                |variable| variable.code.start,
            ),
            globals: gather(&parts, |part| &part.globals, |global| global.0),
            functions: gather(&parts, |part| &part.functions, |function| function.0),
        };
        Self {
            records,
            types,
            variables,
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

    pub fn in_registers(&self, code: &Range<u64>) -> &[RegisterVariable] {
        starting_in(&self.variables.in_registers, code, |variable| {
            variable.code.start
        })
    }

    pub fn on_stack(&self, code: &Range<u64>) -> &[StackVariable] {
        starting_in(&self.variables.on_stack, code, |variable| {
            variable.code.start
        })
    }

    pub fn globals(&self) -> &[(u64, Object)] {
        &self.variables.globals
    }

    /// `Some` if a function at `address` is described. Of several that were folded, the widest counts.
    pub fn result_of(&self, address: u64) -> Option<Returned> {
        let at = address..address.saturating_add(1);
        let found = starting_in(&self.variables.functions, &at, |function| function.0);
        found
            .iter()
            .map(|function| function.1)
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

    pub fn name_of(&self, variable: DieRef) -> Option<&'a [u8]> {
        variables::name(&self.types, variable)
    }

    /// The member's declaration, without the closing `;` or `,`. Safe to print.
    pub fn declaration(&self, member: &Member<'_>) -> String {
        Speller::new(&self.types, &self.records).member(member)
    }
}

fn gather<T: Clone + Send>(
    parts: &[Variables],
    list: impl Fn(&Variables) -> &Vec<T>,
    address: impl Fn(&T) -> u64 + Sync,
) -> Vec<T> {
    let mut all = parts
        .iter()
        .map(|part| list(part).as_slice())
        .collect::<Vec<_>>()
        .concat();
    all.par_sort_by_key(address);
    all
}

fn starting_in<'l, T>(list: &'l [T], code: &Range<u64>, start: impl Fn(&T) -> u64) -> &'l [T] {
    let rest = &list[list.partition_point(|item| start(item) < code.start)..];
    &rest[..rest.partition_point(|item| start(item) < code.end)]
}
