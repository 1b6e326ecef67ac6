//! With DWARF: members, pins, and the declarations that are printed.

use std::process::Command;

use serde_json::Value;

use super::{
    HOT_FIELDS, PARTICLES, assert_gathered, assert_left_alone, bin, column, find, layout,
    layout_of, number,
};
use crate::support::{Run, boltlite, compile, items};

const PRELUDE: &str = r#"
#include <stdio.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/stat.h>
#define KEEP __attribute__((noinline))
#define SUM(name, type, terms) KEEP long name(volatile type *p, long n) { long s = 0; while (n--) s += terms; return s; }
struct header { int references; };
struct leaf { long a; char pad[120]; long b; };
typedef unsigned char byte;
"#;

const MIXED: &str = "struct mixed {
    char tag; const char *const names[2][3]; double first; int (*compare)(const void *, struct mixed *, ...);
    short (*rows)[4]; byte raw[61]; union { int i; float f; } either; short second;
    long double wide; _Alignas(32) char line[40]; struct leaf *next; int third;
};";

const PROGRAM: &str = r#"
SUM(mixed, struct mixed, p->first + p->second + p->third)
struct good { long a, b; char pad[200]; long rare; };
SUM(good, struct good, p->a + p->b)
struct pinned { struct header base; long a; char pad[100]; unsigned x : 3, y : 9, z : 1; char more[70]; long b; char tail[]; };
SUM(pinned, struct pinned, p->a + p->y + p->b + p->tail[n])
struct cat { struct cat *next; char kind; long a; char pad[100]; long b; };
struct dog { struct dog *next; char kind; int legs; };
union pet { struct cat cat; struct dog dog; } pet;
SUM(cat, struct cat, p->a + p->b)
SUM(any_pet, union pet, p->dog.legs)
struct __attribute__((packed)) wire { char a; long b; char pad[100]; long c; };
SUM(wire, struct wire, p->b + p->c)
SUM(system_type, struct stat, p->st_dev + p->st_ctime)
typedef struct { long a; char pad[120]; long b; } nameless;
SUM(by_typedef, nameless, p->a + p->b)
struct inner { long a; char pad[120]; long b; };
struct outer { long count; volatile struct leaf *leaf; struct inner rows[4]; };
SUM(through_members, struct outer, p->leaf->a + p->leaf->b + p->rows[n & 3].a + p->rows[n & 3].b)
struct remote { long a; char pad[120]; long b; };
volatile struct remote *volatile remote;
KEEP long through_global(long n) { long s = 0; while (n--) s += remote->a + remote->b; return s; }
struct local { long a; char idle[120]; long b; };
void *volatile sink;
#define FILL(v) (v).a = (v).b = n; while (n--) (v).a += (v).b;
KEEP long closed(long n) { volatile struct local v; FILL(v) return v.a; }
KEEP long exposed(long n) { volatile struct local v; FILL(v) sink = (void *)&v; return v.a; }
KEEP long block(long n) { volatile struct local *v = malloc(sizeof *v); FILL(*v) n = v->a; free((void *)v); return n; }
int main(void) { return 0; }
"#;

pub fn program() -> String {
    format!("{PRELUDE}{MIXED}{PROGRAM}")
}

/// What must hold of [`program`] whichever compiler built it.
#[track_caller]
pub fn check(report: &Value) {
    let type_ = |name| find(report, name);
    assert_gathered(type_("mixed"), &["first", "second", "third"]);
    assert_eq!(items(&type_("mixed")["bins"]).len(), 12);
    for name in ["nameless", "leaf", "inner", "remote", "local", "cat"] {
        assert_gathered(type_(name), &["a", "b"]);
    }
    assert_left_alone(type_("good"), "already-good", "already good");
    assert_left_alone(type_("wire"), "refused", "packed");
    assert_left_alone(type_("stat"), "refused", "system");
    assert_left_alone(type_("pet"), "refused", "overlap");

    let pinned = type_("pinned");
    assert_gathered(pinned, &["a", "x,y,z", "b"]);
    assert_eq!(bin(pinned, "base")["new_offset"], 0);
    assert_eq!(bin(pinned, "x,y,z")["size"], 2);
    assert_eq!(
        column(pinned, "new_offset").into_iter().max(),
        bin(pinned, "tail")["new_offset"].as_u64()
    );
    assert_eq!(column(type_("cat"), "new_offset")[..2], [0, 8]);
    assert_eq!(
        bin(type_("cat"), "kind")["pinned"],
        "shared with another type"
    );
}

#[test]
fn members_are_followed_and_pinned() {
    for flags in [
        ["-O0", "-gdwarf-5"],
        ["-O1", "-gdwarf-4"],
        ["-O2", "-gdwarf-5"],
    ] {
        check(&layout_of(&program(), &flags));
    }
}

#[test]
fn four_hot_fields_go_into_one_line_in_every_form_of_dwarf() {
    let forms = [
        &["-gdwarf-2"][..],
        &["-gdwarf-4", "-fdebug-types-section"],
        &["-g", "-fdebug-types-section"],
        &["-g", "-gz"],
        &["-g", "-O3", "-flto"],
    ];
    for form in forms {
        let report = layout_of(PARTICLES, &[&["-O2"], form].concat());
        assert_eq!(report["allocations"][0]["name"], "particle", "{form:?}");
        assert_gathered(&report["allocations"][0], &HOT_FIELDS);
    }
}

#[test]
fn a_separate_debug_file_gives_the_same_advice() {
    let built = compile(&[("main.c", PARTICLES)], &["-O2", "-g"]);
    let (binary, debug) = (built.path(), built.path().with_extension("dwarf"));
    let whole = layout(&binary);
    Run::of(
        Command::new("objcopy")
            .args(["--only-keep-debug", "--compress-debug-sections"])
            .args([&binary, &debug]),
    )
    .success();
    Run::of(Command::new("strip").arg(&binary)).success();
    let split = boltlite(&[
        &"layout",
        &binary,
        &"--debug-file",
        &debug,
        &"--format",
        &"json",
    ])
    .success()
    .json();
    assert_eq!(split["allocations"], whole["allocations"]);
}

#[test]
fn the_compiler_gives_the_new_declaration_the_predicted_offsets() {
    let report = layout_of(&program(), &["-O1", "-g"]);
    let mixed = find(&report, "mixed");
    let mut source = format!("{PRELUDE}{}\n", mixed["declaration"].as_str().unwrap());
    source += &MIXED.replacen("struct mixed", "struct old", 1);
    for bin in items(&mixed["bins"]) {
        let (name, offset) = (bin["name"].as_str().unwrap(), number(&bin["new_offset"]));
        source +=
            &format!("_Static_assert(offsetof(struct mixed, {name}) == {offset}, \"{name}\");\n");
        let [new, old] =
            ["mixed", "old"].map(|tag| format!("__typeof__(((struct {tag} *)0)->{name})"));
        if name != "either" {
            source += &format!(
                "_Static_assert(__builtin_types_compatible_p({new}, {old}), \"{name}\");\n"
            );
        }
    }
    source += &format!(
        "_Static_assert(sizeof(struct mixed) == {}, \"size\"); int main(void) {{}}",
        mixed["new_size"]
    );
    compile(&[("main.c", &source)], &[]);
}

#[test]
fn namesakes_stay_apart_and_copies_merge() {
    let unit = |members: &str, function: &str| {
        format!("struct node {{ {members} }}; long {function}(struct node *p) {{ return p->a; }}")
    };
    let units = [
        unit("long a, b;", "f"),
        unit("long a, b;", "g"),
        unit("long b, a;", "main"),
    ];
    let built = compile(
        &[
            ("f.c", &units[0]),
            ("g.c", &units[1]),
            ("main.c", &units[2]),
        ],
        &["-O1", "-g", "-w"],
    );
    let report = layout(&built.path());
    let nodes = items(&report["allocations"])
        .iter()
        .filter(|it| it["name"] == "node");
    assert_eq!(
        nodes.map(|node| column(node, "reads")).collect::<Vec<_>>(),
        [[2, 0], [0, 1]]
    );
}

#[test]
fn an_alignment_that_strict_dwarf_leaves_out_is_kept() {
    let source = "struct s { char a; _Alignas(64) char b[100]; long c; };
        long main(struct s *p) { return p->a + p->c; }";
    let report = layout_of(source, &["-O1", "-gdwarf-4", "-gstrict-dwarf", "-w"]);
    let advice = find(&report, "s");
    assert_gathered(advice, &["a", "c"]);
    assert_eq!(number(&bin(advice, "b")["new_offset"]) % 64, 0);
}
