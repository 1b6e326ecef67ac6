//! Which untyped symbol names a function, as clang's fragments are named. llvm-bolt keeps only the
//! first at an address, even if that one has no size. After a function of no size it takes them
//! all for labels, so the fragments that follow `frame_dummy` are known only by their FDEs.

use std::ops::Range;

use crate::elf::{Symbol, SymbolKind};
use crate::scan::Program;
use crate::sorted::run_of;

#[derive(Default)]
pub(super) struct Naming<'c> {
    /// The addresses whose symbols all pass for labels, in order.
    labels: Vec<u64>,
    /// The symbol that wins where several untyped ones compete, in address order.
    winners: Vec<&'c Symbol<'c>>,
}

impl<'c> Naming<'c> {
    pub fn of(program: &'c Program<'c>) -> Self {
        let (image, mut naming) = (&program.image, Self::default());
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
            .filter(|it| image.is_code(it.address) && !it.name.starts_with(b"$"))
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

    pub fn winner(&self, address: u64) -> Option<&'c Symbol<'c>> {
        run_of(&self.winners, |it| it.address, address)
            .first()
            .copied()
    }
}
