//! Discovery: one function per address, from symbols, FDEs and PLT stubs.

mod declared;
mod index;
mod plt;

use std::borrow::Cow;
use std::ops::{Index, Range};

use rayon::prelude::*;

use crate::binary::elf::{Image, Symbol};
use crate::symbols::names::{self, FunctionKind};
use index::AddressIndex;

/// Names one function or fragment of a binary. Ids are ordered as addresses are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FunctionId(u32);

impl FunctionId {
    pub(crate) fn new(index: usize) -> Self {
        // A function has at least one byte, and loading limits the bytes of code.
        Self(u32::try_from(index).expect("the limit on code keeps ids small"))
    }

    /// The position in address order, from zero.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How a function is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// From a symbol's size, an FDE or the PLT.
    Declared,
    /// Code that is certain leads to its start. Its end is inferred.
    Reached,
    /// It only looks like code.
    Guessed,
}

/// Code in a gap. With an origin of `Declared`, it continues the function before it.
pub(crate) struct Found {
    pub range: Range<u64>,
    pub origin: Origin,
}

/// The bytes that one function owns.
#[derive(Debug, Clone)]
pub(crate) struct Extent {
    pub address: u64,
    pub size: u32,
    /// As its name or section declares. `Relations::kind` has the last word.
    pub declared_kind: FunctionKind,
    /// A linker's thunk or BOLT's entry patch, which only passes control on.
    pub is_thunk: bool,
    pub origin: Origin,
    /// The position in `Unwind::fdes` of the FDE that starts here.
    pub fde: Option<u32>,
    symbols: Range<u32>,
}

impl Extent {
    fn unnamed(address: u64, size: u64) -> Self {
        let size = size.try_into().unwrap_or(u32::MAX);
        Self {
            address,
            size,
            declared_kind: FunctionKind::Main,
            is_thunk: false,
            origin: Origin::Declared,
            fde: None,
            symbols: 0..0,
        }
    }

    pub fn end(&self) -> u64 {
        self.address + u64::from(self.size)
    }

    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size.into()
    }

    /// Thunks, and the old copies that BOLT leaves behind.
    pub fn may_be_dead(&self) -> bool {
        self.is_thunk || self.declared_kind == FunctionKind::Original
    }

    /// Whether only an FDE says where it ends, which may be before its code does.
    pub fn is_sized_by_fde(&self) -> bool {
        self.fde.is_some() && !self.is_named() && !self.may_be_dead()
    }

    pub fn is_named(&self) -> bool {
        !self.symbols.is_empty()
    }
}

/// Every function, in address order and disjoint.
pub(crate) struct Functions<'a> {
    extents: Vec<Extent>,
    symbols: Vec<Symbol<'a>>,
    index: AddressIndex,
    /// By id: neither named as a fragment nor a thunk. Every call asks, and extents are large.
    is_ordinary: Vec<bool>,
    /// Code symbols with no size and no function of their own yet, in address order.
    pub labels: Vec<Symbol<'a>>,
    /// Fragment symbols that own no bytes, in address order.
    pub empty_fragments: Vec<Symbol<'a>>,
    /// Whether the symbols of local functions, and so of fragments, are there.
    has_local_names: bool,
}

impl<'a> Functions<'a> {
    pub fn len(&self) -> usize {
        self.extents.len()
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = FunctionId> + use<> {
        (0..self.len()).map(FunctionId::new)
    }

    pub fn par_ids(&self) -> impl IndexedParallelIterator<Item = FunctionId> + use<> {
        (0..self.len()).into_par_iter().map(FunctionId::new)
    }

    pub fn extents(&self) -> &[Extent] {
        &self.extents
    }

    /// Its name, then its aliases. A PLT stub has the name of its import.
    pub fn symbols(&self, id: FunctionId) -> &[Symbol<'a>] {
        let range = &self[id].symbols;
        &self.symbols[range.start as usize..range.end as usize]
    }

    #[inline]
    pub fn containing(&self, address: u64) -> Option<FunctionId> {
        let (index, start) = self.index.at_or_before(address)?;
        (start == address || self.extents[index].contains(address))
            .then_some(FunctionId(index as u32))
    }

    #[inline]
    pub fn starting_at(&self, address: u64) -> Option<FunctionId> {
        let (index, start) = self.index.at_or_before(address)?;
        (start == address).then_some(FunctionId(index as u32))
    }

    /// The function at `address`, unless it is named as a fragment or is a thunk.
    #[inline]
    pub fn ordinary_at(&self, address: u64) -> Option<FunctionId> {
        self.starting_at(address)
            .filter(|id| self.is_ordinary[id.index()])
    }

    /// Whether `address` is in a function whose bounds the file gives.
    pub fn is_declared_at(&self, address: u64) -> bool {
        self.containing(address)
            .is_some_and(|id| self[id].origin == Origin::Declared)
    }

    /// Its symbol's name, as a profile or a linker would spell it.
    pub fn name(&self, id: FunctionId) -> Option<Cow<'a, [u8]>> {
        let name = self.symbols(id).first()?.name;
        Some(if self[id].declared_kind == FunctionKind::Plt {
            [name, b"@plt"].concat().into()
        } else {
            name.into()
        })
    }

    /// Demangled and safe to print; made from the address if there is no symbol.
    pub fn display_name(&self, id: FunctionId) -> String {
        let suffix = if self[id].declared_kind == FunctionKind::Plt {
            "@plt"
        } else {
            ""
        };
        let named = self
            .symbols(id)
            .first()
            .map(|symbol| names::demangle(symbol.name) + suffix);
        named.unwrap_or_else(|| format!("fn_{:x}", self[id].address))
    }

    /// Whether a fragment of no size could have been at `address` before local names were stripped.
    pub fn may_have_been_empty_fragment(&self, image: &Image<'_>, address: u64) -> bool {
        !self.has_local_names
            && match self.containing(address) {
                Some(id) => self[id].address == address,
                None => image.is_code(address) || image.is_code(address.wrapping_sub(1)),
            }
    }

    pub fn last_before(&self, address: u64) -> Option<FunctionId> {
        let (index, _) = self.index.at_or_before(address.checked_sub(1)?)?;
        Some(FunctionId::new(index))
    }

    /// The start of the first function after `address`.
    pub fn next_start(&self, address: u64) -> Option<u64> {
        let next = self
            .index
            .at_or_before(address)
            .map_or(0, |(index, _)| index + 1);
        self.extents.get(next).map(|extent| extent.address)
    }

    /// Adds functions that were found between the known ones. This changes ids.
    pub fn insert(&mut self, found: &[Found]) {
        for &Found { ref range, origin } in found {
            if origin == Origin::Declared
                && let Some(id) = self.last_before(range.start)
            {
                self.extents[id.index()].size += (range.end - range.start) as u32;
                continue;
            }
            let first = self
                .labels
                .partition_point(|label| label.address < range.start);
            let names = self.labels[first..]
                .iter()
                .take_while(|label| label.address == range.start);
            let start = self.symbols.len() as u32;
            self.symbols.extend(names);
            let symbols = start..self.symbols.len() as u32;
            self.extents.push(Extent {
                symbols,
                origin,
                ..Extent::unnamed(range.start, range.end - range.start)
            });
        }
        self.extents.sort_by_key(|extent| extent.address);
        self.index = AddressIndex::new(&self.extents);
        let is_ordinary = |it: &Extent| !it.declared_kind.is_fragment() && !it.is_thunk;
        self.is_ordinary = self.extents.iter().map(is_ordinary).collect();
    }
}

impl Index<FunctionId> for Functions<'_> {
    type Output = Extent;

    fn index(&self, id: FunctionId) -> &Extent {
        &self.extents[id.index()]
    }
}
