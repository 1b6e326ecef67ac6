//! `graph --format html`, as a file and in a browser.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Run, assert_has, boltlite, compile, input};

pub fn page(binary: &Path) -> String {
    boltlite(&[&"graph", &binary, &"--format=html"])
        .success()
        .stdout
}

pub fn embedded_data(page: &str) -> Value {
    let (_, rest) = page.split_once("id=\"data\">").unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

/// Opens the page in Chromium, runs `steps` there as an async function, and gives its result.
pub fn in_browser(page: &str, steps: &str) -> Value {
    let script = format!(
        "<script>
        const all = (selector) => [...document.querySelectorAll(selector)];
        const texts = (selector) => all(selector).map((it) => it.textContent);
        const pick = (link) => new Promise((done) => {{ addEventListener('hashchange', done); link.click(); }});
        const search = (text) => {{ all('#search')[0].value = text; all('#search')[0].dispatchEvent(new Event('input')); }};
        (async () => {{ {steps} }})().catch(String).then((result) => {{
            document.title = 'RESULT' + encodeURIComponent(JSON.stringify(result));
        }});
        </script>"
    );
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("page.html");
    fs::write(&file, format!("{page}{script}")).unwrap();
    let is_root = file.metadata().unwrap().uid() == 0;
    let mut command = Command::new("chromium");
    command
        .args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
        ])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!(
            "--user-data-dir={}",
            folder.path().join("profile").display()
        ))
        .args([
            "--window-size=1200,800",
            "--virtual-time-budget=5000",
            "--dump-dom",
        ]);
    let dom = Run::of(command.arg(&file)).success().stdout;
    let (_, rest) = dom.split_once("<title>RESULT").expect("the steps finish");
    let result = percent_encoding::percent_decode_str(rest.split_once('<').unwrap().0);
    serde_json::from_slice(&result.collect::<Vec<u8>>()).unwrap()
}

#[test]
fn the_page_stands_alone() {
    let page = page(&input("three-way-split"));
    assert_has(&page, &["default-src 'none'"]);
    for outside in ["src=", "<link", "@import", "url(", "fetch("] {
        assert!(!page.contains(outside), "{outside}");
    }
    let data = embedded_data(&page);
    assert_eq!(data["families"], json!([["route", "route"]]));
    assert_eq!(data["hot_bytes"], 29);
}

#[test]
fn a_finding_in_a_function_that_is_not_split_is_on_the_page() {
    let source = ".include \"macros.s\"\n.globl main\nfunc main; js 1f + 1; 1: mov $0xc3c3c3c3, %eax; ret; endfunc main";
    let data = embedded_data(&page(&compile(&[("prog.s", source)], &[]).path()));
    assert_eq!(data["findings"][0]["code"], "branch-into-instruction");
    assert_eq!(data["families"], json!([["main", "main"]]));
}

#[test]
#[ignore = "needs Chromium"]
fn picking_a_finding_or_a_family_draws_its_graph() {
    let steps = "
        const view = () => [texts('#detail h3')[0].split(' ')[0], texts('.node title'), texts('.edge.unrelated title')];
        const first = view();
        await pick(all('#families .row').find((row) => row.title === 'reader'));
        const second = view();
        await pick(all('#findings .row')[0]);
        return [first, second, view(), texts('#chart .legend span').slice(0, 3), texts('#finding-count')[0]];";
    let edge = ["unrelated branch: writer → reader.cold"];
    let finding = json!([
        "warning[unrelated-fragment-reference]interprocedural",
        ["writer", "writer.cold", "reader", "reader.cold"],
        edge
    ]);
    let family = json!([
        "reader",
        ["reader", "reader.cold", "writer", "writer.cold"],
        edge
    ]);
    assert_eq!(
        in_browser(&page(&input("bad-jump-into-cold")), steps),
        json!([
            finding,
            family,
            finding,
            ["hot 40 B", "warm 0 B", "cold 20 B"],
            "0 errors, 1 warning, 0 notes"
        ])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_long_list_is_searched_whole_but_built_in_pieces() {
    let function = |name: String| format!("func {name}; ret; endfunc {name}\n");
    let names =
        (1000..4000).flat_map(|n| [format!("_ZN3app5f{n}Ev"), format!("_ZN3app5f{n}Ev.cold")]);
    let parts = (0..100).map(|n| format!("main.__part.{n}"));
    let functions: String = names
        .chain(["main".into()])
        .chain(parts)
        .map(function)
        .collect();
    let built = compile(
        &[(
            "prog.s",
            &format!(".include \"macros.s\"\n.globl main\n{functions}"),
        )],
        &[],
    );
    let steps = "
        const [list, rows] = [all('#families')[0], () => texts('#families .row code')];
        const seen = [rows().length, all('.node').length, texts('#family-count')[0]];
        list.scrollTop = list.scrollHeight;
        list.dispatchEvent(new Event('scroll'));
        seen.push(rows().length);
        for (const query of ['APP f3999', '5f3998Ev', 'nothing']) { search(query); seen.push(rows()); }
        search('f2500');
        search(all('#families .row')[0].hash.slice(1));
        return [...seen, rows()];";
    assert_eq!(
        in_browser(&page(&built.path()), steps),
        json!([
            100,
            40,
            "3,001",
            200,
            ["app::f3999()"],
            ["app::f3998()"],
            [],
            ["app::f2500()"]
        ])
    );
}
