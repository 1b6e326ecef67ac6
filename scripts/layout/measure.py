#!/usr/bin/env python3
"""Applies the layout advice to a copy of a C or C++ program, and counts cache misses before and after.

The program is profiled with BOLT's instrumentation. The advice for every type that has at least a
fiftieth of the whole gain is applied, with the printed command or else the printed declaration.
Fails if the program's output changes.
"""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MIN_SHARE_OF_GAIN = 0.02
# Fixed, so that machines agree.
CACHES = ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=1048576,16,64"]


@dataclass
class Program:
    folder: Path
    sources: list[str]
    flags: list[str]
    # What the program may exit with, besides 0.
    status: int

    def run(self, *command: str | Path) -> str:
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode not in (0, self.status):
            sys.exit(f"{shlex.join(map(str, command))} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout

    def is_cpp(self) -> bool:
        return not all(source.endswith(".c") for source in self.sources)

    def build(self) -> None:
        link = ["-lm", "-Wl,--emit-relocs", "-o", "program"]
        compiler = "g++" if self.is_cpp() else "gcc"
        self.run(compiler, "-O2", "-g", "-w", "-fno-pie", "-no-pie", *self.flags, *self.sources, *link)

    def profile(self, arguments: list[str]) -> None:
        # BOLT looks for its runtime library beside its real path.
        bolt = Path(shutil.which("llvm-bolt-22") or "llvm-bolt-22").resolve()
        self.run(bolt, "program", "--instrument", f"--instrumentation-file={self.folder}/profile", "-o", "counting")
        self.run("./counting", *arguments)

    def misses(self, arguments: list[str]) -> tuple[str, list[int]]:
        """The output, and the data misses of the first and the last level."""
        options = ["--cache-sim=yes", *CACHES, "--cachegrind-out-file=/dev/null", "--log-file=log"]
        output = self.run("valgrind", "--tool=cachegrind", *options, "./program", *arguments)
        counts = re.findall(r"(?:D1 |LLd) misses: +([\d,]+)", (self.folder / "log").read_text())
        return output, [int(count.replace(",", "")) for count in counts]

    def apply(self, advice: dict[str, Any]) -> str:
        file = self.folder / advice["file"]
        source = file.read_text("latin-1")
        if advice["command"]:
            self.run("clang-reorder-fields-22", *shlex.split(advice["command"])[1:], "-w", *self.flags)
            if file.read_text("latin-1") != source:
                return "by the command"
        declaration = advice["declaration"] or ""
        old, new = body_of(source, advice["name"]), body_of(declaration, advice["name"])
        if old is None or new is None:
            return "not applied"
        members = declaration[new]
        if self.is_cpp():
            fields = {name for it in advice["bins"] for name in it["name"].split(",")}
            access = "private" if declaration.startswith("class") else "public"
            members = f"{without_fields(source[old], fields)}\n{access}:{members}"
        file.write_text(source[: old.start] + members + source[old.stop :], "latin-1")
        return "by the declaration"


def body_of(source: str, name: str) -> slice | None:
    """What stands between the braces of the struct or class that has this tag or typedef."""
    for opening in re.finditer(r"\b(?:struct|class)\b(?:\s+[A-Z0-9_]+_API)?\s*(\w*)\s*(?::[\w\s,:]*)?\{", source):
        depth = 1
        for brace in re.compile(r"[{}]").finditer(source, opening.end()):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                if opening[1] == name or re.match(rf"\s*{re.escape(name)}\s*;", source[brace.end() :]):
                    return slice(opening.end(), brace.start())
                break
    return None


def without_fields(body: str, fields: set[str]) -> str:
    """The body of a C++ class, less the lines that declare these fields."""
    kept, depth = [], 0
    for line in body.splitlines():
        declared = re.match(r"[^(/]*?(\w+)(\[\w*\])*\s*;", line)
        if not (depth == 0 and declared and declared[1] in fields):
            kept.append(line)
        depth += line.count("{") - line.count("}")
    return "\n".join(kept)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sources", default="*.c", help="patterns, relative to the folder")
    parser.add_argument("--flags", default="", help="for the compiler")
    parser.add_argument("--train", default="", help="the arguments of the run that is profiled")
    parser.add_argument("--test", action="append", default=[], help="those of a further run to measure")
    parser.add_argument("--status", type=int, default=0, help="with which the program succeeds")
    parser.add_argument("--min-saving", type=float, default=-100, help="fail below this percentage at the first level")
    parser.add_argument("--boltlite", type=Path, default=Path(__file__).parents[2] / "target/release/boltlite")
    options = parser.parse_args()
    runs = [shlex.split(arguments) for arguments in [options.train, *options.test]]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(options.folder, Path(scratch, "source"), copy_function=shutil.copyfile))
        paths = (path for pattern in options.sources.split() for path in sorted(folder.glob(pattern)))
        program = Program(folder, [str(path.relative_to(folder)) for path in paths], shlex.split(options.flags), options.status)
        program.build()
        program.profile(runs[0])
        report = program.run(options.boltlite.resolve(), "layout", "program", "--profile=profile", "--format=json")
        before = [program.misses(arguments) for arguments in runs]
        advised = [it for it in json.loads(report)["allocations"] if it["verdict"] == "reorder"]
        for advice in advised:
            if advice["gain"] >= MIN_SHARE_OF_GAIN * sum(it["gain"] for it in advised):
                sizes, share = f"{advice['size']} to {advice['new_size']} bytes", advice["gain"] / advice["cost"]
                print(f"{advice['name']}: {sizes}, {share:.0%} fewer line touches; {program.apply(advice)}")
        program.build()
        for arguments, (expected, old) in zip(runs, before, strict=True):
            output, new = program.misses(arguments)
            if output != expected:
                sys.exit("the program's output changed")
            changes = (f"{level} {a:,} to {b:,} ({b / a - 1:+.1%})" for level, a, b in zip(["D1", "LL"], old, new, strict=True))
            print(f"{shlex.join(arguments)}: {', '.join(changes)}")
            if 100 * (1 - new[0] / old[0]) < options.min_saving:
                sys.exit(f"the misses fell by less than {options.min_saving}%")


if __name__ == "__main__":
    main()
