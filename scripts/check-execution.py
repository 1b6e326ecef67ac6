#!/usr/bin/env python3
"""Runs an x86-64 program under callgrind, and checks that every jump it takes is an edge of boltlite's graphs.

A jump that boltlite reports as unresolved is counted apart. Any other that is missing gives status 1.
"""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def taken_jumps(command: list[str], binary: Path) -> Iterator[tuple[int, int]]:
    """The source and target of each jump in `binary`. Callgrind lists one to another function as a call."""
    with tempfile.NamedTemporaryFile("r") as record:
        options = "--collect-jumps=yes --dump-instr=yes --dump-line=no --compress-pos=no --compress-strings=no"
        valgrind = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={record.name}", *options.split()]
        subprocess.run([*valgrind, *command], stdout=subprocess.DEVNULL, check=False)
        lines = iter(Path(record.name).read_text(errors="replace").splitlines())
    current = callee = None
    for line in lines:
        key, _, value = line.partition("=")
        if key == "ob":
            current = Path(value).resolve()
        elif key == "cob":
            callee = Path(value).resolve()
        elif key in ("jump", "jcnd", "calls"):
            count, target = value.split()[:2]
            source = next(lines).split()[0]
            if current == binary == (callee or current) and not count.startswith("0"):
                yield int(source, 16), int(target, 16)
            callee = None


class Graphs:
    def __init__(self, boltlite: list[str], binary: Path) -> None:
        self.command = boltlite
        self.binary = binary
        report = self.run("analyze")
        self.functions = report["functions"]
        self.starts = [int(function["address"], 16) for function in self.functions]
        notes = (finding for finding in report["diagnostics"] if finding["code"] == "unresolved-indirect-jump")
        self.unresolved = {int(site["from"], 16) for note in notes for site in note["sites"]}
        self.tables = {int(jump, 16): table for table in report["jump_tables"] for jump in table["jumps"]}
        self.graph = cache(lambda family: self.run("graph", "--function", family, "--blocks"))

    def run(self, *words: str) -> Json:
        done = subprocess.run([*self.command, *words, self.binary, "--format=json"], capture_output=True, check=False)
        if done.returncode > 1:
            sys.exit(done.stderr.decode(errors="replace"))
        report: Json = json.loads(done.stdout)
        return report

    def function(self, address: int) -> Json | None:
        function: Json = self.functions[bisect_right(self.starts, address) - 1]
        return function if 0 <= address - int(function["address"], 16) < function["size"] else None

    def block(self, function: Json, address: int) -> Json:
        blocks: list[Json] = self.graph(function["family"])["blocks"]
        return blocks[bisect_right(blocks, address, key=lambda block: int(block["address"], 16)) - 1]

    def judge(self, source: int, target: int) -> str:
        origin, destination = self.function(source), self.function(target)
        if origin is None or destination is None:
            return "missing"
        if source in self.unresolved:
            return "unresolved"
        # A call, a tail call, or a `rep` prefix.
        if source == target or (target == int(destination["address"], 16) and destination["kind"] in ("main", "plt")):
            return "calls"
        start, end = self.block(origin, source), self.block(destination, target)
        if not (start["reachable"] and end["reachable"]):
            return "missing"
        if source in self.tables:
            return "through tables" if hex(target) in self.tables[source]["targets"] else "missing"
        if origin["family"] != destination["family"]:
            return "missing" if start["exit"] == "indirect" else "direct"
        edges = self.graph(origin["family"])["edges"]
        is_edge = any((edge["from"], edge["to"]) == (start["address"], end["address"]) for edge in edges)
        return "direct" if is_edge else "missing"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boltlite", default="boltlite")
    parser.add_argument("--library", type=Path, help="check this library of the program instead")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    args = parser.parse_args()
    if not args.command:
        parser.error("no program to run")
    binary = (args.library or Path(shutil.which(args.command[0]) or args.command[0])).resolve()
    graphs = Graphs(shlex.split(args.boltlite), binary)
    verdicts: Counter[str] = Counter()
    for source, target in sorted(set(taken_jumps(args.command, binary))):
        verdict = graphs.judge(source, target)
        verdicts[verdict] += 1
        if verdict == "missing":
            print(f"missing: {source:#x} -> {target:#x}")
    kinds = ("calls", "direct", "through tables", "unresolved", "missing")
    print(f"{binary.name}:", ", ".join(f"{verdicts[kind]} {kind}" for kind in kinds))
    return 1 if verdicts["missing"] or not verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
