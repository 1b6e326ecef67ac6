//! Names come from the binary, and must stay text wherever they are shown.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde_json::json;

use super::STRAY_JUMP;
use super::browser::in_browser;
use super::graph::drawn;
use super::page::{embedded_data, page};
use crate::support::{Compiled, Run, Symbols, assert_has, command, compile, items};

const NAME: &[u8] = b"</script><!--<b id=x>\"'\\N&lt;\x1b[7m\xc2\x9b\xe2\x80\xae\n\xff[a](b){0}\\";
const SHOWN: &str =
    "</script><!--<b id=x>\"'\\N&lt;\\u{1b}[7m\\u{9b}\\u{202e}\\n\u{fffd}[a](b){0}\\";

/// A program with a finding, in which `NAME` is a function, a section and a source file, and
/// stands in the binary's own file name.
pub struct Hostile {
    pub path: PathBuf,
    owner: String,
    stranger: String,
    _folder: Compiled,
}

impl Hostile {
    pub fn build() -> Self {
        let stand_in = "q".repeat(NAME.len());
        let source = STRAY_JUMP
            .replace(".file \"prog.s\"", "")
            .replace(
                ".globl main",
                &format!(".globl main; .section .{stand_in}, \"ax\""),
            )
            .replace("owner", &stand_in);
        let built = compile(&[(&format!("{stand_in}.s"), &source)], &["-g"]);
        let [owner, stranger] = [&stand_in, "stranger"]
            .map(|name| format!("{:#x}", Symbols::of(&built.path()).start(name)));
        let mut bytes = fs::read(built.path()).unwrap();
        while let Some(at) = memchr::memmem::find(&bytes, stand_in.as_bytes()) {
            bytes[at..][..NAME.len()].copy_from_slice(NAME);
        }
        let path = built.path().with_file_name(OsStr::from_bytes(&NAME[2..]));
        fs::write(&path, bytes).unwrap();
        Self {
            path,
            owner,
            stranger,
            _folder: built,
        }
    }

    fn run(&self, subcommand: &str, flags: &[&str]) -> Run {
        let run = Run::of(command().arg(subcommand).arg(&self.path).args(flags));
        for text in [&run.stdout, &run.stderr] {
            let active = text.find(|c: char| c.is_control() && c != '\n' || c == '\u{202e}');
            assert_eq!(active, None, "{subcommand} {flags:?}: {text}");
        }
        run
    }

    fn dot_graphs(&self) -> [String; 3] {
        [
            &[][..],
            &["--blocks", "--function", &self.owner],
            &["--blocks", "--function", &self.stranger],
        ]
        .map(|flags| self.run("graph", flags).success().stdout)
    }
}

#[test]
fn in_text() {
    let hostile = Hostile::build();
    // Without a terminal, escapes would be dropped along with the colours.
    let coloured = |subcommand: &str, words: &[&str]| {
        let run = Run::of(
            command()
                .args([subcommand, "--color=always"])
                .arg(&hostile.path)
                .args(words),
        );
        run.stdout + &run.stderr
    };
    for (subcommand, words) in [
        ("analyze", &[][..]),
        ("show", &[&hostile.owner[..]]),
        ("show", &[&hostile.stranger[..]]),
        ("show", &["</script><!--<b id=x>"]),
    ] {
        let run = hostile.run(subcommand, words);
        assert_has(&(run.stdout + &run.stderr), &[SHOWN]);
        assert!(!coloured(subcommand, words).contains("\x1b[7m"));
    }
    assert_has(
        &hostile.run("analyze", &[]).stdout,
        &[&format!("{SHOWN}.s:5\n")],
    );
    assert_has(
        &hostile.run("show", &[&hostile.owner]).stdout,
        &[&format!(" in .{SHOWN})\n")],
    );
}

#[test]
fn in_json() {
    let hostile = Hostile::build();
    for (subcommand, flags, list) in [
        ("analyze", &["--format=json"][..], "functions"),
        ("graph", &["--format=json"], "nodes"),
        (
            "graph",
            &["--format=json", "--blocks", "--function", &hostile.owner],
            "functions",
        ),
    ] {
        let document = hostile.run(subcommand, flags).success().json();
        let name = json!(String::from_utf8_lossy(NAME));
        assert!(
            items(&document[list]).iter().any(|it| it["name"] == name),
            "{document}"
        );
    }
}

#[test]
fn in_sarif() {
    let log = Hostile::build()
        .run("analyze", &["--format=sarif"])
        .success()
        .json();
    let result = &log["runs"][0]["results"][0];
    assert_has(
        result["message"]["text"].as_str().unwrap(),
        &[r"\[a\](b){{0}}\\.cold`"],
    );
    let uri = &result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
    assert_has(
        uri.as_str().unwrap(),
        &["%3C/script%3E%3C%21--%3Cb%20id%3Dx%3E%22%27%5CN"],
    );
}

#[test]
fn in_dot() {
    for dot in Hostile::build().dot_graphs() {
        assert_has(&dot, &[r#"<b id=x>\"'\\N&amp;lt;"#, r"{0}\\"]);
    }
}

#[test]
fn in_the_page() {
    let page = Hostile::build()
        .run("graph", &["--format=html"])
        .success()
        .stdout;
    assert_eq!(page.matches("</script>").count(), 2);
    assert!(!page.contains("<!--"));
    assert_eq!(embedded_data(&page)["families"][1][0], SHOWN);
}

#[test]
#[ignore = "needs Graphviz"]
fn as_graphviz_draws_them() {
    for dot in Hostile::build().dot_graphs() {
        assert_has(&drawn(&dot), &[r"&lt;b id=x&gt;&quot;&#39;\N&amp;lt;"]);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn as_a_browser_shows_them() {
    let steps = "
        const marked = all('#x').length;
        await pick(all('#families .row').find((row) => row.title !== 'stranger'));
        return [marked + all('#x').length, texts('#detail h3')[0], texts('.node title')[1]];";
    let seen = in_browser(&page(&Hostile::build().path), steps);
    assert_eq!(seen, json!([0, SHOWN, format!("{SHOWN}.cold")]));
}

#[test]
fn in_the_hash_listing() {
    let hostile = Hostile::build();
    assert!(hostile.run("hash", &[]).success().stdout.contains(SHOWN));
    let listing = hostile.run("hash", &["--format", "json"]).success().stdout;
    let listing: serde_json::Value = serde_json::from_str(&listing).unwrap();
    let (functions, name) = (&listing["functions"], String::from_utf8_lossy(NAME));
    let is_named = |function: &serde_json::Value| function["name"] == *name;
    assert!(functions.as_array().unwrap().iter().any(is_named));
}
