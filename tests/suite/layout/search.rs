//! The order that is advised, against every other in the model.

use std::collections::BTreeSet;
use std::fmt::Write;

use proptest::prelude::*;

use super::random::sample;
use super::{assert_gathered, bin, find, layout_of, number};

const SIZES: [u64; 6] = [8, 8, 24, 40, 56, 120];

/// The lines that the functions touch, if each reads the first word of its members.
fn cost(offsets: &[u64], functions: &[Vec<usize>]) -> u64 {
    let lines = |used: &Vec<usize>| {
        used.iter()
            .map(|&member| offsets[member] / 64)
            .collect::<BTreeSet<_>>()
            .len()
    };
    functions.iter().map(lines).sum::<usize>() as u64
}

fn least(
    sizes: &[u64],
    offsets: &mut [u64],
    placed: u32,
    end: u64,
    functions: &[Vec<usize>],
) -> u64 {
    let open = (0..sizes.len()).filter(|member| placed >> member & 1 == 0);
    let costs = open.map(|member| {
        offsets[member] = end;
        least(
            sizes,
            offsets,
            placed | 1 << member,
            end + sizes[member],
            functions,
        )
    });
    costs.min().unwrap_or_else(|| cost(offsets, functions))
}

#[test]
fn no_order_is_called_good_when_a_better_one_exists() {
    let case = (4..=8usize).prop_flat_map(|count| {
        let used = prop::sample::subsequence((0..count).collect::<Vec<_>>(), 2..=4);
        (
            prop::collection::vec(prop::sample::select(&SIZES[..]), count),
            prop::collection::vec(used, 1..4),
        )
    });
    let cases = sample(prop::collection::vec(case, 60));
    let mut source = "int main(void) {}\n".to_owned();
    for (case, (sizes, functions)) in cases.iter().enumerate() {
        let members = sizes
            .iter()
            .enumerate()
            .map(|(member, size)| format!("long m{member}[{}];", size / 8));
        writeln!(
            source,
            "struct s{case} {{ {} long end[]; }};",
            members.collect::<String>()
        )
        .unwrap();
        for (function, used) in functions.iter().enumerate() {
            let sum: String = used
                .iter()
                .map(|member| format!("+ p->m{member}[0]"))
                .collect();
            writeln!(
                source,
                "long f{case}_{function}(struct s{case} *p) {{ return {sum}; }}"
            )
            .unwrap();
        }
    }
    let report = layout_of(&source, &["-O1", "-g"]);
    let mut verdicts = BTreeSet::new();
    for (case, (sizes, functions)) in cases.iter().enumerate() {
        let advice = find(&report, &format!("s{case}"));
        let best = least(sizes, &mut vec![0; sizes.len()], 0, 0, functions);
        let column = |key| {
            (0..sizes.len())
                .map(|member| number(&bin(advice, &format!("m{member}"))[key]))
                .collect::<Vec<_>>()
        };
        let [before, after] = ["offset", "new_offset"].map(|key| cost(&column(key), functions));
        assert_eq!([&advice["cost"], &advice["new_cost"]], [before, after]);
        assert!(
            after == best || 10 * (before - best) < before,
            "{best} is possible: {advice:#}"
        );
        assert!(
            advice["verdict"] != "already-good" || before == best,
            "{advice:#}"
        );
        verdicts.insert(advice["verdict"].to_string());
    }
    assert!(verdicts.len() >= 2, "{verdicts:?}");
}

#[test]
fn clearing_a_cold_member_does_not_hide_a_gain() {
    let source = "struct s { long a; char text[200]; long b; char more[40]; long c, d, e, f, g, h; };
        long hot(struct s **all, long n) { long sum = 0; while (n--) sum += all[n]->a + all[n]->b; return sum; }
        void clear(struct s *p) { __builtin_memset(p->text, 0, sizeof p->text); __builtin_memset(p->more, 0, 40); }
        int main(void) {}";
    for level in ["-O1", "-O2", "-Os"] {
        let report = layout_of(source, &[level, "-g"]);
        let line = |name| number(&bin(find(&report, "s"), name)["new_offset"]) / 64;
        assert_eq!(line("a"), line("b"), "{report:#}");
    }
}

#[test]
fn padding_is_reported_and_removed() {
    let source = "struct holes { char a; long b; char c; long d; short e; };
        struct wide { char a; long gap[15]; char b; };
        long f(struct holes *p, struct wide *q) { return p->a + p->e + q->a + q->b; } int main(void) {}";
    let report = layout_of(source, &["-O1", "-g"]);
    let holes = find(&report, "holes");
    assert_eq!(
        ["size", "new_size", "padding", "new_padding"].map(|key| number(&holes[key])),
        [40, 24, 20, 4]
    );
    assert_eq!(super::column(holes, "hole"), [7, 0, 7, 0, 6]);
    assert_gathered(find(&report, "wide"), &["a", "b"]);
    assert_eq!(find(&report, "wide")["new_size"], 128);
}
