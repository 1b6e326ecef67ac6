//! The references to code that llvm-bolt does not update when it moves a function.
//!
//! They go on leading to the old bytes, which it keeps, so on their own they only cost speed.

use std::cell::LazyCell;

use goblin::elf::reloc as r;
use goblin::elf::sym::STT_FUNC;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Bolt, own_symbols, static_relocations, tables};
use crate::analysis::functions::FunctionId;
use crate::binary::elf::{Architecture, Image, RelocationKind, Symbol, SymbolKind};
use crate::code::VirtualTables;

const R_X86_64_GOTOFF64: u32 = 25;
const R_X86_64_PLTOFF64: u32 = 31;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StaleKind {
    /// An entry of an x86-64 table of offsets that llvm-bolt does not recognise.
    TableEntry,
    /// Any other x86-64 datum that holds a distance to code.
    Distance,
    /// The large code model's distance from the GOT, as a function's address.
    GotOffset,
    /// The same, for a call.
    PltOffset,
    /// A slot whose table llvm-bolt does not read, or whose new value it writes elsewhere.
    Pointer,
    /// The same where nothing compares the value, as in `.init_array` or a virtual table.
    Hook,
}

pub(crate) struct StaleReference {
    pub kind: StaleKind,
    pub site: u64,
    /// Not known of a distance that counts from an unknown place.
    pub target: Option<u64>,
}

/// In the order of their sites.
pub(super) fn references(bolt: &Bolt<'_>) -> Vec<StaleReference> {
    if !bolt.has_relocations {
        return Vec::new();
    }
    let mut found = slots(bolt);
    if bolt.architecture() == Architecture::X86_64 {
        found.extend(distances(bolt));
    }
    found.sort_by_key(|it| it.site);
    found
}

fn slots(bolt: &Bolt<'_>) -> Vec<StaleReference> {
    let image = bolt.image;
    let values = LazyCell::new(|| ComparableSlots::of(image));
    // It takes a packed slot's address for its offset in the file. Other passes mend `.got`, and
    // every slot on AArch64.
    let got = image.section(".got");
    let misplaced = bolt.dynamic().packed().filter(|it| {
        bolt.architecture() == Architecture::X86_64
            && image.file_offset(it.slot) != Some(it.slot)
            && got.is_none_or(|got| !got.contains(it.slot))
    });
    let unread = (bolt.dynamic().unread.iter()).filter(|it| it.kind == RelocationKind::Relative);
    let to_code = misplaced
        .chain(unread)
        .filter(|it| image.is_code(it.addend));
    Vec::from_iter(to_code.map(|it| StaleReference {
        kind: match values.contains(it.slot) {
            true => StaleKind::Pointer,
            false => StaleKind::Hook,
        },
        site: it.slot,
        target: Some(it.addend),
    }))
}

fn distances(bolt: &Bolt<'_>) -> Vec<StaleReference> {
    let (image, functions) = (bolt.image, bolt.functions);
    let relocations = static_relocations(image, |section, r_type| match r_type {
        r::R_X86_64_PC32 | r::R_X86_64_PLT32 | r::R_X86_64_PC64 => !section.is_code(),
        _ => matches!(r_type, R_X86_64_GOTOFF64 | R_X86_64_PLTOFF64),
    });
    let mut claimed = FxHashSet::default();
    let mut entries = FxHashMap::default();
    for table in bolt.context.family_results().tables() {
        let sites = (table.address..table.end()).step_by(table.entry_size.into());
        let kept = bolt.claimed_entries(table);
        claimed.extend(sites.clone().take(kept));
        // The rest of a table that was cut short is the concern of `Table::lost`.
        let targets = table.targets.iter().map(|&it| (kept == 0).then_some(it));
        entries.extend(sites.zip(targets).skip(kept));
    }
    let virtual_tables = LazyCell::new(|| virtual_tables(image));
    let is_function = |&address: &u64| functions.starting_at(address).is_some();
    let mut found = Vec::new();
    for it in relocations.iter().filter(|it| it.is_to_code) {
        let kind = match it.r_type {
            R_X86_64_GOTOFF64 => StaleKind::GotOffset,
            R_X86_64_PLTOFF64 => StaleKind::PltOffset,
            _ if claimed.contains(&it.site) || virtual_tables.contains(it.site) => continue,
            _ if entries.contains_key(&it.site) => StaleKind::TableEntry,
            _ => StaleKind::Distance,
        };
        if kind == StaleKind::Distance {
            let unknown = tables::claimed_by_address(bolt, it.site);
            claimed.extend((0..unknown as u64).map(|index| it.site + 4 * index));
            if unknown > 0 {
                continue;
            }
        }
        found.push(StaleReference {
            kind,
            site: it.site,
            target: match entries.get(&it.site) {
                Some(&target) => target,
                None => (it.symbol.st_type() == STT_FUNC)
                    .then_some(it.symbol.st_value)
                    .or(Some(it.value()).filter(is_function)),
            },
        });
    }
    found
}

/// The slots whose pointers a program may compare: those of its own data, virtual tables aside.
pub(crate) struct ComparableSlots<'i>(&'i Image<'i>, VirtualTables);

impl<'i> ComparableSlots<'i> {
    pub fn of(image: &'i Image<'i>) -> Self {
        Self(image, virtual_tables(image))
    }

    pub fn contains(&self, slot: u64) -> bool {
        let is_data = |name: &[u8]| name.starts_with(b".data") || name.starts_with(b".ldata");
        self.0.section_at(slot).is_some_and(|it| is_data(it.name)) && !self.1.contains(slot)
    }
}

/// llvm-bolt knows a construction table only if its class is in a namespace.
fn virtual_tables(image: &Image<'_>) -> VirtualTables {
    let is_known = |it: &&Symbol<'_>| {
        it.kind == SymbolKind::Object
            && (it.name.starts_with(b"_ZTV") || it.name.starts_with(b"_ZTCN"))
    };
    VirtualTables::among(own_symbols(image).iter().filter(is_known))
}

impl StaleReference {
    /// The function that it leads to, if that is known and moves.
    pub fn moved_function(&self, bolt: &Bolt<'_>) -> Option<FunctionId> {
        let id = bolt.functions.containing(self.target?)?;
        bolt.moves(id).then_some(id)
    }
}
