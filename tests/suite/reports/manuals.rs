//! `explain`, `completions` and `man`.

use std::fs;

use boltlite::Code;
use tempfile::TempDir;

use crate::support::{boltlite, repository};

#[test]
fn every_code_is_explained_from_the_page_of_findings() {
    let page = fs::read_to_string(repository("docs/findings.md")).unwrap();
    let index = boltlite(&[&"explain"]).success().stdout;
    assert_eq!(page.matches("\n### ").count(), Code::ALL.len());
    for code in Code::ALL {
        let text = boltlite(&[&"explain", &code.as_str()]).success().stdout;
        let heading = format!("{}[{}]", code.severity().as_str(), code.as_str());
        let synopsis = text.lines().nth(2).unwrap();
        assert!(
            text.starts_with(&heading) && synopsis.ends_with('.'),
            "{text}"
        );
        assert!(page.contains(&format!("### `{}`\n\n{synopsis}\n\n", code.as_str())));
        assert!(index.contains(&format!("{heading}\n    {synopsis}\n")));
        assert_eq!(text.matches("What to do.").count(), 1, "{text}");
        assert!(!text.contains("```") && !text.contains("**"), "{text}");
    }
}

#[test]
fn a_misspelt_code_gets_a_suggestion() {
    let run = boltlite(&[&"explain", &"orphan-fragmnet"]);
    assert_eq!(run.status, 2);
    assert!(run.stderr.contains("'orphan-fragment'"), "{}", run.stderr);
}

#[test]
fn completions_know_the_options_and_the_codes() {
    for shell in ["bash", "zsh", "fish"] {
        let script = boltlite(&[&"completions", &shell]).success().stdout;
        for word in ["analyze", "debug-file", "orphan-fragment"] {
            assert!(script.contains(word), "{shell}: {word}");
        }
    }
}

#[test]
fn manual_pages_go_to_the_output_or_to_a_folder() {
    let folder = TempDir::new().unwrap();
    let pages = folder.path().join("man1");
    boltlite(&[&"man", &"--folder", &pages]).success();
    let page = |name| fs::read_to_string(pages.join(name)).unwrap();
    assert_eq!(boltlite(&[&"man"]).success().stdout, page("boltlite.1"));
    assert_eq!(
        boltlite(&[&"man", &"analyze"]).success().stdout,
        page("boltlite-analyze.1")
    );
    assert!(page("boltlite.1").contains(r"boltlite\-show(1)"));
    assert!(page("boltlite-analyze.1").contains(r"\-\-deny"));
    assert_eq!(boltlite(&[&"man", &"nothing"]).status, 2);
}
