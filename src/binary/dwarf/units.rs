//! The units of all files that hold a binary's DWARF, and the references between them.

use gimli::{DebugLineOffset, Dwarf, DwarfPackage, UnitType};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Reader;
use super::entries::Value;
use super::files::DebugFiles;

pub(super) type Unit<'a> = gimli::Unit<Reader<'a>>;

/// The position of the supplement in `Units::files`. The binary's own DWARF comes before it.
const SUPPLEMENT: usize = 1;

/// Where an entry is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct DieRef {
    pub unit: u32,
    pub offset: u32,
}

impl DieRef {
    fn new(unit: u32, offset: usize) -> Self {
        let offset = offset as u32;
        Self { unit, offset }
    }
}

struct File<'a> {
    dwarf: Dwarf<Reader<'a>>,
    /// The position of its first unit.
    first: u32,
    /// Where its units start in `.debug_info`.
    starts: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Units<'a> {
    /// File by file: those of `.debug_info` in order, then those of `.debug_types`.
    pub all: Vec<Unit<'a>>,
    /// Why units were left out.
    pub errors: Vec<String>,
    files: Vec<File<'a>>,
    /// By unit, its position in `files`.
    file_of: Vec<u32>,
    /// By unit: the unit that has its line table, and where that is.
    line_tables: Vec<Option<(u32, DebugLineOffset)>>,
    by_signature: FxHashMap<u64, DieRef>,
}

impl<'a> Units<'a> {
    pub fn read(files: &'a DebugFiles<'_>) -> Self {
        let (mut units, mut main) = (Self::default(), files.main.dwarf());
        let supplement = || files.supplement.as_ref().map(|file| file.dwarf());
        main.sup = supplement().map(Into::into);
        units.add(main);
        let own = 0..units.all.len() as u32;
        units.add(supplement().unwrap_or_default());
        let package = files.package.as_ref().and_then(|file| file.package().ok());
        for skeleton in own {
            units.add_split(skeleton, files, package.as_ref());
        }
        if let Some(package) = package {
            for row in 1..=package.tu_index.unit_count() {
                match package.tu_sections(row, &units.files[0].dwarf) {
                    Ok(dwarf) => units.add(dwarf),
                    Err(error) => units.errors.push(error.to_string()),
                }
            }
        }
        units
    }

    fn add(&mut self, mut dwarf: Dwarf<Reader<'a>>) {
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let (mut plain, mut typed) = (dwarf.units(), dwarf.type_units());
        let headers: Vec<_> = std::iter::from_fn(|| plain.next().transpose())
            .chain(std::iter::from_fn(|| typed.next().transpose()))
            .collect();
        let parsed = headers.into_par_iter().map(|header| {
            let mut unit = dwarf.unit(header?)?;
            // After `dwz`, thousands of units share a few long lists of files.
            let lines = unit.line_program.take().map(|it| it.header().offset());
            gimli::Result::Ok((unit, lines))
        });
        let (first, mut starts) = (self.all.len() as u32, Vec::new());
        for unit in parsed.collect::<Vec<_>>() {
            let Ok((unit, lines)) = unit.map_err(|error| self.errors.push(error.to_string()))
            else {
                continue;
            };

            if let UnitType::Type {
                type_signature,
                type_offset,
            }
            | UnitType::SplitType {
                type_signature,
                type_offset,
            } = unit.header.type_()
            {
                let at = DieRef::new(self.all.len() as u32, type_offset.0);
                self.by_signature.insert(type_signature.0, at);
            }
            starts.extend(unit.header.debug_info_offset().map(|offset| offset.0));
            self.file_of.push(self.files.len() as u32);
            self.line_tables
                .push(lines.map(|offset| (self.all.len() as u32, offset)));
            self.all.push(unit);
        }
        self.files.push(File {
            dwarf,
            first,
            starts,
        });
    }

    /// Adds the file that has the entries of a unit, if that is a skeleton.
    fn add_split(
        &mut self,
        skeleton: u32,
        files: &'a DebugFiles<'_>,
        package: Option<&DwarfPackage<Reader<'a>>>,
    ) {
        let Some(id) = self.unit(skeleton).dwo_id else {
            return;
        };
        let (main, first) = (&self.files[0].dwarf, self.all.len());
        let own_file = files.split.get(&id).map(|file| {
            let mut dwarf = file.dwarf();
            dwarf.make_dwo(main);
            dwarf
        });
        match own_file.or_else(|| package?.find_cu(id, main).ok()?) {
            Some(dwarf) => self.add(dwarf),
            None if !files.missing.is_empty() => return,
            None => {}
        }
        let (earlier, added) = self.all.split_at_mut(first);
        let Some(position) = added.iter().position(|unit| unit.dwo_id == Some(id)) else {
            let cause = "its split DWARF is of another build";
            return self.errors.push(cause.to_owned());
        };
        let (unit, outer) = (&mut added[position], &earlier[skeleton as usize]);
        unit.copy_relocated_attributes(outer);
        unit.comp_dir = unit.comp_dir.or(outer.comp_dir);
        self.line_tables[first + position] = self.line_tables[skeleton as usize];
    }

    pub fn unit(&self, index: u32) -> &Unit<'a> {
        &self.all[index as usize]
    }

    pub fn dwarf(&self, unit: u32) -> &Dwarf<Reader<'a>> {
        &self.files[self.file_of[unit as usize] as usize].dwarf
    }

    pub fn string(&self, unit: u32, value: Option<Value<'a>>) -> Option<&'a [u8]> {
        let text = self.dwarf(unit).attr_string(self.unit(unit), value?);
        Some(text.ok()?.slice())
    }

    /// Gives the path of each file in the unit's line table, as the compiler was given it.
    pub fn source_files(&self, unit: u32) -> impl Fn(u64) -> Option<Vec<u8>> {
        let table = self.line_tables[unit as usize].and_then(|(unit, offset)| {
            let (own, lines) = (self.unit(unit), &self.dwarf(unit).debug_line);
            let program = lines.program(offset, own.address_size(), own.comp_dir, own.name);
            Some((unit, program.ok()?))
        });
        move |index| {
            let (unit, program) = table.as_ref()?;
            let file = program.header().file(index)?;
            let name = self.string(*unit, Some(file.path_name()))?;
            if file.directory_index() == 0 || name.starts_with(b"/") {
                return Some(name.to_vec());
            }
            Some([self.string(*unit, file.directory(program.header()))?, name].join(&b'/'))
        }
    }

    #[inline]
    pub fn reference(&self, unit: u32, value: Value<'a>) -> Option<DieRef> {
        let (file, offset) = match value {
            Value::UnitRef(offset) => return Some(DieRef::new(unit, offset.0)),
            Value::DebugTypesRef(signature) => return self.by_signature.get(&signature.0).copied(),
            Value::DebugInfoRef(offset) => (self.file_of[unit as usize] as usize, offset.0),
            Value::DebugInfoRefSup(offset) => (SUPPLEMENT, offset.0),
            _ => return None,
        };
        let File { first, starts, .. } = &self.files[file];
        let started = starts.partition_point(|&start| start <= offset);
        let position = started.checked_sub(1)?;
        let unit = first + position as u32;
        Some(DieRef::new(unit, offset - starts[position]))
    }
}
