//! Which samples are the binary's.

use super::recording::Recording;
use super::{BASE, BUILD_ID, LOOP, PROCESS, Program, TRIPS, TRIPS_PROFILE};

const OTHER_ID: [u8; 8] = [9; 8];

#[test]
fn mappings_follow_fork_exec_and_unloading() {
    let program = Program::new(LOOP);
    let (mut recording, elsewhere) = (Recording::default(), BASE + 0x10_0000);
    let [here, there] = [BASE, elsewhere].map(|base| program.stack(base, TRIPS));
    recording.map(1, 0x40_0000, "/srv/host");
    recording.stack(1, &here);
    recording.map_plainly(1, BASE, "/srv/bin");
    recording.fork(1, 2);
    recording.stack(1, &here); // Counts.
    recording.map(1, BASE, "/srv/plugin");
    recording.stack(1, &here);
    recording.stack(2, &here); // Counts.
    recording.exec(2);
    recording.stack(2, &here);
    recording.map(1, elsewhere, "/srv/bin (deleted)");
    recording.stack(1, &there); // Counts.
    // The process id comes round again, for a child of another process.
    recording.fork(2, 1);
    recording.stack(1, &there);
    assert_eq!(program.convert(recording.to_file())["used_samples"], 3);
    program.assert_output(TRIPS_PROFILE, 3);
}

#[test]
fn records_count_in_the_order_of_their_times() {
    let program = Program::new(LOOP);
    let (mut recording, stack) = (Recording::default(), program.stack(BASE, TRIPS));
    // One processor's buffer was copied a round before another's.
    for time in [200, 400, 600] {
        recording.time = time;
        recording.stack(PROCESS, &stack);
    }
    recording.finish_round();
    for (time, path) in [(300, "/srv/bin"), (500, "/srv/other")] {
        recording.time = time;
        recording.map(PROCESS, BASE, path);
    }
    recording.finish_round();
    program.convert(recording.to_file());
    program.assert_output(TRIPS_PROFILE, 1);
}

#[test]
fn code_that_moved_to_huge_pages_is_still_the_programs() {
    let program = Program::new(LOOP);
    let mut recording = program.recording();
    recording.map(PROCESS, BASE, "//anon");
    recording.stack(PROCESS, &program.stack(BASE, TRIPS));
    program.convert(recording.to_file());
    program.assert_output(TRIPS_PROFILE, 1);
}

#[test]
fn the_build_id_beats_the_name() {
    let program = Program::new(LOOP);
    let mut recording = Recording {
        build_ids: vec![("/a/bin", OTHER_ID.into()), ("/b/renamed", BUILD_ID.into())],
        ..Recording::default()
    };
    recording.map(1, BASE, "/a/bin");
    recording.map(2, BASE, "/b/renamed");
    recording.map_with_id(3, BASE, "/a/bin", BUILD_ID);
    recording.map_with_id(4, BASE, "/b/renamed", OTHER_ID);
    for (process, times) in [(1, 1), (2, 2), (3, 4), (4, 8)] {
        (0..times).for_each(|_| recording.stack(process, &program.stack(BASE, TRIPS)));
    }
    program.convert(recording.to_file());
    program.assert_output(TRIPS_PROFILE, 6);
}

#[test]
fn files_of_one_name_are_not_mixed() {
    let program = Program::new(LOOP);
    let own_path = program.path().canonicalize().unwrap();
    let recorded = |paths: [&str; 2]| {
        let mut recording = Recording::default();
        for (process, path) in (1..).zip(paths) {
            recording.map(process, BASE, path);
            recording.stack(process, &program.stack(BASE, TRIPS));
        }
        recording.to_file()
    };
    program.assert_refuses(
        recorded(["/a/bin", "/b/bin"]),
        &["several files", "/a/bin", "/b/bin"],
    );
    program.convert(recorded(["/a/bin", own_path.to_str().unwrap()]));
    program.assert_output(TRIPS_PROFILE, 1);
}

#[test]
fn a_recording_without_the_binary_says_what_it_holds() {
    let program = Program::new(LOOP);
    let mut rewritten = BUILD_ID;
    rewritten[7] ^= 1;
    for (path, id, words) in [
        (
            "/srv/other",
            OTHER_ID,
            [
                "no sample is in",
                "1  /srv/other (build id 0909090909090909)",
            ],
        ),
        ("/srv/bin", OTHER_ID, ["another build", "abcd010203040506"]),
        (
            "/srv/bin",
            rewritten,
            ["llvm-bolt's output", "--optimised /srv/bin"],
        ),
    ] {
        let mut recording = Recording::default();
        recording.map_with_id(PROCESS, BASE, path, id);
        recording.stack(PROCESS, &program.stack(BASE, "site leaf"));
        program.assert_refuses(recording.to_file(), &words);
    }
}
