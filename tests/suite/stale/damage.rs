//! Seeded damage to each text format. The result may be an error, but never a panic or a hang.

use std::cell::Cell;
use std::fs;

use boltlite::profile::Profile;
use boltlite::stale::ProfiledBuild;
use boltlite::{Binary, BinaryContext};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::carrying::{CALLING, CALLING_PROFILE, INLINED};
use super::formats::YAML;
use super::{LOOP, LOOP_PROFILE, Program};
use crate::support::seeded;

const WORDS: [&str; 16] = [
    "",
    "0",
    "1",
    "2",
    "7",
    "11",
    "-1",
    "4294967295",
    "9223372036854775807",
    "18446744073709551615",
    "ffffffffffffffff",
    "null",
    "work",
    "no_lbr",
    "\nboltedcollection\n",
    "\\",
];

#[derive(Clone, Debug)]
enum Edit {
    Word(Index, &'static str),
    Byte(Index, u8),
    Cut(Index),
    RepeatLine(Index),
}

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let edit = prop_oneof![
        12 => (any::<Index>(), select(&WORDS)).prop_map(|(at, word)| Edit::Word(at, word)),
        1 => any::<(Index, u8)>().prop_map(|(at, byte)| Edit::Byte(at, byte)),
        1 => any::<Index>().prop_map(Edit::Cut),
        2 => any::<Index>().prop_map(Edit::RepeatLine),
    ];
    prop::collection::vec(edit, 1..4)
}

fn damaged(text: &[u8], edits: &[Edit]) -> Vec<u8> {
    edits.iter().fold(text.to_vec(), |mut text, edit| {
        let numbers = (0..text.len()).filter(|&at| {
            text[at].is_ascii_digit() && (at == 0 || !text[at - 1].is_ascii_alphanumeric())
        });
        let numbers: Vec<_> = numbers.collect();
        match edit {
            _ if numbers.is_empty() => {}
            Edit::Word(at, word) => {
                let start = *at.get(&numbers);
                let length = text[start..]
                    .iter()
                    .take_while(|byte| byte.is_ascii_alphanumeric())
                    .count();
                text.splice(start..start + length, word.bytes());
            }
            Edit::Byte(at, byte) => *at.get_mut(&mut text) = *byte,
            Edit::Cut(at) => text.truncate(at.index(text.len())),
            Edit::RepeatLine(at) => {
                let lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
                text = [&text[..], lines[at.index(lines.len())]].concat();
            }
        }
        text
    })
}

/// Whatever is accepted must carry to a profile that the new build accepts in turn.
fn carry(build: &ProfiledBuild, new: &BinaryContext<'_>) -> bool {
    let carried = build.carry_to(new, &|_, _| ());
    carried
        .map(|it| Profile::read(&it.fdata, new).unwrap())
        .is_ok()
}

fn with_context(program: &Program, work: impl FnOnce(&BinaryContext<'_>)) {
    work(&BinaryContext::analyze(&Binary::open(program.path()).unwrap()).unwrap());
}

#[test]
fn damaged_profiles_are_refused_or_carried() {
    let program = Program::new(LOOP);
    let changed = Program::new(&LOOP.replace("head:", "head: rol $5, %eax\n"));
    let samples = "no_lbr cycles\n1 work 0 2\n1 work 8 200\n1 work a 300\n1 work 12 20\n";
    let texts = [program.fdata(LOOP_PROFILE), samples.into(), YAML.into()];
    with_context(&program, |old| {
        with_context(&changed, |new| {
            let accepted = Cell::new(0);
            proptest!(seeded(3000), |(text in select(texts.to_vec()), edits in edits())| {
                if let Ok(profile) = Profile::read(&damaged(text.as_bytes(), &edits), old) {
                    let build = ProfiledBuild::new(old, &profile);
                    carry(&build, old);
                    accepted.set(accepted.get() + u32::from(carry(&build, new)));
                }
            });
            assert!(accepted.get() > 150, "only {accepted:?} were carried");
        });
    });
}

#[test]
fn damaged_stored_files_are_refused_or_carried() {
    let program = Program::new(CALLING);
    let stored = fs::read(program.store(CALLING_PROFILE)).unwrap();
    for new in [program, Program::new(INLINED)] {
        with_context(&new, |new| {
            let accepted = Cell::new(0);
            proptest!(seeded(2000), |(edits in edits())| {
                if let Ok(build) = ProfiledBuild::read(&damaged(&stored, &edits)) {
                    accepted.set(accepted.get() + u32::from(carry(&build, new)));
                }
            });
            assert!(accepted.get() > 150, "only {accepted:?} were carried");
        });
    }
}
