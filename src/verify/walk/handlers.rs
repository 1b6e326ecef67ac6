//! Each call must keep its landing pad, its actions and the types that they catch.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::skip::Arrival;
use super::{Node, Walk};
use crate::arch::equivalence::{Side, Step};
use crate::binary::elf::{Pointer, RelocationKind};
use crate::binary::unwind::{Action, CallSite, EncodedPointer, ExceptionTable, Fde};
use crate::symbols::names::printable;
use crate::verify::files::{File, Files};
use crate::verify::finding::{Code, Finding, Pair};
use crate::verify::roots::Usage;

const OTHER_PERSONALITY: &str = "a call has another personality routine";

/// The exception tables that a walk has met.
#[derive(Default)]
pub(super) struct Tables {
    /// On each side, the entry of the last call.
    last: [Option<Fde>; 2],
    /// On each side, by the start of the entry; `None` if unreadable.
    read: [FxHashMap<u64, Option<Rc<Table>>>; 2],
}

struct Table {
    contents: ExceptionTable,
    personality: Option<EncodedPointer>,
}

impl Tables {
    pub fn clear(&mut self) {
        self.last = [None; 2];
        self.read.iter_mut().for_each(FxHashMap::clear);
    }
}

/// What happens to an exception that comes out of a call.
enum Handling {
    /// It goes on to the caller. The table, if there is one, lists the call with no pad.
    Passes(Option<Rc<Table>>),
    /// The table does not list the call, so the program ends.
    Terminates(Rc<Table>),
    Lands(u64, CallSite, Rc<Table>),
    Unreadable,
}

impl Walk<'_> {
    fn handling(&mut self, side: Side, call: Step) -> Handling {
        let (file, address) = (self.files.side(side), call.end() - 1);
        let last = &mut self.handlers.last[side as usize];
        if !last.is_some_and(|fde| address.wrapping_sub(fde.address) < fde.size.into()) {
            *last = file.fde_at(address);
        }
        let Some(fde) = last.filter(|fde| fde.lsda != 0) else {
            return Handling::Passes(None);
        };
        let table = self.handlers.read[side as usize]
            .entry(fde.address)
            .or_insert_with(|| read(file, &fde));
        let Some(table) = table.clone() else {
            return Handling::Unreadable;
        };
        let sites = &table.contents.call_sites;
        let site = sites[..sites.partition_point(|site| site.start <= address)].last();
        match site.filter(|site| address < site.end).copied() {
            Some(site @ CallSite { pad: Some(pad), .. }) => Handling::Lands(pad, site, table),
            Some(_) => Handling::Passes(Some(table)),
            None => Handling::Terminates(table),
        }
    }

    pub(super) fn compare_handlers(&mut self, a: Step, b: Step, node: Node) {
        use Handling::*;
        let (at, files) = (Pair::new(a.address, b.address), self.files);
        // The unwinder looks up the byte before the return address.
        self.compare_rows(Pair::new(a.end() - 1, b.end() - 1), a.successor);
        let x = self.handling(Side::Original, a);
        let y = self.handling(Side::Optimised, b);
        let (code, cause) = match (&x, &y) {
            (Passes(_), Passes(None)) | (Passes(None), Passes(_)) => return,
            (Passes(Some(p)), Passes(Some(q))) | (Terminates(p), Terminates(q)) => {
                match self.same_personality(at, p, q) {
                    true => return,
                    false => (Code::HandlerDiffers, OTHER_PERSONALITY),
                }
            }
            (Lands(x, site_a, p), Lands(y, site_b, q)) => {
                self.push(Pair::new(*x, *y), Some(node), Arrival::Entry);
                let (old, new) = (p.contents.actions(site_a), q.contents.actions(site_b));
                let cause = if !self.is_proof {
                    return;
                } else if !same_actions(files, old, new) {
                    "a call catches other types"
                } else if !self.same_personality(at, p, q) {
                    OTHER_PERSONALITY
                } else if self.arguments_size(Side::Original, a.address)
                    != self.arguments_size(Side::Optimised, b.address)
                {
                    "the unwinder drops other arguments before a landing pad"
                } else {
                    return;
                };
                (Code::HandlerDiffers, cause)
            }
            (Unreadable, _) => (Code::UnprovedMetadata, "its exception table cannot be read"),
            // BOLT writes no table that has no call sites.
            (Terminates(_), Passes(None)) => (
                Code::LostTerminate,
                "an exception from a call no longer ends the program",
            ),
            (Lands(..), _) => (Code::HandlerDiffers, "a call lost its landing pad"),
            _ => (
                Code::HandlerDiffers,
                "an exception from a call is handled otherwise",
            ),
        };
        if self.is_proof {
            let [original, optimised] = files.both();
            let texts = || [describe(original, &x), describe(optimised, &y)];
            self.report(code, at, || Finding::new(code, at, cause, texts()));
        }
    }

    fn same_personality(&mut self, at: Pair, a: &Table, b: &Table) -> bool {
        let [original, optimised] = self.files.both();
        let (Some(x), Some(y)) = (a.personality, b.personality) else {
            return a.personality.is_none() && b.personality.is_none();
        };
        if is_same_slot(&x, &y) {
            return true;
        }
        match (value(original, &x), value(optimised, &y)) {
            (Some(Pointer::Address(x)), Some(Pointer::Address(y))) => {
                self.claim(Usage::Transfer, Pair::new(x, y), at);
                true
            }
            (Some(Pointer::Symbol { name: x, .. }), Some(Pointer::Symbol { name: y, .. })) => {
                x == y
            }
            _ => false,
        }
    }
}

/// The personality routine scans the call sites in order, so a search is right only if they are.
fn read(file: &File<'_>, fde: &Fde) -> Option<Rc<Table>> {
    let contents = file.lsdas.table(file.image, fde)?;
    let entry = file.unwind.describe(fde)?;
    let is_ordered = contents
        .call_sites
        .is_sorted_by(|a, b| a.start <= a.end && a.end <= b.start);
    let is_placed = |it: &EncodedPointer| value(file, it).is_some();
    let is_direct = entry
        .lsda
        .is_some_and(|it| !it.is_indirect() && is_placed(&it));
    (is_ordered && is_direct && contents.pad_base.iter().all(is_placed)).then(|| {
        Rc::new(Table {
            contents,
            personality: entry.personality,
        })
    })
}

/// What a pointer is once loaded; `None` for an address that nothing adjusts to the load address.
fn value<'a>(file: &File<'a>, pointer: &EncodedPointer) -> Option<Pointer<'a>> {
    let is_loose = |slot: Option<u64>| {
        let relocations = slot.map_or(&[][..], |slot| file.relocations_at(slot));
        file.image.is_position_independent
            && relocations.iter().all(|it| it.kind == RelocationKind::None)
    };
    let value = pointer.resolve(file.image)?;
    let is_absolute = !pointer.is_relative() || pointer.is_indirect();
    let names_slot_absolutely = pointer.is_indirect() && !pointer.is_relative() && is_loose(None);
    let is_null = value == Pointer::Address(0);
    (is_null || !(is_absolute && is_loose(pointer.slot()) || names_slot_absolutely))
        .then_some(value)
}

/// What such a slot holds is compared with the rest of the data.
fn is_same_slot(a: &EncodedPointer, b: &EncodedPointer) -> bool {
    a.is_indirect() && b.is_indirect() && a.target == b.target && a.is_relative() == b.is_relative()
}

fn same_actions(files: &Files<'_>, a: &[Action], b: &[Action]) -> bool {
    let same_type = |(x, y): (&EncodedPointer, &EncodedPointer)| {
        is_same_slot(x, y)
            || value(&files.original, x).is_some_and(|x| Some(x) == value(&files.optimised, y))
    };
    let same = |(x, y): (&Action, &Action)| {
        (x.filter, x.types.len()) == (y.filter, y.types.len())
            && x.types.iter().zip(&y.types).all(same_type)
    };
    a.len() == b.len() && a.iter().zip(b).all(same)
}

fn describe(file: &File<'_>, handling: &Handling) -> String {
    let (pad, actions) = match handling {
        Handling::Passes(None) => return "no exception table".to_owned(),
        Handling::Passes(_) => return "no landing pad".to_owned(),
        Handling::Terminates(_) => {
            return "not in the exception table, so the program ends".to_owned();
        }
        Handling::Unreadable => return "an exception table that cannot be read".to_owned(),
        Handling::Lands(pad, site, table) => (pad, table.contents.actions(site)),
    };
    let name = |pointer: &EncodedPointer| match value(file, pointer) {
        Some(Pointer::Address(0)) => "...".to_owned(),
        Some(Pointer::Symbol { name, .. }) => printable(name).to_string(),
        Some(Pointer::Address(address)) => format!("{address:#x}"),
        _ => "an unrelocated type".to_owned(),
    };
    let action = |action: &Action| {
        let types = action.types.iter().map(name).collect::<Vec<_>>().join(", ");
        match action.filter {
            0 => ", clean-up".to_owned(),
            filter @ 1.. => format!(", catch({types}) as {filter}"),
            filter => format!(", throw({types}) as {filter}"),
        }
    };
    format!("landing pad {pad:#x}") + &actions.iter().map(action).collect::<String>()
}
