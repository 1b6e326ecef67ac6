//! The commands that get a file past llvm-bolt.

use std::path::Path;

use super::Report;
use crate::preflight::Remedy;
use crate::symbols::shell;

impl Report<'_> {
    /// Shell commands that remedy every problem; none if there is no problem, or no such remedy.
    pub(super) fn commands(&self) -> Vec<String> {
        let (preflight, mut commands) = (self.preflight, Vec::new());
        if !self.has_remedy() {
            return commands;
        }
        let (binary, problems) = (
            file_word(self.context.binary().path(), ""),
            preflight.problems(),
        );
        let mut dropped = Vec::from_iter(problems.iter().filter_map(|it| it.dropped_option));
        let added = problems.iter().filter_map(|it| it.added_option);
        let mut added = Vec::from_iter(added.map(String::from));
        dropped.push("o");
        if preflight.needs(Remedy::Skip) {
            // Under these two, llvm-bolt rewrites even the functions that it is told to skip.
            dropped.extend(["strict", "use-old-text"]);
            let list =
                (self.skip_file).map_or_else(|| self.new_file(".skip"), |it| file_word(it, ""));
            if self.skip_file.is_none() {
                let mut words = vec![format!("boltlite preflight {binary} --skip-funcs {list}")];
                words.extend(self.options.are_known().then(|| "--".into()));
                words.extend(self.option_words(&[]));
                commands.push(words.join(" "));
            }
            dropped.push("skip-funcs-file");
            added.push(format!("--skip-funcs-file={list}"));
        }
        if preflight.needs(Remedy::Objcopy) {
            let options = self.objcopy_options();
            commands.push(format!("llvm-objcopy {options} {binary} {}", self.input()));
        }
        let mut words = vec![format!("llvm-bolt {} -o {}", self.input(), self.output())];
        words.extend(self.option_words(&dropped).chain(added));
        commands.push(words.join(" "));
        commands
    }

    pub(super) fn verify_command(&self) -> String {
        format!("boltlite verify {} {}", self.input(), self.output())
    }

    fn has_remedy(&self) -> bool {
        let preflight = self.preflight;
        // llvm-bolt takes no skip list beside a list of the functions to process.
        let cannot_skip = preflight.needs(Remedy::Skip) && self.options.chooses_functions();
        !(preflight.problems().is_empty() || preflight.needs(Remedy::Rebuild) || cannot_skip)
    }

    fn option_words(&self, without: &[&str]) -> impl Iterator<Item = String> {
        self.options
            .words_without(without)
            .into_iter()
            .map(shell::word)
    }

    /// New files go to the current folder, since the binary's may be read-only.
    fn new_file(&self, suffix: &str) -> String {
        let name = self.context.binary().path().file_name();
        file_word(name.unwrap_or_default().as_ref(), suffix)
    }

    /// The file that llvm-bolt reads.
    fn input(&self) -> String {
        match self.has_remedy() && self.preflight.needs(Remedy::Objcopy) {
            true => self.new_file(".edited"),
            false => file_word(self.context.binary().path(), ""),
        }
    }

    fn output(&self) -> String {
        (self.options.value("o")).map_or_else(|| self.new_file(".bolt"), shell::file)
    }

    fn objcopy_options(&self) -> String {
        let (edits, problems) = (&self.preflight.edits, self.preflight.problems());
        let localised =
            (edits.localised.iter()).map(|name| [b"--localize-symbol=", *name].concat());
        let renamed =
            (edits.renames.iter()).map(|(old, new)| [b"--redefine-sym=", *old, b"=", new].concat());
        let others = problems.iter().filter_map(|it| it.objcopy_option);
        let options = localised.chain(renamed).chain(others.map(Vec::from));
        Vec::from_iter(options.map(|option| shell::word(&option))).join(" ")
    }
}

fn file_word(path: &Path, suffix: &str) -> String {
    shell::file(&[path.as_os_str().as_encoded_bytes(), suffix.as_bytes()].concat())
}
