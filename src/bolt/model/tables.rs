//! How llvm-bolt reads an x86-64 jump table. It ignores the guard, and takes entries for as long
//! as they lie in the function, at its end, or in a fragment that is related to it by name.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Bolt, Listing};
use crate::analysis::cfg::JumpTable;
use crate::analysis::functions::FunctionId;
use crate::arch::Class;
use crate::binary::elf::Architecture;
use crate::support::sorted::{distinct, run_of};

pub(crate) struct Table<'c> {
    pub table: &'c JumpTable,
    /// The leader of the family that really uses it.
    pub leader: FunctionId,
    /// The functions in which llvm-bolt finds it; none if it sees no table here.
    pub owners: Vec<FunctionId>,
    /// How many entries it reads.
    pub kept: usize,
    /// Whether those, or the owners, span several fragments.
    pub is_split: bool,
}

impl Table<'_> {
    /// The entries that llvm-bolt misses though they can be taken: index, target and its function.
    pub fn lost(&self, bolt: &Bolt<'_>) -> impl Iterator<Item = (usize, u64, FunctionId)> {
        let (functions, relations) = (bolt.functions, bolt.context.relations());
        let is_unreachable_case = move |target: u64| {
            let before = functions.containing(target.wrapping_sub(1));
            before.is_some_and(|id| {
                functions[id].end() == target && relations.leader(id) == self.leader
            }) || !run_of(&functions.empty_fragments, |it| it.address, target).is_empty()
                || functions.may_have_been_empty_fragment(bolt.image, target)
        };
        let unread = self.table.targets.iter().enumerate().skip(self.kept);
        unread.filter_map(move |(index, &target)| {
            let id = functions.containing(target)?;
            (relations.leader(id) == self.leader || !is_unreachable_case(target))
                .then_some((index, target, id))
        })
    }
}

pub(crate) fn may_be_read(bolt: &Bolt<'_>, table: &JumpTable) -> bool {
    let image = bolt.image;
    image.architecture == Architecture::X86_64
        && !image.is_code(table.address)
        && table.first_index == 0
        && match table.entry_size {
            4 => table.origin == table.address && table.scale == 1,
            8 => table.origin == 0 && !image.is_position_independent,
            _ => false,
        }
}

pub(crate) fn read<'c>(bolt: &Bolt<'c>) -> Vec<Table<'c>> {
    let families: Vec<_> = bolt.context.family_results().infos().collect();
    let mut tables: Vec<_> = families
        .into_par_iter()
        .flat_map_iter(|(leader, info)| read_family(bolt, leader, &info.resolved.tables))
        .collect();
    tables.sort_by_key(|it| it.table.address);
    tables
}

fn read_family<'c>(bolt: &Bolt<'c>, leader: FunctionId, tables: &'c [JumpTable]) -> Vec<Table<'c>> {
    let family = bolt.context.relations().family(leader);
    let extent = &bolt.functions[leader];
    let is_plain = |table: &JumpTable| {
        let own = extent.address..=extent.end();
        family.len() == 1 && table.targets.iter().all(|target| own.contains(target))
    };
    let tables = tables
        .iter()
        .filter(|it| may_be_read(bolt, it) && !is_plain(it));
    let mut users: FxHashMap<u64, Vec<FunctionId>> =
        tables.clone().map(|it| (it.address, Vec::new())).collect();
    if users.is_empty() {
        return Vec::new();
    }
    for &id in family.iter().filter(|&&id| bolt.knows(id)) {
        for address in tables_found_in(bolt, id) {
            users.entry(address).and_modify(|users| users.push(id));
        }
    }
    let read = |table: &'c JumpTable| {
        let users = users.get(&table.address).map_or(&[][..], Vec::as_slice);
        let accepted = |id| accepted_entries(bolt, table.targets.iter().copied(), id);
        let first = (0..users.len()).find_map(|at| Some((&users[at..], accepted(users[at])?)));
        let (owners, kept) = first.unwrap_or_default();
        let is_outside = |target: &u64| {
            let owner = &bolt.functions[owners[0]];
            !(owner.address..=owner.end()).contains(target)
        };
        Table {
            table,
            leader,
            is_split: owners.len() > 1 || table.targets[..kept].iter().any(is_outside),
            owners: owners.to_vec(),
            kept,
        }
    };
    tables.map(read).collect()
}

impl Bolt<'_> {
    /// How many entries of a table of offsets llvm-bolt takes for its own, and so updates.
    pub fn claimed_entries(&self, table: &JumpTable) -> usize {
        let has_cfg = |&id: &FunctionId| self.has_cfg(id);
        let claimed = match run_of(&self.tables, |it| it.table.address, table.address) {
            _ if !may_be_read(self, table) => None,
            [read, ..] => read.owners.iter().all(has_cfg).then_some(read.kept),
            [] => {
                let owner = table
                    .jumps
                    .first()
                    .and_then(|&it| self.functions.containing(it));
                owner
                    .filter(has_cfg)
                    .and_then(|id| accepted_entries(self, table.targets.iter().copied(), id))
            }
        };
        claimed.unwrap_or(0)
    }
}

/// The same of offsets at `address` that no known jump uses. llvm-bolt needs only a `lea` of them.
pub(super) fn claimed_by_address(bolt: &Bolt<'_>, address: u64) -> usize {
    let entries = bolt.image.bytes_from(address).as_chunks().0.iter();
    let targets = entries.map(|&it| address.wrapping_add_signed(i32::from_le_bytes(it).into()));
    let claimed = || {
        let owner = bolt.functions.containing(targets.clone().next()?)?;
        let kept = accepted_entries(bolt, targets.clone(), owner)?;
        (bolt.has_cfg(owner) && tables_found_in(bolt, owner).contains(&address)).then_some(kept)
    };
    claimed().unwrap_or(0)
}

/// The addresses at which the function's code makes llvm-bolt look for a table.
fn tables_found_in(bolt: &Bolt<'_>, id: FunctionId) -> Vec<u64> {
    let listing = Listing::of(bolt.program, id);
    let by_pattern = listing.blocks().flat_map(|block| {
        let dispatches = run_of(&bolt.dispatches, |it| it.0, block.last().address).iter();
        dispatches.filter_map(move |(_, table)| block.dispatches(table).then_some(table.address))
    });
    // Relocations show it a table of offsets wherever the address is taken.
    let by_address = (listing.instructions.iter())
        .filter(|it| bolt.has_relocations && it.class == Class::LoadAddress)
        .filter_map(|it| it.reference);
    distinct(by_pattern.chain(by_address))
}

/// How many entries llvm-bolt reads on behalf of `owner`, if they are enough to make a table.
fn accepted_entries(
    bolt: &Bolt<'_>,
    targets: impl Iterator<Item = u64>,
    owner: FunctionId,
) -> Option<usize> {
    let functions = bolt.functions;
    let (extent, family) = (&functions[owner], bolt.family_of(owner));
    let is_edge = |target: u64| target == extent.address || target == extent.end();
    let is_related = |target: u64| match functions.containing(target) {
        Some(id) => bolt.family_of(id) == family && bolt.program.is_boundary(id, target),
        None => bolt.families.leader(target) == family,
    };
    let accepted = targets.take_while(|&it| is_edge(it) || is_related(it));
    let (kept, edges) = accepted.fold((0, 0), |(kept, edges), target| {
        (kept + 1, edges + usize::from(is_edge(target)))
    });
    (kept - edges + edges.min(1) >= 2).then_some(kept)
}
