//! Seeded random structs and seeded damage.

use std::fmt::Write;
use std::fs;

use boltlite::layout::{Layouts, Options};
use boltlite::{Binary, BinaryContext};
use goblin::elf::Elf;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::{find, layout_of, number, typed};
use crate::support::{compile, items};

pub fn sample<S: Strategy>(strategy: S) -> S::Value {
    strategy
        .new_tree(&mut TestRunner::deterministic())
        .unwrap()
        .current()
}

/// A member, and an expression that reads it; `@` stands for its name.
const MEMBERS: [(&str, &str); 17] = [
    ("int @ __attribute__((vector_size(16)))", "@[1]"),
    ("char @", "@"),
    ("short @", "@"),
    ("int @", "@"),
    ("long @", "@"),
    ("double @", "@"),
    ("long double @", "@"),
    ("char @[37]", "@[30]"),
    ("int @[3][7]", "@[1][2]"),
    ("long *@", "@[0]"),
    ("_Alignas(32) int @", "@"),
    ("_Complex float @", "@"),
    ("union { char c[9]; int i; } @", "@.i"),
    ("struct { short s; char c[70]; } @", "@.s"),
    ("_Bool @", "@"),
    ("unsigned @ : 5", "@"),
    ("unsigned long @ : 41", "@"),
];

#[test]
fn the_compiler_agrees_with_every_proposed_layout() {
    let member = (0..MEMBERS.len(), prop::bool::weighted(0.25));
    let records = sample(prop::collection::vec(
        prop::collection::vec(member, 3..24),
        150,
    ));
    let mut source = "int main(void) { return 0; }\n".to_owned();
    for (record, members) in records.iter().enumerate() {
        let (mut fields, mut terms) = (String::new(), String::new());
        for (position, &(kind, is_hot)) in members.iter().enumerate() {
            let [field, term] = <[_; 2]>::from(MEMBERS[kind])
                .map(|text| text.replace('@', &format!("m{position}")));
            write!(fields, "{field}; ").unwrap();
            if is_hot || position == 0 {
                write!(terms, "s += p->{term}; ").unwrap();
            }
        }
        writeln!(source, "struct s{record} {{ {fields}}};
            long f{record}(volatile struct s{record} *p, long n) {{ long s = 0; while (n--) {{ {terms} }} return s; }}").unwrap();
    }
    let report = layout_of(&source, &["-O1", "-g"]);
    let (mut claims, mut advised) = (
        "#include <stddef.h>\nint main(void) { return 0; }\n".to_owned(),
        0,
    );
    for (record, members) in records.iter().enumerate() {
        let advice = find(&report, &format!("s{record}"));
        let bins = items(&advice["bins"]);
        let names: Vec<_> = bins
            .iter()
            .flat_map(|bin| bin["name"].as_str().unwrap().split(','))
            .collect();
        assert_eq!(
            names,
            (0..members.len())
                .map(|position| format!("m{position}"))
                .collect::<Vec<_>>()
        );
        let Some(declaration) = advice["declaration"].as_str() else {
            continue;
        };
        advised += 1;
        assert!(
            names.iter().all(|name| declaration.contains(name)),
            "{declaration}"
        );
        let is_bits = |position: usize| MEMBERS[members[position].0].0.contains(':');
        let size = number(&advice["new_size"]);
        writeln!(
            claims,
            "{declaration}\n_Static_assert(sizeof(struct s{record}) == {size}, \"s{record}\");"
        )
        .unwrap();
        for bin in bins {
            let (name, offset) = (bin["name"].as_str().unwrap(), number(&bin["new_offset"]));
            if name[1..].parse().is_ok_and(|position| !is_bits(position)) {
                writeln!(claims, "_Static_assert(offsetof(struct s{record}, {name}) == {offset}, \"s{record} {name}\");").unwrap();
            }
        }
    }
    assert!(advised > records.len() / 3, "{advised}");
    compile(&[("main.c", &claims)], &[]);
}

#[test]
fn damaged_dwarf_never_stops_the_analysis() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let built = compile(&[("main.c", &typed::program())], &["-O2", version]);
        let bytes = fs::read(built.path()).unwrap();
        let elf = Elf::parse(&bytes).unwrap();
        let is_dwarf = |section: &&goblin::elf::SectionHeader| {
            elf.shdr_strtab[section.sh_name].starts_with(".debug_")
        };
        let places: Vec<_> = elf
            .section_headers
            .iter()
            .filter(is_dwarf)
            .flat_map(|section| section.file_range().unwrap())
            .collect();
        let byte = prop_oneof![any::<u8>(), Just(0), Just(0xff), 0..32u8];
        let changes = prop::collection::vec((prop::sample::select(places), byte), 1..12);
        let (mut warned, mut typed) = (0, 0);
        for changes in sample(prop::collection::vec(changes, 600)) {
            let mut damaged = bytes.clone();
            changes.iter().for_each(|&(at, byte)| damaged[at] = byte);
            fs::write(built.path(), damaged).unwrap();
            let binary = Binary::open(built.path()).unwrap();
            let context = BinaryContext::analyze(&binary).unwrap();
            let layouts = Layouts::analyze(&context, Options::default()).unwrap();
            assert!(
                layouts.allocations.iter().all(|it| it.new_size <= it.size),
                "{changes:?}"
            );
            warned += usize::from(!layouts.warnings.is_empty());
            typed += usize::from(
                layouts
                    .allocations
                    .iter()
                    .any(|it| it.declaration.is_some()),
            );
        }
        assert!(warned > 0 && typed > 0, "{warned} {typed}");
    }
}
