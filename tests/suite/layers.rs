//! The tree keeps its layers: each folder of `src/` uses only those before it.

use std::fs;
use std::path::PathBuf;

use crate::support::repository;

/// Folders in one row do not use each other.
const LAYERS: &[&[&str]] = &[
    &["support"],
    &["symbols"],
    &["binary"],
    &["arch"],
    &["analysis"],
    &["code"],
    &["bolt"],
    &["icf", "verify"],
    &["profile"],
    &["field_order", "preflight"],
    &["report"],
    &["cli"],
];

/// The Rust files of a folder, each with its code before any unit tests, less comments.
fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    let files = walkdir::WalkDir::new(repository("src").join(folder)).into_iter();
    let files = files.map(|entry| entry.unwrap().into_path());
    let code = |path: PathBuf| {
        let text = fs::read_to_string(&path).unwrap();
        let lines = text
            .split("#[cfg(test)]\nmod tests")
            .next()
            .unwrap()
            .lines();
        let code: Vec<_> = lines
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect();
        (path, code.join("\n"))
    };
    files
        .filter(|path| path.extension().is_some_and(|it| it == "rs") && !path.ends_with("tests.rs"))
        .map(code)
        .collect()
}

#[test]
fn every_folder_has_a_layer_and_uses_only_earlier_ones() {
    let entries = fs::read_dir(repository("src")).unwrap();
    let mut entries: Vec<_> = entries
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .collect();
    let mut expected = [LAYERS.concat(), vec!["lib.rs", "main.rs"]].concat();
    entries.sort();
    expected.sort();
    assert_eq!(entries, expected);
    assert!(entries.len() <= 16);
    for (depth, layer) in LAYERS.iter().enumerate() {
        for folder in *layer {
            let allowed = [LAYERS[..depth].concat(), vec![folder]].concat();
            for (path, code) in sources(folder) {
                for rest in code.split("crate::").skip(1) {
                    let used = rest
                        .split(|it: char| !it.is_alphanumeric() && it != '_')
                        .next()
                        .unwrap();
                    assert!(
                        allowed.contains(&used),
                        "{} uses `crate::{used}`",
                        path.display()
                    );
                }
            }
        }
    }
}

#[test]
fn only_arch_knows_instruction_sets_and_only_cli_prints() {
    // ELF and unwind data have numbers of their own for each processor, and llvm-bolt has a backend for each.
    let rules: [(&[&str], &[&str]); 3] = [
        (
            &[
                "iced_x86",
                "capstone",
                ".mnemonic ==",
                ".mnemonic.starts_with",
            ],
            &["arch"],
        ),
        (
            &["Architecture::"],
            &["arch", "binary", "bolt", "preflight"],
        ),
        (&["println!", "stdout()", "stderr()", "clap::"], &["cli"]),
    ];
    for folder in LAYERS.concat() {
        let banned = rules
            .iter()
            .filter(|rule| !rule.1.contains(&folder))
            .flat_map(|rule| rule.0);
        for (path, code) in sources(folder) {
            let found = banned.clone().find(|word| code.contains(**word));
            assert_eq!(found, None, "{}", path.display());
        }
    }
}
