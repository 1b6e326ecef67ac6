//! The commands that get a file past llvm-bolt.

use std::path::Path;

use super::Report;
use crate::preflight::{Remedy, SymbolEdits};
use crate::symbols::shell;

impl Report<'_> {
    /// Shell commands that remedy every problem; none if there is no problem, or no such remedy.
    pub(super) fn commands(&self) -> Vec<String> {
        let preflight = self.preflight;
        if preflight.problems.is_empty() || preflight.needs(Remedy::Rebuild) {
            return Vec::new();
        }
        let binary = self.context.binary().path();
        // New files go to the current folder, since the binary's may be read-only.
        let new_file = |suffix| file_word(binary.file_name().unwrap_or_default().as_ref(), suffix);
        let (mut commands, mut input) = (Vec::new(), file_word(binary, ""));
        let mut options = format!("-o {}", new_file(".bolt"));
        if preflight.needs(Remedy::AllowStripped) {
            options += " --allow-stripped";
        }
        if preflight.needs(Remedy::Skip) {
            let list = (self.skip_file).map_or_else(|| new_file(".skip"), |it| file_word(it, ""));
            if self.skip_file.is_none() {
                commands.push(format!("boltlite preflight {input} --skip-funcs {list}"));
            }
            options += &format!(" --skip-funcs-file={list}");
        }
        if preflight.needs(Remedy::Objcopy) {
            let edited = new_file(".edited");
            commands.push(format!(
                "llvm-objcopy {} {input} {edited}",
                objcopy_options(&preflight.edits)
            ));
            input = edited;
        }
        commands.push(format!("llvm-bolt {input} {options}"));
        commands
    }
}

fn objcopy_options(edits: &SymbolEdits<'_>) -> String {
    let localised = (edits.localised.iter()).map(|name| [b"--localize-symbol=", *name].concat());
    let renamed =
        (edits.renames.iter()).map(|(old, new)| [b"--redefine-sym=", *old, b"=", new].concat());
    Vec::from_iter(localised.chain(renamed).map(|option| shell::word(&option))).join(" ")
}

fn file_word(path: &Path, suffix: &str) -> String {
    shell::file(&[path.as_os_str().as_encoded_bytes(), suffix.as_bytes()].concat())
}
