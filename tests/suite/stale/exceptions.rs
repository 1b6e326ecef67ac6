//! Throws, landing pads and resumes keep their counts, and none is made up.

use super::Program;

/// `guarded` calls `risky` twice, each call with a pad of its own. The pads' code is the same.
const THROWING: &str = "
func abandon
        ud2
endfunc abandon
func release
        ret
endfunc release
func risky
        cmp $9, %edi
check:  ja raise
fine:   ret
raise:  call abandon
endfunc risky
func guarded
        .cfi_lsda 0x1b, sites
first:  call risky
tested: test %eax, %eax
choose: js fail
second: call risky
after:  imul $77, %eax, %eax
done:   ret
fail:   call abandon
pad_a:  mov %rax, %rbx
to_a:   jmp clean_a
pad_b:  mov %rax, %rbx
to_b:   jmp clean_b
clean_a: call release
resume_a: call abandon
clean_b: call release
resume_b: call abandon
endfunc guarded
.section .gcc_except_table, \"a\"
sites:  .byte 0xff, 0xff, 1, 8
        .byte first - guarded, 5, pad_a - guarded, 0
        .byte second - guarded, 5, pad_b - guarded, 0
.text";

/// As instrumentation writes it: nothing says that a pad was entered.
const PROFILE: &str = "
    ? guarded 100
    guarded:first risky 100
    guarded:choose guarded:second 70
    guarded:second risky 70
    risky:check risky:fine 140
    risky:check risky:raise 30
    risky:raise abandon 30
    guarded:to_a guarded:clean_a 30
    guarded:clean_a release 30
    guarded:resume_a abandon 30";

#[test]
fn an_exception_lands_at_the_pad_of_its_call_and_nothing_else_throws() {
    let changed = THROWING.replace("after: ", "after: rol $5, %eax\n");
    // The two pieces of clean-up code change places, so only the calls tell them apart.
    let swapped = changed.replace(
        "clean_a: call release\nresume_a: call abandon\nclean_b: call release\nresume_b: call abandon",
        "clean_b: call release\nresume_b: call abandon\nclean_a: call release\nresume_a: call abandon",
    );
    assert_ne!(changed, swapped);
    for text in [THROWING, &changed, &swapped] {
        let new = Program::new(text);
        Program::new(THROWING).carry(PROFILE, &new);
        new.assert_output(&format!("{PROFILE}\n? guarded:pad_a 30"));
    }
}
