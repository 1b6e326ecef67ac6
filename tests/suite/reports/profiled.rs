//! What `--profile` adds to `analyze`, `show` and `graph`.

use std::fs;
use std::path::PathBuf;

use boltlite::profile::Profile;
use boltlite::profile::splitting::Splitting;
use boltlite::{Binary, BinaryContext};
use serde_json::{Value, json};

use super::squeezed;
use crate::support::{Compiled, Run, Symbols, assert_has, command, compile, items};

/// The offsets of `work` are in the comments. Its parts lie on different pages.
const PROGRAM: &str = r#".include "macros.s"
.globl main, work, work.cold, leaf
.p2align 12
func main; call work; call leaf; ret; endfunc main
func work
    test %edi, %edi   # 0
    {disp32} js work.cold  # 2
.Lback:
    test %esi, %esi   # 8
    je 1f             # a
    ret               # c
1:  mov $1, %eax      # d
    ret
endfunc work
func leaf; ret; endfunc leaf
func idle; js idle.cold; ret; endfunc idle
.p2align 12
func work.cold; neg %edi; {disp32} jmp .Lback; endfunc work.cold
func idle.cold; ret; endfunc idle.cold"#;

/// `main` runs 3 x 100 instructions, `work` 5 x 100, `leaf` 100 and `work.cold` 2 x 50.
const FDATA: &str = "0 [unknown] 0 1 main 0 0 100
1 main 0 1 work 0 0 100
1 main 5 1 leaf 0 0 100
1 work 2 1 work.cold 0 0 50
1 work 2 1 work 8 0 50
1 work.cold 2 1 work 8 0 50
1 work a 1 work c 0 100
";

pub struct Profiled(Compiled);

impl Profiled {
    pub fn new() -> Self {
        let built = Self(compile(&[("prog.s", PROGRAM)], &[]));
        fs::write(built.profile(), FDATA).unwrap();
        built
    }

    fn profile(&self) -> PathBuf {
        self.0.path().with_file_name("fdata")
    }

    pub fn run(&self, words: &str) -> Run {
        let mut words = words.split(' ');
        let mut command = command();
        command.args(words.next()).arg(self.0.path()).args(words);
        Run::of(command.arg("--profile").arg(self.profile()))
    }

    fn hex(&self, name: &str, offset: u64) -> String {
        format!("{:#x}", Symbols::of(&self.0.path()).start(name) + offset)
    }
}

#[test]
fn analyze_says_how_well_the_program_was_split() {
    let text = squeezed(&Profiled::new().run("analyze").success().stdout);
    assert_has(
        &text,
        &[
            "\nprofile: 4 parts ran\n",
            "execution 90.0% main (40.0% not split), 0% warm, 10.0% cold\n",
            "1 of 2 cold fragments\n10.0% work.cold, entered 50 times\n",
            "6 B of the 31 B in hot parts never ran (19.4%)\n6 B of 19 B in work\n",
            "100 between fragments, on 2 edges\n50 work+0x2 => work.cold\n50 work.cold+0x2 => work+0x8\n",
            "all that ran: 32 B on 2 pages of 4 KiB (1 if packed), 1 of 2 MiB\n",
        ],
    );
}

#[test]
fn json_and_the_library_have_the_same_sums() {
    let built = Profiled::new();
    let report = &built.run("analyze --format=json").success().json()["profile"];
    assert_eq!(report["execution"]["cold"], 0.1);
    assert_eq!(
        report["parts"][1],
        json!({"address": built.hex("work", 0), "kind": "main", "share": 0.5, "entries": 150, "executed_bytes": 13, "idle_bytes": 6})
    );
    assert_eq!(
        report["crossings"][0],
        json!({"from": built.hex("work", 2), "to": built.hex("work.cold", 0), "count": 50})
    );
    let binary = Binary::open(built.0.path()).unwrap();
    let context = BinaryContext::analyze(&binary).unwrap();
    let splitting =
        |text: &str| Splitting::of(&context, &Profile::read(text.as_bytes(), &context).unwrap());
    let share = |name| splitting(FDATA).share_of(context.functions_named(name)[0].id());
    assert_eq!(["work", "work.cold", "idle"].map(share), [0.5, 0.1, 0.0]);
    // A fragment that runs once is on a page that execution touches, but hot code does not.
    let rare = splitting(
        &FDATA
            .replace(" 100", " 1000")
            .replace(
                "2 1 work 8 0 50\n1 work.cold",
                "2 1 work 8 0 999\n1 work.cold",
            )
            .replace(" 50", " 1"),
    );
    assert_eq!((rare.hot.pages, rare.executed.pages), (1, 2));
}

#[test]
fn a_listing_has_the_counts_of_blocks_and_branches() {
    let built = Profiled::new();
    assert_has(
        &squeezed(&built.run("show work").success().stdout),
        &[
            "10.0% work.cold\n60.0% of execution\n",
            "entered 150 times; 6 bytes never ran\nB0: # ran 100 times, 20.0% of execution\n",
            "=> B4 in work.cold; taken 50 (50.0%), not 50\n",
            "-> B3; taken 0 (0%), not 100\n",
            "B3: # never ran\n",
        ],
    );
    let idle = squeezed(&built.run("show idle").success().stdout);
    assert_has(&idle, &["\n0% of execution\n", "B0: # never ran\n"]);
}

#[test]
fn graphs_have_the_counts_of_nodes_and_edges() {
    let built = Profiled::new();
    let column = |document: &Value, list: &str, key: &str| {
        Value::from_iter(items(&document[list]).iter().map(|it| it[key].clone()))
    };
    let blocks = built
        .run("graph --function work --blocks --format=json")
        .success()
        .json();
    assert_eq!(
        column(&blocks, "blocks", "count"),
        json!([100, 100, 100, 0, 50])
    );
    assert_eq!(
        column(&blocks, "edges", "count"),
        json!([50, 50, 0, 100, 50])
    );
    let fragments = built.run("graph --format=json").success().json();
    assert_eq!(
        column(&fragments, "nodes", "share"),
        json!([0.5, 0.0, 0.1, 0.0])
    );
    assert_eq!(
        column(&fragments, "edges", "taken"),
        json!([50, 0, null, 50, null])
    );
    assert_has(
        &built.run("graph").success().stdout,
        &[
            "10.0% of execution, entered 50 times",
            "never ran",
            "branch\\ntaken 50 times",
        ],
    );
    assert_has(
        &built.run("graph --function work --blocks").success().stdout,
        &[", ran 50 times\\l", "label=\"100\""],
    );
}

#[test]
fn a_table_has_the_counts_of_its_targets() {
    let source = r#".include "macros.s"
.globl main
func main; and $1, %edi; jmp *.Ltable(,%rdi,8); 1: ret; 2: ret; endfunc main
.section .rodata
.Ltable: .quad 1b, 2b"#;
    let built = Profiled(compile(&[("prog.s", source)], &["-no-pie"]));
    let fdata = "0 [unknown] 0 1 main 0 0 10\n1 main 3 1 main a 0 7\n1 main 3 1 main b 0 3\n";
    fs::write(built.profile(), fdata).unwrap();
    let text = built.run("show main").success().stdout;
    assert_has(
        &text,
        &["-> B1; reached 7 times\n", "-> B2; reached 3 times\n"],
    );
    let graph = built
        .run("graph --function main --blocks --format=json")
        .success()
        .json();
    let table = &graph["jump_tables"][0];
    assert_eq!(
        json!([table["from_counts"], table["to_counts"]]),
        json!([[10], [7, 3]])
    );
}

#[test]
fn a_profile_belongs_to_one_binary_and_is_never_overwritten() {
    let built = Profiled::new();
    let onto = format!("graph -o {}", built.profile().display());
    for (words, cause) in [
        ("analyze other", "belongs to one binary"),
        ("analyze --format=sarif", "only findings"),
        (&onto, "it is an input"),
    ] {
        let run = built.run(words);
        assert_eq!((run.status, run.stdout.as_str()), (2, ""), "{words}");
        assert_has(&run.stderr, &[cause]);
    }
}

#[test]
fn with_a_timer_only_what_has_samples_ran() {
    let built = Profiled::new();
    let samples = "no_lbr cycles:\n1 work 8 30\n1 work c 30\n1 leaf 0 20\n";
    fs::write(built.profile(), samples).unwrap();
    let report = &built.run("analyze --format=json").success().json()["profile"];
    let shares = items(&report["parts"]).iter().map(|it| it["share"].clone());
    assert_eq!(Value::from_iter(shares), json!([0.75, 0.25]));
    assert_eq!(
        json!([report["kind"], report["crossings"]]),
        json!(["samples", []])
    );
}
