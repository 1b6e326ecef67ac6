//! What people read: the reports of `analyze`, `show` and `graph`, and the manuals.

mod analyze;
mod browser;
mod directories;
mod graph;
mod hostile_names;
mod manuals;
mod page;
mod profiled;
mod sarif;
mod show;
mod spellings;

use crate::support::{Compiled, compile};

/// `stranger` jumps into `owner.cold` on line 5, and the target is on line 13.
const STRAY_JUMP: &str = r#".file "prog.s"
.include "macros.s"
.globl main
func stranger
    jmp .Linside
endfunc stranger
func main
    ret
endfunc main
func owner; js owner.cold; ret; endfunc owner
func owner.cold
    nop
.Linside: ret
endfunc owner.cold"#;

fn stray_jump(flags: &[&str]) -> Compiled {
    compile(&[("prog.s", STRAY_JUMP)], flags)
}

/// `text` without indentation, and with each run of spaces as one.
fn squeezed(text: &str) -> String {
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    text.lines().map(|line| squeeze(line) + "\n").collect()
}
