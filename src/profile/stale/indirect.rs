//! Finds the functions that Rust code reaches without naming them in a call.

use rustc_hash::FxHashMap;

use crate::analysis::cfg::BlockId;
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::{InstructionKind, Lowered, Memory, Op, Source};
use crate::code::dataflow::{Tracker, Walk, track};
use crate::profile::hashing::{Code, Collector, Referent, Referents, Site};

/// Tables lie back to back, so only their first entries are sure to be their own.
const TABLE_WORDS: u64 = 24;

/// The functions in the table at `address`, if it is one for a trait object: a destructor, a size,
/// an alignment and the methods. Only that tells apart the copies of a method that no call names.
pub fn methods(program: &Program<'_>, address: u64) -> impl Iterator<Item = FunctionId> {
    let word = move |index: u64| {
        program
            .image
            .pointer(address.wrapping_add(8 * index))?
            .address()
    };
    let function = move |index| program.functions.starting_at(word(index)?);
    let alignment = program.image.integer(address.wrapping_add(16), 8);
    let is_table = alignment.is_some_and(|it| it.is_power_of_two() && it <= 4096)
        && (word(0) == Some(0) || function(0).is_some());
    let functions = is_table.then(|| {
        function(0)
            .into_iter()
            .chain((3..TABLE_WORDS).map_while(function))
    });
    functions.into_iter().flatten()
}

/// The callee of each call through a register that holds an entry of the GOT, by the call's address.
///
/// Rust calls other crates through the GOT, and loads the entry once for a loop or for several
/// calls. Whether it does so changes from build to build, so these must count as direct calls.
pub fn held_callees(
    referents: &Referents<'_>,
    code: &Code<'_, impl Collector>,
) -> FxHashMap<u64, FunctionId> {
    let mut tracker = HeldCallees {
        referents,
        code,
        operations: Vec::new(),
        callees: FxHashMap::default(),
    };
    let sites = || code.all_sites().iter();
    let calls_register = |site: &Site| site.kind == Some(InstructionKind::CallIndirect);
    if sites().any(calls_register)
        && sites().any(|site| tracker.loads_callee(site))
        && track(referents.context, &code.cfg, &mut tracker).is_none()
    {
        tracker.callees.clear();
    }
    tracker.callees
}

struct HeldCallees<'a, C: Collector> {
    referents: &'a Referents<'a>,
    code: &'a Code<'a, C>,
    operations: Vec<Lowered>,
    callees: FxHashMap<u64, FunctionId>,
}

impl<C: Collector> HeldCallees<'_, C> {
    fn is_slot(&self, address: u64) -> bool {
        self.referents.context.image().got.contains(&address)
    }

    fn loads_callee(&self, site: &Site) -> bool {
        site.function.is_some() && !site.calls && site.target.is_some_and(|it| self.is_slot(it))
    }

    fn loaded(&self, op: Op) -> Option<FunctionId> {
        let Op::Load {
            memory:
                Memory {
                    base: None,
                    index: None,
                    displacement,
                    ..
                },
            ..
        } = op
        else {
            return None;
        };
        match self
            .is_slot(displacement as u64)
            .then(|| self.referents.at(displacement as u64))?
        {
            Referent::Function(callee, _) => Some(callee),
            _ => None,
        }
    }
}

impl<C: Collector> Tracker for HeldCallees<'_, C> {
    type Value = Option<FunctionId>;

    fn join(&mut self, _: Self::Value, _: Self::Value) -> Self::Value {
        None
    }

    fn run(&mut self, id: BlockId, walk: &mut Walk<'_, Self::Value>) -> Option<()> {
        let (program, block, sites) = (
            self.referents.context.program(),
            &self.code.cfg[id],
            self.code.sites(id),
        );
        if walk.relevant_registers() == 0 && !sites.iter().any(|site| self.loads_callee(site)) {
            sites
                .iter()
                .for_each(|site| _ = self.callees.remove(&site.address));
            return Some(());
        }
        self.operations.clear();
        let bytes = program.image.bytes(block.address, block.size.into());
        program
            .decoder()
            .lower(bytes, block.address, &mut self.operations);
        for &lowered in &self.operations {
            if let Op::Call(Source::Reg(register)) = lowered.op {
                match walk.get(register) {
                    Some(callee) => self.callees.insert(lowered.address, callee),
                    None => self.callees.remove(&lowered.address),
                };
            }
            walk.apply(lowered, self.loaded(lowered.op).or(walk.copied(lowered.op)));
        }
        Some(())
    }
}
