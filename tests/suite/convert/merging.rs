//! Several profiles at once, and the YAML that only perf2bolt writes.

use super::{BASE, LOOP, PROCESS, Program, TRIPS, TRIPS_PROFILE};

#[test]
fn profiles_of_one_kind_add_up_with_their_weights() {
    let program = Program::new(LOOP);
    let (first, second) = (
        program.file("a", program.fdata(TRIPS_PROFILE, 10)),
        program.file("b:2", program.fdata(TRIPS_PROFILE, 1)),
    );
    program
        .try_convert(&[&format!("{}:0.5", first.display()), &second])
        .success();
    program.assert_output(TRIPS_PROFILE, 6);
    let run = program.try_convert(&[&format!("{}:0", first.display())]);
    assert!(run.status == 2 && run.stderr.contains("weight"), "{run:?}");
}

#[test]
fn stacks_have_as_much_say_as_exact_counts() {
    let program = Program::new(LOOP);
    let mut recording = program.recording();
    recording.stack(PROCESS, &program.stack(BASE, TRIPS));
    let exact = program.file("exact", program.fdata(TRIPS_PROFILE, 1000));
    let run = program
        .try_convert(&[&program.file("perf.data", recording.to_file()), &exact])
        .success();
    assert_eq!(run.json()["kind"], "mixed");
    program.assert_output(TRIPS_PROFILE, 2000);
}

#[test]
fn samples_fill_the_gaps_of_exact_counts_and_change_nothing_else() {
    let spin = "\nfunc spin\nnop\ntop: inc %eax\nstep: dec %edi\nspun: jnz top\nret\nendfunc spin";
    let program = Program::new(&[LOOP, spin].concat());
    let exact = program.fdata(TRIPS_PROFILE, 1_000_000);
    let places = [
        "head", "choose", "back", "again", "site", "top", "step", "spun",
    ];
    let samples =
        String::from_iter(places.map(|label| format!("{} 50\n", program.location(label))));
    // Instrumentation saw `spin` entered, and could not look inside.
    let first = program.file("exact", exact.clone() + &program.fdata("? spin 5", 1));
    program
        .try_convert(&[
            &first,
            &program.file("samples", format!("no_lbr cpu-clock\n{samples}")),
        ])
        .success();
    assert!(
        exact.lines().all(|line| program.output().contains(line)),
        "{}",
        program.output()
    );
    assert!(
        (500_000..8_000_000).contains(&program.count("spun", "top")),
        "{}",
        program.output()
    );
}

fn yaml(functions: &str) -> String {
    format!(
        "---\nheader: {{ profile-version: 1, profile-flags: [ lbr ], dfs-order: false }}\nfunctions:\n{functions}\n...\n"
    )
}

#[test]
fn yaml_through_bat_keeps_the_directions_of_branches() {
    let program = Program::new(
        "func pick\ntest %edi, %edi\nchoose: jz zero\nother: inc %eax\nret\nzero: ret\nendfunc pick",
    );
    // Successors are in address order, those that never ran are missing, and so are the returning blocks.
    for (successors, records) in [
        (
            "{ bid: 1, cnt: 9 }, { bid: 2, cnt: 1 }",
            "? pick 10, choose other 9, choose zero 1",
        ),
        ("{ bid: 1, cnt: 10 }", "? pick 10, choose other 10"),
        ("{ bid: 2, cnt: 10 }", "? pick 10, choose zero 10"),
    ] {
        program.convert(yaml(&format!("- {{ name: pick, fid: 1, exec: 10, blocks: [ {{ bid: 0, hash: 0, succ: [ {successors} ] }} ] }}")));
        program.assert_output(records, 1);
    }
}

#[test]
fn calls_to_a_secondary_entry_stay_there() {
    let program = Program::new(
        "func caller\ncall second\nret\nendfunc caller\nfunc callee\ninc %eax\nsecond: ret\nendfunc callee",
    );
    let records = "? caller 7, caller second 7";
    program.convert(yaml(
        "- { name: caller, fid: 1, exec: 7, blocks: [ { bid: 0, hash: 0, calls: [ { off: 0, fid: 2, disc: 1, cnt: 7 } ] } ] }
- { name: callee, fid: 2, exec: 0, blocks: [ { bid: 0, hash: 0 }, { bid: 1, hash: 2, exec: 7 } ] }",
    ));
    program.assert_output(records, 1);
    program.convert(program.fdata(records, 1));
    program.assert_output(records, 1);
}

#[test]
fn a_bolted_collection_may_give_a_block_for_its_branch() {
    let program = Program::new(LOOP);
    let by_block = TRIPS_PROFILE
        .replace("choose", "head")
        .replace("again", "back")
        .replace("rejoin", "work.cold");
    program.convert(format!("boltedcollection\n{}", program.fdata(&by_block, 4)));
    program.assert_output(TRIPS_PROFILE, 4);
}
