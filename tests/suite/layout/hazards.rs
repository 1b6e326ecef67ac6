//! No advice moves a member where the binary shows that the order matters.

use serde_json::Value;

use super::{assert_gathered, assert_left_alone, bin, find, layout_of, number};
use crate::support::items;

pub const PROGRAM: &str = include_str!("hazards.c");

/// What must hold of [`PROGRAM`] whichever compiler built it.
#[track_caller]
pub fn check(report: &Value) {
    let words = PROGRAM.split(|c: char| !c.is_alphanumeric() && c != '_');
    let mut names: Vec<_> = words.filter(|word| !word.ends_with('_')).collect();
    names.sort_unstable();
    names.dedup();
    let mut wrong = Vec::new();
    for name in names {
        let Some((expected @ ("kept" | "free" | "first"), _)) = name.split_once('_') else {
            continue;
        };
        let advice = find(report, name);
        let is_right = match (expected, advice["verdict"] == "reorder") {
            ("kept", is_advised) => !is_advised,
            ("first", is_advised) => is_advised && !bin(advice, "kind")["pinned"].is_null(),
            (_, is_advised) => {
                is_advised
                    && items(&advice["bins"])
                        .iter()
                        .all(|bin| bin["pinned"].is_null())
            }
        };
        wrong.extend((!is_right).then(|| format!("{name}: {}", advice["reason"])));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn each_hazard_is_found_and_no_other() {
    for flags in [
        &["-O0"][..],
        &["-O1", "-fno-pie", "-no-pie"],
        &["-O2", "-D_FORTIFY_SOURCE=2"],
        &["-Os", "-fno-plt"],
    ] {
        println!("{flags:?}");
        let report = layout_of(
            PROGRAM,
            &[flags, &["-g", "-w", "-Wl,--no-as-needed", "-lm"]].concat(),
        );
        check(&report);
        for (name, reason) in [
            ("kept_wrapped", "I/O"),
            ("kept_imported", "an import"),
            ("kept_volatile", "volatile"),
            ("kept_atomic", "atomics"),
        ] {
            assert_left_alone(find(&report, name), "refused", reason);
        }
    }
}

const SCATTERED: &str = "{ long a; char text[120]; long b; }";

#[test]
fn what_a_library_exports_keeps_its_order() {
    let source = format!(
        r#"struct own {SCATTERED}; struct passed {SCATTERED}; struct shown {SCATTERED}; struct cast {SCATTERED};
        struct behind {SCATTERED}; struct handle {{ struct behind *inner; }};
        struct shown object;
        #define SUM(p) ((p)->a + (p)->b)
        __attribute__((visibility("hidden"))) long hidden(struct own *p, struct shown *q) {{ return SUM(p) + SUM(q); }}
        long direct(struct passed *p, struct handle *h) {{ return SUM(p) + SUM(h->inner); }}
        long untyped(void *data) {{ struct cast *p = data; return SUM(p); }}"#
    );
    let report = layout_of(&source, &["-O1", "-g", "-shared", "-fPIC"]);
    assert_gathered(find(&report, "own"), &["a", "b"]);
    for name in ["passed", "shown", "behind"] {
        assert_left_alone(find(&report, name), "refused", "exported");
    }
    assert_left_alone(find(&report, "cast"), "refused", "import");
}

#[test]
fn members_that_are_cleared_as_a_range_move_as_one() {
    let source = "#include <stddef.h>
        #include <string.h>
        struct s { long a; char text[120]; long b; long from; char cold[300]; long to; long c; };
        struct t { long a; char text[120]; long b; long from; char cold[300]; };
        long hot(struct s *s, struct t *t, long n) { while (n--) s[n].a += s[n].b + s[n].c + t[n].a + t[n].b; return 0; }
        void clear(struct s *s, struct t *t) {
            memset(&s->from, 0, offsetof(struct s, to) - offsetof(struct s, from));
            memset(&t->from, 0, sizeof *t - offsetof(struct t, from));
        }
        int main(void) {}";
    let report = layout_of(source, &["-O1", "-g", "-w", "-fno-builtin"]);
    let (middle, tail) = (find(&report, "s"), find(&report, "t"));
    assert_gathered(middle, &["a", "b", "c"]);
    let moved = |name| {
        number(&bin(middle, name)["new_offset"]).wrapping_sub(number(&bin(middle, name)["offset"]))
    };
    assert_eq!([moved("cold"), moved("to")], [moved("from"); 2]);
    assert_gathered(tail, &["a", "b"]);
    assert_eq!(bin(tail, "from")["new_offset"], 136);
}

#[test]
fn members_that_a_loop_takes_for_an_array_keep_their_order() {
    let source = "struct s { long x, y, z; char text[120]; long b; };
        long hot(struct s *s, long n) { while (n--) s[n].x += s[n].b; return 0; }
        long walk(struct s *s, long n) { long sum = 0; for (long i = 0; i < n; i++) sum += (&s->x)[i]; return sum; }
        int main(void) {}";
    assert_left_alone(
        find(&layout_of(source, &["-O1", "-g"]), "s"),
        "refused",
        "keep their places",
    );
}

#[test]
fn no_declaration_or_command_loses_a_nameless_bit_field() {
    let source = "struct s { long a; char text[120]; long b; unsigned x : 3; unsigned : 0; unsigned y : 3; };
        struct t { long a; char text[120]; long b; unsigned x : 3, : 2, y : 3; };
        long hot(struct s *s, struct t *t) { return s->a + s->b + t->a + t->b; }
        int main(void) {}";
    let report = layout_of(source, &["-O1", "-g"]);
    let advice = find(&report, "s");
    assert_gathered(advice, &["a", "b"]);
    assert!(
        advice["declaration"].is_null() && advice["command"].is_null(),
        "{advice:#}"
    );
    assert_left_alone(find(&report, "t"), "refused", "does not explain");
}

#[test]
fn a_first_member_that_inlined_code_reads_through_another_type_stays() {
    let source = "struct s { int kind; char text[124]; long a; char more[120]; long b; };
        struct t { int kind; char text[124]; long a; char more[120]; long b; };
        static int kind_of(void *object) { return *(int *)object; }
        long inlined(struct s *p) { return kind_of(p) * p->a * p->b; }
        long cast(struct t *p) { int *kind = (int *)p; return *kind + p->a + p->b; }
        int main(void) {}";
    let report = layout_of(source, &["-O2", "-g"]);
    for name in ["s", "t"] {
        assert_eq!(
            bin(find(&report, name), "kind")["pinned"],
            "shared with another type"
        );
    }
}
