//! The encoded numbers and pointers that unwind entries and exception tables are made of.

use gimli::{DwEhPe, EndianSlice, LittleEndian, Reader, constants as dw};

use crate::binary::elf::{Image, Pointer};

pub(super) type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// A pointer in an unwind entry or an exception table, as the file stores it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct EncodedPointer {
    /// The address of the field.
    pub field: u64,
    /// Its size in bytes.
    pub width: u8,
    /// `DW_EH_PE_` bits.
    pub encoding: u8,
    /// The address that it gives; zero for none. If it is indirect, that of a slot with the pointer.
    pub target: u64,
}

impl EncodedPointer {
    /// Whether the field holds the distance from itself to `target`.
    pub fn is_relative(&self) -> bool {
        DwEhPe(self.encoding).application() == dw::DW_EH_PE_pcrel
    }

    /// Whether `target` is a slot that holds the pointer.
    pub fn is_indirect(&self) -> bool {
        DwEhPe(self.encoding).is_indirect()
    }

    /// The word that holds the pointer, where a dynamic relocation may set it.
    pub fn slot(&self) -> Option<u64> {
        match self.is_indirect() {
            true => Some(self.target).filter(|&slot| slot != 0),
            false => (self.width == 8 && !self.is_relative()).then_some(self.field),
        }
    }

    /// Where it points once the file is loaded; none if its slot is not in the file.
    pub(crate) fn resolve<'a>(&self, image: &Image<'a>) -> Option<Pointer<'a>> {
        match self.slot() {
            Some(slot) => image.pointer(slot),
            None => Some(Pointer::Address(self.target)),
        }
    }
}

/// The size of a field, unless that depends on its value.
pub(super) fn width(encoding: DwEhPe) -> Option<u64> {
    match encoding.format() {
        dw::DW_EH_PE_udata2 | dw::DW_EH_PE_sdata2 => Some(2),
        dw::DW_EH_PE_udata4 | dw::DW_EH_PE_sdata4 => Some(4),
        dw::DW_EH_PE_absptr | dw::DW_EH_PE_udata8 | dw::DW_EH_PE_sdata8 => Some(8),
        _ => None,
    }
}

/// Reads fields, knowing the address of each.
pub(super) struct FieldReader<'a> {
    pub(super) rest: Bytes<'a>,
    end: u64,
}

impl<'a> FieldReader<'a> {
    pub fn new(image: &Image<'a>, address: u64) -> Self {
        Self::over(image.bytes_from(address), address)
    }

    pub(super) fn over(bytes: &'a [u8], address: u64) -> Self {
        Self {
            rest: EndianSlice::new(bytes, LittleEndian),
            end: address.wrapping_add(bytes.len() as u64),
        }
    }

    pub fn address(&self) -> u64 {
        self.end.wrapping_sub(self.rest.len() as u64)
    }

    /// A number in the format that the low bits of `encoding` name.
    pub fn number(&mut self, encoding: DwEhPe) -> gimli::Result<u64> {
        match encoding.format() {
            dw::DW_EH_PE_uleb128 => self.rest.read_uleb128(),
            dw::DW_EH_PE_sleb128 => self.rest.read_sleb128().map(|value| value as u64),
            dw::DW_EH_PE_udata2 => self.rest.read_u16().map(u64::from),
            dw::DW_EH_PE_sdata2 => self.rest.read_i16().map(|value| value as u64),
            dw::DW_EH_PE_udata4 => self.rest.read_u32().map(u64::from),
            dw::DW_EH_PE_sdata4 => self.rest.read_i32().map(|value| value as u64),
            dw::DW_EH_PE_absptr | dw::DW_EH_PE_udata8 | dw::DW_EH_PE_sdata8 => self.rest.read_u64(),
            _ => Err(gimli::Error::UnknownPointerEncoding(encoding)),
        }
    }

    /// An address. With an indirect encoding, it is that of the slot which holds the pointer.
    pub fn pointer(&mut self, encoding: DwEhPe) -> gimli::Result<u64> {
        let field = self.address();
        match (self.number(encoding)?, encoding.application()) {
            (value @ 0, _) | (value, dw::DW_EH_PE_absptr) => Ok(value),
            (value, dw::DW_EH_PE_pcrel) => Ok(field.wrapping_add(value)),
            _ => Err(gimli::Error::UnknownPointerEncoding(encoding)),
        }
    }

    pub(super) fn encoded(&mut self, encoding: DwEhPe) -> gimli::Result<EncodedPointer> {
        let field = self.address();
        let target = self.pointer(encoding)?;
        let (width, encoding) = (self.address().wrapping_sub(field) as u8, encoding.0);
        Ok(EncodedPointer {
            field,
            width,
            encoding,
            target,
        })
    }
}
