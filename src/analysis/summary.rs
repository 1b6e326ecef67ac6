//! The totals of one analysis.

use serde::Serialize;

use crate::analysis::cfg::TableBound;
use crate::analysis::context::BinaryContext;
use crate::symbols::names::FunctionKind;

/// How many there are of one kind of function, and their size.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// The number of functions.
    pub count: u64,
    /// Their bytes.
    pub bytes: u64,
}

/// The totals of one analysis.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Ordinary functions and the main parts of split ones.
    pub main: Tally,
    /// Cold fragments.
    pub cold: Tally,
    /// Warm fragments.
    pub warm: Tally,
    /// Basic-block sections.
    pub part: Tally,
    /// Old copies that BOLT left behind.
    pub original: Tally,
    /// PLT stubs.
    pub plt: Tally,
    /// Families of more than one member.
    pub split_families: u64,
    /// The size of the executable sections.
    pub code_bytes: u64,
    /// Those bytes that are in a function, or are known to be padding or constants.
    pub analyzed_bytes: u64,
    /// Instructions in the functions that can run.
    pub instructions: u64,
    /// Basic blocks in them.
    pub blocks: u64,
    /// Jump tables.
    pub jump_tables: u64,
    /// Those of them whose size is guessed.
    pub guessed_jump_tables: u64,
    /// Landing pads of the functions that can run.
    pub landing_pads: u64,
    /// Reachable indirect jumps, other than through the GOT.
    pub indirect_jumps: u64,
    /// Those of them that are neither through a known table nor tail calls.
    pub unresolved_jumps: u64,
}

impl BinaryContext<'_> {
    /// Counts what the analysis found.
    pub fn summary(&self) -> Summary {
        let mut summary = Summary {
            split_families: self.split_families().len() as u64,
            blocks: self.families.block_count(),
            indirect_jumps: self.families.indirect_jump_count(),
            landing_pads: self.pads_by_function().count() as u64,
            code_bytes: self.program.coverage.code_bytes,
            analyzed_bytes: self.program.coverage.code_bytes - self.program.coverage.unread_bytes(),
            ..Summary::default()
        };
        for function in self.functions() {
            let tally = match function.kind() {
                FunctionKind::Main => &mut summary.main,
                FunctionKind::Cold => &mut summary.cold,
                FunctionKind::Warm => &mut summary.warm,
                FunctionKind::Part => &mut summary.part,
                FunctionKind::Original => &mut summary.original,
                FunctionKind::Plt => &mut summary.plt,
            };
            *tally = Tally {
                count: tally.count + 1,
                bytes: tally.bytes + function.size(),
            };
            if self.relations.is_live(function.id()) {
                summary.instructions += self.program.instruction_count(function.id());
            }
        }
        let tables = self.families.distinct_tables();
        summary.jump_tables = tables.len() as u64;
        summary.guessed_jump_tables = tables
            .iter()
            .filter(|it| it.bound == TableBound::Guessed)
            .count() as u64;
        summary.unresolved_jumps = self
            .families
            .infos()
            .map(|(_, info)| info.unresolved.len() as u64)
            .sum();
        summary
    }
}
