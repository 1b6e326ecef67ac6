//! Which symbol llvm-bolt knows a function by. It takes none from `.dynsym` or a debug file.
//!
//! Of untyped symbols, as clang's fragments have, it keeps only the first at an address, even if
//! that one has no size. After a function of no size it takes them all for labels, so the fragments
//! that follow `frame_dummy` are known only by their FDEs.

use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::binary::elf::{Symbol, SymbolKind};
use crate::support::sorted::run_of;

pub(crate) struct Naming<'c> {
    program: &'c Program<'c>,
    /// The addresses that only `.dynsym` or a debug file names.
    unnamed: FxHashSet<u64>,
    /// The addresses whose symbols all pass for labels, in order.
    labels: Vec<u64>,
    /// The symbol that wins where several untyped ones compete, in address order.
    winners: Vec<&'c Symbol<'c>>,
}

impl<'c> Naming<'c> {
    pub fn of(program: &'c Program<'c>) -> Self {
        let image = &program.image;
        let mut naming = Self {
            program,
            unnamed: image.exports.iter().map(|it| it.address).collect(),
            labels: Vec::new(),
            winners: Vec::new(),
        };
        if !image.has_own_symbols {
            naming
                .unnamed
                .extend(image.symbols.iter().map(|it| it.address));
        }
        for symbol in image
            .own_symbols()
            .iter()
            .filter(|it| !it.name.is_empty() && !is_mapping(it))
        {
            naming.unnamed.remove(&symbol.address);
        }
        let may_be_label = |it: &Symbol<'_>| it.is_local && it.kind == SymbolKind::Untyped;
        if !image
            .symbols
            .iter()
            .any(|it| may_be_label(it) && it.size > 0)
        {
            return naming;
        }
        let mut symbols: Vec<_> = (image.symbols.iter())
            .filter(|it| !matches!(it.kind, SymbolKind::File | SymbolKind::ThreadLocal))
            .filter(|it| image.is_code(it.address) && !is_mapping(it))
            .collect();
        symbols.sort_by_key(|symbol| symbol.address);
        let mut previous: Option<Range<u64>> = None;
        for aliases in symbols.chunk_by(|a, b| a.address == b.address) {
            let address = aliases[0].address;
            if previous.as_ref().is_some_and(|it| it.contains(&address)) {
                continue;
            }
            let follows_empty = previous.as_ref().is_some_and(Range::is_empty);
            let Some(first) = aliases
                .iter()
                .find(|it| !follows_empty || !may_be_label(it))
            else {
                naming.labels.push(address);
                continue;
            };
            if aliases.len() > 1 && aliases.iter().all(|it| it.kind != SymbolKind::Function) {
                naming.winners.push(first);
            }
            let fde = (program.functions.starting_at(address)).and_then(|id| program.fde(id));
            let sizes = aliases.iter().map(|symbol| symbol.size);
            let size = sizes.fold(fde.map_or(0, |fde| fde.size.into()), u64::max);
            previous = Some(address..address.saturating_add(size));
        }
        naming
    }

    pub fn is_label(&self, address: u64) -> bool {
        self.labels.binary_search(&address).is_ok()
    }

    /// The symbol that names the function, unless it is known only by its address.
    pub fn symbol(&self, id: FunctionId) -> Option<&'c Symbol<'c>> {
        let (functions, address) = (&self.program.functions, self.program.functions[id].address);
        if self.unnamed.contains(&address) || self.is_label(address) {
            return None;
        }
        let symbols = functions.symbols(id);
        let typed = symbols.iter().find(|it| it.kind == SymbolKind::Function);
        let winner = || {
            run_of(&self.winners, |it| it.address, address)
                .first()
                .copied()
        };
        typed.or_else(winner).or(symbols.first())
    }
}

/// Whether a symbol only marks where code or data starts, as `$x` does.
fn is_mapping(symbol: &Symbol<'_>) -> bool {
    symbol.name.starts_with(b"$")
}
