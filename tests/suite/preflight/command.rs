//! The command line: files, exit status, and names that must stay text.

use std::fs;
use std::process::Command;

use boltlite::preflight::Rule;
use tempfile::TempDir;

use super::programs::{ODD_NAME, oddly_named};
use super::{preflight, skipped};
use crate::support::{Run, assert_has, boltlite, command, input, items, repository};

#[test]
fn the_text_names_the_cause_and_the_commands() {
    let folder = TempDir::new().unwrap();
    fs::copy(input("numbered-suffixes"), folder.path().join("-my app")).unwrap();
    let run = Run::of(
        command()
            .current_dir(&folder)
            .args(["preflight", "--", "-my app"]),
    );
    assert_eq!(run.status, 1);
    assert!(
        run.stdout
            .starts_with("-my app: llvm-bolt 22 will refuse this file\n\nerror[not-a-fragment]")
    );
    assert!(run.stdout.ends_with(
        "  llvm-objcopy --redefine-sym=cache.warmup=cache_warmup './-my app' './-my app.edited'\n  \
         llvm-bolt './-my app.edited' -o './-my app.bolt'\n\n\
         To check what llvm-bolt writes:\n  boltlite verify './-my app.edited' './-my app.bolt'\n"
    ), "{}", run.stdout);
}

#[test]
fn the_skip_list_replaces_an_earlier_one_even_when_empty() {
    let folder = TempDir::new().unwrap();
    let list = folder.path().join("skip");
    for (name, status, lines) in [
        ("bad-table-entry", 1, "bystander\ndispatch\n"),
        ("three-way-split", 0, ""),
    ] {
        assert_eq!(
            boltlite(&[&"preflight", &input(name), &"--skip-funcs", &list]).status,
            status
        );
        assert_eq!(fs::read_to_string(&list).unwrap(), lines);
    }
}

#[test]
fn a_failed_job_exits_with_2_and_loses_nothing() {
    let folder = TempDir::new().unwrap();
    let (binary, list) = (folder.path().join("bin"), folder.path().join("skip"));
    fs::copy(input("bad-table-entry"), &binary).unwrap();
    fs::write(&list, "kept\n").unwrap();
    for (source, target, cause) in [
        (&binary, &binary, "it is an input"),
        (&list, &binary, "not an ELF file"),
    ] {
        let run = boltlite(&[&"preflight", source, &"--skip-funcs", target]);
        assert_eq!((run.status, &run.stdout[..]), (2, ""));
        assert!(run.stderr.contains(cause), "{}", run.stderr);
        assert_eq!(
            fs::read(&binary).unwrap(),
            fs::read(input("bad-table-entry")).unwrap()
        );
    }
}

#[test]
fn an_odd_name_stays_text() {
    let binary = oddly_named(true);
    for format in ["text", "json"] {
        let run = boltlite(&[&"preflight", &binary.path(), &"--format", &format]);
        assert!(
            !run.stdout.contains(|c: char| c.is_control() && c != '\n'),
            "{run:?}"
        );
    }
    let report = preflight(&binary.path());
    let function = items(&report["problems"])
        .iter()
        .filter_map(|it| it["function"].as_str());
    assert!(
        function
            .into_iter()
            .any(|name| name == String::from_utf8_lossy(ODD_NAME)),
        "{report}"
    );
    let stem = r#"a'"\\ \$\(touch x\)`\|\*\[\{[^ -~]\[31m[^ -~][^ -~][^ -~][^ -~]<"#;
    assert_eq!(
        skipped(&report),
        [format!("{stem}-script>_cold/1"), format!("{stem}/script>")]
    );

    // The shell must hand the name to objcopy byte for byte.
    let objcopy = report["commands"][1].as_str().unwrap();
    let script = format!("llvm-objcopy() {{ printf %s \"$1\"; }}; {objcopy}");
    let printed = Command::new("bash")
        .args(["-c", &script])
        .output()
        .unwrap()
        .stdout;
    let old = [
        b"--redefine-sym=",
        ODD_NAME.strip_suffix(b"/script>").unwrap(),
        b"-script>.cold=",
    ]
    .concat();
    assert!(printed.starts_with(&old), "{}", printed.escape_ascii());
}

#[test]
fn every_rule_is_explained_and_has_a_row_in_the_manual() {
    let page = fs::read_to_string(repository("docs/preflight.md")).unwrap();
    let index = boltlite(&[&"explain"]).success().stdout;
    assert_eq!(page.matches("\n| `").count(), Rule::all().count());
    for rule in Rule::all() {
        let heading = format!("{}[{}]\n", rule.severity().as_str(), rule.code);
        let text = boltlite(&[&"explain", &rule.code]).success().stdout;
        assert_has(&text, &[&heading, "When: ", rule.cause, rule.help]);
        assert!(index.contains(&heading), "{}", rule.code);
    }
}

#[test]
fn a_profile_gives_the_share_of_execution_that_is_skipped() {
    let binary = super::programs::from_input("bad-table-entry", &["-Wl,-q"]);
    let profile = binary.path().with_extension("fdata");
    let run = |samples: &str, format: &str| {
        fs::write(&profile, format!("no_lbr cycles\n{samples}")).unwrap();
        boltlite(&[
            &"preflight",
            &binary.path(),
            &"--profile",
            &profile,
            &"--format",
            &format,
        ])
    };
    let share = |samples| {
        let report = run(samples, "json").json();
        assert_eq!(report["unoptimised"][0]["code"], "skipped");
        report["unoptimised"][0]["share"].as_f64().unwrap()
    };
    assert_eq!(
        (share("1 dispatch 0 900\n"), share("1 main 0 900\n")),
        (1.0, 0.0)
    );
    let text = run("1 dispatch 0 900\n", "text").stdout;
    assert_has(
        &text,
        &[
            "left unoptimised: 1 function",
            "% of execution\n",
            "%  `dispatch`\n",
        ],
    );
}

#[test]
fn every_code_of_verify_is_explained() {
    for code in boltlite::verify::Code::ALL {
        let text = boltlite(&[&"explain", &code.as_str()]).success().stdout;
        assert_has(
            &text,
            &[&format!(
                "{}[{}]\n\n",
                code.severity().as_str(),
                code.as_str()
            )],
        );
    }
}
