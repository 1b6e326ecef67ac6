//! Samples without branch stacks.

use super::recording::{PLAIN, Recording};
use super::{BASE, LOOP, PROCESS, Program};

fn no_lbr(program: &Program, samples: impl IntoIterator<Item = (impl AsRef<str>, u64)>) -> String {
    let lines = samples
        .into_iter()
        .map(|(label, count)| format!("{} {count}\n", program.location(label.as_ref())));
    format!("no_lbr cpu-clock:u\n{}", String::from_iter(lines))
}

#[test]
fn even_samples_give_the_true_odds_and_a_conserved_flow() {
    let program = Program::new(LOOP);
    let runs = [
        ("work", 20),
        ("head", 1000),
        ("choose", 1000),
        ("site", 900),
        ("back", 1000),
        ("again", 1000),
        ("done", 20),
    ];
    let others = [
        ("work.cold", 100),
        ("rejoin", 100),
        ("leaf", 900),
        ("leave", 900),
    ];
    program.convert(no_lbr(&program, runs.into_iter().chain(others)));
    let [detours, calls, trips, exits] = [
        ("choose", "work.cold"),
        ("site", "leaf"),
        ("again", "head"),
        ("again", "done"),
    ]
    .map(|(from, to)| program.count(from, to));
    assert_eq!(
        [detours + calls, program.count("?", "work")],
        [trips + exits, exits]
    );
    assert!(
        (7 * detours..12 * detours).contains(&calls) && (35 * exits..70 * exits).contains(&trips),
        "{}",
        program.output()
    );
}

/// The rare side waits for memory, and so draws more samples than the common one.
#[test]
fn one_slow_instruction_does_not_make_its_block_hot() {
    let side =
        |name| String::from_iter((0..8).map(|step| format!("{name}{step}: add 8(%rsi), %eax\n")));
    let program = Program::new(&format!(
        "func pick\ntest %edi, %edi\nchoose: jz rare0\n{}ret\n{}ret\nendfunc pick",
        side("common"),
        side("rare")
    ));
    let sampled = |name, counts: [u64; 8]| {
        (0..)
            .zip(counts)
            .map(move |(step, count)| (format!("{name}{step}"), count))
    };
    let samples = sampled("common", [0, 150, 40, 90, 10, 200, 70, 120])
        .chain(sampled("rare", [0, 9, 1500, 0, 4, 1, 0, 6]));
    program.convert(no_lbr(
        &program,
        samples.chain([("pick".into(), 90), ("choose".into(), 60)]),
    ));
    assert!(
        program.count("choose", "common0") > 3 * program.count("choose", "rare0"),
        "{}",
        program.output()
    );
}

#[test]
fn one_sample_gives_a_way_through_its_function_and_is_too_few() {
    let program = Program::new(LOOP);
    let mut recording = Recording {
        events: vec![PLAIN],
        ..program.recording()
    };
    for address in [
        BASE + program.symbols.start("again"),
        0xffff_ffff_8100_0000,
        0x1000,
    ] {
        recording.sample(0, PROCESS, address, &[]);
    }
    let summary = program
        .try_convert(&[&program.file("perf.data", recording.to_file())])
        .success()
        .json();
    let dropped = &summary["sources"][0]["dropped_samples"];
    assert_eq!([&dropped["in_kernel"], &dropped["unmapped"]], [1, 1]);
    assert_eq!(summary["enough_samples"], false);
    assert!(program.count("?", "work") > 0 && program.count("again", "done") > 0);
    assert_eq!(
        program.count("choose", "work.cold"),
        0,
        "a cold part without samples stays cold"
    );
}

/// Every handler can jump to every other, which is 25 million edges.
#[test]
fn a_threaded_interpreter_gets_a_linear_number_of_edges() {
    const HANDLERS: usize = 5000;
    let dispatch = "movzwl (%rdi), %eax\nadd $2, %rdi\nlea table(%rip), %rcx\njmp *(%rcx,%rax,8)";
    let handlers =
        String::from_iter((0..HANDLERS).map(|it| format!("h{it}: inc %edx\n{dispatch}\n")));
    let table = String::from_iter((0..HANDLERS).map(|it| format!(".quad h{it}\n")));
    let program = Program::new(&format!(
        "func run\n{dispatch}\n{handlers}stop: ret\nendfunc run\n.section .data.rel.ro\ntable:\n{table}.quad stop"
    ));
    program.convert(no_lbr(
        &program,
        (0..HANDLERS).map(|it| (format!("h{it}"), 5 + it as u64 % 7)),
    ));
    let records = program.output().lines().count();
    assert!((HANDLERS..3 * HANDLERS).contains(&records), "{records}");
}
