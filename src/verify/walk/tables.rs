//! Jump tables. The original's analysis gives their shape; the operands that name a table or its
//! origin say where those are in the optimised file, and the entries then make pairs.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::skip::Arrival;
use super::{Node, Pending, Walk};
use crate::analysis::cfg::JumpTable;
use crate::support::sorted::run_of;
use crate::verify::files::File;
use crate::verify::finding::{Code, Pair};

/// An operand has one counterpart in the new code and one in the old copy.
const MAX_COUNTERPARTS: usize = 4;

#[derive(Default)]
pub(super) struct Tables<'a> {
    list: &'a [JumpTable],
    /// The address of each base and origin, with the position of its table; in order.
    anchors: Vec<(u64, usize)>,
    /// The same of each jump.
    jumps: Vec<(u64, usize)>,
    /// The optimised addresses that were seen in place of each anchor.
    counterparts: FxHashMap<u64, SmallVec<[u64; 2]>>,
    /// The position, the optimised base and the optimised origin of each table that was read.
    read: FxHashSet<(usize, u64, u64)>,
    /// By position.
    is_read: Vec<bool>,
    targets: Option<FxHashSet<u64>>,
}

/// A table is a node too, between its jumps and its targets. No instruction is at this address.
const TABLE_NODE: u64 = u64::MAX;

pub(super) fn is_instruction(node: &Pair) -> bool {
    node.original != TABLE_NODE
}

impl<'a> Tables<'a> {
    pub fn reset(&mut self, list: &'a [JumpTable]) {
        *self = Self {
            list,
            is_read: vec![false; list.len()],
            ..Self::default()
        };
        for (position, table) in list.iter().enumerate() {
            self.anchors
                .extend([table.base(), table.origin].map(|anchor| (anchor, position)));
            self.jumps
                .extend(table.jumps.iter().map(|&jump| (jump, position)));
        }
        self.anchors.retain(|anchor| anchor.0 != 0);
        self.anchors.sort_unstable();
        self.anchors.dedup();
        self.jumps.sort_unstable();
    }

    pub fn readings(&self) -> usize {
        self.read.len()
    }

    pub fn names(&self, address: u64) -> bool {
        !run_of(&self.anchors, |it| it.0, address).is_empty()
    }

    pub fn leads_to(&mut self, address: u64) -> bool {
        let all = self.list.iter().flat_map(|table| &table.targets).copied();
        let targets = self.targets.get_or_insert_with(|| all.collect());
        targets.contains(&address)
    }

    /// Whether these bytes are part of a table.
    pub fn hold(&self, range: Range<u64>) -> bool {
        (self.list.iter()).any(|table| table.address < range.end && range.start < table.end())
    }
}

impl Walk<'_> {
    /// Whether `target` is the base or the origin of a table, of which nothing more is asked.
    pub(super) fn note_table(&mut self, at: Pair, target: Pair) -> bool {
        let users = run_of(&self.tables.anchors, |it| it.0, target.original).to_vec();
        if users.is_empty() {
            // Code may name another family's table, as the end of the array before it.
            return !target.is_same() && self.foreign_table(target);
        }
        let known = self.tables.counterparts.entry(target.original).or_default();
        if !known.contains(&target.optimised) {
            if known.len() == MAX_COUNTERPARTS {
                self.fail(
                    Code::TargetDiffers,
                    at,
                    "a jump table has too many addresses",
                );
                return true;
            }
            known.push(target.optimised);
            users
                .iter()
                .for_each(|&(_, position)| self.read_table(position));
        }
        self.functions.starting_at(target.original).is_none()
    }

    fn foreign_table(&mut self, base: Pair) -> bool {
        let tables = run_of(&self.files.tables, |it| it.base(), base.original);
        let Some(table) = tables
            .first()
            .filter(|it| it.origin == 0 || it.origin == base.original)
        else {
            return false;
        };
        let origin = if table.origin == 0 { 0 } else { base.optimised };
        self.pair_entries(table, base.optimised, origin, None);
        true
    }

    /// A table that no operand was seen to name is reached in some other way, and so has not moved.
    /// The operands come before the jump, so those whose jumps were met are settled first.
    pub(super) fn assume_tables_stay(&mut self) {
        let is_unread = |&position: &usize| !self.tables.is_read[position];
        let is_met = |&position: &usize| {
            self.other_nodes
                .contains_key(&Pair::new(TABLE_NODE, position as u64))
        };
        let unread = (0..self.tables.list.len()).filter(is_unread);
        let mut due: Vec<usize> = unread.clone().filter(is_met).collect();
        if due.is_empty() && self.pending.is_empty() {
            due.extend(unread.take(1));
        }
        for position in due {
            let table = &self.tables.list[position];
            for anchor in [table.base(), table.origin] {
                self.tables
                    .counterparts
                    .entry(anchor)
                    .or_insert_with(|| [anchor][..].into());
            }
            self.read_table(position);
        }
    }

    fn table_node(&mut self, position: usize, after: Option<Node>) -> Node {
        let key = Pair::new(TABLE_NODE, position as u64);
        let new = self.nodes.len() as Node;
        let node = *self.other_nodes.entry(key).or_insert(new);
        self.nodes.extend(Some(key).filter(|_| node == new));
        self.pages.link(after, node);
        node
    }

    pub(super) fn jump_through_tables(&mut self, at: Pair, node: Node) -> Option<Pending> {
        for (_, position) in run_of(&self.tables.jumps, |it| it.0, at.original).to_vec() {
            self.table_node(position, Some(node));
        }
        None
    }

    fn read_table(&mut self, position: usize) {
        let table = &self.tables.list[position];
        let [bases, origins] = [table.base(), table.origin].map(|it| {
            self.tables
                .counterparts
                .get(&it)
                .cloned()
                .unwrap_or_default()
        });
        for base in bases {
            let origins = match table.origin {
                0 => &[0][..],
                origin if origin == table.base() => &[base][..],
                _ => &origins[..],
            };
            for &origin in origins {
                if self.tables.read.insert((position, base, origin)) {
                    self.tables.is_read[position] = true;
                    let node = self.table_node(position, None);
                    self.pair_entries(table, base, origin, Some(node));
                }
            }
        }
    }

    fn pair_entries(&mut self, table: &JumpTable, base: u64, origin: u64, node: Option<Node>) {
        let first = Pair::new(table.base(), base).plus(table.address.wrapping_sub(table.base()));
        for (index, &target) in table.targets.iter().enumerate() {
            let slot = first.plus(index as u64 * u64::from(table.entry_size));
            // The label of a case that cannot happen may follow the last instruction.
            if self.is_end(target) && self.member_at(target).is_none() {
                continue;
            }
            match entry(&self.files.optimised, table, slot.optimised, origin) {
                Some(optimised) => self.push(Pair::new(target, optimised), node, Arrival::Taken),
                None => {
                    return self.fail(Code::TargetDiffers, slot, "a jump table is not in the file");
                }
            }
        }
    }
}

/// Where the entry in `slot` leads.
fn entry(file: &File<'_>, table: &JumpTable, slot: u64, origin: u64) -> Option<u64> {
    let value = match table.entry_size {
        8 => file.image.pointer(slot)?.address()?,
        size => file.image.integer(slot, size)?,
    };
    Some(origin.wrapping_add(table.distance(value)))
}
