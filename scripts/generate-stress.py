#!/usr/bin/env python3
"""Writes and links a binary of one shape, to find where cost grows faster than the input.

Every shape is a correct program: `boltlite analyze` should report no warning and no error.
The assembler needs about 6 GB for a million functions.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

Lines = Iterator[str]


@dataclass(frozen=True)
class Arch:
    """The few instruction sequences that the shapes are made of. One argument register carries all data."""

    compiler: str
    frame: str  # the unwind rules of a built frame
    push: str
    pop: str
    add: str
    call: str
    jump: str
    branch: str  # conditional, to a label nearby
    far_branch: str
    guard: str
    load_base: str
    dispatch: str


ARCHES = {
    "x86-64": Arch(
        compiler="gcc",
        frame=".cfi_def_cfa_offset 16; .cfi_offset %rbx, -16",
        push="push %rbx",
        pop="pop %rbx; .cfi_def_cfa_offset 8",
        add="add ${value}, %edi",
        call="call {to}",
        jump="jmp {to}",
        branch="test %edi, %edi; js {to}",
        far_branch="test %edi, %edi; js {to}",
        guard="cmp ${last}, %edi; ja {to}",
        load_base="lea {table}(%rip), %rbx",
        dispatch="mov %edi, %eax; movslq (%rbx,%rax,4), %rax; add %rbx, %rax; jmp *%rax",
    ),
    "aarch64": Arch(
        compiler="aarch64-linux-gnu-gcc",
        frame=".cfi_def_cfa_offset 16; .cfi_offset 19, -16; .cfi_offset 30, -8",
        push="stp x19, x30, [sp, #-16]!",
        pop="ldp x19, x30, [sp], #16; .cfi_restore 19; .cfi_restore 30; .cfi_def_cfa_offset 0",
        add="mov w1, #({value} & 0xffff); movk w1, #({value} >> 16), lsl #16; add w0, w0, w1",
        call="bl {to}",
        jump="b {to}",
        branch="tbnz w0, #31, {to}",
        far_branch="tbz w0, #31, . + 8; b {to}",
        guard="mov w1, #{last}; cmp w0, w1; b.hi {to}",
        load_base="adrp x19, {table}; add x19, x19, :lo12:{table}",
        dispatch="ldrsw x1, [x19, w0, uxtw #2]; add x1, x19, x1; br x1",
    ),
}
# An assembly file cannot define a name twice, so namesakes carry this and a number until they are linked.
COPY = "__copy"


def code(names: list[str], section: str, body: Iterable[str]) -> Lines:
    yield f'.section {section}, "ax"'
    yield from (f".type {name}, %function; {name}:" for name in names)
    yield ".cfi_startproc"
    yield from body
    yield ".cfi_endproc"
    yield from (f".size {name}, . - {name}" for name in names)


def function(a: Arch, names: list[str], *body: str) -> Lines:
    return code(names, ".text", [a.push, a.frame, *body, a.pop, "ret"])


def fragment(a: Arch, names: list[str], *body: str, section: str = ".text.unlikely") -> Lines:
    return code(names, section, [a.frame, *body])


def table(label: str, targets: Iterable[str]) -> Lines:
    yield f".section .rodata; .p2align 2; {label}:"
    yield from (f".long {target} - {label}" for target in targets)


def split(a: Arch, hot: list[str], cold: list[str], i: int) -> Lines:
    yield from function(a, hot, a.far_branch.format(to=cold[0]), f".Lback{i}:", a.add.format(value=i))
    yield from fragment(a, cold, a.add.format(value=1), a.jump.format(to=f".Lback{i}"))


def functions(a: Arch, size: int) -> Lines:
    """SIZE small functions; one in twenty is split three ways, with a jump table into all three parts"""
    for i in range(size):
        name, done = f"f{i}", f".Ldone{i}"
        add, call = a.add.format(value=i), a.call.format(to=f"f{i // 2}" if i else "leaf")
        if i % 20 != 19:
            yield from function(a, [name], a.branch.format(to=done), call, f"{done}:", add)
            continue
        yield from function(a, [name], a.guard.format(last=3, to=done), a.load_base.format(table=f".Ltable{i}"),
                            a.dispatch, f".Lcase{i}:", call, f"{done}:", add)
        yield from fragment(a, [f"{name}.warm"], add, a.far_branch.format(to=f"{name}.cold"),
                            a.jump.format(to=done), section=".text.warm")
        yield from fragment(a, [f"{name}.cold"], call, a.jump.format(to=done))
        yield from table(f".Ltable{i}", [f".Lcase{i}", f"{name}.warm", f"{name}.cold", done])


def huge_function(a: Arch, size: int) -> Lines:
    """one function of SIZE blocks, with overlapping branches forward and back"""
    targets = (max(0, i - 7) if i % 3 == 0 else min(size, i + 5) for i in range(size))
    blocks = (f".L{i}: {a.add.format(value=i)}; {a.branch.format(to=f'.L{to}')}" for i, to in enumerate(targets))
    return function(a, ["huge"], *blocks, f".L{size}:")


def many_tables(a: Arch, size: int) -> Lines:
    """one function with SIZE jump tables in a row, all in one loop"""
    body = []
    for i in range(size):
        body += [f".L{i}:", a.guard.format(last=3, to=f".L{i + 1}"), a.load_base.format(table=f".Ltable{i}"),
                 a.dispatch, *(f".L{i}_{case}: {a.add.format(value=i + case)}" for case in range(4))]
        yield from table(f".Ltable{i}", (f".L{i}_{case}" for case in range(4)))
    yield from function(a, ["huge"], *body, f".L{size}:", a.far_branch.format(to=".L0"))


def threaded(a: Arch, size: int) -> Lines:
    """an interpreter of SIZE handlers that each dispatch through one table, whose base is loaded once"""
    def dispatch(i: int) -> str:
        leave = a.jump.format(to=".Ldone")
        return f"{a.guard.format(last=size - 1, to=f'.Lbad{i}')}; {a.dispatch}; .Lbad{i}: {leave}"

    handlers = (f".L{i}: {a.add.format(value=i)}; {dispatch(i)}" for i in range(size))
    yield from function(a, ["interpret"], a.load_base.format(table=".Ltable"), dispatch(size), *handlers, ".Ldone:")
    yield from table(".Ltable", (f".L{i}" for i in range(size)))


def huge_family(a: Arch, size: int) -> Lines:
    """one function with SIZE fragments, each entered from the one before"""
    yield from function(a, ["huge"], a.far_branch.format(to="huge.__part.0"), ".Ldone:")
    for i in range(size):
        onward = [a.far_branch.format(to=f"huge.__part.{i + 1}")] if i + 1 < size else []
        yield from fragment(a, [f"huge.__part.{i}"], a.add.format(value=i), *onward, a.jump.format(to=".Ldone"))


def folded_family(a: Arch, size: int) -> Lines:
    """SIZE functions whose cold parts were folded into one"""
    for i in range(size):
        yield from function(a, [f"f{i}"], a.far_branch.format(to=f"f{i}.cold"), a.add.format(value=i))
    yield from fragment(a, [f"f{i}.cold" for i in range(size)], a.call.format(to="abort"))


def namesakes(a: Arch, size: int) -> Lines:
    """SIZE split functions of one name, which only their branches tell apart"""
    for i in range(size):
        yield from split(a, [f"step{COPY}{i}"], [f"step.cold{COPY}{i}"], i)


def aliases(a: Arch, size: int) -> Lines:
    """one split function with SIZE names for each of its two parts"""
    return split(a, [f"f{i}" for i in range(size)], [f"f{i}.cold" for i in range(size)], 0)


def identical_blocks(a: Arch, size: int) -> Lines:
    """one function of SIZE identical blocks"""
    blocks = (f".L{i}: {a.add.format(value=1)}; {a.branch.format(to=f'.L{i + 2}')}" for i in range(size))
    return function(a, ["huge"], *blocks, f".L{size}:", a.add.format(value=2), f".L{size + 1}:")


def identical_functions(a: Arch, size: int) -> Lines:
    """SIZE identical functions"""
    for i in range(size):
        yield from function(a, [f"f{i}"], a.branch.format(to=f".L{i}"), a.call.format(to="leaf"), f".L{i}:")


def call_chain(a: Arch, size: int) -> Lines:
    """SIZE functions that each call the next, the last calling abort; shuffled, so that no sweep settles it"""
    for i in random.Random(0).sample(range(size), size):
        yield from function(a, [f"f{i}"], a.call.format(to=f"f{i + 1}" if i + 1 < size else "abort"))


def shared_lsda(a: Arch, size: int) -> Lines:
    """SIZE functions whose FDEs name one LSDA of SIZE call sites; only the first site lies inside them"""
    for i in range(size):
        yield from function(a, [f"f{i}"], ".cfi_personality 0x9b, .Lpersonality; .cfi_lsda 0x1b, .Llsda",
                            f".Lcall{i}:", a.call.format(to="leaf"), f".Lafter{i}:", a.jump.format(to=f".Ldone{i}"),
                            f".Lpad{i}:", a.call.format(to="abort"), f".Ldone{i}:")
    yield '.section .data.rel.ro, "aw"; .p2align 3; .Lpersonality: .quad __gcc_personality_v0'
    yield '.section .gcc_except_table, "a"; .Llsda: .byte 0xff, 0xff, 1; .uleb128 .Lend - .Lsites; .Lsites:'
    yield ".uleb128 .Lcall0 - f0, .Lafter0 - .Lcall0, .Lpad0 - f0, 0"
    yield from (f".uleb128 {64 + 4 * i}, 4, .Lpad0 - f0, 0" for i in range(1, size))
    yield ".Lend:"


Shape = Callable[[Arch, int], Lines]
SHAPES: dict[str, Shape] = {
    shape.__name__.replace("_", "-"): shape
    for shape in (functions, huge_function, many_tables, threaded, huge_family, folded_family, namesakes, aliases,
                  identical_blocks, identical_functions, call_chain, shared_lsda)
}


def program(a: Arch, shape: Shape, size: int) -> Lines:
    yield '.file "stress.s"; .section .note.GNU-stack, "", %progbits'
    yield from function(a, ["leaf"], a.add.format(value=1))
    yield from shape(a, size)
    yield ".globl main"
    yield from function(a, ["main"], a.call.format(to="leaf"))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="shapes:\n" + "\n".join(f"  {name:21}{shape.__doc__}" for name, shape in SHAPES.items()))
    parser.add_argument("shape", choices=SHAPES, metavar="SHAPE")
    parser.add_argument("size", type=int, metavar="SIZE")
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--arch", choices=ARCHES, default="x86-64")
    args = parser.parse_args()
    if args.size < 1:
        parser.error("SIZE must be at least 1")
    arch = ARCHES[args.arch]
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "stress.s")
        with source.open("w") as file:
            file.writelines(f"{line}\n" for line in program(arch, SHAPES[args.shape], args.size))
        if subprocess.run([arch.compiler, source, "-o", args.out], check=False).returncode:
            sys.exit(f"{args.out}: {arch.compiler} failed")
    args.out.write_bytes(re.sub(rf"{COPY}\d+".encode(), lambda tag: bytes(len(tag[0])), args.out.read_bytes()))


if __name__ == "__main__":
    main()
