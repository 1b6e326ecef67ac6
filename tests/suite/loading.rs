//! Files that cannot be analysed, files without section headers, and separate debug files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Compiled, Run, analyze, boltlite, compile, input, items};

const PROGRAM: &str = "static int hidden(int x) { return x * 7; }
int main(int count, char **words) { return hidden(count); }";

#[track_caller]
fn assert_refused(run: &Run, file: &Path, cause: &str) {
    assert_eq!((run.status, run.stderr.lines().count()), (2, 1), "{run:#?}");
    assert!(run.stderr.contains(file.to_str().unwrap()), "{run:#?}");
    assert!(run.stderr.contains(cause), "{cause}: {run:#?}");
}

fn objcopy(folder: &Path, words: &str) {
    let mut command = Command::new("objcopy");
    Run::of(command.current_dir(folder).args(words.split(' '))).success();
}

/// Leaves `bin` stripped, with its symbols in the file that is returned.
fn split_debug_file(program: &Compiled) -> PathBuf {
    let debug = program.path().with_extension("debug");
    let folder = debug.parent().unwrap();
    objcopy(folder, "--only-keep-debug bin bin.debug");
    objcopy(folder, "--strip-all bin");
    debug
}

fn names_hidden(report: &Value) -> bool {
    items(&report["functions"])
        .iter()
        .any(|function| function["name"] == "hidden")
}

#[test]
fn an_unfit_file_gets_one_line_with_its_name_and_the_cause() {
    let folder = TempDir::new().unwrap();
    let good = fs::read(input("three-way-split")).unwrap();
    let patched = |offset: usize, byte: u8| {
        let mut bytes = good.clone();
        bytes[offset] = byte;
        bytes
    };
    let read = |compiled: Compiled| fs::read(compiled.path()).unwrap();
    let program = compile(&[("main.c", PROGRAM)], &["-g"]);
    for (bytes, cause) in [
        (Vec::new(), "empty"),
        (b"#!/bin/sh\n".to_vec(), "not an ELF file"),
        (
            b"/* GNU ld script */\nGROUP ( libm.so.6 )\n".to_vec(),
            "linker script",
        ),
        (b"!<arch>\n".to_vec(), "archive"),
        (good[..20].to_vec(), "truncated"),
        (good[..good.len() / 2].to_vec(), "truncated"),
        (patched(16, 4), "CORE"),
        (patched(18, 243), "RISCV"),
        (
            read(compile(&[("main.c", PROGRAM)], &["-c"])),
            "object file",
        ),
        (fs::read(split_debug_file(&program)).unwrap(), "debug-only"),
    ] {
        let file = folder.path().join("libinput.so");
        fs::write(&file, bytes).unwrap();
        assert_refused(&boltlite(&[&"analyze", &file]), &file, cause);
    }
    for (path, cause) in [
        (folder.path(), "directory"),
        (&folder.path().join("missing"), "No such file"),
        (Path::new("/dev/null"), "not a regular file"),
    ] {
        assert_refused(&boltlite(&[&"analyze", &path]), path, cause);
    }
}

#[test]
fn a_file_without_section_headers_is_read_by_its_segments() {
    let folder = TempDir::new().unwrap();
    let (original, bare) = (input("stripped-split"), folder.path().join("bare"));
    let mut bytes = fs::read(&original).unwrap();
    bytes[0x28..0x30].fill(0);
    bytes[0x3c..0x40].fill(0);
    fs::write(&bare, bytes).unwrap();
    let facts = |binary: &Path| {
        let report = analyze(binary);
        let mut fragments = items(&report["functions"]).to_vec();
        fragments.retain(|function| function["kind"] == "cold");
        assert!(!fragments.is_empty());
        (
            fragments,
            report["jump_tables"].clone(),
            report["landing_pads"].clone(),
        )
    };
    assert_eq!(facts(&bare), facts(&original));
}

#[test]
fn a_named_debug_file_gives_its_symbols_only_to_its_own_build() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let program = compile(&[("main.c", PROGRAM)], &[build_id]);
        let other = compile(
            &[("main.c", &PROGRAM.replace("x * 7", "x / 7"))],
            &[build_id],
        );
        let (binary, debug, foreign) = (
            program.path(),
            split_debug_file(&program),
            split_debug_file(&other),
        );
        assert!(!names_hidden(&analyze(&binary)));
        let with = |file: &Path| {
            boltlite(&[
                &"analyze",
                &binary,
                &"--format=json",
                &"--debug-file",
                &file,
            ])
        };
        assert!(names_hidden(&with(&debug).success().json()));
        assert_refused(&with(&foreign), &foreign, "another build");
    }
}

#[test]
fn a_debug_link_is_followed_unless_the_file_has_changed() {
    let program = compile(&[("main.c", PROGRAM)], &["-Wl,--build-id=none"]);
    let (binary, debug) = (program.path(), split_debug_file(&program));
    objcopy(debug.parent().unwrap(), "--add-gnu-debuglink=bin.debug bin");
    assert!(names_hidden(&analyze(&binary)));
    let alone = boltlite(&[&"analyze", &binary, &"--format=json", &"--no-debug-file"]);
    assert!(!names_hidden(&alone.success().json()));

    fs::write(&debug, [fs::read(&debug).unwrap(), vec![0]].concat()).unwrap();
    let run = boltlite(&[&"analyze", &binary, &"--format=json"]).success();
    assert!(!names_hidden(&run.json()));
    assert!(
        run.stderr
            .contains("bin.debug: is the debug file of another build"),
        "{run:#?}"
    );
}

#[test]
#[ignore = "needs Debian's libc6-dbg"]
fn the_c_library_gets_its_symbols_by_build_id() {
    let report = analyze(Path::new("/lib/x86_64-linux-gnu/libc.so.6"));
    let is_named_fragment = |function: &&Value| {
        function["name"]
            .as_str()
            .is_some_and(|name| name.ends_with(".cold"))
    };
    assert!(
        items(&report["functions"])
            .iter()
            .filter(is_named_fragment)
            .count()
            > 50
    );
}
