//! What the tests share: running the program, finding inputs and symbols, and compiling snippets.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use goblin::elf::Elf;
use goblin::elf::section_header::SHN_UNDEF;
use goblin::elf::sym::STT_FILE;
use serde_json::Value;
use tempfile::TempDir;

pub use crate::seeded::seeded;

/// A path inside the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The prebuilt binary of `inputs/NAME`.
pub fn input(name: &str) -> PathBuf {
    repository("inputs").join(name).join("bin")
}

/// The prebuilt binary of every input, in the order of their names.
pub fn inputs() -> Vec<PathBuf> {
    let folders = fs::read_dir(repository("inputs")).expect("the inputs are there");
    let binaries = folders.map(|folder| folder.expect("a folder").path().join("bin"));
    let mut binaries: Vec<PathBuf> = binaries.filter(|binary| binary.exists()).collect();
    binaries.sort();
    binaries
}

/// What a finished process left behind.
#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// Runs a command to its end. Death by a signal fails the test.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command
            .output()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        let Some(status) = output.status.code() else {
            panic!("{command:?}: {}\n{stderr}", output.status);
        };
        let stdout = String::from_utf8(output.stdout).expect("stdout is UTF-8");
        Self {
            status,
            stdout,
            stderr,
        }
    }

    /// Fails the test unless the exit status is 0.
    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self
    }

    /// Standard output as one JSON document.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// The program under test, unaffected by the caller's log and colour settings.
pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_boltlite"));
    command.env_remove("RUST_LOG").env_remove("CLICOLOR_FORCE");
    command
}

/// The program under test, started by a shell that first runs `limits`.
pub fn limited(limits: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .arg("-c")
        .arg(format!("{limits}; exec \"$0\" \"$@\""));
    command.arg(env!("CARGO_BIN_EXE_boltlite"));
    command
}

/// Runs the program on a mix of words and paths: `boltlite(&[&"analyze", &path])`.
#[track_caller]
pub fn boltlite(args: &[&dyn AsRef<OsStr>]) -> Run {
    Run::of(command().args(args))
}

/// The JSON report of `analyze`, with or without error-level findings.
#[track_caller]
pub fn analyze(binary: &Path) -> Value {
    let run = boltlite(&[&"analyze", &binary, &"--format", &"json"]);
    assert!(run.status <= 1, "{}: {run:#?}", binary.display());
    run.json()
}

/// Fails the test unless `text` holds each of `parts`.
#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// The number in a `"0x..."` string.
#[track_caller]
pub fn address(value: &Value) -> u64 {
    let digits = value.as_str().and_then(|text| text.strip_prefix("0x"));
    let number = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
    number.unwrap_or_else(|| panic!("{value} is not an address"))
}

/// The elements of a JSON array.
#[track_caller]
pub fn items(value: &Value) -> &[Value] {
    value
        .as_array()
        .unwrap_or_else(|| panic!("{value} is not an array"))
}

/// The codes of a report's warnings and errors.
pub fn finding_codes(report: &Value) -> BTreeSet<&str> {
    items(&report["diagnostics"])
        .iter()
        .filter(|finding| finding["severity"] != "note")
        .map(|finding| finding["code"].as_str().expect("a code"))
        .collect()
}

/// A symbol table, read independently of the library.
///
/// Look-ups take `NAME`, or `NAME#K` for the K-th symbol of that name by address, from 0.
pub struct Symbols(HashMap<String, BTreeSet<(u64, u64)>>);

impl Symbols {
    /// Reads the symbols of `binary`, or of the unstripped `binary.names` if that exists.
    pub fn of(binary: &Path) -> Self {
        let mut names = binary.as_os_str().to_owned();
        names.push(".names");
        let names = Path::new(&names);
        let bytes =
            fs::read(if names.exists() { names } else { binary }).expect("the binary is readable");
        let elf = Elf::parse(&bytes).expect("the binary is ELF");
        let mut spans: HashMap<String, BTreeSet<_>> = HashMap::new();
        for symbol in &elf.syms {
            if symbol.st_type() != STT_FILE && symbol.st_shndx != SHN_UNDEF as usize {
                let name = elf.strtab[symbol.st_name].to_owned();
                spans
                    .entry(name)
                    .or_default()
                    .insert((symbol.st_value, symbol.st_value + symbol.st_size));
            }
        }
        Self(spans)
    }

    /// The symbol's start and end.
    #[track_caller]
    pub fn span(&self, name: &str) -> (u64, u64) {
        let (stem, index) = name.split_once('#').unwrap_or((name, "0"));
        let index = index.parse().expect("a number follows `#`");
        let span = self.0.get(stem).and_then(|spans| spans.iter().nth(index));
        *span.unwrap_or_else(|| panic!("no symbol `{name}`"))
    }

    /// The symbol's address.
    #[track_caller]
    pub fn start(&self, name: &str) -> u64 {
        self.span(name).0
    }

    /// Whether the symbol covers `address`. Its end counts: compilers point unreachable cases there.
    #[track_caller]
    pub fn holds(&self, name: &str, address: u64) -> bool {
        let (start, end) = self.span(name);
        (start..=end).contains(&address)
    }
}

/// A binary in a temporary folder, which is removed on drop.
pub struct Compiled {
    folder: TempDir,
}

impl Compiled {
    /// Where the binary is.
    pub fn path(&self) -> PathBuf {
        self.folder.path().join("bin")
    }
}

/// Compiles and links `(file name, text)` pairs with `cc`. Assembly may `.include "macros.s"`.
#[track_caller]
pub fn compile(sources: &[(&str, &str)], flags: &[&str]) -> Compiled {
    compile_with("cc", sources, flags)
}

/// Like [`compile`], through another driver. A test that needs one is `#[ignore]`d.
#[track_caller]
pub fn compile_with(driver: &str, sources: &[(&str, &str)], flags: &[&str]) -> Compiled {
    let folder = TempDir::new().expect("a temporary folder");
    let mut command = Command::new(driver);
    command
        .current_dir(&folder)
        .arg("-I")
        .arg(repository("inputs"));
    for (name, text) in sources {
        fs::write(folder.path().join(name), format!("{text}\n")).expect("the source is written");
        command.arg(name);
    }
    Run::of(command.args(flags).args(["-o", "bin"])).success();
    Compiled { folder }
}
