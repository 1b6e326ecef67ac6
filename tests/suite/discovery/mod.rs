//! What the analysis finds, and what it admits that it does not know.

mod execution;
mod gaps;
mod returns;
mod tables;

use boltlite::{Binary, BinaryContext};

use crate::support::{Compiled, Symbols, compile};

/// A program from assembly, with the symbols that it has before it is stripped.
struct Assembled {
    binary: Binary,
    symbols: Symbols,
    _files: Compiled,
}

impl Assembled {
    /// `body` starts in `.text`, and defines `_start`. `-s` among the flags strips it.
    fn new(body: &str, flags: &[&str]) -> Self {
        let source = format!(".include \"macros.s\"\n.text\n.globl _start\n{body}");
        let link = |flags: &[&str]| {
            compile(
                &[("prog.s", &source)],
                &[&["-nostdlib", "-static"], flags].concat(),
            )
        };
        let files = link(flags);
        Self {
            binary: Binary::open(files.path()).unwrap(),
            symbols: Symbols::of(&link(&[]).path()),
            _files: files,
        }
    }

    fn analyze(&self) -> BinaryContext<'_> {
        BinaryContext::analyze(&self.binary).unwrap()
    }

    fn at(&self, name: &str) -> u64 {
        self.symbols.start(name)
    }
}

/// The code of each finding, notes included.
fn codes(context: &BinaryContext<'_>) -> Vec<&'static str> {
    context
        .findings()
        .iter()
        .map(|it| it.code.as_str())
        .collect()
}
