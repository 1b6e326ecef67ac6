//! Any bytes over the exception tables of a sound program. `icf` reads their actions and types.

#![no_main]

use std::ops::Range;
use std::sync::LazyLock;

use boltlite_fuzz::{use_one_thread, with_analysis};

const HOST: &[u8] = include_bytes!("../../inputs/twins/bin");

static TABLES: LazyLock<Range<usize>> = LazyLock::new(|| {
    let elf = goblin::elf::Elf::parse(HOST).unwrap();
    let mut sections = elf.section_headers.iter();
    let tables = sections.find(|it| &elf.shdr_strtab[it.sh_name] == ".gcc_except_table");
    tables.unwrap().file_range().unwrap()
});

libfuzzer_sys::fuzz_target!(init: use_one_thread(), |changes: &[u8]| {
    let mut file = HOST.to_vec();
    // Flipping bits makes the empty input the sound tables.
    for (byte, change) in file[TABLES.clone()].iter_mut().zip(changes) {
        *byte ^= change;
    }
    with_analysis(file, |context| drop(boltlite::icf::Folding::find(context)));
});
