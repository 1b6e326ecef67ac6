//! What holds for every command: threads, pipes, output files, logs and help.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Run, address, analyze, boltlite, command, input, items, limited};

/// The subcommands that `--help` lists.
fn subcommands() -> Vec<String> {
    let top = boltlite(&[&"--help"]).success().stdout;
    let listing = top.lines().skip_while(|line| *line != "Commands:").skip(1);
    let rows = listing
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.starts_with("   "));
    let names = rows.filter_map(|line| line.split_whitespace().next());
    let names: Vec<String> = names.filter(|&it| it != "help").map(Into::into).collect();
    assert!(names.len() > 7 && top.contains("Example"), "{top}");
    names
}

/// A use of each command that reads a binary, with `bin` and `samples` in the current directory.
const USES: &[&str] = &[
    "analyze bin --format=json --profile samples",
    "show bin main --profile samples",
    "graph bin --format=html --profile samples",
    "layout bin --format=json --no-debug-file",
    "hash bin",
    "match bin bin --profile samples -o -",
    "icf bin --format=json",
    "preflight bin --format=json",
    "verify bin bin --format=json",
    "convert bin samples -o -",
    "refs bin --format=json",
];

/// A folder with what `USES` need.
fn workspace(binary: &Path) -> TempDir {
    let (folder, report) = (TempDir::new().unwrap(), analyze(binary));
    let functions = items(&report["functions"])
        .iter()
        .filter(|it| it["kind"] == "main");
    let sample = |(count, it): (usize, &Value)| {
        format!("S {:x} {}\n", address(&it["address"]), count % 97 + 1)
    };
    let samples: String = functions.step_by(3).enumerate().map(sample).collect();
    fs::write(
        folder.path().join("samples"),
        format!("E cycles\n{samples}"),
    )
    .unwrap();
    std::os::unix::fs::symlink(binary, folder.path().join("bin")).unwrap();
    folder
}

fn in_workspace(folder: &TempDir, words: &str) -> Command {
    let mut command = command();
    command.current_dir(folder).args(words.split(' '));
    command
}

#[test]
fn every_command_that_reads_a_binary_is_tried_here() {
    let mut untried = subcommands();
    untried.retain(|name| !USES.iter().any(|it| it.starts_with(&format!("{name} "))));
    assert_eq!(untried, ["explain", "completions", "man"]);
}

#[test]
fn output_is_the_same_for_any_number_of_threads() {
    let libc = Run::of(Command::new("cc").arg("-print-file-name=libc.so.6")).stdout;
    let folder = workspace(Path::new(libc.trim()));
    // Only this one is large enough to be divided among the threads at every stage.
    let own = folder.path().join("own");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_boltlite"), own).unwrap();
    for words in USES.iter().chain(&["analyze own --format=json"]) {
        let words = &words.replace(" main", " malloc");
        let run = |threads| Run::of(in_workspace(&folder, words).args(["-j", threads]));
        let (one, many) = (run("1"), run("7"));
        assert!(
            one.status < 2 && !one.stdout.is_empty(),
            "`{words}`: {}",
            one.stderr
        );
        assert!(one.stdout == many.stdout, "`{words}` differs");
        assert_eq!(
            (one.status, one.stderr),
            (many.status, many.stderr),
            "{words}"
        );
    }
}

#[test]
fn a_closed_pipe_ends_every_command_quietly() {
    let folder = workspace(&input("adjacent-tables"));
    for words in USES {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let run = Run::of(in_workspace(&folder, words).stdout(writer));
        let open = Run::of(&mut in_workspace(&folder, words));
        assert_eq!((run.status, run.stderr), (0, open.stderr), "{words}");
    }
}

#[test]
fn a_full_standard_output_is_an_error() {
    let folder = workspace(&input("adjacent-tables"));
    for words in USES {
        let full = fs::File::create("/dev/full").unwrap();
        let run = Run::of(in_workspace(&folder, words).stdout(full));
        assert_eq!(run.status, 2, "{words}");
        assert!(run.stderr.contains("No space left"), "{run:#?}");
    }
}

#[test]
fn a_failed_or_killed_write_leaves_the_earlier_file() {
    let folder = TempDir::new().unwrap();
    let output = folder.path().join("graph.dot");
    fs::write(&output, "earlier").unwrap();
    let graph = |limits| {
        let mut command = limited(limits);
        command
            .arg("graph")
            .arg(input("three-way-split"))
            .arg("-o")
            .arg(&output);
        command
    };
    let run = Run::of(&mut graph("trap '' XFSZ; ulimit -f 0"));
    assert!(
        run.status == 2 && run.stderr.contains("graph.dot"),
        "{run:#?}"
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "a draft is left");
    let killed = graph("ulimit -c 0; ulimit -f 0").output().unwrap();
    assert_eq!(killed.status.code(), None);
    assert_eq!(fs::read_to_string(&output).unwrap(), "earlier");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "a draft is left");
}

#[test]
fn an_input_is_never_overwritten() {
    let folder = TempDir::new().unwrap();
    let (binary, link) = (folder.path().join("bin"), folder.path().join("link"));
    fs::copy(input("three-way-split"), &binary).unwrap();
    std::os::unix::fs::symlink(&binary, &link).unwrap();
    let run = boltlite(&[&"graph", &binary, &"-o", &link]);
    assert!(
        run.status == 2 && run.stderr.contains("it is an input"),
        "{run:#?}"
    );
    assert_eq!(
        fs::read(binary).unwrap(),
        fs::read(input("three-way-split")).unwrap()
    );
}

#[test]
fn logs_and_timings_go_to_standard_error() {
    let binary = input("three-way-split");
    let quiet = boltlite(&[&"analyze", &binary]).success();
    assert_eq!(quiet.stderr, "");
    for (run, word) in [
        (boltlite(&[&"analyze", &binary, &"-v"]), "functions"),
        (
            Run::of(
                command()
                    .arg("analyze")
                    .arg(&binary)
                    .env("RUST_LOG", "info"),
            ),
            "functions",
        ),
        (boltlite(&[&"analyze", &binary, &"--timings"]), "scan"),
    ] {
        assert_eq!(run.stdout, quiet.stdout);
        assert!(run.stderr.contains(word), "{run:#?}");
    }
}

#[test]
fn every_help_has_an_example() {
    for name in subcommands() {
        let help = boltlite(&[&name, &"--help"]).success().stdout;
        assert!(help.contains(&format!("\n  boltlite {name}")), "{help}");
    }
}

#[test]
fn a_dash_is_standard_output_and_what_that_holds_is_kept() {
    let (folder, binary) = (TempDir::new().unwrap(), input("bad-table-entry"));
    let log = folder.path().join("log");
    fs::write(&log, "earlier\n").unwrap();
    for target in ["-", "/dev/stdout"] {
        let mut appending = limited("exec >> log");
        appending.current_dir(&folder).arg("preflight").arg(&binary);
        assert_eq!(Run::of(appending.args(["--skip-funcs", target])).status, 1);
    }
    let list = "bystander\ndispatch\n";
    assert_eq!(
        fs::read_to_string(log).unwrap(),
        format!("earlier\n{list}{list}")
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

/// Runs `script` in `folder`, where `graph` stands for that command on a small input.
fn shell(folder: &TempDir, script: &str) -> Run {
    let prelude = "graph() { \"$0\" graph \"$BIN\" \"$@\"; }";
    let mut command = Command::new("sh");
    command.arg("-c").arg(format!("{prelude}; {script}"));
    command.arg(env!("CARGO_BIN_EXE_boltlite"));
    Run::of(
        command
            .env("BIN", input("three-way-split"))
            .current_dir(folder),
    )
}

#[test]
fn a_descriptor_is_written_where_it_stands() {
    let folder = TempDir::new().unwrap();
    let graph = shell(&folder, "graph").success().stdout;
    for script in [
        "echo a > log; graph -o /dev/fd/3 3>> log; echo z >> log",
        "echo a > log; graph -o /dev/stderr 2>> log; echo z >> log",
        "{ echo a >&3; graph -o /proc/self/fd/3; echo z >&3; } 3> log",
        "echo a > log; exec 4>> log; graph -o /proc/$$/fd/4; echo z >&4",
        "echo a > log; ln -s /dev/fd/5 link; graph -o link 5>> log; echo z >> log",
    ] {
        shell(&folder, script).success();
        let log = fs::read_to_string(folder.path().join("log")).unwrap();
        assert_eq!(log, format!("a\n{graph}z\n"), "{script}");
    }
    for script in ["graph -o /dev/fd/9", "graph -o /dev/stdin < log"] {
        assert_eq!(shell(&folder, script).status, 2, "{script}");
    }
}

#[test]
fn a_link_stays_a_link_and_a_file_keeps_its_mode() {
    let script = "ln -s later link; graph -o link; chmod 604 later; graph -o link
        test -L link && test -s later && stat -c %a later";
    let folder = TempDir::new().unwrap();
    assert_eq!(shell(&folder, script).success().stdout, "604\n");
}

#[test]
fn a_directory_is_no_output() {
    let folder = TempDir::new().unwrap();
    for target in [".", "new/"] {
        let run = shell(&folder, &format!("graph -o {target}"));
        assert!(
            run.status == 2 && run.stderr.contains("a directory"),
            "{run:#?}"
        );
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_pipe_that_was_named_must_take_everything() {
    // The listing is larger than what a pipe holds.
    let script = "mkfifo pipe; head -c 1 pipe > /dev/null & \"$0\" hash \"$0\" -o pipe";
    let run = shell(&TempDir::new().unwrap(), script);
    assert!(
        run.status == 2 && run.stderr.contains("cannot write pipe"),
        "{run:#?}"
    );
}

#[test]
fn of_two_outputs_both_are_written_or_neither() {
    let folder = workspace(&input("adjacent-tables"));
    let output = folder.path().join("out");
    fs::write(&output, "earlier").unwrap();
    for report in [".", "/dev/full"] {
        let words = format!("match bin bin --profile samples -o out --report {report}");
        assert_eq!(Run::of(&mut in_workspace(&folder, &words)).status, 2);
        assert_eq!(fs::read_to_string(&output).unwrap(), "earlier", "{report}");
    }
}
