//! What a rule reports.

use std::fmt;

use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;

/// Run on demand: demangling every name would cost more than the analysis.
type Detail = Box<dyn Fn(&BinaryContext<'_>) -> String + Send + Sync>;

/// What llvm-bolt does, from the worst to the best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Outcome {
    /// It exits with an error before it looks at the code.
    Refuses,
    /// It dies of a signal, or loops for ever.
    Crashes,
    /// It exits with an error in the middle of its work.
    Aborts,
    /// It succeeds, but the program that it writes is wrong on some path.
    Breaks,
    /// It writes the same program.
    Works,
}

impl Outcome {
    /// The name used in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Refuses => "refuses",
            Self::Crashes => "crashes",
            Self::Aborts => "aborts",
            Self::Breaks => "breaks",
            Self::Works => "works",
        }
    }
}

/// What gets past a problem without a new build.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// llvm-bolt's `--allow-stripped`.
    AllowStripped,
    /// Another change to the options.
    Options,
    /// A change to `.symtab` or the debug sections.
    Objcopy,
    /// The skip list.
    Skip,
    /// Nothing helps but another input file.
    Rebuild,
}

impl Remedy {
    /// The name used in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::AllowStripped => "allow-stripped",
            Self::Options => "options",
            Self::Objcopy => "objcopy",
            Self::Skip => "skip",
            Self::Rebuild => "rebuild",
        }
    }
}

/// One way in which a run of llvm-bolt goes wrong, or falls short.
#[derive(Debug)]
#[non_exhaustive]
pub struct Rule {
    /// Its stable name.
    pub code: &'static str,
    /// What comes of it.
    pub outcome: Outcome,
    /// What the user would see.
    pub headline: &'static str,
    /// Why llvm-bolt does that.
    pub cause: &'static str,
    /// The remedy that keeps the most code optimised.
    pub help: &'static str,
}

/// One case of a rule.
pub struct Problem {
    /// The rule.
    pub rule: &'static Rule,
    /// What gets past it.
    pub remedy: Remedy,
    /// The function at fault, if the fault is not the whole file's.
    pub function: Option<FunctionId>,
    /// The option of llvm-bolt that the remedy leaves out, without dashes.
    pub dropped_option: Option<&'static str>,
    /// The option that it adds, as it is typed.
    pub added_option: Option<&'static str>,
    pub(crate) objcopy_option: Option<&'static str>,
    /// Functions of other families that must be skipped too.
    pub(super) also_skipped: Vec<FunctionId>,
    pub(super) detail: Option<Detail>,
}

impl Problem {
    /// What is particular to this case. Safe to print.
    pub fn detail(&self, context: &BinaryContext<'_>) -> Option<String> {
        self.detail.as_ref().map(|detail| detail(context))
    }

    pub(super) fn with_detail(
        self,
        detail: impl Fn(&BinaryContext<'_>) -> String + Send + Sync + 'static,
    ) -> Self {
        Self {
            detail: Some(Box::new(detail)),
            ..self
        }
    }

    pub(super) fn with_text(self, detail: impl Into<String>) -> Self {
        let detail = detail.into();
        self.with_detail(move |_| detail.clone())
    }
}

impl fmt::Debug for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Problem({:?}, {:?})", self.rule.code, self.function)
    }
}

impl Rule {
    pub(super) fn of_file(&'static self, remedy: Remedy) -> Problem {
        Problem {
            rule: self,
            remedy,
            function: None,
            dropped_option: None,
            added_option: None,
            objcopy_option: None,
            also_skipped: Vec::new(),
            detail: None,
        }
    }

    /// A problem that only another input file gets past.
    pub(super) fn of_build(&'static self, detail: impl Into<String>) -> Problem {
        self.of_file(Remedy::Rebuild).with_text(detail)
    }

    /// A problem that goes away without this option.
    pub(super) fn of_option(&'static self, name: &'static str) -> Problem {
        let problem = self.of_file(Remedy::Options);
        Problem {
            dropped_option: Some(name),
            ..problem.with_text(format!("`--{name}`"))
        }
    }

    /// A problem that skipping the family of `function` avoids.
    pub(super) fn of_function(
        &'static self,
        function: FunctionId,
        detail: impl Fn(&BinaryContext<'_>) -> String + Send + Sync + 'static,
    ) -> Problem {
        Problem {
            function: Some(function),
            ..self.of_file(Remedy::Skip).with_detail(detail)
        }
    }

    /// The same, where the detail is the place of the instruction at `site`, after some `words`.
    pub(super) fn of_site(
        &'static self,
        function: FunctionId,
        words: &'static str,
        site: u64,
    ) -> Problem {
        self.of_function(function, move |it| {
            format!("{words} `{}`", it.describe_address(site))
        })
    }

    /// The same, where it is the address of one of the function's tables.
    pub(super) fn of_table(&'static self, function: FunctionId, table: u64) -> Problem {
        self.of_function(function, move |context| {
            let name = context.function(function).display_name();
            format!("the table at {table:#x} of `{name}`")
        })
    }

    /// The same, where the function's name says all.
    pub(super) fn of_named(&'static self, function: FunctionId) -> Problem {
        self.of_function(function, move |context| {
            format!("`{}`", context.function(function).display_name())
        })
    }
}
