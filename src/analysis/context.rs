//! The finished analysis of one binary.

use std::fmt;

use crate::analysis::cfg::{AnalysisInputs, Cfg, JumpTable, ResolvedTargets};
use crate::analysis::checks::{Checker, Explanation, Finding};
use crate::analysis::families::FamilyResults;
use crate::analysis::fragments::{Parent, ParentResolver, Relations};
use crate::analysis::functions::FunctionId;
use crate::analysis::noreturn::Calls;
use crate::analysis::scan::Program;
use crate::binary::elf::{Architecture, Binary, Image, LoadError};
use crate::binary::unwind::Unwind;
use crate::support::sorted::distinct;
use crate::support::timing::Timings;
use crate::symbols::names::FunctionKind;

/// Everything that the analysis knows of one binary. It never changes once made.
pub struct BinaryContext<'a> {
    pub(super) binary: &'a Binary,
    pub(super) program: Program<'a>,
    pub(super) calls: Calls,
    pub(super) relations: Relations,
    pub(super) families: FamilyResults,
    findings: Vec<Finding>,
    timings: Timings,
}

/// A place where exceptions resume.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct LandingPad {
    /// The address of the pad, which may be in another fragment.
    pub address: u64,
    /// The function whose exception table names it.
    pub function: FunctionId,
}

impl<'a> BinaryContext<'a> {
    /// Runs the whole analysis, on the current rayon thread pool.
    pub fn analyze(binary: &'a Binary) -> Result<Self, LoadError> {
        let mut timings = Timings::default();
        let (image, unwind) = timings.time("load", || {
            Image::load(binary).map(|image| {
                let unwind = Unwind::read(&image);
                (image, unwind)
            })
        })?;
        let program = Program::scan(image, unwind, &mut timings);
        let (calls, (resolver, relations)) = timings.time("returns, relate", || {
            rayon::join(
                || Calls::analyze(&program),
                || {
                    let resolver = ParentResolver::new(&program);
                    let relations = resolver.relate();
                    (resolver, relations)
                },
            )
        });
        let (families, relations) = timings.time("flow", || {
            FamilyResults::analyze(&program, &calls, resolver, relations)
        });
        let inputs = AnalysisInputs {
            program: &program,
            calls: &calls,
            relations: &relations,
        };
        let findings = timings.time("check", || {
            Checker {
                inputs,
                families: &families,
            }
            .run()
        });
        log::info!(
            "{}: {} functions, {} findings",
            binary.path().display(),
            program.functions.len(),
            findings.len()
        );
        Ok(Self {
            binary,
            program,
            calls,
            relations,
            families,
            findings,
            timings,
        })
    }

    /// The file that was analysed.
    pub fn binary(&self) -> &'a Binary {
        self.binary
    }

    pub(crate) fn program(&self) -> &Program<'a> {
        &self.program
    }

    pub(crate) fn image(&self) -> &Image<'a> {
        &self.program.image
    }

    pub(crate) fn relations(&self) -> &Relations {
        &self.relations
    }

    pub(crate) fn family_results(&self) -> &FamilyResults {
        &self.families
    }

    /// The processor that the code is for.
    pub fn architecture(&self) -> Architecture {
        self.program.image.architecture
    }

    /// Every function and fragment, in address order.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = Function<'_>> {
        self.program.functions.ids().map(|id| self.function(id))
    }

    /// The function with this id, which must come from this context.
    pub fn function(&self, id: FunctionId) -> Function<'_> {
        Function { context: self, id }
    }

    /// The function whose bytes include `address`.
    pub fn function_containing(&self, address: u64) -> Option<Function<'_>> {
        self.program
            .functions
            .containing(address)
            .map(|id| self.function(id))
    }

    /// Whether two functions are in one family: parent and child, siblings, or joined by folding.
    pub fn are_related_fragments(&self, a: FunctionId, b: FunctionId) -> bool {
        self.relations.are_related(a, b)
    }

    /// The families of more than one member, each in address order.
    pub fn split_families(&self) -> impl ExactSizeIterator<Item = &[FunctionId]> {
        self.relations.split.iter().map(Vec::as_slice)
    }

    /// Builds the control-flow graph of the family that `id` is in.
    pub fn cfg(&self, id: FunctionId) -> Cfg<'_> {
        let mut cfg = Cfg::default();
        self.rebuild_cfg(&mut cfg, id);
        cfg
    }

    /// As `cfg`, but reusing the buffers of an earlier graph.
    pub(crate) fn rebuild_cfg<'c>(&'c self, cfg: &mut Cfg<'c>, id: FunctionId) {
        let family = self.relations.family(id);
        let none = ResolvedTargets::default();
        cfg.build(
            self.inputs(),
            &family,
            self.families
                .info_of(family[0])
                .map_or(&none, |info| &info.resolved),
        );
    }

    /// The leader of every family that can run, PLT stubs aside, in address order.
    pub(crate) fn family_leaders(&self) -> Vec<FunctionId> {
        let leads = |&id: &FunctionId| {
            self.relations.is_live(id)
                && self.relations.kind(id) != FunctionKind::Plt
                && self.relations.leader(id) == id
        };
        self.program.functions.ids().filter(leads).collect()
    }

    /// The tables of the family that `id` is in.
    pub(crate) fn tables_of(&self, id: FunctionId) -> &[JumpTable] {
        self.families
            .info_of(self.relations.leader(id))
            .map_or(&[], |info| &info.resolved.tables)
    }

    /// Every jump table, in address order.
    pub fn jump_tables(&self) -> Vec<JumpTable> {
        let mut tables: Vec<JumpTable> = self
            .families
            .distinct_tables()
            .into_iter()
            .cloned()
            .collect();
        tables.iter_mut().for_each(|table| table.jumps.clear());
        for used in self.families.tables() {
            let position = tables.partition_point(|table| table.address < used.address);
            tables[position].jumps.extend(&used.jumps);
        }
        tables
            .iter_mut()
            .for_each(|table| table.jumps.sort_unstable());
        tables
    }

    /// Every landing pad of the functions that can run, in address order.
    pub fn landing_pads(&self) -> Vec<LandingPad> {
        distinct(self.pads_by_function())
    }

    pub(crate) fn pads_by_function(&self) -> impl Iterator<Item = LandingPad> {
        let live = self
            .program
            .functions
            .ids()
            .filter(|&id| self.relations.is_live(id));
        live.flat_map(|function| {
            let pads = self
                .program
                .call_sites(function)
                .filter_map(|site| site.pad);
            distinct(pads)
                .into_iter()
                .map(move |address| LandingPad { address, function })
        })
    }

    /// Every finding, notes included, in address order.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Puts one of this context's findings into words.
    pub fn explain(&self, finding: &Finding) -> Explanation {
        Checker {
            inputs: self.inputs(),
            families: &self.families,
        }
        .explain(finding)
    }

    /// How long each stage took.
    pub fn timings(&self) -> &Timings {
        &self.timings
    }

    pub(crate) fn inputs(&self) -> AnalysisInputs<'_> {
        AnalysisInputs {
            program: &self.program,
            calls: &self.calls,
            relations: &self.relations,
        }
    }

    /// `name+0x12`, or the bare address outside all functions. Safe to print.
    pub(crate) fn describe_address(&self, address: u64) -> String {
        match self.function_containing(address) {
            Some(function) if function.address() == address => function.display_name(),
            Some(function) => format!(
                "{}+{:#x}",
                function.display_name(),
                address - function.address()
            ),
            None => format!("{address:#x}"),
        }
    }
}

impl fmt::Debug for BinaryContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BinaryContext").field(self.binary).finish()
    }
}

/// One function or fragment of a [`BinaryContext`].
#[derive(Clone, Copy)]
pub struct Function<'c> {
    context: &'c BinaryContext<'c>,
    id: FunctionId,
}

impl<'c> Function<'c> {
    /// Its id in the context.
    pub fn id(self) -> FunctionId {
        self.id
    }

    /// The address of its first byte.
    pub fn address(self) -> u64 {
        self.context.program.functions[self.id].address
    }

    /// The number of bytes that it owns.
    pub fn size(self) -> u64 {
        self.context.program.functions[self.id].size.into()
    }

    /// What it is to its family.
    pub fn kind(self) -> FunctionKind {
        self.context.relations.kind(self.id)
    }

    /// Its mangled name, which need not be UTF-8. That of a PLT stub ends in `@plt`.
    pub fn name(self) -> Option<std::borrow::Cow<'c, [u8]>> {
        self.context.program.functions.name(self.id)
    }

    /// Its other names.
    pub fn aliases(self) -> impl Iterator<Item = &'c [u8]> {
        self.context
            .program
            .functions
            .symbols(self.id)
            .iter()
            .skip(1)
            .map(|symbol| symbol.name)
    }

    /// Its name, demangled and safe to print; `fn_` and its address if it has none.
    pub fn display_name(self) -> String {
        self.context.program.functions.display_name(self.id)
    }

    /// The functions that it was split from, with the evidence. Folding can give several.
    pub fn parents(self) -> &'c [Parent] {
        self.context.relations.parents_of(self.id)
    }

    /// The member of its family with the lowest address, which stands for the family.
    pub fn leader(self) -> Self {
        self.context
            .function(self.context.relations.leader(self.id))
    }

    /// The members of its family, itself included, in address order.
    pub fn family(self) -> impl Iterator<Item = Self> {
        let family = self.context.relations.family(self.id);
        (0..family.len()).map(move |position| self.context.function(family[position]))
    }

    /// Whether a call to it can come back.
    pub fn returns(self) -> bool {
        self.context.calls.returns(self.id)
    }
}

impl fmt::Debug for Function<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {:#x}", self.display_name(), self.address())
    }
}
