//! Pairs that are still to be proved, and the first ones: those that no code gives.

use super::files::Files;
use super::finding::{Code, Finding, Pair};
use crate::support::sorted::run_of;

/// How an address is used, which says what must hold of the place that it names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Usage {
    /// A symbol says that a function is there.
    Seed,
    /// Control goes there.
    Transfer,
    /// Code runs past the end of its function, which a compiler's never does.
    RunOn,
    /// Control goes there from bytes that may never run.
    Guess,
    /// The program holds it as a value.
    Pointer,
    /// It may be a number that only looks like an address.
    Lookalike,
}

/// A claim that two addresses correspond.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Claim {
    pub usage: Usage,
    pub target: Pair,
    /// The instruction or the slot that makes it.
    pub from: Pair,
}

/// Collects what the loader's tables and the data claim, and where they differ.
pub(super) struct Roots<'a> {
    pub files: &'a Files<'a>,
    pub claims: Vec<Claim>,
    pub findings: Vec<Finding>,
}

impl<'a> Roots<'a> {
    pub fn find(files: &'a Files<'a>) -> Self {
        let (claims, findings) = Default::default();
        let mut roots = Self {
            files,
            claims,
            findings,
        };
        roots.compare_loading();
        roots.compare_relocations();
        roots.compare_data();
        roots
    }

    /// Notes that `what`, at `from`, holds these addresses.
    pub fn address(&mut self, usage: Usage, target: Pair, from: Pair, what: &dyn Fn() -> String) {
        if self.files.original.image.is_code(target.original) {
            self.claims.push(Claim {
                usage,
                target,
                from,
            });
        } else if !self.files.is_same_data(target) {
            let cause = format!("{} points elsewhere", what());
            self.differs(Code::TargetDiffers, from, cause, target.as_hex());
        }
    }

    pub fn differs(&mut self, code: Code, at: Pair, cause: impl Into<String>, texts: [String; 2]) {
        self.findings.push(Finding::new(code, at, cause, texts));
    }
}

/// Symbols whose meaning is a place in the layout, and which BOLT therefore sets.
const LAYOUT_SYMBOLS: [&[u8]; 6] = [
    b"_end",
    b"__hot_start",
    b"__hot_end",
    b"__hot_data_start",
    b"__hot_data_end",
    b"__EH_FRAME_BEGIN__",
];

impl Files<'_> {
    /// Whether two addresses outside the code name the same thing.
    #[inline]
    pub fn is_same_data(&self, target: Pair) -> bool {
        target.is_same() || self.is_layout_symbol(target)
    }

    pub fn is_layout_symbol(&self, target: Pair) -> bool {
        let [old, new] = &self.layout_symbols();
        let of = |marks: &[(u64, usize)], address| -> Vec<usize> {
            run_of(marks, |mark| mark.0, address)
                .iter()
                .map(|mark| mark.1)
                .collect()
        };
        let names = of(new, target.optimised);
        of(old, target.original)
            .iter()
            .any(|name| names.contains(name))
    }

    /// For each file, the address of each of `LAYOUT_SYMBOLS` with its position there.
    fn layout_symbols(&self) -> &[Vec<(u64, usize)>; 2] {
        self.layout_symbols.get_or_init(|| {
            [&self.original, &self.optimised].map(|file| {
                let symbols = file.image.symbols.iter().map(|it| (it.name, it.address));
                let all = symbols.chain(file.image.dynamic_symbols().map(|it| (it.name, it.value)));
                let mut marks: Vec<_> = all
                    .filter_map(|(name, at)| {
                        Some((at, LAYOUT_SYMBOLS.iter().position(|&it| it == name)?))
                    })
                    .collect();
                marks.sort_unstable();
                marks
            })
        })
    }
}
