//! What a rule reports.

use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;

/// Run on demand: demangling every name would cost more than the analysis.
type Detail = Box<dyn Fn(&BinaryContext<'_>) -> String + Send>;

/// What llvm-bolt does, in the order in which it would happen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    /// It exits with an error before it looks at the code.
    Refuses,
    /// It dies of a signal, or loops for ever.
    Crashes,
    /// It exits with an error in the middle of its work.
    Aborts,
    /// It succeeds, but the program that it writes is wrong on some path.
    Breaks,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Refuses => "refuses",
            Self::Crashes => "crashes",
            Self::Aborts => "aborts",
            Self::Breaks => "breaks",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remedy {
    AllowStripped,
    Objcopy,
    Skip,
    /// Nothing helps but another input file.
    Rebuild,
}

impl Remedy {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::AllowStripped => "allow-stripped",
            Self::Objcopy => "objcopy",
            Self::Skip => "skip",
            Self::Rebuild => "rebuild",
        }
    }
}

pub(crate) struct Rule {
    pub code: &'static str,
    pub outcome: Outcome,
    pub headline: &'static str,
    /// Why llvm-bolt does that.
    pub cause: &'static str,
    pub help: &'static str,
}

pub(crate) struct Problem {
    pub rule: &'static Rule,
    pub remedy: Remedy,
    pub function: Option<FunctionId>,
    /// Functions of other families that must be skipped too.
    pub also_skipped: Vec<FunctionId>,
    pub(super) detail: Option<Detail>,
}

impl Problem {
    /// What is particular to this case. Safe to print.
    pub fn detail(&self, context: &BinaryContext<'_>) -> Option<String> {
        self.detail.as_ref().map(|detail| detail(context))
    }

    pub(super) fn with_detail(
        self,
        detail: impl Fn(&BinaryContext<'_>) -> String + Send + 'static,
    ) -> Self {
        Self {
            detail: Some(Box::new(detail)),
            ..self
        }
    }
}

impl Rule {
    pub(super) fn of_file(&'static self, remedy: Remedy) -> Problem {
        Problem {
            rule: self,
            remedy,
            function: None,
            also_skipped: Vec::new(),
            detail: None,
        }
    }

    /// A problem that skipping the family of `function` avoids.
    pub(super) fn of_function(
        &'static self,
        function: FunctionId,
        detail: impl Fn(&BinaryContext<'_>) -> String + Send + 'static,
    ) -> Problem {
        Problem {
            function: Some(function),
            ..self.of_file(Remedy::Skip).with_detail(detail)
        }
    }
}
