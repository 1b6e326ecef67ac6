//! Every jump that a program takes is an edge of its graph.

use std::process::Command;

use crate::support::{Run, assert_has, input, repository};

fn check(name: &str) -> Run {
    let mut command = Command::new(repository("scripts/check-execution.py"));
    Run::of(
        command
            .args(["--boltlite", env!("CARGO_BIN_EXE_boltlite")])
            .arg(input(name)),
    )
}

#[test]
#[ignore = "needs valgrind"]
fn the_jumps_that_programs_take_are_edges() {
    for name in ["large-model", "label-differences", "table-shapes"] {
        let run = check(name).success();
        assert_has(&run.stdout, &["through tables", "0 unresolved, 0 missing"]);
        assert!(!run.stdout.contains(" 0 through tables"), "{run:?}");
    }
    assert_has(
        &check("stride-jump").success().stdout,
        &["4 unresolved, 0 missing"],
    );
}
