//! Which functions the options have llvm-bolt process.

use super::Bolt;
use crate::analysis::functions::FunctionId;
use crate::binary::elf::Architecture;
use crate::bolt::names::BoltNames;
use crate::support::sorted::distinct;

impl Bolt<'_> {
    /// Whether llvm-bolt writes every function anew, even those that it is told to skip.
    pub fn processes_all(&self) -> bool {
        self.has_relocations && self.options.is_on("strict") || self.uses_old_text()
    }

    /// Whether llvm-bolt leaves alone the functions that are not in the profile.
    pub fn is_lite(&self) -> bool {
        let by_default = self.architecture() == Architecture::X86_64 && !self.processes_all();
        self.options.has_profile() && self.options.setting("lite").unwrap_or(by_default)
    }

    pub fn uses_old_text(&self) -> bool {
        self.has_relocations && self.options.is_on("use-old-text") && !self.options.is_on("lite")
    }

    pub(super) fn find_excluded(&self) -> Vec<FunctionId> {
        let options = self.options;
        if !(options.skips_functions() || options.chooses_functions()) || self.processes_all() {
            return Vec::new();
        }
        let names = BoltNames::new(self.context);
        let is_fragment = |id| self.families.is_fragment(self.functions[id].address);
        let families = distinct(self.find_in_functions(|id| {
            let spellings = match self.symbol(id) {
                Some(_) => names.spellings(id).collect(),
                None => vec![names.by_address(id)],
            };
            // A fragment is chosen with its parent.
            let is_judged = options.skips_functions() || !is_fragment(id);
            (is_judged && options.excludes(&spellings)).then(|| self.family_of(id))
        }));
        self.find_in_functions(|id| {
            (self.knows(id) && families.binary_search(&self.family_of(id)).is_ok()).then_some(id)
        })
    }
}
