//! `boltlite graph`, as DOT and JSON.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{
    Run, Symbols, address, assert_has, boltlite, command, compile, input, inputs, items,
};

fn graph(binary: &Path, flags: &str) -> Run {
    Run::of(
        command()
            .arg("graph")
            .arg(binary)
            .args(flags.split_whitespace()),
    )
}

/// Each edge as `from kind to`, with `!` after an unrelated one.
fn edges(case: &str, flags: &str) -> BTreeSet<String> {
    let document = graph(&input(case), &format!("--format json {flags}"))
        .success()
        .json();
    let name = |at: &Value| {
        let node = items(&document["nodes"])
            .iter()
            .find(|node| node["address"] == *at);
        node.unwrap()["name"].as_str().unwrap()
    };
    let describe = |edge: &Value| {
        let (kind, mark) = (
            edge["kind"].as_str().unwrap(),
            if edge["unrelated"] == true { "!" } else { "" },
        );
        format!("{} {kind} {}{mark}", name(&edge["from"]), name(&edge["to"]))
    };
    items(&document["edges"]).iter().map(describe).collect()
}

/// What Graphviz draws, as SVG.
pub fn drawn(dot: &str) -> String {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("graph.dot");
    fs::write(&file, dot).unwrap();
    let run = Run::of(Command::new("dot").arg("-Tsvg").arg(file)).success();
    assert_eq!(run.stderr, "", "{dot}");
    run.stdout
}

#[test]
fn edges_are_typed() {
    assert_eq!(
        Vec::from_iter(edges("bad-jump-into-cold", "")),
        [
            "reader branch reader.cold",
            "reader.cold branch reader",
            "reader.cold parent reader",
            "writer branch reader.cold!",
            "writer branch writer.cold",
            "writer.cold branch writer",
            "writer.cold parent writer",
        ]
    );
    for (case, edge) in [
        ("three-way-split", "route.cold table route.warm"),
        ("lpstart-machine-split", "inner pad inner.cold"),
        ("bad-table-entry", "dispatch table bystander!"),
        ("bad-pad-in-other-function", "guarded pad bystander!"),
    ] {
        assert!(edges(case, "").contains(edge), "{edge}");
    }
}

#[test]
fn a_function_selects_its_family_and_those_it_is_tangled_with() {
    let inner = edges("lpstart-machine-split", "--function inner.cold");
    assert_eq!(
        Vec::from_iter(inner),
        ["inner pad inner.cold", "inner.cold parent inner"]
    );
    assert_eq!(
        edges("bad-jump-into-cold", "--function reader"),
        edges("bad-jump-into-cold", "")
    );
    let typo = graph(&input("three-way-split"), "--function ruote");
    assert_eq!(typo.status, 2);
    assert_has(&typo.stderr, &["did you mean\n  route\n"]);
}

#[test]
fn dot_has_a_cluster_for_each_family_and_red_unrelated_edges() {
    let binary = input("bad-jump-into-cold");
    let [from, to] = ["writer", "reader.cold"].map(|name| Symbols::of(&binary).start(name));
    let dot = graph(&binary, "").success().stdout;
    assert_eq!(dot.matches("subgraph cluster_").count(), 2);
    assert_has(
        &dot,
        &[&format!(
            "f{from:x} -> f{to:x} [label=\"unrelated branch\", color=red"
        )],
    );
    let blocks = graph(&binary, "--function writer --blocks")
        .success()
        .stdout;
    assert_has(
        &blocks,
        &[
            "[label=\"reader.cold+0x2\", color=red",
            "[label=unrelated, color=red",
        ],
    );
}

#[test]
fn blocks_cover_the_family_and_take_the_colour_of_their_fragment() {
    let binary = input("three-way-split");
    let document = graph(&binary, "--function route --blocks --format json")
        .success()
        .json();
    let dot = graph(&binary, "--function route --blocks").success().stdout;
    let (blocks, mut colours) = (items(&document["blocks"]), BTreeSet::new());
    for name in ["route", "route.warm", "route.cold"] {
        let (start, end) = Symbols::of(&binary).span(name);
        let mut next = start;
        for block in blocks
            .iter()
            .filter(|block| address(&block["function"]) == start)
        {
            assert_eq!(address(&block["address"]), next);
            let node = dot
                .lines()
                .find(|line| line.contains(&format!("b{next:x} [label=")))
                .unwrap();
            colours.insert((node.split("fillcolor=").nth(1).unwrap(), name));
            next += block["size"].as_u64().unwrap();
        }
        assert_eq!(next, end);
    }
    let distinct: BTreeSet<_> = colours.iter().map(|it| it.0).collect();
    assert_eq!((colours.len(), distinct.len()), (3, 3));
    let table = &document["jump_tables"][0];
    assert_eq!(
        (items(&table["from"]).len(), items(&table["to"]).len()),
        (3, 4)
    );
    assert_eq!(items(&document["edges"]).len(), 9);
    assert_eq!(dot.matches(" -> ").count(), 9 + 3 + 4);
}

#[test]
fn blocks_need_a_function_and_a_format_for_graphs() {
    for flags in ["--blocks", "--blocks --function route --format html"] {
        let run = graph(&input("three-way-split"), flags);
        assert_eq!((run.status, run.stdout.as_str()), (2, ""), "{flags}");
    }
}

/// Every one of `count` fragments jumps through one table that leads to them all.
fn interpreter(count: usize) -> String {
    let dispatch = format!(
        "cmp ${}, %rdi; ja 1f; jmp *.Ltable(,%rdi,8); 1: ret",
        count - 1
    );
    let names: Vec<String> = (0..count).map(|n| format!("main.__part.{n}")).collect();
    let function = |name: &str| format!("func {name}; {dispatch}; endfunc {name}\n");
    let parts: String = names.iter().map(|name| function(name)).collect();
    format!(
        ".include \"macros.s\"\n.globl main\n{}{parts}.section .rodata\n.Ltable: .quad {}",
        function("main"),
        names.join(",")
    )
}

#[test]
fn output_grows_in_step_with_the_family() {
    let built = [100, 400].map(|count| compile(&[("prog.s", &interpreter(count))], &["-no-pie"]));
    for words in [
        "show main",
        "graph",
        "graph --format json",
        "graph --format html",
        "graph --function main --blocks",
        "graph --function main --blocks --format json",
    ] {
        let words: Vec<&str> = words.split(' ').collect();
        let [small, large] = built.each_ref().map(|it| {
            Run::of(command().arg(words[0]).arg(it.path()).args(&words[1..]))
                .success()
                .stdout
        });
        assert!(
            large.contains("table") && large.len() < 5 * small.len(),
            "{words:?}"
        );
    }
}

#[test]
fn a_file_gets_what_the_output_would_for_any_number_of_threads() {
    let (binary, folder) = (input("bolt-output"), TempDir::new().unwrap());
    let file = folder.path().join("graph");
    for format in ["--format=dot", "--format=json", "--format=html"] {
        boltlite(&[&"graph", &binary, &format, &"-j4", &"-o", &file]).success();
        let printed = graph(&binary, &format!("{format} -j1")).success().stdout;
        assert_eq!(fs::read_to_string(&file).unwrap(), printed);
    }
}

#[test]
#[ignore = "needs Graphviz"]
fn graphviz_draws_every_input() {
    for binary in inputs() {
        let document = graph(&binary, "--format json").success().json();
        let nodes = items(&document["nodes"]);
        let svg = drawn(&graph(&binary, "").success().stdout);
        assert_eq!(svg.matches("class=\"node\"").count(), nodes.len());
        if let Some(node) = nodes.first() {
            let flags = format!("--blocks --function {:#x}", address(&node["address"]));
            assert_has(
                &drawn(&graph(&binary, &flags).success().stdout),
                &["B0 at 0x"],
            );
        }
    }
}
