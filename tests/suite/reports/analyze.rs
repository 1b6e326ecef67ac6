//! The text and JSON of `analyze`, its levels and its exit status.

use std::fs;
use std::process::Stdio;

use goblin::elf::Elf;
use serde_json::{Value, json};

use super::stray_jump;
use crate::support::{Run, Symbols, analyze, assert_has, boltlite, command, compile, input, items};

fn report(case: &str, flags: &[&str]) -> Run {
    Run::of(command().arg("analyze").arg(input(case)).args(flags))
}

#[test]
fn a_clean_file_gets_only_the_summary() {
    let text = report("three-way-split", &[]).success().stdout;
    assert_has(
        &text,
        &[
            ": x86-64, with symbols\n",
            "  fragments       2 (1 cold, 1 warm)\n  split families  1\n",
            "  jump tables     1\n",
            "  analysed        100% of ",
        ],
    );
    assert!(text.ends_with("0 errors, 0 warnings, 0 notes\n"), "{text}");
}

#[test]
fn a_finding_has_its_place_instruction_evidence_and_remedy() {
    let binary = input("bad-jump-into-cold");
    let symbols = Symbols::of(&binary);
    let (from, to) = (
        symbols.start("writer") + 0xe,
        symbols.start("reader.cold") + 2,
    );
    let expected = format!(
        "
warning[unrelated-fragment-reference]: interprocedural reference between unrelated fragments: `writer` and `reader.cold`
     --> {}:{from:#x} (writer+0xe)
      |
{from:#x} | ja {to:#x}
      | ^^^^^^^^ reaches {to:#x} (reader.cold+0x2)
      |
      = note: `reader.cold` is a fragment of `reader` (the only function of that name)
      = note: `writer` is a separate function, outside that family
      = help: ",
        binary.display()
    );
    let text = report("bad-jump-into-cold", &[]).success().stdout;
    assert_has(
        &text,
        &[&expected, "`boltlite explain unrelated-fragment-reference`"],
    );
}

#[test]
fn each_kind_of_finding_points_at_its_instruction() {
    for (case, status, parts) in [
        (
            "bad-pad-in-other-function",
            1,
            [
                "| call 0x",
                "an exception from here resumes at",
                "(bystander+0x2)",
            ],
        ),
        // The call-site range begins two instructions before the call.
        (
            "bad-pad-mid-instruction",
            1,
            ["(guarded+0xc)", "| call 0x", "is at offset 3 of `mov "],
        ),
        (
            "bad-table-entry",
            1,
            [
                "| jmp *%rax",
                "entry 2 of the table leads to",
                "(bystander+0x3)",
            ],
        ),
        (
            "bad-branch-mid-instruction",
            0,
            ["| ja 0x", "(limit.cold+0x3)", "is at offset 3 of `mov "],
        ),
        (
            "bad-orphan-cold",
            0,
            [
                "`removed.cold` has no parent",
                "| mov $7, %eax",
                "starts here",
            ],
        ),
        (
            "bad-ambiguous-parent",
            0,
            [
                "2 possible parents",
                "it could be `step` at",
                "--keep-file-symbols",
            ],
        ),
    ] {
        let run = report(case, &[]);
        assert_eq!(run.status, status, "{case}");
        assert_has(&run.stdout, &parts);
    }
}

#[test]
fn text_shows_five_sites_and_json_all() {
    let source =
        super::STRAY_JUMP.replace("jmp .Linside", &format!("{}ret", "js .Linside;".repeat(8)));
    let built = compile(&[("prog.s", &source)], &[]);
    let text = boltlite(&[&"analyze", &built.path()]).success().stdout;
    assert_eq!(text.matches("| js 0x").count(), 5);
    assert_has(&text, &["1 warning,", "lists 3 more sites"]);
    assert_eq!(
        items(&analyze(&built.path())["diagnostics"][0]["sites"]).len(),
        8
    );
}

#[test]
fn json_has_the_same_finding() {
    let binary = input("bad-tail-jump-into-cold");
    let hex = |name| format!("{:#x}", Symbols::of(&binary).start(name));
    let report = analyze(&binary);
    let [finding] = items(&report["diagnostics"]) else {
        panic!("{report}")
    };
    assert_eq!(report["schema"], 1);
    assert_eq!(finding["code"], "unrelated-fragment-reference");
    assert_eq!(finding["severity"], "warning");
    assert_eq!(finding["address"], hex("stranger"));
    assert_eq!(
        finding["sites"],
        json!([{"from": hex("stranger"), "to": hex("owner.cold")}])
    );
    let text = boltlite(&[&"analyze", &binary]).stdout;
    assert_has(
        &text,
        &["message", "help"].map(|key| finding[key].as_str().unwrap()),
    );
}

#[test]
fn deny_and_allow_set_the_level_in_every_format() {
    let (warning, error, note) = ("bad-orphan-cold", "bad-table-entry", "icf-dropped-name");
    for (case, flags, level) in [
        (warning, "", Some("warning")),
        (warning, "--deny warnings", Some("error")),
        (
            warning,
            "--deny ambiguous-parent,orphan-fragment",
            Some("error"),
        ),
        (warning, "--deny ambiguous-parent", Some("warning")),
        (warning, "--allow warnings", None),
        (warning, "--deny warnings --allow orphan-fragment", None),
        (
            warning,
            "--allow warnings --deny orphan-fragment",
            Some("error"),
        ),
        (
            warning,
            "--deny orphan-fragment --allow orphan-fragment",
            Some("error"),
        ),
        (error, "--allow warnings", Some("error")),
        (error, "--allow jump-table-escapes-family", None),
        (note, "--deny warnings --notes", Some("note")),
        (note, "--deny folded-fragment", Some("error")),
    ] {
        let run = |format| {
            let words: Vec<&str> = flags
                .split_whitespace()
                .chain(["--format", format])
                .collect();
            let run = report(case, &words);
            assert_eq!(
                run.status,
                i32::from(level == Some("error")),
                "{case} {words:?}"
            );
            run
        };
        let text = run("text").stdout;
        let headline = text
            .split("\n\n")
            .nth(1)
            .and_then(|it| it.split('[').next());
        assert_eq!(headline, level, "{case} {flags}");
        assert_eq!(
            run("json").json()["diagnostics"][0]["severity"].as_str(),
            level
        );
        assert_eq!(
            run("sarif").json()["runs"][0]["results"][0]["level"].as_str(),
            level
        );
    }
    assert_eq!(report(warning, &["--deny", "orphans"]).status, 2);
}

#[test]
fn notes_are_counted_and_listed_on_request() {
    let text = report("icf-dropped-name", &[]).success().stdout;
    assert!(text.ends_with("1 note (--notes lists them)\n"), "{text}");
    assert_has(
        &report("icf-dropped-name", &["--notes"]).stdout,
        &["note[folded-fragment]"],
    );
}

#[test]
fn a_bad_file_does_not_stop_the_others() {
    let (clean, faulty) = (input("three-way-split"), input("bad-table-entry"));
    assert_eq!(boltlite(&[&"analyze", &faulty, &clean]).status, 1);
    let run = |format: &str| {
        boltlite(&[
            &"analyze",
            &"missing",
            &clean,
            &faulty,
            &"--format",
            &format,
        ])
    };
    let text = run("text");
    assert_eq!((text.status, text.stderr.lines().count()), (2, 1));
    let alone = [&clean, &faulty].map(|it| boltlite(&[&"analyze", it]).stdout);
    assert_eq!(text.stdout, alone.join("\n"));
    let lines = run("json").stdout;
    let documents: Vec<Value> = lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(documents, [analyze(&clean), analyze(&faulty)]);
}

#[test]
fn a_closed_pipe_is_quiet_and_the_gate_still_fails() {
    for format in ["text", "json", "sarif"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = command();
        command.args(["analyze", "--deny", "warnings", "--format", format]);
        command.args([input("three-way-split"), input("bad-orphan-cold")]);
        let run = Run::of(command.stdout(Stdio::from(writer)));
        assert_eq!((run.status, run.stderr.as_str()), (1, ""), "{format}");
    }
}

#[test]
fn dwarf_gives_the_lines_of_both_ends() {
    for flags in [&["-g"][..], &["-gdwarf-4"], &["-g", "-gz"]] {
        let text = boltlite(&[&"analyze", &stray_jump(flags).path()])
            .success()
            .stdout;
        assert_has(
            &text,
            &[
                "/prog.s:5\n",
                "::: ",
                "(owner.cold+0x1) at /",
                "/prog.s:13\n",
            ],
        );
        let finding = &analyze(&stray_jump(flags).path())["diagnostics"][0];
        assert!(finding["file"].as_str().unwrap().ends_with("/prog.s"));
        assert_eq!(finding["line"], 5);
        assert_eq!(finding["sites"][0]["to_source"]["line"], 13);
    }
}

#[test]
fn a_discarded_function_lends_no_lines_to_the_code_that_it_overlaps() {
    let unused = format!(
        "volatile int v; void unused(void) {{\n{}}}",
        "v = 1;\n".repeat(2000)
    );
    let kept = super::STRAY_JUMP.replace(".globl main", ".globl main; .file 1 \"other.c\"");
    let flags = ["-g", "-pie", "-ffunction-sections", "-Wl,--gc-sections"];
    let built = compile(&[("unused.c", &unused), ("prog.s", &kept)], &flags);
    let text = boltlite(&[&"analyze", &built.path()]).success().stdout;
    assert!(
        text.contains("(stranger)") && !text.contains("unused.c"),
        "{text}"
    );
}

#[test]
fn damaged_dwarf_costs_only_the_lines_and_is_not_read_without_a_finding() {
    let built = stray_jump(&["-g"]);
    let mut bytes = fs::read(built.path()).unwrap();
    let elf = Elf::parse(&bytes).unwrap();
    let mut sections = elf.section_headers.iter();
    let info = sections.find(|it| &elf.shdr_strtab[it.sh_name] == ".debug_info");
    let range = info.unwrap().file_range().unwrap();
    bytes[range].fill(0xf7);
    fs::write(built.path(), bytes).unwrap();
    let run = boltlite(&[&"analyze", &built.path()]).success();
    assert_has(&run.stdout, &["--> /", "(stranger)\n"]);
    assert_has(&run.stderr, &["the DWARF is damaged"]);
    let quiet = boltlite(&[&"analyze", &built.path(), &"--allow", &"warnings"]);
    assert_eq!(quiet.success().stderr, "");
}

#[test]
fn the_old_copies_of_bolt_are_counted_apart() {
    let summary = &analyze(&input("bolt-output"))["summary"];
    let count = |kind: &str| summary[kind]["count"].as_u64().unwrap();
    assert_has(
        &report("bolt-output", &[]).stdout,
        &[
            &format!("  functions       {} (", count("main") + count("plt")),
            &format!("  old copies      {} (", count("original")),
        ],
    );
}
