//! What a call does with the pointers that it is given, and what it gives back.

use crate::analysis::context::BinaryContext;
use crate::analysis::noreturn;
use crate::arch::{InstructionKind, Record};
use crate::binary::dwarf::{DebugInfo, Shape};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Callee {
    /// Returns a new block. The arguments at these positions give its size, as a product.
    Allocates { size: u8, count: Option<u8> },
    /// Ends a block's life without looking at it.
    Frees,
    /// Returns twice, or is a piece of its caller: the caller's graph is not the whole story.
    Irregular,
    /// May do anything with its arguments, and returns a pointer to this.
    Returns(Option<Shape>),
}

impl Callee {
    /// What is reached by a `InstructionKind::Call` of a function, or a `InstructionKind::CallSlot` through the GOT.
    pub fn at(
        context: &BinaryContext<'_>,
        debug: &DebugInfo<'_>,
        flow: InstructionKind,
        target: u64,
    ) -> Self {
        let program = context.program();
        let record = Record {
            target,
            offset: 0,
            size: 0,
            kind: flow,
            is_plain_call: false,
        };
        let callee = match context.noreturn().callee(program, &record) {
            noreturn::Callee::Import(name) => Self::named(name),
            noreturn::Callee::Function(id) => {
                let mut symbols = program.functions.symbols(id).iter().take(8);
                let described = || {
                    Some(Self::Returns(
                        debug.result_of(program.functions[id].address)?.pointee,
                    ))
                };
                symbols
                    .find_map(|symbol| Self::named(symbol.name))
                    .or_else(described)
            }
            noreturn::Callee::Unknown => None,
        };
        callee.unwrap_or(Self::Returns(None))
    }

    /// The functions that C, C++, Rust and their compilers give a meaning.
    fn named(name: &[u8]) -> Option<Self> {
        let sized_by = |size| Self::Allocates { size, count: None };
        // Rust's are mangled from 1.88 on, with a length and an underscore before the old name.
        let is_rust = |suffixes: &[&str]| {
            suffixes
                .iter()
                .any(|suffix| name.ends_with(suffix.as_bytes()))
        };
        Some(match name {
            b"malloc" | b"valloc" => sized_by(0),
            b"aligned_alloc" | b"memalign" => sized_by(1),
            b"calloc" => Self::Allocates {
                size: 1,
                count: Some(0),
            },
            b"free" | b"free_sized" => Self::Frees,
            b"setjmp" | b"_setjmp" | b"sigsetjmp" | b"__sigsetjmp" | b"getcontext" => {
                Self::Irregular
            }
            _ if name.starts_with(b"OUTLINED_FUNCTION_") => Self::Irregular,
            [b'_', b'Z', b'n', b'w' | b'a', b'm', rest @ ..] if is_standard_form(rest) => {
                sized_by(0)
            }
            [b'_', b'Z', b'd', b'l' | b'a', b'P', b'v', rest @ ..]
                if is_standard_form(rest.strip_prefix(b"m").unwrap_or(rest)) =>
            {
                Self::Frees
            }
            [b'_', b'_' | b'R', ..]
                if is_rust(&[
                    "__rust_alloc",
                    "__rust_alloc_zeroed",
                    "__rdl_alloc",
                    "__rdl_alloc_zeroed",
                ]) =>
            {
                sized_by(0)
            }
            [b'_', b'_' | b'R', ..] if is_rust(&["__rust_dealloc", "__rdl_dealloc"]) => Self::Frees,
            _ => return None,
        })
    }
}

/// Whether these further parameters of `new` or `delete` are the library's, not a placement's.
fn is_standard_form(parameters: &[u8]) -> bool {
    let rest = parameters
        .strip_prefix(b"St11align_val_t")
        .unwrap_or(parameters);
    rest.is_empty() || rest == b"RKSt9nothrow_t"
}
