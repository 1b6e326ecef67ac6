//! Without DWARF: offsets, escapes and refusals.

use serde_json::Value;

use super::{assert_left_alone, column, find, layout_of};

pub const PROGRAM: &str = r#"
#include <stdlib.h>
#define KEEP __attribute__((noinline))
typedef volatile struct { long a, p1[15], b, p2[15]; int c, p3[31]; } wide;
#define USE(p) ({ (p)->a = n; (p)->b = n; (p)->c = n; long s = 0; \
    for (long i = 0; i < n; i++) s += (p)->a + (p)->b + (p)->c; s; })
wide *volatile sink;
KEEP void take(wide *p) { sink = p; }
KEEP void take_ninth(long a, long b, long c, long d, long e, long f, long g, long h, wide *p) { sink = p + a + b + c + d + e + f + g + h; }
KEEP void take_indirectly(wide **p) { sink = *p; }

static wide private_global, passed_global, listed_global, indexed_global;
wide *volatile table[] = { &listed_global };
KEEP long globals(long n) { return USE(&private_global) + USE(&passed_global) + USE(&listed_global) + USE(&indexed_global); }
KEEP void pass_global(void) { take(&passed_global); }
KEEP long index_global(long n) { return indexed_global.p1[n]; }

KEEP long kept(long n) { wide *p = malloc(sizeof *p); long s = USE(p); free((void *)p); return s; }
KEEP long zeroed(long n) { wide *p = calloc(3, 128); long s = USE(p); free((void *)p); return s; }
KEEP long passed(long n) { wide *p = malloc(sizeof *p); long s = USE(p); take(p); return s; }
KEEP long stored(long n) { wide *p = malloc(sizeof *p); sink = p; return USE(p); }
KEEP wide *returned(long n) { wide *p = malloc(sizeof *p); p->a = USE(p); return p; }
KEEP long on_stack(long n) { wide *p = malloc(sizeof *p); long s = USE(p); take_ninth(n, n, n, n, n, n, n, n, p); return s; }
KEEP long via_slot(long n) { wide *p = malloc(sizeof *p), *q = p; long s = USE(p); take_indirectly(&q); return s; }
KEEP long merged(long n) { wide *p = malloc(sizeof *p); long s = USE(p); if (n > 5) p = sink; return s + p->p1[3]; }
KEEP long variable(long n) { wide *p = malloc(sizeof *p + n); long s = USE(p); free((void *)p); return s; }
KEEP long filled(long n) { wide *p = malloc(sizeof *p); p->a = n; p->b = n; sink = p; return n; }
KEEP long empty(long n) { sink = malloc(0); return n; }
KEEP long indexed(long n) { wide *p = malloc(sizeof *p); long s = USE(p) + p->p1[n]; free((void *)p); return s; }
KEEP long either(long n) {
    volatile long *p = malloc(256), *q = n > 3 ? p + 1 : p + 20;
    __asm__("" : "+r"(n));
    *q = n; long s = *q; free((void *)p); return s;
}
KEEP long overlapping(long n) {
    volatile char *p = malloc(256);
    *(volatile long *)(p + 128) = n; long s = *(volatile int *)(p + 132) + p[129]; free((void *)p); return s;
}
int main(int n, char **v) { pass_global(); return globals(n) + index_global(n) + (v == 0); }
"#;

#[track_caller]
fn assert_shrunk(allocation: &Value) {
    assert_eq!(
        column(allocation, "offset"),
        [0, 128, 256],
        "{allocation:#}"
    );
    assert_eq!(column(allocation, "size"), [8, 8, 4]);
    assert_eq!(column(allocation, "reads"), [1, 1, 1]);
    assert!(allocation["bins"][0]["name"].is_null());
    assert_eq!(
        (&allocation["size"], &allocation["new_size"]),
        (&384.into(), &24.into()),
        "{allocation:#}"
    );
}

/// What must hold of [`PROGRAM`] whichever compiler built it.
#[track_caller]
pub fn check(report: &Value) {
    assert_shrunk(find(report, "heap", "kept"));
    assert_shrunk(find(report, "heap", "zeroed"));
    let heap = ["passed", "stored", "returned", "on_stack", "via_slot"].map(|name| ("heap", name));
    for (kind, name) in heap
        .into_iter()
        .chain([("global", "passed_global"), ("global", "listed_global")])
    {
        let escaping = find(report, kind, name);
        assert_eq!(
            (&escaping["escapes"], &escaping["new_size"]),
            (&true.into(), &384.into()),
            "{escaping:#}"
        );
        assert!(
            column(escaping, "new_offset")
                .iter()
                .all(|&offset| offset < 64),
            "{escaping:#}"
        );
    }
    let merged = find(report, "heap", "merged");
    assert!(
        merged["escapes"] == true || column(merged, "offset").contains(&32),
        "{merged:#}"
    );
    assert_left_alone(find(report, "heap", "variable"), "refused", "unknown size");
    assert_left_alone(find(report, "heap", "filled"), "refused", "only written");
    assert_left_alone(find(report, "heap", "empty"), "refused", "zero size");
    assert_left_alone(find(report, "heap", "indexed"), "refused", "unknown offset");
    assert_left_alone(
        find(report, "global", "indexed_global"),
        "refused",
        "unknown offset",
    );
    assert_eq!(column(find(report, "heap", "either"), "offset"), [8, 160]);
    let overlapping = find(report, "heap", "overlapping");
    assert_eq!(
        [
            column(overlapping, "offset"),
            column(overlapping, "size"),
            column(overlapping, "reads")
        ],
        [[128], [8], [2]]
    );
}

#[test]
fn only_what_never_escapes_is_shrunk() {
    for flags in [&["-O0"][..], &["-O1", "-fno-pie", "-no-pie"], &["-O2"]] {
        check(&layout_of(PROGRAM, flags));
    }
}

#[test]
fn a_global_is_private_unless_it_is_exported() {
    let source = "volatile long cells[48];
        int main(int n, char **v) { while (n--) cells[0] += cells[16] + cells[32]; return v == 0; }";
    let private = layout_of(source, &["-O1"]);
    let exported = layout_of(source, &["-O1", "-rdynamic"]);
    assert_eq!(find(&exported, "global", "cells")["new_size"], 384);
    assert_eq!(
        column(find(&private, "global", "cells"), "offset"),
        [0, 128, 256]
    );
    assert_eq!(
        column(find(&private, "global", "cells"), "new_offset"),
        [0, 8, 16]
    );
}

#[test]
fn a_frame_is_one_allocation_until_an_address_in_it_is_taken() {
    let source = r#"
        void *volatile sink;
        #define BODY volatile long cells[40]; cells[0] = cells[16] = cells[32] = n; \
            while (n--) cells[0] += cells[16] + cells[32];
        __attribute__((noinline)) long closed(long n) { BODY return cells[0]; }
        __attribute__((noinline)) long exposed(long n) { BODY sink = (void *)cells; return cells[0]; }
        int main(int n, char **v) { return closed(n) + exposed(n) + (v == 0); }"#;
    let report = layout_of(source, &["-O1", "-fno-stack-protector"]);
    assert_eq!(
        column(find(&report, "stack", "closed"), "new_offset"),
        [0, 8, 16]
    );
    assert_left_alone(find(&report, "stack", "exposed"), "refused", "unknown size");
}
