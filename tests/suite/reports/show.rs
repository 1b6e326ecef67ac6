//! `boltlite show`, and how it finds the function that is meant.

use std::path::Path;

use boltlite::{Binary, BinaryContext};

use super::{spellings, squeezed};
use crate::support::{
    Run, Symbols, analyze, assert_has, boltlite, command, compile, compile_with, input,
};

fn show(binary: &Path, query: &str) -> Run {
    boltlite(&[&"show", &binary, &query])
}

fn listing(case: &str, query: &str) -> String {
    squeezed(&show(&input(case), query).success().stdout)
}

#[test]
fn a_family_is_one_listing() {
    let symbols = Symbols::of(&input("three-way-split"));
    let (main, warm) = (symbols.start("route"), symbols.start("route.warm"));
    let text = listing("three-way-split", "route");
    assert_has(
        &text,
        &[
            "route: 3 parts, 96 bytes, 10 blocks\n",
            &format!("route.warm (warm, {warm:#x}.."),
            &format!("parent: route at {main:#x} (the only function of that name)\n"),
            "# -> B6\n",
            "# => B2 in route.cold\n",
            "B2: # <= B7 in route.warm\n",
            "(%rip), %r8 # jump table at 0x",
            ": 4 entries (proved), 4 bytes each, used by B1, B4, B8\n",
            &format!("\n1 {warm:#x} => B7 in route.warm\n"),
        ],
    );
    let inside = format!("{:#x}", warm + 4);
    for query in [
        "route.cold",
        &inside,
        &inside[2..],
        "route+0x10",
        "route/1(*2)",
        "route.warm/prog.s/1",
    ] {
        assert_eq!(listing("three-way-split", query), text, "{query}");
    }
}

#[test]
fn calls_show_their_pads() {
    let text = listing("lpstart-machine-split", "inner");
    let call = text
        .lines()
        .find(|line| line.contains("unwinds => "))
        .unwrap();
    assert!(
        call.contains(" call ") && call.ends_with(" in inner.cold"),
        "{call}"
    );
    let label = call.rsplit(' ').nth(2).unwrap();
    assert_has(
        &text,
        &[
            &format!("{label}: # landing pad"),
            "call sites of inner\n",
            "never returns",
        ],
    );
}

#[test]
fn findings_stand_at_both_of_their_ends() {
    let after = |text: &str, instruction: &str| {
        let mut lines = text.lines().skip_while(|line| !line.contains(instruction));
        lines.nth(1).unwrap().to_owned()
    };
    let source = listing("bad-jump-into-cold", "writer");
    assert_has(
        &after(&source, "=> reader.cold+0x2"),
        &["^^^ warning[unrelated-fragment-reference]: interprocedural reference"],
    );
    let target = listing("bad-jump-into-cold", "reader");
    assert_has(
        &after(&target, "and $0xff"),
        &["--- warning[unrelated-fragment-reference]"],
    );
    assert_has(&target, &["= help: "]);
    assert!(!listing("bad-jump-into-cold", "main").contains("warning"));
}

#[test]
fn aarch64_data_is_listed_as_bytes() {
    let symbols = Symbols::of(&input("a64-data-in-code"));
    let report = analyze(&input("a64-data-in-code"));
    let table = report["jump_tables"][0]["jumps"][0].as_str().unwrap();
    assert_has(
        &listing("a64-data-in-code", table),
        &[" br x", "# data\n", ".byte 0x"],
    );
    let branch = format!("#{:#x} # => B2 in other.cold", symbols.start("other.cold"));
    assert_has(&listing("a64-data-in-code", "other"), &[&branch]);
}

#[test]
fn names_may_be_mangled_demangled_or_partial() {
    let built = spellings::program();
    let binary = Binary::open(built.path()).unwrap();
    let context = BinaryContext::analyze(&binary).unwrap();
    for (query, symbol) in spellings::queries() {
        let text = show(&built.path(), query).success().stdout;
        let address = Symbols::of(&built.path()).start(symbol);
        assert_has(&text, &[&format!(", {address:#x}..")]);
        let found = context.functions_named(query).into_iter();
        assert_eq!(
            Vec::from_iter(found.map(|it| it.address())),
            [address],
            "{query}"
        );
    }
    for query in [
        "UnitTest::Run(char)",
        "app::scan<long>",
        "arser::parse",
        "add",
    ] {
        assert!(context.functions_named(query).is_empty(), "{query}");
    }
    assert_eq!(context.functions_named("UnitTest::Run").len(), 2);
}

#[test]
fn a_typo_gets_suggestions() {
    let built = spellings::program();
    for (query, meant) in [
        ("app::Parser::prase", "app::Parser::parse(int)"),
        ("parser::parse", "app::Parser::parse(int)"),
        ("_ZN3app6Parser5parsEi", "app::Parser::parse(int)"),
        ("Lexer::fil", "<app::Lexer as app::Read>::fill"),
        ("app::Lexer", "<app::Lexer as app::Read>::fill"),
        ("raed_header", "read_header"),
        ("footer", "write_footer.isra.0"),
    ] {
        let run = show(&built.path(), query);
        assert_eq!((run.status, run.stdout.as_str()), (2, ""), "{query}");
        assert_has(
            &run.stderr,
            &[&format!("named `{query}`\nhelp: did you mean\n  {meant}\n")],
        );
    }
    assert!(!show(&built.path(), "quux").stderr.contains("help"));
}

#[test]
fn a_miss_says_what_to_try() {
    let binary = input("three-way-split");
    for (binary, query, words) in [
        (&binary, "0xffffff", "no function is at 0xffffff"),
        (&binary, "", "name is empty"),
        (&binary, "_IO_stdin_used", "it is data"),
        (&input("stripped-split"), "quux", "the file is stripped"),
    ] {
        let run = show(binary, query);
        assert_eq!(run.status, 2);
        assert_has(&run.stderr, &[words]);
    }
}

#[test]
fn a_plt_stub_goes_by_the_name_that_listings_give_it() {
    let source = "int puts(const char *); int main(int n, char **words) { return puts(*words); }";
    let built = compile(&[("main.c", source)], &["-fplt"]);
    assert_has(&show(&built.path(), "main").success().stdout, &["puts@plt"]);
    assert_has(
        &show(&built.path(), "puts@plt").success().stdout,
        &["puts@plt (plt, "],
    );
}

#[test]
fn namesakes_are_listed_with_their_files() {
    let unit =
        |n| format!(".file \"unit{n}.c\"\n.include \"macros.s\"\nfunc twin\nret\nendfunc twin");
    let units = [0, 1, 2, 3].map(|n| (format!("unit{n}.s"), unit(n)));
    for (count, listings) in [(2, 2), (4, 0)] {
        let mut sources = vec![("main.c", "int main(void) { return 0; }")];
        sources.extend(
            units[..count]
                .iter()
                .map(|(name, text)| (&name[..], &text[..])),
        );
        let built = compile(&sources, &[]);
        let text = show(&built.path(), "twin").success().stdout;
        assert!(
            text.starts_with(&format!("{count} functions have this name")),
            "{text}"
        );
        for (n, row) in text.lines().skip(1).take(count).enumerate() {
            let address = Symbols::of(&built.path()).start(&format!("twin#{n}"));
            assert_has(row, &[&format!("{address:#x}"), &format!("(unit{n}.c)")]);
        }
        assert_eq!(text.matches("B0:").count(), listings);
    }
}

#[test]
fn colour_is_only_added_on_request() {
    let run = |variables: &[(&str, &str)], flags: &[&str]| {
        let mut command = command();
        command
            .env_remove("NO_COLOR")
            .envs(variables.iter().copied());
        command
            .arg("show")
            .arg(input("three-way-split"))
            .arg("route");
        Run::of(command.args(flags)).success().stdout
    };
    let (plain, coloured) = (run(&[], &[]), run(&[], &["--color", "always"]));
    assert!(coloured.contains('\x1b') && !plain.contains('\x1b'));
    assert_eq!(anstream::adapter::strip_str(&coloured).to_string(), plain);
    assert_eq!(run(&[("CLICOLOR_FORCE", "1")], &[]), coloured);
    assert_eq!(
        run(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")], &[]),
        plain
    );
}

const USES_DATA: &str = r#"int puts(const char *);
int counters[4];
int main(void) {
	counters[2] = 7;
    return puts("two\nlines \033[7m");
}"#;

#[test]
fn data_and_strings_are_named() {
    for flags in [&["-fPIE", "-pie", "-fno-plt"][..], &["-fno-pic", "-no-pie"]] {
        let built = compile(&[("main.c", USES_DATA)], flags);
        let text = show(&built.path(), "main").success().stdout;
        let callee = if flags.len() == 3 {
            "# puts@got\n"
        } else {
            "# puts@plt\n"
        };
        assert_has(
            &text,
            &["# counters+0x8\n", r#"# "two\nlines \u{1b}[7m""#, callee],
        );
    }
}

#[test]
#[ignore = "needs the AArch64 toolchain"]
fn both_halves_of_an_address_are_named_on_aarch64() {
    let built = compile_with("aarch64-linux-gnu-gcc", &[("main.c", USES_DATA)], &["-O2"]);
    let text = show(&built.path(), "main").success().stdout;
    assert_eq!(text.matches(r#"# "two\nlines"#).count(), 2, "{text}");
    assert_has(&text, &["# counters+0x8\n"]);
}

#[test]
fn source_lines_bytes_and_intel_syntax_come_on_request() {
    let built = compile(&[("main.c", USES_DATA)], &["-g"]);
    let run = |flags: &[&str]| {
        Run::of(
            command()
                .arg("show")
                .arg(built.path())
                .arg("main")
                .args(flags),
        )
    };
    let all = ["--source", "--bytes", "--syntax=intel"];
    assert_has(
        &squeezed(&run(&all).success().stdout),
        &[
            "/main.c:3 int main(void) {\n",
            " 48 89 e5 mov rbp, rsp\nmain.c:4 counters[2] = 7;\n",
        ],
    );
    assert!(!run(&[]).stdout.contains("main.c:"));
    std::fs::remove_file(built.path().with_file_name("main.c")).unwrap();
    assert_has(&run(&all).success().stdout, &["  main.c:4\n"]);
    let bare = boltlite(&[&"show", &input("three-way-split"), &"route", &"--source"]);
    assert_has(&bare.success().stderr, &["no source lines"]);
}

#[test]
#[ignore = "needs g++"]
fn handlers_name_the_types_that_they_catch_even_when_stripped() {
    let source = "#include <stdexcept>
        namespace app { struct Oops {}; }
        void (*volatile hook)();
        int main() {
            try { hook(); }
            catch (app::Oops &) { return 1; }
            catch (std::logic_error &) { return 2; }
            catch (...) { return 3; }
        }";
    for flags in [
        &["-pie"][..],
        &["-fno-pic", "-no-pie"],
        &["-s", "-Wl,--export-dynamic-symbol=main"],
    ] {
        let built = compile_with("g++", &[("main.cpp", source)], flags);
        assert_has(
            &show(&built.path(), "main").success().stdout,
            &["; catch (app::Oops); catch (std::logic_error); catch (...)\n"],
        );
    }
}
