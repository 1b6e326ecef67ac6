//! `graph --format html`, as a file and in a browser.

use std::path::Path;

use serde_json::{Value, json};

use super::browser::{in_browser, in_windows};
use super::profiled::Profiled;
use super::spellings;
use crate::support::{Compiled, Symbols, assert_has, boltlite, compile, input};

pub fn page(binary: &Path) -> String {
    boltlite(&[&"graph", &binary, &"--format=html"])
        .success()
        .stdout
}

pub fn embedded_data(page: &str) -> Value {
    let (_, rest) = page.split_once("id=\"data\">").unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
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
    assert_eq!(data["split_main_bytes"], 29);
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
            ["main 40 B", "warm 0 B", "cold 20 B"],
            "0 errors, 1 warning, 0 notes"
        ])
    );
}

/// Three thousand small ones, and `main` in 101 parts.
fn many_families() -> Compiled {
    let function = |name: String| format!("func {name}; ret; endfunc {name}\n");
    let names =
        (1000..4000).flat_map(|n| [format!("_ZN3app5f{n}Ev"), format!("_ZN3app5f{n}Ev.cold")]);
    let parts = (0..100).map(|n| format!("main.__part.{n}"));
    let functions: String = names
        .chain(["main".into()])
        .chain(parts)
        .map(function)
        .collect();
    compile(
        &[(
            "prog.s",
            &format!(".include \"macros.s\"\n.globl main\n{functions}"),
        )],
        &[],
    )
}

#[test]
#[ignore = "needs Chromium"]
fn a_long_list_is_searched_whole_but_built_in_pieces() {
    let built = many_families();
    let steps = "
        const list = all('#families')[0];
        await pick(list.children[0]);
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
            ["app::f3999"],
            ["app::f3998"],
            [],
            ["app::f2500"]
        ])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn the_keyboard_leads_from_a_search_to_the_detail_and_back() {
    let steps = "
        const focus = () => document.activeElement.id || document.activeElement.firstChild.textContent;
        const seen = [];
        press('/');
        search('app');
        for (const key of ['ArrowDown', 'ArrowDown', 'ArrowUp', 'ArrowUp']) { press(key); seen.push(focus()); }
        const stops = all('a, button, input, select, [tabindex]').filter((it) => it.tabIndex >= 0);
        seen.push(stops.indexOf(byId('detail')) - stops.indexOf(byId('search')));
        search('f2000');
        await navigate(() => press('Enter'));
        seen.push(focus(), texts('#detail h3')[0]);
        press('Escape');
        seen.push(focus());
        await navigate(() => history.back());
        return [...seen, all('#detail h3').length];";
    assert_eq!(
        in_browser(&page(&many_families().path()), steps),
        json!([
            "app::f1000",
            "app::f1001",
            "app::f1000",
            "search",
            3,
            "detail",
            "app::f2000()",
            "app::f2000",
            0
        ])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn search_takes_every_name_that_the_commands_take() {
    let built = spellings::program();
    let symbols = Symbols::of(&built.path());
    let (queries, meant): (Vec<_>, Vec<_>) = spellings::queries().unzip();
    let steps = format!(
        "return {}.map((query) => {{
            search(query);
            return [query, nodeAt(BigInt(all('#families .row')[0]?.hash.slice(1) ?? 0))?.address];
        }});",
        json!(queries)
    );
    let addresses = meant.iter().map(|it| format!("{:#x}", symbols.start(it)));
    let expected: Vec<_> = queries.iter().zip(addresses).collect();
    assert_eq!(in_browser(&page(&built.path()), &steps), json!(expected));
}

#[test]
#[ignore = "needs Chromium"]
fn an_address_marks_its_part_and_a_miss_has_a_reason() {
    let binary = input("bad-jump-into-cold");
    let inside = Symbols::of(&binary).start("reader.cold") + 2;
    let steps = format!(
        "search('{inside:x}');
        await pick(all('#families .row')[0]);
        const seen = [texts('.node[aria-current] title'), texts('tr[aria-current] .kind'), texts('.place')];
        await pick(all('.own-findings a')[0]);
        search('reader.cold+0x2');
        seen.push(location.hash, all('#families .row')[0].hash);
        search('main');
        seen.push(byId('no-match').innerText.includes('only the functions that are split'));
        search('');
        set('order', 'cold', 'change');
        return [...seen, texts('#families .figure').reduce((sum, it) => sum + parseInt(it), 0)];"
    );
    let (place, hash) = (
        format!("{inside:#x} is reader.cold+0x2"),
        format!("#{inside:#x}"),
    );
    assert_eq!(
        in_browser(&page(&binary), &steps),
        json!([
            ["reader.cold"],
            ["cold"],
            [place],
            "#finding-1",
            hash,
            true,
            20
        ])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn what_is_picked_is_in_view_whole_and_legible_at_any_width() {
    let name = "x".repeat(10_000);
    let source = super::STRAY_JUMP.replace("owner", &name);
    let steps = "
        await pick(all('#families .row').find((row) => row.title !== 'stranger'));
        const [svg, detail] = [all('svg')[0], byId('detail')];
        const box = svg.getBoundingClientRect();
        return {
            scale: Math.round(box.width / svg.viewBox.baseVal.width * 100),
            isInView: box.top >= 0 && box.top + 60 < innerHeight,
            overflows: [document.documentElement, detail, svg.parentNode].map((it) => it.scrollWidth > it.clientWidth),
        };";
    let good = json!({"scale": 100, "isInView": true, "overflows": [false, false, false]});
    let page = page(&compile(&[("prog.s", &source)], &[]).path());
    assert_eq!(
        in_windows(&[375, 900, 1400], &page, steps),
        json!([good, good, good])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_filtered_page_says_so_and_counts_the_whole_file() {
    let binary = input("bad-jump-into-cold");
    let page = boltlite(&[&"graph", &binary, &"--format=html", &"--function=main"]).success();
    let steps = "return [byId('filter').innerText.split(' and ')[0], texts('#finding-count')[0], texts('#detail h3')[0]];";
    assert_eq!(
        in_browser(&page.stdout, steps),
        json!([
            "This page is filtered: it lists only the family of main",
            "0 errors, 1 warning, 0 notes in the file; 0 listed here",
            "main"
        ])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn all_code_has_the_old_copies_of_bolt() {
    let steps = "return texts('#chart .legend .original')[0].split(' ').slice(0, 2);";
    assert_eq!(
        in_browser(&page(&input("bolt-output")), steps),
        json!(["old", "copies"])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_profile_sorts_and_colours_the_page() {
    let steps = "
        const seen = [rows(), texts('#families .figure'), texts('#detail h4')];
        set('order', 'cold-execution', 'change');
        seen.push(texts('#families .figure')[0]);
        const fills = [];
        for (const name of ['work', 'idle']) {
            await pick(all('#families .row').find((row) => row.title === name));
            fills.push(getComputedStyle(all('.node.cold rect')[0]).fill);
            seen.push(texts('.edge.branch text')[0]);
        }
        return [...seen, fills[0] !== fills[1]];";
    assert_eq!(
        in_browser(
            &Profiled::new().run("graph --format=html").success().stdout,
            steps
        ),
        json!([
            ["work", "main", "leaf", "idle"],
            ["60.0%", "30.0%", "10.0%", "0%"],
            [
                "Cold fragments that run 1",
                "Hot parts with bytes that never ran 1",
                "Crossings between fragments 2"
            ],
            "10.0%",
            "branch:50",
            "branch:0",
            true
        ])
    );
}
