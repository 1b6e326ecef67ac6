//! The unwind rules and the exception table of one fragment, as part of a shape.

use gimli::{DwEhPe, EndianSlice, LittleEndian, Reader, constants as dw};
use rustc_hash::FxHashSet;

use super::places::Places;
use super::shape::{Draft, Referent};
use crate::analysis::functions::FunctionId;
use crate::binary::elf::{Image, Pointer};
use crate::binary::unwind::{Fde, FieldReader, Lsda, Unwind};

/// A fragment with more actions and listed types than this is left out. Many could share one table.
const MAX_ACTIONS: usize = 1 << 12;

/// `None` if a record cannot be read.
pub(super) fn write(places: &Places<'_, '_>, id: FunctionId, draft: &mut Draft) -> Option<()> {
    let program = places.context.program();
    draft.number(program.fde(id).is_some());
    let Some(fde) = program.fde(id) else {
        return Some(());
    };
    draft.number(fde.size);
    write_rules(&program.image, &program.unwind, fde, draft)?;
    draft.number(fde.lsda != 0);
    if fde.lsda == 0 {
        return Some(());
    }
    let mut actions = Actions {
        image: &program.image,
        lsda: program.lsdas.of(fde)?,
        seen: FxHashSet::default(),
        room: MAX_ACTIONS,
    };
    draft.count(program.call_sites(id).count());
    for site in program.call_sites(id) {
        draft.number(site.start.wrapping_sub(fde.address));
        draft.number(site.end.wrapping_sub(fde.address));
        draft.referent(site.pad.map_or(Referent::Nothing, |pad| places.label(pad)));
        draft.number(site.action);
        if let Some(offset) = site.action.checked_sub(1) {
            actions.write_chain(offset.into(), draft)?;
        }
    }
    Some(())
}

fn write_rules(image: &Image<'_>, unwind: &Unwind<'_>, fde: &Fde, draft: &mut Draft) -> Option<()> {
    let entry = unwind.entry(fde)?;
    let cie = entry.cie();
    let section = gimli::Section::reader(&unwind.section).slice();
    // What follows the length and the id.
    let body = |offset: usize, length: usize| {
        let bytes = section.get(offset + 4..)?.get(4..length)?;
        Some(EndianSlice::new(bytes, LittleEndian))
    };
    let mut common = body(cie.offset(), cie.entry_len())?;
    let version = common.read_u8().ok()?;
    let augmentation = common.read_null_terminated_slice().ok()?.slice();
    draft.bytes(augmentation);
    draft.number(common.read_uleb128().ok()?);
    draft.number(common.read_sleb128().ok()? as u64);
    draft.number(match version {
        1 => common.read_u8().ok()?.into(),
        _ => common.read_uleb128().ok()?,
    });
    let mut own = body(entry.offset(), entry.entry_len())?;
    let encoding = cie.fde_address_encoding().unwrap_or(dw::DW_EH_PE_absptr);
    own.skip(2 * width(encoding)? as usize).ok()?;
    for mut rules in [common, own] {
        if augmentation.starts_with(b"z") {
            let length = rules.read_uleb128().ok()?;
            rules.skip(length as usize).ok()?;
        }
        // Records are padded with zeros, by an amount that depends on their neighbours.
        let padding = rules.iter().rev().take_while(|&&byte| byte == 0).count();
        draft.bytes(&rules.slice()[..rules.len() - padding]);
    }
    let personality = match cie.personality() {
        Some(gimli::Pointer::Indirect(slot)) => image.pointer(slot)?,
        direct => Pointer::Address(direct.map_or(0, gimli::Pointer::pointer)),
    };
    write_pointer(personality, draft)
}

struct Actions<'a> {
    image: &'a Image<'a>,
    lsda: &'a Lsda,
    /// The offsets of the records that are written already. Chains share their tails.
    seen: FxHashSet<u64>,
    room: usize,
}

impl<'a> Actions<'a> {
    fn write_chain(&mut self, mut offset: u64, draft: &mut Draft) -> Option<()> {
        while self.seen.insert(offset) {
            self.room = self.room.checked_sub(1)?;
            let mut record = self.reader(self.lsda.actions.checked_add(offset)?)?;
            let filter = record.number(dw::DW_EH_PE_sleb128).ok()?;
            let link = record.address();
            let step = record.number(dw::DW_EH_PE_sleb128).ok()?;
            // The landing pad is handed the filter, so its value counts as well as its meaning.
            draft.number(filter);
            draft.number(step);
            match filter as i64 {
                0 => {}
                1.. => self.write_type(filter, draft)?,
                _ => self.write_specification(!filter, draft)?,
            }
            if step == 0 {
                break;
            }
            offset = link.wrapping_add(step).wrapping_sub(self.lsda.actions);
        }
        Some(())
    }

    /// The types that a `throw(...)` clause allows.
    fn write_specification(&mut self, offset: u64, draft: &mut Draft) -> Option<()> {
        let mut list = self.reader(self.lsda.types?.0.checked_add(offset)?)?;
        loop {
            self.room = self.room.checked_sub(1)?;
            let index = list.number(dw::DW_EH_PE_uleb128).ok()?;
            draft.number(index);
            if index == 0 {
                return Some(());
            }
            self.write_type(index, draft)?;
        }
    }

    fn write_type(&self, index: u64, draft: &mut Draft) -> Option<()> {
        let (end, encoding) = self.lsda.types?;
        let field = end.checked_sub(index.checked_mul(width(encoding)?)?)?;
        let stored = self.reader(field)?.pointer(encoding).ok()?;
        let pointer = match encoding {
            dw::DW_EH_PE_absptr | dw::DW_EH_PE_udata8 => self.image.pointer(field)?,
            _ if encoding.is_indirect() && stored != 0 => self.image.pointer(stored)?,
            _ => Pointer::Address(stored),
        };
        write_pointer(pointer, draft)
    }

    fn reader(&self, address: u64) -> Option<FieldReader<'a>> {
        (self.image.section_at(address)).map(|_| FieldReader::new(self.image, address))
    }
}

/// Each object file may have its own slot for one type or routine, so what is in the slot counts.
fn write_pointer(pointer: Pointer<'_>, draft: &mut Draft) -> Option<()> {
    let (name, address) = match pointer {
        Pointer::Address(address) => (&[][..], address),
        Pointer::Symbol { name, definition } => (name, definition.unwrap_or(0)),
        Pointer::Resolved(_) | Pointer::Other => return None,
    };
    draft.bytes(name);
    draft.number(address);
    Some(())
}

fn width(encoding: DwEhPe) -> Option<u64> {
    match encoding.format() {
        dw::DW_EH_PE_udata2 | dw::DW_EH_PE_sdata2 => Some(2),
        dw::DW_EH_PE_udata4 | dw::DW_EH_PE_sdata4 => Some(4),
        dw::DW_EH_PE_absptr | dw::DW_EH_PE_udata8 | dw::DW_EH_PE_sdata8 => Some(8),
        _ => None,
    }
}
