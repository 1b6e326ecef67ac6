//! Counts follow code through each kind of change.

use super::{LOOP, LOOP_PROFILE, Program};

const SPLIT_LOOP: &str = "
func work.cold
        imul $12345, %eax, %eax
rejoin: jmp back
endfunc work.cold
func work
        xor %eax, %eax
head:   test $7, %edi
choose: jz work.cold
back:   add $3, %eax
        dec %edi
again:  jnz head
done:   ret
endfunc work";

const SPLIT_PROFILE: &str = "
    ? work 2
    work work:head 2
    work:choose work.cold 10
    work:choose work:back 90
    work.cold:rejoin work:back 10
    work:again work:head 98
    work:again work:done 2";

#[test]
fn a_build_matched_to_itself_keeps_its_profile() {
    let program = Program::new(LOOP);
    program.carry(LOOP_PROFILE, &program);
    program.assert_output(LOOP_PROFILE);
    let report = program.report();
    assert_eq!(report["total"], 214);
    assert_eq!(report["carried"]["strict"], 214);
    assert_eq!(report["functions"]["paired"]["name"], 1);
}

#[test]
fn counts_survive_a_move_into_cold_and_back() {
    let (whole, split) = (Program::new(LOOP), Program::new(SPLIT_LOOP));
    whole.carry(LOOP_PROFILE, &split);
    split.assert_output(SPLIT_PROFILE);
    split.carry(SPLIT_PROFILE, &whole);
    whole.assert_output(LOOP_PROFILE);
}

#[test]
fn what_instrumentation_garbles_around_cold_is_repaired() {
    let split = Program::new(SPLIT_LOOP);
    let instrumented = "
        ? work 2
        work:choose work.cold 10
        work.cold:rejoin work 10
        ? work:back 100
        work:again work:head 98
        work:again work:done 2";
    split.carry(instrumented, &split);
    split.assert_output(SPLIT_PROFILE);
}

#[test]
fn an_inverted_branch_and_other_registers_change_nothing() {
    let new = Program::new(
        "
func work
        xor %ecx, %ecx
head:   test $7, %esi
choose: jnz back
detour: imul $12345, %ecx, %ecx
back:   add $3, %ecx
        sub $1, %esi
again:  jnz head
done:   mov %ecx, %eax
        ret
endfunc work",
    );
    Program::new(LOOP).carry(LOOP_PROFILE, &new);
    new.assert_output(&LOOP_PROFILE.replace("work:rejoin", "work:detour"));
}

#[test]
fn a_new_check_that_cannot_return_is_taken_to_pass() {
    let checked = LOOP.replace(
        "back:   add",
        "back:   cmp $99999, %eax\ncheck: ja fail\npassed: add",
    );
    let new = Program::new(&checked.replace("endfunc", "fail: ud2\nendfunc"));
    Program::new(LOOP).carry(LOOP_PROFILE, &new);
    new.assert_output(&format!("{LOOP_PROFILE}\nwork:check work:passed 100"));
}

pub(super) const CALLING: &str = "
func outer
        mov $40, %ebx
head:   call clamp
        dec %ebx
again:  jnz head
done:   ret
endfunc outer
func clamp
        cmpl $255, 24(%rdi)
choose: jbe fits
cut:    movl $255, 24(%rdi)
fits:   ret
endfunc clamp";

pub(super) const CALLING_PROFILE: &str = "
    ? outer 1
    outer outer:head 1
    outer:head clamp 40
    outer:again outer:head 39
    outer:again outer:done 1
    clamp:choose clamp:fits 33
    clamp:choose clamp:cut 7
    clamp:cut clamp:fits 7";

pub(super) const INLINED: &str = "
func outer
        mov $40, %ecx
head:   cmpl $255, 24(%rsi)
choose: jbe fits
cut:    movl $255, 24(%rsi)
fits:   dec %ecx
again:  jnz head
done:   ret
endfunc outer";

const INLINED_PROFILE: &str = "
    ? outer 1
    outer outer:head 1
    outer:choose outer:fits 33
    outer:choose outer:cut 7
    outer:cut outer:fits 7
    outer:again outer:head 39
    outer:again outer:done 1";

#[test]
fn counts_follow_inlining_that_came_or_went() {
    let (calling, inlined) = (Program::new(CALLING), Program::new(INLINED));
    calling.carry(CALLING_PROFILE, &inlined);
    inlined.assert_output(INLINED_PROFILE);
    assert_eq!(inlined.report()["functions"]["inlined"], 1);
    assert_eq!(inlined.report()["lost"], 0);
    inlined.carry(INLINED_PROFILE, &calling);
    calling.assert_output(CALLING_PROFILE);
}

#[test]
fn a_function_is_found_under_a_changed_name() {
    let old = Program::new(CALLING);
    for (name, evidence) in [
        ("clamp.llvm.42", "stable_name"),
        ("clamp.isra.0", "stable_name"),
        ("saturate", "similarity"),
    ] {
        let new = Program::new(&CALLING.replace("clamp", name));
        old.carry(CALLING_PROFILE, &new);
        new.assert_output(&CALLING_PROFILE.replace("clamp", name));
        assert_eq!(new.report()["functions"]["paired"][evidence], 1, "{name}");
    }
}

#[test]
fn identical_rust_namesakes_are_told_apart_by_their_callers() {
    let instance = |hash: char| format!("_ZN4core4sort17h{}E", hash.to_string().repeat(16));
    let program = |users: [(&str, char); 2]| {
        let parts = users.map(|(user, hash)| {
            let name = instance(hash);
            format!("func {name}\ntest %edi, %edi\n{user}_if: jz {user}_end\n{user}_then: neg %edi\n{user}_end: ret\nendfunc {name}\nfunc {user}\ncall {name}\nret\nendfunc {user}\n")
        });
        Program::new(&parts.concat())
    };
    let profile = |first: char, second: char| {
        let (a, b) = (instance(first), instance(second));
        format!(
            "? ints 5\nints {a} 5\n{a}:ints_if {a}:ints_end 5\n? words 9\nwords {b} 9\n{b}:words_if {b}:words_then 9\n{b}:words_then {b}:words_end 9"
        )
    };
    let new = program([("words", 'c'), ("ints", 'd')]);
    program([("ints", 'a'), ("words", 'b')]).carry(&profile('a', 'b'), &new);
    new.assert_output(&profile('d', 'c'));
}

#[test]
fn a_new_function_gets_counts_from_its_call_sites() {
    let logged = LOOP.replace("rejoin:", "log: call note\nrejoin:");
    let new = Program::new(&format!(
        "{logged}\nfunc note\ntest %rsi, %rsi\nnull: jz crash\nstore: incq (%rsi)\nret\ncrash: ud2\nendfunc note"
    ));
    Program::new(LOOP).carry(LOOP_PROFILE, &new);
    new.assert_output(&format!(
        "{LOOP_PROFILE}\nwork:log note 10\nnote:null note:store 10"
    ));
}

#[test]
fn the_targets_of_a_call_through_a_pointer_are_carried() {
    let text = "func a\nret\nendfunc a\nfunc b\nneg %eax\nret\nendfunc b\nfunc run\npush %rbx\nsite: call *8(%rdi)\npop %rbx\nret\nendfunc run";
    let profile = "? run 10\nrun:site a 7\nrun:site b 3";
    let new = Program::new(&text.replace("site:", "incl 4(%rdi)\nsite:"));
    Program::new(text).carry(profile, &new);
    new.assert_output(profile);
}

#[test]
fn a_function_that_is_gone_is_reported_as_lost() {
    let old = Program::new(&format!(
        "{LOOP}\nfunc legacy\ncpuid\nrdtsc\nret\nendfunc legacy"
    ));
    let new = Program::new(LOOP);
    let run = old
        .try_match(&old.fdata(&format!("{LOOP_PROFILE}\n? legacy 50")), &new)
        .success();
    new.assert_output(LOOP_PROFILE);
    assert_eq!(new.report()["lost"], 50);
    assert_eq!(new.report()["losses"][0]["name"], "legacy");
    assert!(run.stdout.contains("legacy"), "{}", run.stdout);
}

#[test]
fn a_call_through_a_pointer_may_become_direct_and_back() {
    let callees = "func a\ncpuid\nret\nendfunc a\nfunc b\nrdtsc\nret\nendfunc b\nfunc c\nrdpmc\nret\nendfunc c\n";
    let indirect = Program::new(&format!(
        "{callees}func run\nsite: call *8(%rdi)\nret\nendfunc run"
    ));
    let direct = Program::new(&format!(
        "{callees}func run\ncmp $1, %edi\none: je to_c\nrest: cmp $2, %edi\ntwo: je to_b\nto_a: call a\nret\nto_b: call b\nret\nto_c: call c\nret\nendfunc run"
    ));
    let profile = "? run 100\nrun:one run:rest 100\nrun:two run:to_a 70\nrun:two run:to_b 30\nrun:to_a a 70\nrun:to_b b 30";
    indirect.carry("? run 100\nrun:site a 70\nrun:site b 30", &direct);
    direct.assert_output(profile);
    direct.carry(profile, &indirect);
    indirect.assert_output("? run 100\n? a 70\n? b 30");
}

#[test]
fn copies_of_inlined_code_are_told_apart_by_the_way_to_them() {
    let copy = |name: &str, register: &str, prologue: &str| {
        format!(
            "{name}: {prologue}\n{name}_loop: imul $77, 16(%rsi), {register}\nadd {register}, 40(%rsi)\ndecl 8(%rsi)\n{name}_again: jnz {name}_loop\n{name}_done: ret\n"
        )
    };
    let program = |copies: [String; 2]| {
        Program::new(&format!(
            "func work\ncmp $5, %edi\nchoose: je five\nelse: jmp other\n{}endfunc work",
            copies.concat()
        ))
    };
    let old = program([copy("five", "%eax", "nop"), copy("other", "%ecx", "nop")]);
    // The copies swap places and registers, and new code comes between them and the choice.
    let new = program([
        copy("other", "%eax", "rdtsc"),
        copy("five", "%ecx", "rdtsc"),
    ]);
    let profile = "? work 3\nwork:choose work:five 3\nwork:five work:five_loop 3\nwork:five_again work:five_loop 90\nwork:five_again work:five_done 3";
    old.carry(profile, &new);
    new.assert_output(profile);
}

#[test]
fn both_halves_of_a_split_block_keep_its_count() {
    let text = "func work\nxor %eax, %eax\nhead: imul $77, 16(%rsi), %eax\nadd %eax, 40(%rsi)\nrol $9, %eax\nCHECK\ntail: xorl $31, 64(%rsi)\nbswap %eax\nnext: dec %edi\nagain: jnz head\ndone: ret\nendfunc work";
    let old = Program::new(&text.replace("CHECK", ""));
    let new = Program::new(
        &text
            .replace("CHECK", "check: jc next")
            .replace("bswap", "last: bswap"),
    );
    let profile = "? work 1\nwork work:head 1\nwork:again work:head 99\nwork:again work:done 1";
    old.carry(profile, &new);
    new.assert_output(&format!(
        "{profile}\nwork:check work:tail 100\nwork:last work:next 100"
    ));
}

#[test]
fn identical_methods_are_told_apart_by_the_users_of_their_tables() {
    let method = |hash: char| format!("_ZN4core5write17h{}E", hash.to_string().repeat(16));
    let program = |users: [(&str, char); 2]| {
        let parts = users.map(|(user, hash)| {
            let name = method(hash);
            format!("func {name}\nret\nendfunc {name}\nfunc {user}\nlea .L{user}(%rip), %rax\n{user}_call: call *24(%rax)\nret\nendfunc {user}\n.data\n.L{user}: .quad 0, 8, 8, {name}\n.text\n")
        });
        Program::new(&parts.concat())
    };
    let profile = |hash| format!("? ints 5\nints:ints_call {} 5", method(hash));
    let new = program([("words", 'c'), ("ints", 'd')]);
    program([("ints", 'a'), ("words", 'b')]).carry(&profile('a'), &new);
    new.assert_output(&profile('d'));
}

#[test]
fn fifty_thousand_identical_blocks_keep_their_order() {
    let program = |start: &str| {
        let steps: String = (0..25_000)
            .map(|n| format!("cmp $7, %edi\nif{n}: je join{n}\nthen{n}: add $7, %eax\njoin{n}:\n"))
            .collect();
        Program::new(&format!("func work\n{start}\n{steps}ret\nendfunc work"))
    };
    let step = |n| {
        let taken = 1 + n % 9;
        format!(
            "work:if{n} work:join{n} {taken}\nwork:if{n} work:then{n} {rest}\nwork:then{n} work:join{n} {rest}\n",
            rest = 10 - taken
        )
    };
    let profile = format!("? work 10\n{}", (0..25_000).map(step).collect::<String>());
    let new = program("neg %eax");
    program("").carry(&profile, &new);
    new.assert_output(&profile);
}

#[test]
fn a_call_that_was_inlined_at_one_of_its_sites_takes_its_share() {
    let twice = |first: &str| {
        let callee = &CALLING[CALLING.find("func clamp").unwrap()..];
        Program::new(&format!(
            "func outer\nrdtsc\n{first}\nmiddle: cpuid\nonward: jmp rest\nrest: lfence\nlast: call clamp\nret\nendfunc outer\n{callee}"
        ))
    };
    let new = twice("cmpl $255, 24(%rdi)\ntry: jbe middle\nset: movl $255, 24(%rdi)");
    let clamp = |fits, cut| {
        format!(
            "clamp:choose clamp:fits {fits}\nclamp:choose clamp:cut {cut}\nclamp:cut clamp:fits {cut}"
        )
    };
    twice("first: call clamp").carry(
        &format!(
            "? outer 10\nouter:onward outer:rest 10\nouter:first clamp 10\nouter:last clamp 10\n{}",
            clamp(14, 6)
        ),
        &new,
    );
    new.assert_output(&format!(
        "? outer 10\nouter:onward outer:rest 10\nouter:try outer:middle 7\nouter:try outer:set 3\nouter:set outer:middle 3\nouter:last clamp 10\n{}",
        clamp(7, 3)
    ));
}

#[test]
fn source_lines_tell_equal_code_apart() {
    let program = |lines: [u32; 2], start: &str| {
        let step = |line| {
            format!(
                ".loc 1 {line}\ncall *%rbx\ncmp $7, %eax\nif{line}: je join{line}\nthen{line}: add $7, %r12d\njoin{line}:\n"
            )
        };
        Program::new(&format!(
            ".file 1 \"work.c\"\nfunc work\n.loc 1 1\n{start}\nbegin: jmp first\nfirst:\n{}.loc 1 30\nret\nendfunc work",
            lines.map(step).concat()
        ))
    };
    let step = |line, taken| {
        let rest = 10 - taken;
        format!(
            "work:if{line} work:join{line} {taken}\nwork:if{line} work:then{line} {rest}\nwork:then{line} work:join{line} {rest}\n"
        )
    };
    let (old, new) = (program([10, 20], "rdtsc"), program([20, 10], "cpuid"));
    old.carry(
        &format!(
            "? work 10\nwork:begin work:first 10\n{}{}",
            step(10, 9),
            step(20, 2)
        ),
        &new,
    );
    let expected = new.fdata(&(step(10, 9) + &step(20, 2)));
    assert!(
        expected
            .lines()
            .all(|record| new.output().lines().any(|it| it == record)),
        "{}",
        new.output()
    );
}
