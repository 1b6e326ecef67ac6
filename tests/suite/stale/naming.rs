//! Functions that llvm-bolt does not know by their own symbols.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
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

#[test]
fn names_from_a_debug_file_are_read_but_not_written() {
    let (compiled, _, by_name) = build("", "--strip-debug", Some("part/1"));
    let binary = compiled.path();
    let by_address = format!(
        "0 [unknown] 0 1 __BOLT_FDE_FUNCat{:x} 0 0 1\n",
        Symbols::of(&binary).start("part")
    );
    let split = "objcopy --only-keep-debug bin bin.debug && objcopy --strip-all --add-gnu-debuglink=bin.debug bin";
    Run::of(
        Command::new("sh")
            .args(["-c", split])
            .current_dir(binary.with_file_name("")),
    )
    .success();
    assert_eq!(convert(&compiled, by_name.as_bytes()), by_address);
}

#[test]
fn a_thread_local_at_address_zero_takes_no_number() {
    let sources = [
        (
            "a.c",
            "static __thread int state; int bump(void) { return ++state; }",
        ),
        (
            "b.c",
            "static int state(void) { return 0; } int main(void) { return state(); }",
        ),
    ];
    let profile = "0 [unknown] 0 1 state/1 0 0 1\n";
    assert_eq!(
        convert(&compile(&sources, &[]), profile.as_bytes()),
        profile
    );
}

#[test]
fn yaml_names_may_hold_anything() {
    let text = ".text\n.globl _start\n.type _start, @function\n_start: ret\n.size _start, 1";
    let compiled = compile(&[("prog.s", text)], &["-nostdlib"]);
    let name = b"f(*)\xff(*x)";
    let mut rename = Command::new("objcopy");
    rename
        .arg("--redefine-sym")
        .arg(OsStr::from_bytes(&[b"_start=", &name[..]].concat()));
    Run::of(rename.arg(compiled.path())).success();
    let yaml = [
        b"header: { profile-flags: [ lbr ] }\nfunctions:\n- { fid: 1, exec: 3, name: '",
        &name[..],
        b"(*2)' }",
    ];
    assert_eq!(
        convert(&compiled, &yaml.concat()),
        "0 [unknown] 0 1 f(*)\u{fffd}(*x) 0 0 3\n"
    );
}

fn convert(compiled: &Compiled, profile: &[u8]) -> String {
    let [old, new] = ["old", "new"].map(|name| compiled.path().with_file_name(name));
    fs::write(&old, profile).unwrap();
    boltlite(&[&"convert", &compiled.path(), &old, &"-o", &new]).success();
    String::from_utf8_lossy(&fs::read(new).unwrap()).into()
}
