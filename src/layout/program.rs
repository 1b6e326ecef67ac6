//! What holds across families: the globals, the types, and what callees do with pointers.

use std::borrow::Cow;
use std::ops::Range;

use super::globals::{Globals, is_in_got};
use super::value::{Base, Value};
use crate::arch::{Abi, Flow, Record};
use crate::calls;
use crate::context::BinaryContext;
use crate::dwarf::{DebugInfo, Shape};
use crate::elf::Architecture;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Callee {
    /// Returns a new block. The arguments at these positions give its size, as a product.
    Allocates { size: u8, count: Option<u8> },
    /// Ends a block's life without looking at it.
    Frees,
    /// May do anything with its arguments, and returns a pointer to this.
    Returns(Option<Shape>),
}

pub(super) struct Program<'p> {
    pub abi: &'static Abi,
    pub debug: DebugInfo<'p>,
    pub globals: Globals<'p>,
    context: &'p BinaryContext<'p>,
    /// Where a number that an instruction holds may be an address of data.
    data: Range<u64>,
}

impl<'p> Program<'p> {
    pub fn new(context: &'p BinaryContext<'p>, debug: DebugInfo<'p>) -> Self {
        let image = &context.program.image;
        let globals = Globals::of(image, &debug);
        let span = globals.span();
        Self {
            abi: context.program.decoder().abi(),
            debug,
            globals,
            context,
            // `adrp` names the page, and a loop may name the end.
            data: span.start & !0xfff..span.end.saturating_add(1),
        }
    }

    /// An immediate or a displacement is an address only in an image that cannot move.
    pub fn immediate(&self, constant: u64) -> Value {
        let image = &self.context.program.image;
        self.constant(
            constant,
            !image.is_position_independent && image.architecture == Architecture::X86_64,
        )
    }

    /// `adr` and `adrp` are lowered to moves.
    pub fn moved_constant(&self, constant: u64) -> Value {
        let image = &self.context.program.image;
        self.constant(
            constant,
            !image.is_position_independent || image.architecture == Architecture::AArch64,
        )
    }

    fn constant(&self, constant: u64, may_be_address: bool) -> Value {
        let is_address = may_be_address && constant >= 0x1000 && self.data.contains(&constant);
        Value::at(
            if is_address {
                Base::Image
            } else {
                Base::Number
            },
            constant as i64,
        )
    }

    /// What a load from the GOT gives. A slot stands for the function that it leads to.
    pub fn got_entry(&self, at: &Value) -> Option<Value> {
        let slot = at
            .constant()
            .filter(|&slot| is_in_got(&self.context.program.image, slot))?;
        let target = self
            .context
            .program
            .image
            .pointer(slot)
            .and_then(|pointer| pointer.address());
        Some(
            match target.filter(|&target| self.globals.at(target).is_some()) {
                Some(data) => Value::at(Base::Image, data as i64),
                None => Value::at(Base::Number, slot as i64),
            },
        )
    }

    pub fn callee(&self, target: &Value) -> Callee {
        let Some(target) = target.constant() else {
            return Callee::Returns(None);
        };
        let flow = if is_in_got(&self.context.program.image, target) {
            Flow::CallSlot
        } else {
            Flow::Call
        };
        let program = &self.context.program;
        match self.context.calls.callee(
            program,
            &Record {
                target,
                offset: 0,
                size: 0,
                flow,
                is_plain_call: false,
            },
        ) {
            calls::Callee::Import(name) => known(name).unwrap_or(Callee::Returns(None)),
            calls::Callee::Function(id) => {
                let mut names = program.functions.symbols(id).iter().take(8);
                let described = || {
                    Callee::Returns(self.debug.function(program.functions[id].address).flatten())
                };
                names
                    .find_map(|symbol| known(symbol.name))
                    .unwrap_or_else(described)
            }
            calls::Callee::Unknown => Callee::Returns(None),
        }
    }

    /// The name and start of the function that holds `address`.
    pub fn function_around(&self, address: u64) -> (Option<Cow<'p, [u8]>>, u64) {
        self.context
            .function_containing(address)
            .map_or((None, address), |function| {
                (function.name(), function.address())
            })
    }
}

/// The allocators of C, C++ and Rust.
fn known(name: &[u8]) -> Option<Callee> {
    let sized_by = |size| Callee::Allocates { size, count: None };
    // Rust's are mangled from 1.88 on, with a length and an underscore before the old name.
    let is_rust = |suffixes: &[&[u8]]| suffixes.iter().any(|suffix| name.ends_with(suffix));
    Some(match name {
        b"malloc" | b"valloc" => sized_by(0),
        b"aligned_alloc" | b"memalign" => sized_by(1),
        b"calloc" => Callee::Allocates {
            size: 1,
            count: Some(0),
        },
        b"free" | b"free_sized" => Callee::Frees,
        [b'_', b'Z', b'n', b'w' | b'a', b'm', rest @ ..] if is_standard_form(rest) => sized_by(0),
        [b'_', b'Z', b'd', b'l' | b'a', b'P', b'v', rest @ ..]
            if is_standard_form(rest.strip_prefix(b"m").unwrap_or(rest)) =>
        {
            Callee::Frees
        }
        [b'_', b'_' | b'R', ..]
            if is_rust(&[
                b"__rust_alloc",
                b"__rust_alloc_zeroed",
                b"__rdl_alloc",
                b"__rdl_alloc_zeroed",
            ]) =>
        {
            sized_by(0)
        }
        [b'_', b'_' | b'R', ..] if is_rust(&[b"__rust_dealloc", b"__rdl_dealloc"]) => Callee::Frees,
        _ => return None,
    })
}

/// Whether these further parameters of `new` or `delete` are the library's, not a placement's.
fn is_standard_form(parameters: &[u8]) -> bool {
    let rest = parameters
        .strip_prefix(b"St11align_val_t")
        .unwrap_or(parameters);
    rest.is_empty() || rest == b"RKSt9nothrow_t"
}
