//! Words for an address of data: its symbol, the import in its GOT slot, or the string there.

use std::cmp::Reverse;
use std::ffi::CStr;

use goblin::elf::section_header::{SHF_EXECINSTR, SHF_WRITE};

use super::text::{abridged, with_offset};
use crate::analysis::context::BinaryContext;
use crate::binary::elf::{Image, Pointer, Symbol};
use crate::symbols::names;

/// The most characters of a string that are shown.
const MAX_QUOTED: usize = 48;
const MAX_READ: u64 = 4096;
/// Rust's strings have no terminator. Fewer letters than this may as well be part of a number.
const MIN_UNTERMINATED: usize = 12;

pub(crate) struct DataNames<'c> {
    context: &'c BinaryContext<'c>,
    image: &'c Image<'c>,
    /// One for each address, in order.
    objects: Vec<&'c Symbol<'c>>,
}

impl<'c> DataNames<'c> {
    pub fn new(context: &'c BinaryContext<'c>) -> Self {
        let is_named = |it: &&Symbol<'_>| !it.name.is_empty() && !it.name.starts_with(b".L");
        let mut objects: Vec<_> = context.objects().filter(is_named).collect();
        objects.sort_by_key(|it| (it.address, Reverse(it.size), it.is_local));
        objects.dedup_by_key(|it| it.address);
        Self {
            context,
            image: &context.program().image,
            objects,
        }
    }

    /// `table+0x8`, `free@got`, `"a string"` or `greeting "hello"`. Safe to print.
    pub fn name(&self, address: u64) -> Option<String> {
        let slot = self.image.got_slot(address);
        if let Some(held) = slot.and_then(|pointer| self.pointee(pointer)) {
            return Some(format!("{held}@got"));
        }
        let object = self.object(address);
        // Within an object, letters are more likely to be the entries of a table.
        let string = self.string(address).filter(|(_, end)| {
            object.is_none_or(|it| it.address == address && it.size.abs_diff(end - address) <= 1)
        });
        let parts = self
            .symbol(address)
            .into_iter()
            .chain(string.map(|it| it.0));
        let name = parts.reduce(|symbol, string| format!("{symbol} {string}"));
        name.or_else(|| {
            let image = self.image;
            let (pointer, section) = (image.pointer(address)?, image.section_at(address)?);
            let string = || Some(self.string(pointer.address()?)?.0);
            let held = self.pointee(pointer).or_else(string);
            // The loader relocates only what is writable.
            let is_number = section.has(SHF_EXECINSTR)
                || image.is_position_independent && !section.has(SHF_WRITE);
            Some(format!("a pointer to {}", held.filter(|_| !is_number)?))
        })
    }

    /// Whether an object or a string starts at `address`.
    pub fn is_start(&self, address: u64) -> bool {
        let before = self.image.bytes(address.wrapping_sub(1), 1);
        match self.object(address) {
            Some(object) => object.address == address,
            None => before == [0] && self.string(address).is_some(),
        }
    }

    /// The C++ type whose `type_info` is pointed to. That holds its name, even in a stripped file.
    pub fn type_name(&self, pointer: Pointer<'_>) -> Option<String> {
        let image = self.image;
        let symbol = match pointer {
            Pointer::Symbol { name, .. } => Some(name),
            _ => self.object(pointer.address()?).map(|it| it.name),
        };
        let mangled = symbol.and_then(|it| it.strip_prefix(b"_ZTI")).or_else(|| {
            let name = image
                .pointer(pointer.address()?.checked_add(8)?)?
                .address()?;
            let name = CStr::from_bytes_until_nul(image.bytes(name, MAX_READ))
                .ok()?
                .to_bytes();
            // GCC marks a type that is local to its file.
            Some(name.strip_prefix(b"*").unwrap_or(name))
        })?;
        let unversioned = mangled.split(|&it| it == b'@').next()?;
        let name = names::demangle(&[b"_ZTI", unversioned].concat());
        name.strip_prefix("typeinfo for ").map(abridged)
    }

    fn pointee(&self, pointer: Pointer<'_>) -> Option<String> {
        match pointer {
            Pointer::Symbol { name, .. } => Some(abridged(&names::demangle(name))),
            Pointer::Address(to) | Pointer::Resolved(to) => {
                match self.context.function_containing(to) {
                    Some(_) => Some(abridged(&self.context.describe_address(to))),
                    None => self.symbol(to),
                }
            }
            _ => None,
        }
    }

    /// The object that holds `address`. One of no size holds only its own address.
    fn object(&self, address: u64) -> Option<&'c Symbol<'c>> {
        let after = self.objects.partition_point(|it| it.address <= address);
        let before = self.objects[..after].last().copied();
        before.filter(|it| address - it.address < it.size.max(1))
    }

    fn symbol(&self, address: u64) -> Option<String> {
        let object = self.object(address)?;
        let name = abridged(&names::demangle(object.name));
        Some(with_offset(name, address - object.address))
    }

    /// The text at `address` in quotes, and where it ends.
    fn string(&self, address: u64) -> Option<(String, u64)> {
        let image = self.image;
        let section = image.section_at(address)?;
        if section.has(SHF_WRITE) || section.has(SHF_EXECINSTR) {
            return None;
        }
        let bytes = image.bytes(address, MAX_READ);
        let valid = bytes.utf8_chunks().next()?.valid();
        let is_binary = |c: char| c.is_control() && !"\n\r\t\x1b".contains(c);
        let text = valid.split(is_binary).next()?;
        let is_terminated = bytes.get(text.len()) == Some(&0);
        // A lone letter and zeros are a small number, unless the next string follows at once.
        let is_number = text.len() < 3 && bytes.get(text.len() + 1).is_none_or(|&it| it == 0);
        let is_text = match is_terminated {
            true => !text.is_empty() && !is_number,
            false => text.len() >= MIN_UNTERMINATED,
        };
        let shown: String = text.chars().take(MAX_QUOTED).collect();
        let is_whole = is_terminated && shown.len() == text.len();
        let quoted = format!("{shown:?}{}", if is_whole { "" } else { "…" });
        is_text.then(|| (quoted, address + text.len() as u64))
    }
}
