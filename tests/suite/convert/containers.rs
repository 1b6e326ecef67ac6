//! The layouts of samples, and the files and pipes that hold them.

use std::io::Write;
use std::process::Stdio;

use boltlite::profile::{Profile, ProfileError};
use boltlite::{Binary, BinaryContext};

use super::recording::{self, Event, PLAIN, Recording, STACKS};
use super::{BASE, BUILD_ID, LOOP, PROCESS, Program, TRIPS, TRIPS_PROFILE};
use crate::support::{boltlite, command};

fn trips(program: &Program, times: usize) -> Recording {
    let mut recording = program.recording();
    (0..times).for_each(|_| recording.stack(PROCESS, &program.stack(BASE, TRIPS)));
    recording
}

#[test]
fn the_stack_is_found_in_every_layout() {
    use recording::{BRANCH_STACK, CALL_CHAIN, RAW, READ, STACK_DUMP};
    let program = Program::new(LOOP);
    let everything = BRANCH_STACK | READ | CALL_CHAIN | RAW | STACK_DUMP;
    let (any, index) = (recording::ANY_BRANCH, recording::HARDWARE_INDEX);
    for (fields, read_format, branches, attribute_size) in [
        (BRANCH_STACK | CALL_CHAIN, 0, any, 80),
        (BRANCH_STACK | RAW, 0, index, 112),
        (BRANCH_STACK | READ, 0b10111, any, 136),
        (everything, 0b11111, any | index, 200),
    ] {
        let event = Event {
            fields,
            read_format,
            branches,
            ..STACKS
        };
        let mut recording = Recording {
            events: vec![PLAIN, event],
            attribute_size,
            ..program.recording()
        };
        recording.sample(0, PROCESS, BASE + program.symbols.start("head"), &[]);
        recording.sample(1, PROCESS, 0, &program.stack(BASE, TRIPS));
        assert_eq!(
            program.convert(recording.to_file())["dropped_samples"]["of_other_events"],
            1
        );
        program.assert_output(TRIPS_PROFILE, 1);
    }
}

#[test]
fn stacks_of_calls_alone_and_cache_misses_are_not_taken_for_execution() {
    let program = Program::new(LOOP);
    let events = vec![
        Event {
            counter: recording::CACHE_MISSES,
            ..PLAIN
        },
        Event {
            branches: recording::ANY_CALL,
            ..STACKS
        },
    ];
    let mut recording = Recording {
        events,
        ..program.recording()
    };
    (0..5).for_each(|_| recording.sample(0, PROCESS, BASE + program.symbols.start("rejoin"), &[]));
    recording.sample(
        1,
        PROCESS,
        BASE + program.symbols.start("leave"),
        &program.stack(BASE, "site leaf, site leaf"),
    );
    let summary = program.convert(recording.to_file());
    assert_eq!(
        (&summary["kind"], &summary["used_samples"]),
        (&"samples".into(), &1.into())
    );
    assert!(!program.output().contains("work"), "{}", program.output());
}

#[test]
fn files_and_pipes_give_the_same_packed_or_not() {
    let program = Program::new(LOOP);
    // More than one piece of the input, and under another name, which only the build id sees through.
    let mut recording = Recording {
        build_ids: vec![("/srv/bin", BUILD_ID.into())],
        ..trips(&program, 2000)
    };
    for is_packed in [false, true] {
        if is_packed {
            recording.compress();
        }
        for bytes in [recording.to_file(), recording.to_pipe()] {
            program.convert(&bytes);
            program.assert_output(TRIPS_PROFILE, 2000);
            let mut convert = command();
            convert
                .arg("convert")
                .arg(program.path())
                .args(["-", "-o", "-"]);
            let mut child = convert
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            child.stdin.take().unwrap().write_all(&bytes).unwrap();
            assert_eq!(
                child.wait_with_output().unwrap().stdout,
                program.output().as_bytes()
            );
        }
    }
}

#[test]
fn a_cut_recording_is_refused_and_no_damage_crashes() {
    let program = Program::new(LOOP);
    let binary = Binary::open(program.path()).unwrap();
    let context = BinaryContext::analyze(&binary).unwrap();
    let recording = Recording {
        build_ids: vec![("/srv/bin", BUILD_ID.into())],
        ..trips(&program, 1)
    };
    let (file, pipe) = (recording.to_file(), recording.to_pipe());
    // A pipe that ends between two records cannot be told from a whole one.
    let cuts = (8..file.len())
        .map(|size| &file[..size])
        .chain((1..200).map(|lost| &pipe[..pipe.len() - lost]));
    for cut in cuts {
        let error = Profile::read(cut, &context).unwrap_err();
        assert!(
            matches!(&error, ProfileError::Damaged(cause) if cause.contains("cut short")),
            "{}: {error}",
            cut.len()
        );
    }
    let mut accepted = 0;
    for (at, byte) in (8..file.len()).flat_map(|at| [(at, 0), (at, 0xff)]) {
        let mut damaged = file.clone();
        damaged[at] = byte;
        accepted += usize::from(Profile::read(&damaged, &context).is_ok());
    }
    assert!(
        (file.len() / 2..2 * file.len() - 100).contains(&accepted),
        "{accepted}"
    );
}

#[test]
fn packed_and_unfinished_files_are_named_as_such() {
    let program = Program::new(LOOP);
    program.assert_refuses(b"\x1f\x8b\x08\0", &["profile", "gzip"]);
    program.assert_refuses(b"\x28\xb5\x2f\xfd", &["profile", "zstd"]);
    program.assert_refuses(Recording::default().to_file(), &["profile", "killed"]);
}

#[test]
fn every_profile_option_reads_a_recording() {
    let program = Program::new(LOOP);
    let (binary, output) = (program.path(), program.output_path());
    let recording = program.file("perf.data", trips(&program, 5).to_file());
    boltlite(&[
        &"match",
        &binary,
        &binary,
        &"--profile",
        &recording,
        &"-o",
        &output,
    ])
    .success();
    assert_eq!(program.count("rejoin", "back"), 5);
}
