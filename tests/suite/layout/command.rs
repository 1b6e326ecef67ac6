//! Formats, options, profiles and bad input.

use std::fs;

use goblin::elf::Elf;

use super::{PARTICLES, bin, find, layout, number};
use crate::support::{Compiled, boltlite, compile};

fn particles() -> Compiled {
    compile(&[("main.c", PARTICLES)], &["-O2", "-g"])
}

#[test]
fn the_text_report_has_the_picture_the_declaration_and_the_command() {
    let text = boltlite(&[&"layout", &particles().path()]).success().stdout;
    for part in [
        "struct particle {\n    long int x;",
        "hot accesses touch 4 cache lines, and would touch 1",
        "#.......  #.......  #+......  #+......\n   after   ####++..  .",
        "attributed",
        "clang-reorder-fields -record-name=particle -fields-order=x,y,z,mass,",
    ] {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
}

#[test]
fn the_graph_joins_the_hot_fields() {
    let dot = boltlite(&[
        &"layout",
        &particles().path(),
        &"--type",
        &"struct particle",
        &"--format",
        &"dot",
    ])
    .success()
    .stdout;
    assert_eq!(dot.matches("subgraph").count(), 1, "{dot}");
    assert!(
        dot.contains("mass") && dot.contains("a0_0 -- a0_2"),
        "{dot}"
    );
}

#[test]
fn an_unknown_type_is_an_error() {
    let run = boltlite(&[&"layout", &particles().path(), &"--type", &"article"]);
    assert_eq!(run.status, 2);
    assert!(run.stderr.contains("`article`"), "{}", run.stderr);
}

#[test]
fn output_is_the_same_for_any_thread_count() {
    let built = compile(&[("main.c", &super::typed::program())], &["-O2", "-g"]);
    for format in ["text", "json", "dot"] {
        let with = |threads: &str| {
            boltlite(&[
                &"layout",
                &built.path(),
                &"--format",
                &format,
                &"-j",
                &threads,
            ])
            .success()
            .stdout
        };
        assert_eq!(with("1"), with("7"));
    }
}

#[test]
fn a_profile_decides_which_fields_are_hot() {
    let source = "struct s { long a; char p[120]; long b; char q[120]; long c; };
        long with_b(struct s *p) { return p->a + p->b; }
        long with_c(struct s *p) { return p->a + p->c; }
        int main(void) { return 0; }";
    let built = compile(&[("main.c", source)], &["-O1", "-g"]);
    let profile = built.path().with_extension("fdata");
    for (function, hot, cold) in [("with_b", "b", "c"), ("with_c", "c", "b")] {
        fs::write(&profile, format!("0 [unknown] 0 1 {function} 0 0 5000\n")).unwrap();
        let report = boltlite(&[
            &"layout",
            &built.path(),
            &"--profile",
            &profile,
            &"--format",
            &"json",
        ])
        .success()
        .json();
        let advice = find(&report, "s");
        assert_eq!(
            [hot, cold].map(|name| number(&bin(advice, name)["reads"])),
            [5000, 0]
        );
        assert_eq!(bin(advice, hot)["new_offset"], 8);
    }
}

#[test]
fn a_damaged_unit_is_reported() {
    let built = compile(&[("main.c", PARTICLES)], &["-O2", "-g"]);
    let mut bytes = fs::read(built.path()).unwrap();
    let elf = Elf::parse(&bytes).unwrap();
    let info = elf
        .section_headers
        .iter()
        .find(|section| &elf.shdr_strtab[section.sh_name] == ".debug_info");
    let version = info.unwrap().sh_offset as usize + 4;
    bytes[version] = 99;
    fs::write(built.path(), bytes).unwrap();
    let run = boltlite(&[&"layout", &built.path(), &"--format", &"json"]).success();
    assert!(
        run.stderr.contains("1 damaged DWARF unit"),
        "{}",
        run.stderr
    );
    assert_eq!(run.json()["allocations"], serde_json::json!([]));
}

#[test]
fn the_command_names_every_file_that_may_initialise_the_type() {
    let with_type = |code: &str| format!("struct s {{ long a; char p[120]; long b; }}; {code}");
    let sources = [
        (
            "main.c",
            &with_type("long f(struct s *p) { return p->a + p->b; }")[..],
        ),
        ("my data.c", &with_type("struct s one = { 1, {0}, 2 };")),
        ("other.c", "int main(void) { return 0; }"),
    ];
    let report = layout(&compile(&sources, &["-O1", "-g"]).path());
    assert_eq!(
        find(&report, "s")["command"],
        "clang-reorder-fields -record-name=s -fields-order=a,b,p -i main.c 'my data.c' --"
    );
}

#[test]
fn without_dwarf_the_report_says_what_to_do() {
    let built = compile(&[("main.c", PARTICLES)], &["-O2"]);
    assert!(
        boltlite(&[&"layout", &built.path()])
            .success()
            .stdout
            .contains("build with -g")
    );
    assert_eq!(layout(&built.path())["allocations"], serde_json::json!([]));
}
