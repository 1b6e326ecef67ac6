//! Relocation, unwind and debug formats: each is read, or said not to be.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use boltlite::elf::{RelocationFormat, RelocationKind};
use boltlite::unwind::UnwindRule;
use boltlite::{Binary, BinaryContext};

use crate::damage::{saved, section};
use lzma_rust2::{XzOptions, XzWriter};

use crate::support::{Compiled, Run, Symbols, analyze, compile, compile_with, input, items};

const POINTERS: &str = "
#include <stdio.h>
static int one(void) { return 1; }
static int two(void) { return 2; }
static int three(void) { return 3; }
int (*table[])(void) = {one, two, 0, three, one, getchar};
int main(int count, char **words) { return table[count](); }";

fn with_context<T>(path: &Path, work: impl FnOnce(&BinaryContext<'_>) -> T) -> T {
    work(&BinaryContext::analyze(&Binary::open(path).unwrap()).unwrap())
}

fn codes(path: &Path) -> BTreeSet<String> {
    let report = analyze(path);
    let findings = items(&report["diagnostics"]).iter();
    findings
        .map(|it| it["code"].as_str().unwrap().to_owned())
        .collect()
}

/// Checks the relocations of `table`, and gives the format of the first.
#[track_caller]
fn format_of_table(program: &Compiled) -> RelocationFormat {
    let (symbols, file) = (
        Symbols::of(&program.path()),
        fs::read(program.path()).unwrap(),
    );
    assert_eq!(codes(&program.path()), BTreeSet::new());
    with_context(&program.path(), |context| {
        let all = context.dynamic_relocations();
        let at = |index: u64| {
            all.iter()
                .find(|it| it.slot == symbols.start("table") + 8 * index)
        };
        for (index, name) in [(0, "one"), (1, "two"), (3, "three"), (4, "one")] {
            let found = at(index).unwrap();
            assert_eq!(
                (found.kind, found.addend),
                (RelocationKind::Relative, symbols.start(name))
            );
            if let Some(offset) = found.addend_offset {
                assert_eq!(file[offset as usize..][..8], found.addend.to_le_bytes());
            }
        }
        assert_eq!(at(2), None);
        let import = at(5).unwrap().symbol.unwrap();
        assert_eq!(
            (import.name, import.version.unwrap().library),
            (&b"getchar"[..], Some(&b"libc.so.6"[..]))
        );
        at(0).unwrap().table.format
    })
}

fn pointers() -> Compiled {
    compile(&[("main.c", POINTERS)], &["-fPIE", "-pie"])
}

#[test]
fn relocations_give_their_addends_and_versions() {
    assert!(matches!(
        format_of_table(&pointers()),
        RelocationFormat::Rela | RelocationFormat::Relr
    ));
}

#[test]
#[ignore = "needs clang and lld"]
fn every_format_of_lld_is_read() {
    for (flag, format) in [
        ("-Wl,-z,rel", RelocationFormat::Rel),
        ("-Wl,--pack-dyn-relocs=relr", RelocationFormat::Relr),
        (
            "-Wl,--pack-dyn-relocs=android",
            RelocationFormat::AndroidRela,
        ),
        (
            "-Wl,--pack-dyn-relocs=android,-z,rel",
            RelocationFormat::AndroidRel,
        ),
        (
            "-Wl,--pack-dyn-relocs=android+relr,--use-android-relr-tags",
            RelocationFormat::Relr,
        ),
    ] {
        let program = compile_with(
            "clang-22",
            &[("main.c", POINTERS)],
            &["-fPIE", "-pie", "-fuse-ld=lld", flag],
        );
        assert_eq!(format_of_table(&program), format, "{flag}");
    }
}

type Edit = fn(&mut [u8]);

/// The findings in a copy of `path` with one of its sections edited.
fn codes_after(path: &Path, name: &str, edit: Edit) -> Vec<String> {
    let mut bytes = fs::read(path).unwrap();
    let part = section(&bytes, name);
    edit(&mut bytes[part]);
    Vec::from_iter(codes(saved(&bytes).path()))
}

#[test]
fn relocations_that_are_not_read_are_reported() {
    let (plain, packed) = (input("computed-goto"), input("android-relocations"));
    let cases: [(&Path, Edit); 6] = [
        (&plain, |table| table[24..48].fill(0)),
        (&plain, |table| *table.iter_mut().nth_back(9).unwrap() = 1),
        (&plain, |table| table[8] = 0xee),
        (&plain, |table| table.fill(0)),
        (&packed, |table| table[3] = b'3'),
        (&packed, |table| table[4..].fill(0xff)),
    ];
    for (case, (path, edit)) in cases.into_iter().enumerate() {
        assert!(
            codes_after(path, ".rela.dyn", edit).contains(&"unread-relocations".to_owned()),
            "case {case}"
        );
    }
}

#[test]
fn unwind_data_that_is_not_read_is_reported() {
    let path = input("stripped-split").with_extension("names");
    // The first CIE has the letters `zR` at 9, and its instructions at 17.
    let cases: [(&str, Edit); 5] = [
        (".eh_frame", |table| table[10] = b'Q'),
        (".eh_frame", |table| table[17] = 0x3f),
        (".eh_frame", |table| table.fill(0)),
        (".eh_frame", |table| table[96..].fill(0)),
        (".gcc_except_table", |table| table.fill(0)),
    ];
    for (case, (name, edit)) in cases.into_iter().enumerate() {
        assert!(
            codes_after(&path, name, edit).contains(&"damaged-unwind-data".to_owned()),
            "case {case}"
        );
    }
}

#[test]
fn the_b_key_and_a_null_exception_table_are_read() {
    with_context(&input("a64-pac-b-key"), |context| {
        let main = context.functions_named("main")[0].id();
        assert!(
            context
                .unwind_entry(main)
                .unwrap()
                .augmentation
                .contains(&b'B')
        );
        let rows = context.unwind_rows(main).unwrap();
        assert!(
            rows.iter()
                .any(|row| row.registers.contains(&(34, UnwindRule::Constant(1))))
        );
    });
    with_context(&input("null-lsda"), |context| {
        let is_null = |id| {
            context
                .unwind_entry(id)
                .and_then(|it| it.lsda)
                .is_some_and(|it| it.target == 0)
        };
        let mut null = context
            .functions()
            .map(|it| it.id())
            .filter(|&id| is_null(id))
            .peekable();
        assert!(null.peek().is_some() && null.all(|id| context.exception_table(id).is_none()));
    });
}

fn objcopy(program: &Compiled, words: &str) {
    let mut command = Command::new("objcopy");
    command
        .current_dir(program.path().parent().unwrap())
        .args(words.split(' '));
    Run::of(&mut command).success();
}

#[test]
fn debug_frame_gives_functions_however_it_is_compressed() {
    let flags = [
        "-g",
        "-fno-asynchronous-unwind-tables",
        "-fno-unwind-tables",
    ];
    let program = compile(&[("main.c", POINTERS)], &flags);
    let (start, end) = Symbols::of(&program.path()).span("two");
    for form in ["none", "zlib", "zlib-gnu"] {
        objcopy(&program, "--strip-all --keep-section=.debug_frame bin copy");
        objcopy(&program, &format!("--compress-debug-sections={form} copy"));
        with_context(&program.path().with_file_name("copy"), |context| {
            let id = context.function_containing(start).unwrap().id();
            let entry = context.unwind_entry(id).unwrap();
            assert_eq!((entry.code, entry.is_loaded), (start..end, false), "{form}");
            assert_eq!(
                context.unwind_rows(id).unwrap().last().unwrap().code.end,
                end
            );
        });
    }
}

#[test]
fn gnu_debugdata_gives_names() {
    let program = pointers();
    let folder = program.path().with_file_name("");
    objcopy(&program, "--only-keep-debug bin names");
    let mut packer = XzWriter::new(Vec::new(), XzOptions::with_preset(1)).unwrap();
    std::io::copy(
        &mut fs::File::open(folder.join("names")).unwrap(),
        &mut packer,
    )
    .unwrap();
    let packed = packer.finish().unwrap();
    for (bytes, count) in [(&packed[..], 1), (&packed[..packed.len() / 2], 0)] {
        fs::write(folder.join("names.xz"), bytes).unwrap();
        objcopy(
            &program,
            "--strip-all --add-section .gnu_debugdata=names.xz bin copy",
        );
        assert_eq!(
            with_context(&folder.join("copy"), |context| context
                .functions_named("three")
                .len()),
            count
        );
    }
}
