//! Functions that llvm-bolt does not know by their own symbols.

use std::fs;
use std::process::Command;

use crate::support::{Compiled, Run, Symbols, boltlite, compile};

/// What precedes `part`, how the program is stripped, and the symbol that BOLT names `part` by.
const CASES: [(&str, &str, Option<&str>); 5] = [
    ("", "--strip-debug", Some("part/1")),
    (EXPORTED, "--strip-all", None),
    (EXPORTED, "--strip-symbol=part", None),
    (".type empty, @function\nempty: ret", "--strip-debug", None),
    ("first:", "--strip-debug", Some("first/1")),
];
const EXPORTED: &str = ".globl part\n.type part, @function";

/// The program, BOLT's name for `part`, and a profile in which that runs once.
fn build(before: &str, strip: &str, name: Option<&str>) -> (Compiled, String, String) {
    let text = format!(
        ".include \"macros.s\"\n.text\n.globl _start\nfunc _start\ncall 1f\nud2\nendfunc _start\n\
         {before}\n1: part: .cfi_startproc\ninc %eax\nret\nendfunc part\n"
    );
    let compiled = compile(&[("prog.s", &text)], &["-nostdlib", "-pie", "-Wl,-E"]);
    let address = Symbols::of(&compiled.path()).start("part");
    Run::of(Command::new("strip").arg(strip).arg(compiled.path())).success();
    let name = name.map_or(format!("__BOLT_FDE_FUNCat{address:x}"), String::from);
    let profile = format!("0 [unknown] 0 1 {name} 0 0 1\n");
    (compiled, name, profile)
}

#[test]
fn profiles_are_read_and_written_with_bolts_names() {
    for (before, strip, name) in CASES {
        let (compiled, _, profile) = build(before, strip, name);
        let binary = compiled.path();
        let [old, new] = ["old", "new"].map(|name| binary.with_file_name(name));
        fs::write(&old, &profile).unwrap();
        boltlite(&[&"match", &binary, &binary, &"--profile", &old, &"-o", &new]).success();
        assert_eq!(
            fs::read_to_string(new).unwrap(),
            profile,
            "{before} {strip}"
        );
    }
}

#[test]
#[ignore = "needs llvm-bolt-22"]
fn bolt_finds_the_functions_by_those_names() {
    for (before, strip, name) in CASES {
        let (compiled, name, profile) = build(before, strip, name);
        let folder = compiled.path().with_file_name("");
        fs::write(folder.join("profile"), profile).unwrap();
        let arguments = [
            "bin",
            "-data=profile",
            "-w=yaml",
            "-o=/dev/null",
            "-allow-stripped",
        ];
        Run::of(
            Command::new("llvm-bolt-22")
                .args(arguments)
                .current_dir(&folder),
        )
        .success();
        let yaml = fs::read_to_string(folder.join("yaml")).unwrap();
        assert!(yaml.contains(&name), "{before} {strip}: {yaml}");
    }
}
