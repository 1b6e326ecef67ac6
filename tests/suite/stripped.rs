//! What stripped files must and must not be taken to say.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::support::{
    Run, Symbols, address, analyze, compile, compile_with, finding_codes, input, items,
};

/// Each fragment with its parent, in a file that must give no warning.
fn parents(binary: &Path) -> BTreeSet<(u64, u64)> {
    let report = analyze(binary);
    assert_eq!(finding_codes(&report), BTreeSet::new());
    parents_in(&report)
}

fn parents_in(report: &Value) -> BTreeSet<(u64, u64)> {
    let pairs = items(&report["functions"]).iter().flat_map(|function| {
        let parents = items(&function["parents"]).iter();
        parents.map(|parent| (address(&function["address"]), address(parent)))
    });
    pairs.collect()
}

fn assemble_stripped(body: &str, flags: &[&str]) -> (BTreeSet<(u64, u64)>, Symbols) {
    let source = format!(".include \"macros.s\"\n.text\n.globl main\n{body}");
    let link = |extra: &[&str]| compile(&[("prog.s", &source)], &[flags, extra].concat());
    (
        parents(&link(&["-s"]).path()),
        Symbols::of(&link(&[]).path()),
    )
}

#[test]
#[ignore = "needs gold"]
fn fragments_find_their_parents_when_the_linker_sorts_fdes_by_cie() {
    // A rule right after `func` goes into a CIE, which the fragments then share.
    let source = r"
        func main; .irp n, 1, 2, 3; call f\n; .endr; ret; endfunc main
        .irp n, 1, 2, 3
        .text
        func f\n; push %rbx; .cfi_def_cfa_offset 16
        test %edi, %edi; js .Lcold\n; pop %rbx; .cfi_def_cfa_offset 8; ret
        endfunc f\n
        .section .text.unlikely
        func f\n\().cold; .cfi_def_cfa_offset 16
        .Lcold\n: call abort@plt
        endfunc f\n\().cold
        .endr";
    let (found, symbols) = assemble_stripped(&source.replace("; .", "\n."), &["-fuse-ld=gold"]);
    let pair = |name: &str| (symbols.start(&format!("{name}.cold")), symbols.start(name));
    assert_eq!(found, ["f1", "f2", "f3"].map(pair).into());
}

#[test]
fn a_jump_into_the_second_fde_of_a_hand_written_function_is_no_fault() {
    let source = "
        func main; call narrow; call wide; ret; endfunc main
        func narrow; test %edi, %edi; je tail; jmp .Lshared; endfunc narrow
        func tail; inc %edi; .Lshared: mov %edi, %eax; ret; endfunc tail
        func wide; dec %edi; jne .Lshared; ret; endfunc wide";
    let (found, symbols) = assemble_stripped(source, &[]);
    assert!(
        found
            .iter()
            .all(|&(fragment, _)| fragment == symbols.start("tail"))
    );
}

#[test]
fn data_that_decodes_makes_no_function() {
    // With no FDEs, any address in the code may be a function's.
    let source = "
        .globl _start
        _start: lea .Lhandler(%rip), %rdi; movaps .Lconstant(%rip), %xmm0; call *%rdi; ud2
        .Lhandler: ret
        .p2align 4
        .Lconstant: .byte 0x7f, 3, 0, 0, 1, 0, 0, 0, 0xc3; .fill 7";
    let program = compile(&[("prog.s", source)], &["-nostdlib", "-static", "-s"]);
    let report = analyze(&program.path());
    assert_eq!(items(&report["functions"]).len(), 2, "{report}");
    assert_eq!(report["diagnostics"], serde_json::json!([]));
}

#[test]
#[ignore = "needs g++"]
fn a_static_cxx_program_has_the_same_parents_stripped() {
    let source = "#include <iostream>\n#include <regex>
        int main(int, char **words) { std::cout << std::regex_match(words[0], std::regex(words[1])); }";
    let link = |strip| compile_with("g++", &[("main.cc", source)], &["-O2", "-static", strip]);
    let (named, bare) = (parents(&link("-pipe").path()), parents(&link("-s").path()));
    let agreed = named.intersection(&bare).count();
    assert!(
        named.len() > 100 && 100 * agreed >= 98 * named.len(),
        "{agreed} of {}",
        named.len()
    );
    assert!(
        100 * agreed >= 99 * bare.len(),
        "{agreed} of {}",
        bare.len()
    );
}

#[test]
fn a_round_trip_outweighs_the_order_of_fdes() {
    let (named, bare) = (input("bad-jump-into-cold"), NamedTempFile::new().unwrap());
    Run::of(Command::new("strip").arg(&named).arg("-o").arg(bare.path())).success();
    let report = analyze(bare.path());
    assert_eq!(parents_in(&report), parents_in(&analyze(&named)));
    assert_eq!(
        finding_codes(&report),
        ["unrelated-fragment-reference"].into()
    );
}
