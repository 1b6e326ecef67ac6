//! A member that is reached by a roundabout way must never be called unused.

use serde_json::Value;

use super::{find, layout_of, number};
use crate::support::items;

const HIDDEN_OFFSET: u64 = 256;

const PRELUDE: &str = r#"
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#define KEEP __attribute__((noinline))
#define ELEMENTS(p) ((volatile long *)(p))
typedef volatile struct wide { long a, p1[15], b, p2[15], hidden, p3[14], last; } wide;
struct pair { wide *first, *second; };
struct triple { long n; wide *p; long m; };
wide *volatile sink;
__thread wide *per_thread;
volatile long number;
jmp_buf jump;
KEEP long peek(wide *p) { return p->hidden; }
KEEP long peek_sink(void) { return sink->hidden; }
KEEP long peek_thread(void) { return per_thread->hidden; }
KEEP long peek_back(volatile long *end) { return end[-16]; }
KEEP long peek_pair(struct pair *pair) { return pair->second->hidden + pair->first->a; }
KEEP long peek_triple(struct triple triple) { return triple.p->hidden + triple.n + triple.m; }
KEEP long peek_copy(struct wide copy) { return copy.hidden; }
KEEP long peek_last(int n, ...) {
    va_list list; va_start(list, n);
    while (--n) va_arg(list, long);
    long hidden = va_arg(list, wide *)->hidden; va_end(list); return hidden;
}
KEEP void leap(void) { longjmp(jump, 1); }
KEEP void idle(void) { number++; }
static inline void read_clock(volatile long *to) {
#ifdef __x86_64__
    long call = 228; __asm__ volatile("syscall" : "+a"(call) : "D"(0L), "S"(to) : "rcx", "r11", "memory");
#else
    register long call __asm__("x8") = 113, clock __asm__("x0") = 0; register volatile long *at __asm__("x1") = to;
    __asm__ volatile("svc 0" : "+r"(clock) : "r"(call), "r"(at) : "memory");
#endif
}
#define USE(p) long s = 0; p->a = p->b = n; for (long i = 0; i < n; i++) s += p->a + p->b;
#define CASE(name, ...) \
    static wide name##_object; \
    KEEP long name##_global(long n) { wide *p = &name##_object; USE(p) __VA_ARGS__; return s; } \
    KEEP long name##_heap(long n) { wide *p = malloc(sizeof *p); USE(p) __VA_ARGS__; free((void *)p); return s; } \
    KEEP long name##_stack(long n) { wide v, *p = &v; USE(p) __VA_ARGS__; return s; }
int main(void) { return 0; }
"#;

const WAYS: [(&str, &str); 26] = [
    ("direct", "if (n == 77) s += p->hidden"),
    ("call", "s += peek(p)"),
    ("stored", "sink = p; s += peek_sink()"),
    ("thread", "per_thread = p; s += peek_thread()"),
    ("end", "s += peek_back(ELEMENTS(p) + 47)"),
    (
        "pair",
        "struct pair both = { sink, p }; s += peek_pair(&both)",
    ),
    ("by_value", "s += peek_triple((struct triple){ n, p, n })"),
    ("copied", "s += peek_copy(*(struct wide *)p)"),
    (
        "variadic",
        "s += peek_last(10, n, n, n, n, n, n, n, n, n, p)",
    ),
    ("chosen", "s += (n & 1 ? p : sink)->hidden"),
    (
        "branched",
        "wide *q = p; if (n & 1) { idle(); q = sink; } s += q->hidden",
    ),
    (
        "swapped",
        "wide *q = p, *r = sink, *t; while (number--) { s += r->hidden; t = q, q = r, r = t; }",
    ),
    (
        "tagged",
        "uintptr_t u = (uintptr_t)p | (n & 1); s += ((wide *)(u & ~1ul))->hidden",
    ),
    (
        "scrambled",
        "uintptr_t u = (uintptr_t)p ^ number; s += ((wide *)(u ^ number))->hidden",
    ),
    (
        "listed",
        "wide *list[4] = { sink, p, sink, sink }; s += list[n & 3]->hidden",
    ),
    ("indexed", "s += ELEMENTS(p)[n]"),
    ("biased", "s += ELEMENTS(p)[n - 'a']"),
    (
        "walked",
        "for (volatile long *q = ELEMENTS(p) + 48; q != ELEMENTS(p);) s += *--q",
    ),
    (
        "counted",
        "for (int i = 0; i < 48; i++) s = s * 3 + ELEMENTS(p)[i]",
    ),
    ("bytes", "memcpy((void *)sink, (void *)p, sizeof *p)"),
    (
        "atomic",
        "s += __atomic_fetch_add(&p->hidden, n, __ATOMIC_RELAXED)",
    ),
    ("kernel", "read_clock(&p->hidden)"),
    ("rounded", "s += (long)(number * 0.5 * p->hidden)"),
    (
        "switched",
        "switch (n) { case 1: idle(); case 2: s *= 3; case 3: s ^= p->hidden; case 4: idle(); case 5: s++; case 6: idle(); }",
    ),
    (
        "computed",
        "static void *to[] = { &&x, &&y }; goto *to[n & 1]; x: s += p->hidden; y: idle()",
    ),
    (
        "jumped",
        "wide *volatile q = sink; if (setjmp(jump)) s += q->hidden; else { q = p; s += q->a; leap(); }",
    ),
];

/// Each way alone, so that one case's escape does not cover for another's, and a control.
pub fn check(build: impl Fn(&str) -> Value) {
    let control = build(&format!("{PRELUDE}CASE(it, )"));
    assert_eq!(find(&control, "heap", "it_heap")["new_size"], 16);
    let mut stack_objects = items(&control["allocations"])
        .iter()
        .filter(|it| it["name"] == "peek_copy::copy");
    assert!(stack_objects.all(|argument| argument["escapes"] == true));
    for (way, code) in WAYS {
        let report = build(&format!("{PRELUDE}CASE(it, {code})"));
        find(&report, "heap", "it_heap");
        for object in items(&report["allocations"]) {
            let name = object["name"].as_str().unwrap();
            if !name.starts_with("it_") || object["verdict"] != "reorder" {
                continue;
            }
            let kept = items(&object["bins"])
                .iter()
                .filter(|bin| !bin["new_offset"].is_null());
            let mut spans = kept
                .map(|bin| number(&bin["offset"])..number(&bin["offset"]) + number(&bin["size"]));
            // Without DWARF these name whole frames, in which the object has no known place.
            let is_frame = ["it_stack", "it_global", "it_heap"].contains(&name);
            let is_kept = is_frame || spans.any(|span| span.contains(&HIDDEN_OFFSET));
            assert!(
                is_kept || object["escapes"] == true,
                "{way}: {name} loses a member: {object}"
            );
        }
    }
}

#[test]
fn no_way_to_a_member_is_overlooked() {
    let forms = [
        &["-O0", "-g"][..],
        &["-O1", "-fno-pie", "-no-pie"],
        &["-O2", "-g"],
        &["-O3", "-fPIC", "-shared"],
    ];
    for flags in forms {
        println!("{flags:?}");
        check(|source| layout_of(source, flags));
    }
}
