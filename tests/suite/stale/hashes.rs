//! What moves a hash, and what must not.

use std::path::Path;

use serde_json::Value;

use super::Program;
use crate::support::{boltlite, input, items};

const LEVELS: [&str; 4] = ["strict", "opcode", "call", "loose"];

const CALLER: &str = "
func first
        ret
endfunc first
func second
        ret
endfunc second
func subject
        add $1, %eax
        lea table(%rip), %rsi
        call first
        call second
        ret
endfunc subject
.data
.type table, @object
.type other, @object
table:  .quad 0
other:  .quad 0";

fn function(binary: &Path, name: &str) -> Value {
    let report = boltlite(&[&"hash", &binary, &"--format", &"json"])
        .success()
        .json();
    items(&report["functions"])
        .iter()
        .find(|function| function["stable_name"] == name)
        .expect(name)
        .clone()
}

/// The levels at which the first block of `subject` differs from the original's.
fn changed_levels(from: &str, to: &str) -> Vec<&'static str> {
    let [a, b] = [CALLER, &CALLER.replace(from, to)]
        .map(|text| function(&Program::new(text).path(), "subject"));
    let changed: Vec<_> = LEVELS
        .into_iter()
        .filter(|level| a["blocks"][0][level] != b["blocks"][0][level])
        .collect();
    assert_eq!(a["hash"] == b["hash"], changed.is_empty());
    changed
}

#[test]
fn addresses_padding_and_build_suffixes_move_no_hash() {
    for (from, to) in [
        (
            "func second\n        ret",
            "func second\n.fill 300, 1, 0x90\nret",
        ),
        (".data", ".data\n.zero 64"),
        ("add $1, %eax", "add $1, %eax\nnop"),
        ("first", "first.llvm.123"),
        ("table", "table.__uniq.77"),
        ("subject", "subject.llvm.9"),
    ] {
        assert_eq!(changed_levels(from, to), [""; 0], "{to}");
    }
}

#[test]
fn each_level_ignores_more() {
    assert_eq!(changed_levels("$1, %eax", "$2, %ecx"), ["strict"]);
    assert_eq!(changed_levels("lea table", "lea other"), ["strict"]);
    assert_eq!(
        changed_levels("call first\n        call second", "call second\ncall first"),
        ["strict"]
    );
    assert_eq!(
        changed_levels("first", "first.invalid.789"),
        ["strict", "call"]
    );
    assert_eq!(
        changed_levels("add $1, %eax", "add $1, %eax\nadd $1, %eax"),
        ["strict", "opcode"]
    );
    assert_eq!(
        changed_levels("add $1", "sub $1"),
        ["strict", "opcode", "loose"]
    );
}

#[test]
fn a_function_hash_leaves_out_its_own_name_but_not_its_fragments() {
    let hash = |name: &str, constant: u32| {
        let text = format!(
            "func {name}\ndec %edi\njz {name}.cold\ncall {name}\nret\nendfunc {name}\nfunc {name}.cold\nmov ${constant}, %eax\nret\nendfunc {name}.cold"
        );
        function(&Program::new(&text).path(), name)["hash"].clone()
    };
    assert_eq!(hash("descend", 1), hash("recurse", 1));
    assert_ne!(hash("descend", 1), hash("descend", 2));
}

/// Stored profiles hold these values, so no release may change them.
#[test]
fn values_are_pinned() {
    let values = |function: Value| {
        let block = &function["blocks"][0];
        let hashes = [&function["hash"]]
            .into_iter()
            .chain(LEVELS.map(|level| &block[level]));
        hashes
            .map(|hash| hash.as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        values(function(&Program::new(CALLER).path(), "subject")),
        "0x08b6350f56df0341 0x8c0cc49dbbd21e45 0x88806e7b3ab960d8 0xcefcc2cf1f188701 0x968f1a46fa0c9ebf"
    );
    assert_eq!(
        values(function(&input("a64-compiler-tables"), "main")),
        "0x571d57a92c30c930 0x2421262ef16ca61d 0x5ca0cb78d12c47bd 0xdf1581dabef46a4f 0xfe57e42a81de9fca"
    );
}

#[test]
fn the_thread_count_changes_no_byte() {
    let listing = |threads: &str| {
        boltlite(&[&"hash", &input("three-way-split"), &"-j", &threads])
            .success()
            .stdout
    };
    assert!(listing("1").contains("main"));
    assert_eq!(listing("1"), listing("4"));
}
