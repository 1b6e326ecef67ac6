//! Switches, and the tables that the handlers of a threaded interpreter share.

use std::fs;

use super::Program;
use super::formats::match_stored;
use crate::support::repository;

/// Each of the handlers jumps through the one table. The last returns.
fn threaded(handlers: usize, start: &str) -> Program {
    let jump = |name: &str| {
        let mask = handlers - 1;
        format!(
            "movzwl (%rdi), %eax\nadd $2, %rdi\nand ${mask}, %eax\n{name}: jmp *table(,%rax,8)\n"
        )
    };
    let handler = |n| format!("op{n}: add ${n}, %rsi\n{}", jump(&format!("next{n}")));
    let (last, first) = (handlers - 1, jump("enter"));
    let code: String = (0..last).map(handler).collect();
    let table: String = (0..handlers).map(|n| format!(".quad op{n}\n")).collect();
    Program::new(&format!(
        "func run\n{start}\n{first}{code}op{last}: ret\nendfunc run\n.section .rodata\ntable: {table}.text"
    ))
}

fn threaded_profile(handlers: usize) -> String {
    let last = handlers - 1;
    format!(
        "? run 2\nrun:enter run:op1 2\nrun:next1 run:op2 90\nrun:next1 run:op0 10\nrun:next2 run:op1 88\nrun:next2 run:op{last} 2\nrun:next0 run:op1 10"
    )
}

/// With an edge from each jump to each handler, this would take 67 million.
#[test]
fn eight_thousand_handlers_keep_their_successors() {
    let (old, profile) = (threaded(8192, ""), threaded_profile(8192));
    for new in [&old, &threaded(8192, "neg %rsi")] {
        old.carry(&profile, new);
        new.assert_output(&profile);
    }
}

/// Never regenerate the sample: version 1 has an edge from each jump to each handler.
#[test]
fn an_interpreter_stored_as_version_1_opens_whole() {
    let sample = repository("tests/samples/stored-interpreter-v1.jsonl");
    for new in [threaded(8, ""), threaded(8, "neg %rsi")] {
        match_stored(&fs::read_to_string(&sample).unwrap(), &new).success();
        new.assert_output(&threaded_profile(8));
    }
}

#[test]
fn arms_that_look_alike_are_told_apart_by_their_cases_in_a_shifted_table() {
    let program = |bias: usize, arms: [&str; 4]| {
        let cases = ["other", "a", "b", "b", "c", "other", "d"][bias..].join(", ");
        let code = arms
            .map(|arm| format!("{arm}: rol $3, %esi\nret\n"))
            .concat();
        Program::new(&format!(
            "func pick\nsub ${bias}, %edi\ncmp ${}, %edi\nguard: ja other\nindex: mov %edi, %edi\njump: jmp *table(,%rdi,8)\n{code}other: cpuid\nret\nendfunc pick\n.section .rodata\ntable: .quad {cases}\n.text",
            6 - bias
        ))
    };
    let profile = "? pick 100\npick:guard pick:index 100\npick:jump pick:a 50\npick:jump pick:b 30\npick:jump pick:c 15\npick:jump pick:d 5";
    let new = program(1, ["c", "a", "d", "b"]);
    program(0, ["a", "b", "c", "d"]).carry(profile, &new);
    new.assert_output(profile);
}
