//! `verify`: right rewrites are proved, and no wrong one is.

mod command;
mod edits;
mod mutants;
mod with_bolt;

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use boltlite::verify::{Code, Finding, Verification};
use boltlite::{Binary, BinaryContext};
use goblin::elf::Elf;

use crate::shuffle::shuffle;
use crate::support::{Compiled, compile, inputs};

/// A switch, a table of functions, and clean-ups that a thread's exit unwinds through.
const PROGRAM: &str = r#"
#include <pthread.h>
#include <stdio.h>
#define KEEP __attribute__((noinline))
static volatile int sink;
static void say(int *tag) { printf("clean-up %d\n", *tag); }
KEEP static void leave(int x) { if (x == sink + 3) pthread_exit(0); }
KEEP static int twice(int x) { return 2 * x + sink; }
KEEP static int square(int x) { return x * x - sink; }
int (*volatile steps[])(int) = {twice, square};
KEEP int pick(int x) {
    switch (x) {
    case 0: return twice(7) + 1;
    case 1: return square(5) - 2;
    case 2: sink = 0; return 11;
    case 3: return puts("three") > 0;
    case 4: return steps[x & 1](9) * 3;
    case 5: return steps[x & 1](4) ^ 5;
    default: return -1;
    }
}
KEEP static void inner(int x) { int tag __attribute__((cleanup(say))) = x; leave(x); }
KEEP static void *outer(void *unused) {
    int tag __attribute__((cleanup(say))) = 100;
    for (int x = 0; x < 9; x++) inner(x);
    return unused;
}
int main(void) {
    pthread_t thread;
    for (int x = 0; x < 7; x++) printf("%d\n", pick(x));
    pthread_create(&thread, 0, outer, 0);
    pthread_join(thread, 0);
    return steps[0] != twice;
}"#;

/// `PROGRAM`, and a copy in which every function has moved.
fn shuffled() -> (Compiled, PathBuf) {
    let flags = ["-O2", "-fexceptions", "-pthread", "-fPIE", "-pie"];
    let program = compile(&[("main.c", PROGRAM)], &flags);
    let output = program.path().with_extension("shuffled");
    assert!(shuffle(&program.path(), &output, 1).moved_share > 0.9);
    (program, output)
}

fn verify(original: &Path, optimised: Vec<u8>) -> Verification {
    let binary = Binary::open(original).unwrap();
    let context = BinaryContext::analyze(&binary).unwrap();
    Verification::of(&context, &Binary::from_bytes("optimised", optimised)).unwrap()
}

/// The codes of the findings that keep a file from being proved.
fn errors(verification: &Verification) -> BTreeSet<&'static str> {
    let codes = verification.findings().iter().map(|finding| finding.code);
    let errors = codes.filter(|code| code.severity() == boltlite::Severity::Error);
    errors.map(Code::as_str).collect()
}

/// Where the file stores the last section of this name.
fn section(file: &[u8], name: &str) -> Option<Range<usize>> {
    let elf = Elf::parse(file).unwrap();
    let mut sections = elf.section_headers.iter();
    sections
        .rfind(|it| &elf.shdr_strtab[it.sh_name] == name)?
        .file_range()
}

/// Where the file stores the byte at `address`.
fn offset(file: &[u8], address: u64) -> usize {
    let segments = Elf::parse(file).unwrap().program_headers;
    let loads = segments
        .iter()
        .filter(|it| it.p_type == goblin::elf::program_header::PT_LOAD);
    let segment = loads
        .into_iter()
        .find(|it| it.vm_range().contains(&(address as usize)))
        .unwrap();
    (address - segment.p_vaddr + segment.p_offset) as usize
}

#[test]
fn every_input_is_the_same_program_as_itself_unless_it_cannot_be_read() {
    for path in inputs() {
        let verification = verify(&path, fs::read(&path).unwrap());
        let is_unknown = |it: &&Finding| {
            it.cause.contains("no known instruction") || it.code == Code::UnprovedMetadata
        };
        let others = verification.findings().iter().filter(|it| !is_unknown(it));
        let others = Vec::from_iter(others);
        assert!(others.is_empty(), "{}: {others:#?}", path.display());
        assert!(verification.families().proved > 0);
    }
}

#[test]
fn a_program_whose_functions_all_moved_is_proved() {
    let (program, output) = shuffled();
    let verification = verify(&program.path(), fs::read(output).unwrap());
    assert_eq!(verification.findings(), []);
    assert!(verification.families().proved >= 8);
}
