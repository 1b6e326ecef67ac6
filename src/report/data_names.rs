//! Words for an address of data: its symbol, the import in its GOT slot, or the string there.

use std::cell::{OnceCell, RefCell};
use std::cmp::Reverse;
use std::ffi::CStr;
use std::rc::Rc;

use goblin::elf::section_header::{SHF_EXECINSTR, SHF_WRITE};
use rustc_hash::FxHashMap;

use super::text::{abridged, with_offset};
use crate::analysis::context::{BinaryContext, Function};
use crate::analysis::functions::FunctionId;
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
    objects: Vec<Object<'c>>,
    /// Names are kept, since each is demangled for many lines.
    functions: RefCell<FxHashMap<FunctionId, Rc<str>>>,
}

struct Object<'c> {
    address: u64,
    symbol: &'c Symbol<'c>,
    name: OnceCell<Rc<str>>,
}

impl Object<'_> {
    fn name(&self) -> Rc<str> {
        let demangled = || abridged(&names::demangle(self.symbol.name)).into();
        self.name.get_or_init(demangled).clone()
    }
}

impl<'c> DataNames<'c> {
    pub fn new(context: &'c BinaryContext<'c>) -> Self {
        let is_named = |it: &&Symbol<'_>| !it.name.is_empty() && !it.name.starts_with(b".L");
        let symbols = context.objects().filter(is_named);
        let mut symbols = Vec::from_iter(symbols.map(|it| (it.address, it)));
        symbols.sort_by_key(|it| it.0);
        let object = |aliases: &[(u64, &'c Symbol<'c>)]| {
            let &(address, symbol) =
                (aliases.iter()).min_by_key(|it| (Reverse(it.1.size), it.1.is_local))?;
            Some(Object {
                address,
                symbol,
                name: OnceCell::new(),
            })
        };
        let objects = symbols
            .chunk_by(|a, b| a.0 == b.0)
            .filter_map(object)
            .collect();
        Self {
            context,
            image: context.image(),
            objects,
            functions: RefCell::default(),
        }
    }

    /// `table+0x8`, `free@got`, `"a string"` or `greeting "hello"`. Safe to print.
    pub fn name(&self, address: u64) -> Option<String> {
        let (name, offset) = self.place(address)?;
        Some(with_offset(name.to_string(), offset))
    }

    /// The same, with the offset apart.
    pub fn place(&self, address: u64) -> Option<(Rc<str>, u64)> {
        let slot = self.image.got_slot(address);
        let words = if let Some(held) = slot.and_then(|pointer| self.pointee(pointer)) {
            held + "@got"
        } else if let Some(object) = self.object(address) {
            // Within an object, letters are more likely to be the entries of a table.
            let offset = address - object.address;
            match (offset == 0).then(|| self.string(address)).flatten() {
                Some((string, size)) if object.symbol.size.abs_diff(size) <= 1 => {
                    format!("{} {string}", object.name())
                }
                _ => return Some((object.name(), offset)),
            }
        } else if let Some((string, _)) = self.string(address) {
            string
        } else {
            ["a pointer to ", &self.held_at(address)?].concat()
        };
        Some((words.into(), 0))
    }

    /// Its name, cut to the width of a remark.
    pub fn function(&self, function: Function<'_>) -> Rc<str> {
        let mut known = self.functions.borrow_mut();
        let name = known.entry(function.id());
        name.or_insert_with(|| abridged(&function.display_name()).into())
            .clone()
    }

    /// What the word at `address` points to, unless it is a number.
    fn held_at(&self, address: u64) -> Option<String> {
        let section = self.image.section_at(address)?;
        // The loader relocates only what is writable.
        if section.has(SHF_EXECINSTR)
            || self.image.is_position_independent && !section.has(SHF_WRITE)
        {
            return None;
        }
        let pointer = self.image.pointer(address)?;
        (self.pointee(pointer)).or_else(|| Some(self.string(pointer.address()?)?.0))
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
            _ => self.object(pointer.address()?).map(|it| it.symbol.name),
        };
        let mangled = symbol.and_then(|it| it.strip_prefix(b"_ZTI")).or_else(|| {
            let field = pointer.address()?.checked_add(8)?;
            let text = image.bytes(image.pointer(field)?.address()?, MAX_READ);
            let name = CStr::from_bytes_until_nul(text).ok()?.to_bytes();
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
                    Some(it) if it.address() == to => Some(self.function(it).to_string()),
                    Some(_) => Some(abridged(&self.context.describe_address(to))),
                    None => self
                        .object(to)
                        .map(|it| with_offset(it.name().to_string(), to - it.address)),
                }
            }
            _ => None,
        }
    }

    /// The object that holds `address`. One of no size holds only its own address.
    fn object(&self, address: u64) -> Option<&Object<'c>> {
        let after = self.objects.partition_point(|it| it.address <= address);
        let before = self.objects[..after].last();
        before.filter(|it| address - it.address < it.symbol.size.max(1))
    }

    /// The text at `address` in quotes, and its size.
    fn string(&self, address: u64) -> Option<(String, u64)> {
        let image = self.image;
        let section = image.section_at(address)?;
        if section.has(SHF_WRITE) || section.has(SHF_EXECINSTR) {
            return None;
        }
        let bytes = image.bytes(address, MAX_READ);
        let line = &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())];
        let valid = line.utf8_chunks().next()?.valid();
        let is_binary = |c: char| c.is_control() && !"\n\r\t\x1b".contains(c);
        let text = valid.split(is_binary).next()?;
        let is_terminated = bytes.get(text.len()) == Some(&0);
        // A lone letter and zeros are a small number, unless the next string follows at once.
        let is_number = text.len() < 3 && bytes.get(text.len() + 1).is_none_or(|&it| it == 0);
        let is_text = match is_terminated {
            true => !text.is_empty() && !is_number,
            false => text.len() >= MIN_UNTERMINATED,
        };
        is_text.then(|| {
            let shown: String = text.chars().take(MAX_QUOTED).collect();
            let is_whole = is_terminated && shown.len() == text.len();
            (
                format!("{shown:?}{}", if is_whole { "" } else { "…" }),
                text.len() as u64,
            )
        })
    }
}
