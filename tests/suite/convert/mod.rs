//! `boltlite convert`, on small assembly programs and recordings whose right counts are known.

mod containers;
mod mappings;
mod merging;
mod recording;
mod samples;
mod stacks;
mod with_tools;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{Compiled, Run, Symbols, assert_has, boltlite, compile};
use recording::Recording;

const BUILD_ID: [u8; 8] = [0xab, 0xcd, 1, 2, 3, 4, 5, 6];
const PROCESS: u32 = 7;
/// Where [`Program::recording`] loads the program.
const BASE: u64 = 0x5555_0000_0000;

/// A loop that calls a function, and sometimes detours through a cold part.
const LOOP: &str = "
func work
        xor %eax, %eax
head:   test $7, %edi
choose: jz work.cold
site:   call leaf
back:   dec %edi
again:  jnz head
done:   ret
endfunc work
func work.cold
        imul $12345, %eax, %eax
rejoin: jmp back
endfunc work.cold
func leaf
        inc %eax
leave:  ret
endfunc leaf";

/// Two trips of [`LOOP`], oldest branch first. `?` is another file, and `!` marks a misprediction.
const TRIPS: &str =
    "? work, site leaf, leave back, again head, choose work.cold !, rejoin back, done ?";

/// What [`TRIPS`] gives, as `FROM TO COUNT [MISPREDICTIONS]`.
const TRIPS_PROFILE: &str =
    "? work 1, work head 1, choose site 1, site leaf 1, site back 1, again head 1,
    choose work.cold 1 1, rejoin back 1, again done 1";

/// A position-independent program, with a folder for the files that go with it.
struct Program {
    compiled: Compiled,
    symbols: Symbols,
    functions: Vec<String>,
}

impl Program {
    fn new(code: &str) -> Self {
        let functions = Vec::from_iter(
            code.lines()
                .filter_map(|line| line.strip_prefix("func "))
                .map(String::from),
        );
        let globals = String::from_iter(
            functions
                .iter()
                .filter(|name| !name.ends_with(".cold"))
                .map(|name| format!(".globl {name}\n")),
        );
        let text = format!(
            ".file \"prog.s\"\n.include \"macros.s\"\n.text\n.globl _start\nfunc _start\nud2\nendfunc _start\n{globals}{code}"
        );
        let compiled = compile(
            &[("prog.s", &text)],
            &["-nostdlib", "-pie", "-Wl,--build-id=0xabcd010203040506"],
        );
        Self {
            symbols: Symbols::of(&compiled.path()),
            compiled,
            functions,
        }
    }

    fn path(&self) -> PathBuf {
        self.compiled.path()
    }

    fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().with_file_name(name);
        fs::write(&path, contents).unwrap();
        path
    }

    /// A recording with branch stacks, in which [`PROCESS`] has the program at [`BASE`].
    fn recording(&self) -> Recording {
        let mut recording = Recording::default();
        recording.map(PROCESS, BASE, "/srv/bin");
        recording
    }

    /// Turns a list such as [`TRIPS`] into the entries of a stack, for the program loaded at `base`.
    fn stack(&self, base: u64, branches: &str) -> Vec<[u64; 3]> {
        let address = |label: &str| match label {
            "?" => 0x7f00_0000_1000,
            "kernel" => 0xffff_ffff_8100_0000,
            _ => base + self.symbols.start(label),
        };
        let entry = |branch: &str| {
            let words = Vec::from_iter(branch.split_whitespace());
            [
                address(words[0]),
                address(words[1]),
                u64::from(words.len() > 2),
            ]
        };
        branches.rsplit(',').map(entry).collect()
    }

    /// Spells a label, or `?`, as fdata does.
    fn location(&self, label: &str) -> String {
        if label == "?" {
            return "0 [unknown] 0".into();
        }
        let address = self.symbols.start(label);
        let holds = |name: &&String| {
            (self.symbols.start(name)..self.symbols.span(name).1).contains(&address)
        };
        let function = self.functions.iter().find(holds).unwrap();
        let number = if function.ends_with(".cold") {
            "/1"
        } else {
            ""
        };
        format!(
            "1 {function}{number} {:x}",
            address - self.symbols.start(function)
        )
    }

    /// Turns a list such as [`TRIPS_PROFILE`] into fdata, with each count multiplied.
    fn fdata(&self, records: &str, times: u64) -> String {
        let record = |record: &str| {
            let words = Vec::from_iter(record.split_whitespace());
            let number =
                |at: usize| words.get(at).map_or(0, |word| word.parse::<u64>().unwrap()) * times;
            format!(
                "{} {} {} {}\n",
                self.location(words[0]),
                self.location(words[1]),
                number(3),
                number(2)
            )
        };
        records.split(',').map(record).collect()
    }

    fn output_path(&self) -> PathBuf {
        self.path().with_file_name("out.fdata")
    }

    fn try_convert(&self, arguments: &[&dyn AsRef<OsStr>]) -> Run {
        let (binary, output) = (self.path(), self.output_path());
        boltlite(
            &[
                &[
                    &"convert" as _,
                    &binary as _,
                    &"-o" as _,
                    &output as _,
                    &"--format=json" as _,
                ],
                arguments,
            ]
            .concat(),
        )
    }

    /// Converts one file, and gives what the summary says of it.
    #[track_caller]
    fn convert(&self, profile: impl AsRef<[u8]>) -> Value {
        self.try_convert(&[&self.file("profile", profile)])
            .success()
            .json()["sources"][0]
            .take()
    }

    #[track_caller]
    fn assert_refuses(&self, profile: impl AsRef<[u8]>, words: &[&str]) {
        let run = self.try_convert(&[&self.file("profile", profile)]);
        assert_eq!(run.status, 2, "{run:#?}");
        assert_has(&run.stderr, words);
    }

    fn output(&self) -> String {
        fs::read_to_string(self.output_path()).unwrap()
    }

    /// The count of one record of the output.
    fn count(&self, from: &str, to: &str) -> u64 {
        let ends = format!("{} {} ", self.location(from), self.location(to));
        let output = self.output();
        let counts = output
            .lines()
            .filter_map(|line| line.strip_prefix(&ends)?.split_once(' '));
        counts.map(|counts| counts.1.parse::<u64>().unwrap()).sum()
    }

    #[track_caller]
    fn assert_output(&self, records: &str, times: u64) {
        let sorted = |text: &str| BTreeSet::from_iter(text.lines().map(String::from));
        assert_eq!(sorted(&self.output()), sorted(&self.fdata(records, times)));
    }
}

#[test]
fn the_call_within_a_retpoline_comes_back_as_a_call() {
    let binary = crate::support::input("retpoline-switch");
    let thunk = "1 __x86_indirect_thunk_rax/1";
    let records = format!("0 [unknown] 0 {thunk} 0 0 9\n{thunk} 0 {thunk} c 0 9\n");
    let profile = tempfile::NamedTempFile::new().unwrap();
    fs::write(&profile, &records).unwrap();
    let run = boltlite(&[&"convert", &binary, &profile.path(), &"-o", &"-"]);
    assert_eq!(run.success().stdout, records);
}
