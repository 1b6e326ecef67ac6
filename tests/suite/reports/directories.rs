//! `analyze` on a directory, and `--quiet`.

use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use crate::support::{Run, assert_has, boltlite, command, compile, input, items};

/// Two binaries, a link to each, and three files that are none.
fn tree() -> TempDir {
    let folder = TempDir::new().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir(at("lib")).unwrap();
    fs::copy(input("three-way-split"), at("clean")).unwrap();
    symlink("clean", at("alias")).unwrap();
    symlink(input("bad-orphan-cold"), at("lib/faulty")).unwrap();
    symlink("..", at("lib/loop")).unwrap();
    symlink("nowhere", at("dangling")).unwrap();
    fs::write(at("notes.txt"), "text").unwrap();
    fs::write(at("empty"), "").unwrap();
    fs::copy(compile(&[("a.c", "int a;")], &["-c"]).path(), at("a.o")).unwrap();
    folder
}

fn analyze_in(folder: &TempDir, words: &str) -> Run {
    Run::of(
        command()
            .current_dir(folder)
            .arg("analyze")
            .args(words.split(' ')),
    )
}

#[test]
fn each_binary_is_analysed_once_and_a_total_comes_last() {
    let folder = tree();
    let run = analyze_in(&folder, ".").success();
    let alone = analyze_in(&folder, "./clean ./lib/faulty").stdout;
    let total = "total: 2 binaries, 0 errors, 1 warning, 0 notes; 3 other files passed over\n";
    assert_eq!(
        (run.stdout, run.stderr),
        (format!("{alone}\n{total}"), String::new())
    );
    let json = analyze_in(&folder, ". --format=json").success();
    assert_eq!(
        (json.stdout.lines().count(), json.stderr.as_str()),
        (2, total)
    );
    assert_eq!(analyze_in(&folder, ". --deny warnings").status, 1);
    assert_eq!(analyze_in(&folder, "notes.txt").status, 2);
}

#[test]
fn a_damaged_binary_or_none_at_all_fails_the_gate() {
    let folder = tree();
    let bytes = fs::read(input("three-way-split")).unwrap();
    fs::write(folder.path().join("cut"), &bytes[..200]).unwrap();
    let run = analyze_in(&folder, ".");
    assert_eq!(run.status, 2);
    assert_has(&run.stderr, &["./cut: the file is truncated"]);
    assert_has(&run.stdout, &["total: 2 binaries", "1 file not analysed"]);
    let run = analyze_in(&TempDir::new().unwrap(), ".");
    assert!(
        run.status == 2 && run.stderr.contains("has no executable"),
        "{run:#?}"
    );
}

#[test]
fn quiet_prints_only_findings() {
    let clean = boltlite(&[&"analyze", &input("three-way-split"), &"--quiet"]).success();
    assert_eq!(clean.stdout + &clean.stderr, "");
    let folder = tree();
    let text = analyze_in(&folder, ". -q").success().stdout;
    assert!(text.starts_with("warning[orphan-fragment]"), "{text}");
    assert_has(&text, &["--> ./lib/faulty:0x"]);
    assert!(
        text.trim_end().lines().last().unwrap().contains("= help: "),
        "{text}"
    );
    let json = analyze_in(&folder, "lib -q --format=json").success().json();
    assert!(json["functions"].is_null() && items(&json["diagnostics"]).len() == 1);
}
