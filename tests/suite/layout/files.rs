//! DWARF that lies in other files.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{assert_gathered, assert_left_alone, find, layout};
use crate::support::{Run, boltlite};

const HEADER: &str = "struct shared { long a; char text[120]; long b; short c, d, e, f, g, h; };
    typedef struct { long a; char text[120]; long b; short c, d, e, f, g, h; } nameless;";

/// Two files that use the types of one header, and one that does not.
fn build(driver: &str, flags: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    let user = |name| {
        format!(
            "#include \"types.h\"\nlong {name}(struct shared *p, nameless *q, long n) {{ while (n--) p[n].a += p[n].b + q[n].a + q[n].b; return 0; }}"
        )
    };
    let files = [
        ("types.h", HEADER.into()),
        ("one.c", user("one")),
        ("two.c", user("two")),
        ("main.c", "int main(void) {}".into()),
    ];
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    run(
        &folder,
        &[&[driver, "-O2", "-c", "one.c", "two.c", "main.c"], flags].concat(),
    );
    run(&folder, &[driver, "one.o", "two.o", "main.o", "-o", "app"]);
    folder
}

fn run(folder: &TempDir, command: &[&str]) {
    Run::of(
        Command::new(command[0])
            .args(&command[1..])
            .current_dir(folder),
    )
    .success();
}

fn advice(binary: &Path) -> Value {
    let report = layout(binary);
    assert_gathered(find(&report, "shared"), &["a", "b"]);
    assert_gathered(find(&report, "nameless"), &["a", "b"]);
    // A supplement has the whole path of the file.
    let without_file = |name| {
        let mut advice = find(&report, name).clone();
        assert!(advice["file"].take().as_str().unwrap().ends_with("types.h"));
        advice
    };
    ["shared", "nameless"].map(without_file).to_vec().into()
}

#[test]
fn split_dwarf_gives_the_same_advice() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let whole = advice(&build("cc", &[version]).path().join("app"));
        let split = build("cc", &[version, "-gsplit-dwarf"]);
        assert_eq!(advice(&split.path().join("app")), whole, "{version}");
        advice(
            &build("cc", &[version, "-gsplit-dwarf", "-fdebug-types-section"])
                .path()
                .join("app"),
        );
    }
}

#[test]
fn a_missing_or_stale_part_is_named_and_stops_all_advice() {
    let folder = build("cc", &["-g", "-gsplit-dwarf"]);
    let refused = |cause: &str| {
        let run =
            boltlite(&[&"layout", &folder.path().join("app"), &"--format", &"json"]).success();
        assert!(run.stderr.contains(cause), "{}", run.stderr);
        assert_left_alone(
            find(&run.json(), "shared"),
            "refused",
            "DWARF could not be read",
        );
    };
    fs::rename(folder.path().join("two.dwo"), folder.path().join("other")).unwrap();
    refused("two.dwo");
    fs::copy(
        folder.path().join("main.dwo"),
        folder.path().join("two.dwo"),
    )
    .unwrap();
    refused("another build");
}

#[test]
#[ignore = "needs clang and llvm-dwp"]
fn a_package_gives_the_same_advice() {
    for (driver, version) in [
        ("clang-22", "-gdwarf-5"),
        ("clang-22", "-gdwarf-4"),
        ("cc", "-gdwarf-4"),
    ] {
        let whole = advice(&build(driver, &[version]).path().join("app"));
        let folder = build(driver, &[version, "-gsplit-dwarf"]);
        assert_eq!(
            advice(&folder.path().join("app")),
            whole,
            "{driver} {version}"
        );
        run(&folder, &["llvm-dwp-22", "-e", "app", "-o", "app.dwp"]);
        run(&folder, &["rm", "one.dwo", "two.dwo", "main.dwo"]);
        assert_eq!(
            advice(&folder.path().join("app")),
            whole,
            "{driver} {version}"
        );
    }
}

#[test]
#[ignore = "needs dwz"]
fn a_supplement_gives_the_same_advice() {
    for options in [
        &["-M", "common"][..],
        &["--dwarf-5"],
        &["-M", "/elsewhere/common"],
    ] {
        let folder = build("cc", &["-g"]);
        let app = folder.path().join("app");
        let whole = advice(&app);
        fs::copy(&app, folder.path().join("twin")).unwrap();
        run(
            &folder,
            &[&["dwz", "-m", "common", "app", "twin"], options].concat(),
        );
        assert_eq!(advice(&app), whole, "{options:?}");
        fs::remove_file(folder.path().join("common")).unwrap();
        let stderr = boltlite(&[&"layout", &app]).success().stderr;
        assert!(
            stderr.contains("supplement") && stderr.contains("common"),
            "{stderr}"
        );
    }
}
