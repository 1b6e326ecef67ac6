//! Branch stacks, and the pre-aggregated text that stands for them.

use super::{BASE, LOOP, PROCESS, Program, TRIPS, TRIPS_PROFILE};

fn recorded(program: &Program, stacks: &[(&str, usize)]) -> Vec<u8> {
    let mut recording = program.recording();
    for &(branches, times) in stacks {
        (0..times).for_each(|_| recording.stack(PROCESS, &program.stack(BASE, branches)));
    }
    recording.to_file()
}

#[test]
fn stacks_give_edges_calls_entries_and_mispredictions() {
    let program = Program::new(LOOP);
    let summary = program.convert(recorded(&program, &[(TRIPS, 3)]));
    program.assert_output(TRIPS_PROFILE, 3);
    assert_eq!(
        [
            &summary["used_samples"],
            &summary["branches"],
            &summary["impossible_runs"]
        ],
        [3, 21, 0]
    );
}

#[test]
fn a_tail_call_to_the_next_instruction_counts_though_the_stack_lacks_it() {
    let program = Program::new(
        "func first\ninc %edi\nleave: jmp second\nendfunc first\n\
         func second\ndec %edi\nchoose: jz done\nnop\ndone: ret\nendfunc second",
    );
    let summary = program.convert(recorded(&program, &[("? first, choose done", 1)]));
    program.assert_output("? first 1, leave second 1, choose done 1", 1);
    assert_eq!(summary["impossible_runs"], 0);
}

#[test]
fn a_run_goes_on_across_an_interrupt() {
    let program = Program::new(LOOP);
    let interrupted = TRIPS.replace(
        "? work,",
        "? work, head kernel, kernel kernel, kernel head, choose choose,",
    );
    program.convert(recorded(&program, &[(&interrupted, 1)]));
    program.assert_output(TRIPS_PROFILE, 1);
}

#[test]
fn a_repeated_newest_entry_counts_once_unless_it_loops() {
    let program = Program::new(LOOP);
    let summary = program.convert(recorded(
        &program,
        &[("choose work.cold, rejoin back, rejoin back", 1)],
    ));
    program.assert_output("choose work.cold 1, rejoin back 1", 1);
    assert_eq!(
        [&summary["repeated_entries"], &summary["impossible_runs"]],
        [1, 0]
    );

    let tight = Program::new("func spin\nnop\ntop: dec %edi\nagain: jnz top\nret\nendfunc spin");
    tight.convert(recorded(&tight, &[("again top, again top, again top", 1)]));
    tight.assert_output("again top 3", 1);
}

#[test]
fn what_the_code_cannot_do_is_left_out() {
    let program = Program::new(LOOP);
    // A branch to the wrong place; then a run that would have to go backwards.
    let summary = program.convert(recorded(
        &program,
        &[
            (TRIPS, 10),
            ("again done, head back", 1),
            ("again work", 1),
            ("rejoin back, choose work.cold", 1),
        ],
    ));
    assert_eq!(
        [&summary["mismatched_branches"], &summary["impossible_runs"]],
        [2, 2]
    );
    assert_eq!(
        [
            program.count("again", "work"),
            program.count("choose", "site")
        ],
        [0, 10]
    );
}

#[test]
fn stacks_of_other_code_are_refused() {
    let (program, changed) = (
        Program::new(LOOP),
        Program::new(&LOOP.replace("head:", "head: rol $5, %eax\n")),
    );
    program.assert_refuses(
        recorded(&changed, &[(TRIPS, 1)]),
        &["profile", "does not belong"],
    );
    assert!(!program.output_path().exists());
}

#[test]
fn pre_aggregated_text_gives_what_the_stacks_give() {
    let program = Program::new(LOOP);
    let spell = |text: &str| {
        let word = |word: &str| match word.strip_prefix('@') {
            Some(label) => format!("{:x} ", program.symbols.start(label)),
            None => word.replace(';', "\r\n") + " ",
        };
        String::from_iter(text.split_whitespace().map(word))
    };
    program.convert(spell(
        "E cycles; T X:0 @work @site 2; T @site @leaf @leave 2; R @leave @back @again 2; B @again @head 2 0;
         F @head @choose 2; B @choose @work.cold 2 2; T @rejoin @back @done 2; R @done X:0 ffffffffffffffff 2",
    ));
    program.assert_output(TRIPS_PROFILE, 2);
}
