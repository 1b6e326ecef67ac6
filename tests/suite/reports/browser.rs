//! Runs scripts on a page in Chromium.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::Run;

/// What the steps may call.
const HELPERS: &str = "
    const all = (selector) => [...document.querySelectorAll(selector)];
    const texts = (selector) => all(selector).map((it) => it.textContent);
    const navigate = (act) => new Promise((done) => { addEventListener('hashchange', done); act(); });
    const pick = (link) => navigate(() => link.click());
    const set = (id, value, event) => { byId(id).value = value; byId(id).dispatchEvent(new Event(event)); };
    const search = (text) => set('search', text, 'input');
    const press = (key) => document.activeElement.dispatchEvent(new KeyboardEvent('keydown', { key, bubbles: true }));
    const rows = () => texts('#families .path');";

/// Opens the page in a wide window, runs `steps` there as an async function, and gives its result.
pub fn in_browser(page: &str, steps: &str) -> Value {
    in_windows(&[1400], page, steps)[0].take()
}

/// The result for each width. Frames stand for windows, as Chromium has none narrower than 500 px.
pub fn in_windows(widths: &[u32], page: &str, steps: &str) -> Value {
    let script = format!(
        "<script>{HELPERS}
        (async () => {{ {steps} }})().catch(String).then((result) => parent.postMessage([result], '*'));
        </script>"
    );
    let host = format!(
        "<!DOCTYPE html><title></title><body><script>
        const [widths, results] = [{widths:?}, []];
        const open = () => document.body.replaceChildren(Object.assign(document.createElement('iframe'),
            {{ src: 'page.html', width: widths[results.length], height: 700 }}));
        onmessage = ({{ data }}) => {{
            if (results.push(data[0]) < widths.length) open();
            else document.title = 'RESULT' + encodeURIComponent(JSON.stringify(results));
        }};
        open();
        </script>"
    );
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("host.html");
    fs::write(folder.path().join("page.html"), format!("{page}{script}")).unwrap();
    fs::write(&file, host).unwrap();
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
            "--allow-file-access-from-files",
            "--disable-background-networking",
            "--disable-component-update",
        ])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!(
            "--user-data-dir={}",
            folder.path().join("profile").display()
        ))
        .args([
            "--window-size=1500,900",
            "--virtual-time-budget=5000",
            "--dump-dom",
        ]);
    let dom = Run::of(command.arg(&file)).success().stdout;
    let (_, rest) = dom.split_once("<title>RESULT").expect("the steps finish");
    let result = percent_encoding::percent_decode_str(rest.split_once('<').unwrap().0);
    serde_json::from_slice(&result.collect::<Vec<u8>>()).unwrap()
}
