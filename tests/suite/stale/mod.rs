//! `boltlite hash` and `boltlite match`, on small assembly programs whose right counts are known.

mod carrying;
mod damage;
mod exceptions;
mod formats;
mod hashes;
mod interpreters;
mod naming;
mod summary;
mod with_bolt;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{Compiled, Run, Symbols, boltlite, compile};

/// A loop whose every tenth trip takes a detour.
const LOOP: &str = "
func work
        xor %eax, %eax
head:   test $7, %edi
choose: jz detour
back:   add $3, %eax
        dec %edi
again:  jnz head
done:   ret
detour: imul $12345, %eax, %eax
rejoin: jmp back
endfunc work";

const LOOP_PROFILE: &str = "
    ? work 2
    work work:head 2
    work:choose work:detour 10
    work:choose work:back 90
    work:rejoin work:back 10
    work:again work:head 98
    work:again work:done 2";

/// A program, with a folder for the files that go with it.
struct Program {
    compiled: Compiled,
    symbols: Symbols,
}

impl Program {
    /// Every function is global but for the `.cold` ones.
    fn new(functions: &str) -> Self {
        let names = functions
            .lines()
            .filter_map(|line| line.strip_prefix("func "));
        let globals: String = names
            .filter(|name| !name.ends_with(".cold"))
            .map(|name| format!(".globl {name}\n"))
            .collect();
        let text = format!(
            ".file \"prog.s\"\n.include \"macros.s\"\n.text\n.globl _start\nfunc _start\nud2\nendfunc _start\n{globals}{functions}"
        );
        let compiled = compile(&[("prog.s", &text)], &["-nostdlib", "-static"]);
        Self {
            symbols: Symbols::of(&compiled.path()),
            compiled,
        }
    }

    fn path(&self) -> PathBuf {
        self.compiled.path()
    }

    fn file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path().with_file_name(name);
        fs::write(&path, text).unwrap();
        path
    }

    /// Spells `FUNCTION`, `FUNCTION:LABEL` or `?` as fdata does.
    fn location(&self, place: &str) -> String {
        if place == "?" {
            return "0 [unknown] 0".into();
        }
        let (function, label) = place.split_once(':').unwrap_or((place, place));
        let number = if function.ends_with(".cold") {
            "/1"
        } else {
            ""
        };
        format!(
            "1 {function}{number} {:x}",
            self.symbols.start(label) - self.symbols.start(function)
        )
    }

    /// Turns lines of `FROM TO COUNT` into fdata.
    fn fdata(&self, records: &str) -> String {
        let record = |line: &str| {
            let [from, to, count] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            format!("{} {} 0 {count}\n", self.location(from), self.location(to))
        };
        records.trim().lines().map(record).collect()
    }

    /// Runs `match` from this program, with a profile of any format, to `new`.
    fn try_match(&self, profile: &str, new: &Self) -> Run {
        let (profile, report) = (
            self.file("profile", profile),
            new.path().with_file_name("report.json"),
        );
        boltlite(&[
            &"match",
            &self.path(),
            &new.path(),
            &"--profile",
            &profile,
            &"-o",
            &new.output_path(),
            &"--report",
            &report,
        ])
    }

    /// Carries `FROM TO COUNT` lines to `new`.
    #[track_caller]
    fn carry(&self, records: &str, new: &Self) {
        self.try_match(&self.fdata(records), new).success();
    }

    /// Stores `FROM TO COUNT` lines with `hash --profile`.
    fn store(&self, records: &str) -> PathBuf {
        let (profile, stored) = (
            self.file("profile", &self.fdata(records)),
            self.file("stored", ""),
        );
        boltlite(&[
            &"hash",
            &self.path(),
            &"--profile",
            &profile,
            &"-o",
            &stored,
        ])
        .success();
        stored
    }

    fn output_path(&self) -> PathBuf {
        self.path().with_file_name("carried.fdata")
    }

    fn output(&self) -> String {
        fs::read_to_string(self.output_path()).unwrap()
    }

    fn report(&self) -> Value {
        serde_json::from_slice(&fs::read(self.path().with_file_name("report.json")).unwrap())
            .unwrap()
    }

    /// Fails unless the profile carried to this program is exactly these `FROM TO COUNT` lines.
    #[track_caller]
    fn assert_output(&self, records: &str) {
        let counts = |text: &str| -> BTreeMap<String, String> {
            text.lines()
                .map(|line| line.rsplit_once(" 0 ").unwrap())
                .map(|(edge, count)| (edge.into(), count.into()))
                .collect()
        };
        assert_eq!(counts(&self.output()), counts(&self.fdata(records)));
    }
}
