//! The files that `hash` and `match` read and write, good and bad.

use std::fs;

use super::{LOOP, LOOP_PROFILE, Program};
use crate::support::{Run, boltlite, input, repository};

/// The branch in the loop has moved, so nothing but matching can carry the counts.
fn changed_loop() -> Program {
    Program::new(&LOOP.replace("head:", "head: rol $5, %eax\n"))
}

#[track_caller]
pub(super) fn assert_refused(run: &Run, words: &[&str]) {
    assert_eq!(run.status, 2, "{run:#?}");
    assert!(
        words.iter().all(|word| run.stderr.contains(word)),
        "{}",
        run.stderr
    );
}

fn store(program: &Program) -> String {
    fs::read_to_string(program.store(LOOP_PROFILE)).unwrap()
}

pub(super) fn match_stored(text: &str, new: &Program) -> Run {
    boltlite(&[
        &"match",
        &new.file("stored", text),
        &new.path(),
        &"-o",
        &new.output_path(),
    ])
}

#[test]
fn the_stored_file_gives_the_same_bytes_as_the_binary() {
    let (old, new) = (Program::new(LOOP), changed_loop());
    old.carry(LOOP_PROFILE, &new);
    let from_binary = new.output();
    fs::remove_file(new.output_path()).unwrap();
    match_stored(&store(&old), &new).success();
    assert_eq!(new.output(), from_binary);
}

/// Never regenerate the sample: users hold files like it.
#[test]
fn a_stored_file_of_version_1_opens_whole() {
    let sample = fs::read_to_string(repository("tests/samples/stored-profile-v1.jsonl")).unwrap();
    let new = changed_loop();
    match_stored(&sample, &new).success();
    new.assert_output(LOOP_PROFILE);
    let ran = |stored: &str| stored.lines().last().map(str::to_owned);
    assert_eq!(
        ran(&store(&Program::new(LOOP))),
        ran(&sample).map(|it| it.replace("\"references\":[],\"strings\":[],", ""))
    );
}

/// Never regenerate this one either. A version that writes something else keeps a sample of its own.
#[test]
fn a_stored_file_of_version_2_opens_whole() {
    let sample = fs::read_to_string(repository("tests/samples/stored-profile-v2.jsonl")).unwrap();
    let new = changed_loop();
    match_stored(&sample, &new).success();
    new.assert_output(LOOP_PROFILE);
    assert_eq!(
        store(&Program::new(LOOP)),
        sample,
        "changed hashes or features need a new version"
    );
}

#[test]
fn a_damaged_or_later_stored_file_is_refused() {
    let program = Program::new(LOOP);
    let stored = store(&program);
    assert_refused(
        &match_stored(&stored[..stored.len() - 20], &program),
        &["stored", "line 3"],
    );
    assert_refused(
        &match_stored(stored.lines().next().unwrap(), &program),
        &["2 functions are announced"],
    );
    assert_refused(
        &match_stored(&stored.replace("\"to\":1,", "\"to\":99,"), &program),
        &["line 3", "block"],
    );
    assert_refused(
        &match_stored(&stored.replace("\"version\":2", "\"version\":7"), &program),
        &["version 7"],
    );
    assert!(!program.output_path().exists());
}

#[test]
fn text_as_editors_save_it_is_read_whole() {
    let (old, new) = (Program::new(LOOP), changed_loop());
    for end in ["\r\n", "\r"] {
        let mangle = |text: &str| format!("\u{feff}{end}{}", text.replace('\n', &end.repeat(2)));
        for profile in [&old.fdata(LOOP_PROFILE), YAML] {
            old.try_match(profile, &new).success();
            let clean = new.output();
            old.try_match(&mangle(profile), &new).success();
            assert_eq!(new.output(), clean);
        }
        match_stored(&mangle(&store(&old)), &new).success();
        new.assert_output(LOOP_PROFILE);
    }
}

/// As BOLT writes it: the low 16 bits of a hash are the offset, and the returning block is left out.
pub(super) const YAML: &str = "---
header:
  profile-version: 1
  binary-name:     bin
  profile-flags:   [ lbr ]
  dfs-order:       false
functions:
  - name:            work
    fid:             2
    hash:            0x1
    exec:            2
    nblocks:         5
    blocks:
      - { bid: 0, insns: 1, hash: 0xF1110000, exec: 2, succ: [ { bid: 1, cnt: 2 } ] }
      - { bid: 1, insns: 2, hash: 0xF2220002, succ: [ { bid: 4, cnt: 10 }, { bid: 2, cnt: 90 } ] }
      - { bid: 2, insns: 3, hash: 0xF333000A, succ: [ { bid: 1, cnt: 98 }, { bid: 3, cnt: 2 } ] }
      - { bid: 4, insns: 2, hash: 0xF4440012, succ: [ { bid: 2, cnt: 10 } ] }
...
";

#[test]
fn yaml_gives_what_fdata_gives() {
    let (old, new) = (Program::new(LOOP), changed_loop());
    old.try_match(YAML, &new).success();
    new.assert_output(LOOP_PROFILE);
    assert_refused(
        &old.try_match(&YAML.replace("cnt: 90", "cnt: many"), &new),
        &["profile", "line 15"],
    );
    assert_refused(&new.try_match(YAML, &old), &["does not belong"]);
}

#[test]
fn a_profile_of_another_build_is_refused() {
    let (old, new) = (Program::new(LOOP), changed_loop());
    assert_refused(
        &old.try_match(&new.fdata(LOOP_PROFILE), &new),
        &["profile", "does not belong", "work"],
    );
    assert_refused(
        &old.try_match("1 other 4 1 other 9 0 5\n", &new),
        &["does not belong", "other"],
    );
    assert!(!new.output_path().exists());
}

#[test]
fn another_kind_of_file_is_named_as_such() {
    let program = Program::new(LOOP);
    for (text, kind) in [
        ("\x7fELF", "ELF"),
        ("PERFILE2", "cut short"),
        ("1\0 \0w\0", "UTF-16"),
        ("{}", "stored"),
    ] {
        assert_refused(&program.try_match(text, &program), &["profile", kind]);
    }
}

#[test]
fn a_bad_profile_leaves_the_output_as_it_was() {
    let program = Program::new(LOOP);
    fs::write(program.output_path(), "earlier").unwrap();
    let text = format!("{}1 work zz 1 work 0 0 1\n", program.fdata(LOOP_PROFILE));
    assert_refused(&program.try_match(&text, &program), &["profile", "line 8"]);
    assert_refused(&program.try_match("", &program), &["profile", "no counts"]);
    assert_eq!(program.output(), "earlier");
}

#[test]
fn no_input_is_overwritten() {
    let program = Program::new(LOOP);
    let (binary, profile) = (
        program.path(),
        program.file("profile", &program.fdata(LOOP_PROFILE)),
    );
    for target in [&binary, &profile] {
        let before = fs::read(target).unwrap();
        assert_refused(
            &boltlite(&[
                &"match",
                &binary,
                &binary,
                &"--profile",
                &profile,
                &"-o",
                target,
            ]),
            &["input"],
        );
        assert_refused(
            &boltlite(&[
                &"match",
                &binary,
                &binary,
                &"--profile",
                &profile,
                &"-o",
                &program.output_path(),
                &"--report",
                target,
            ]),
            &["input"],
        );
        assert_refused(
            &boltlite(&[&"hash", &binary, &"--profile", &profile, &"-o", target]),
            &["input"],
        );
        assert_eq!(fs::read(target).unwrap(), before);
    }
    assert!(!program.output_path().exists());
}

#[test]
fn arguments_that_cannot_work_are_explained() {
    let program = Program::new(LOOP);
    let (binary, output) = (program.path(), program.output_path());
    let profile = program.file("profile", &program.fdata(LOOP_PROFILE));
    assert_refused(
        &boltlite(&[&"match", &binary, &binary, &"-o", &output]),
        &["--profile"],
    );
    assert_refused(
        &boltlite(&[&"match", &profile, &binary, &"-o", &output]),
        &["neither"],
    );
    assert_refused(
        &boltlite(&[
            &"match",
            &binary,
            &input("a64-compiler-tables"),
            &"--profile",
            &profile,
            &"-o",
            &output,
        ]),
        &["architecture"],
    );
}

#[test]
fn samples_in_yaml_give_what_they_give_in_fdata() {
    let program = Program::new(LOOP);
    let blocks = [
        (0, 1, 2),
        (2, 2, 100),
        (0xa, 3, 100),
        (0x11, 1, 2),
        (0x12, 2, 10),
    ];
    let samples = blocks.map(|(offset, size, runs)| format!("1 work {offset:x} {}\n", size * runs));
    let fdata = format!("no_lbr\nboltedcollection\n{}", samples.concat());
    program.try_match(&fdata, &program).success();
    let from_fdata = program.output();
    assert_eq!(
        from_fdata.lines().count(),
        LOOP_PROFILE.trim().lines().count()
    );
    for (event, is_divided) in [("cycles:u", true), ("cpu-clock", false)] {
        let mut text = format!(
            "---\nheader: {{ profile-flags: [ sample ], profile-events: '{event}' }}\nfunctions:\n- name: work\n  fid: 1\n  exec: 2000\n  blocks:\n"
        );
        text.extend((0..).zip(blocks).map(|(id, (offset, size, runs))| {
            let events = 1000 * runs * if is_divided { 1 } else { size };
            format!("  - {{ bid: {id}, insns: {size}, hash: {offset}, events: {events} }}\n")
        }));
        program.try_match(&text, &program).success();
        assert_eq!(program.output(), from_fdata);
    }
}

#[test]
fn records_of_stubs_draw_no_warning() {
    let program = Program::new(LOOP);
    let stubs =
        "1 __BOLT_PSEUDO_.plt 10 1 __BOLT_PSEUDO_.plt 0 0 500\n1 puts@PLT 0 0 [unknown] 0 0 500\n";
    assert_eq!(
        program
            .try_match(&(program.fdata(LOOP_PROFILE) + stubs), &program)
            .success()
            .stderr,
        ""
    );
    program.assert_output(LOOP_PROFILE);
}
