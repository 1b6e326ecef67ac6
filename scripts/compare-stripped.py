#!/usr/bin/env python3
"""Scores the parents found in a stripped copy of each binary against those that its symbols give."""

import argparse
import json
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def analyze(command: list[str], binary: Path, *flags: str) -> Json:
    run = subprocess.run([*command, "analyze", str(binary), "--format", "json", *flags], stdout=subprocess.PIPE, check=False)
    report: Json = json.loads(run.stdout)
    return report


def parents(report: Json, scored: set[str]) -> set[tuple[str, str]]:
    return {(f["address"], parent) for f in report["functions"] if f["address"] in scored for parent in f["parents"]}


def tables(report: Json) -> set[tuple[str, ...]]:
    return {(table["address"], *table["targets"]) for table in report["jump_tables"]}


def compare(command: list[str], binary: Path, list_misses: bool) -> None:
    named = analyze(command, binary)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "stripped")
        subprocess.run(["llvm-strip-22", str(binary), "-o", str(copy)], check=True)
        stripped = analyze(command, copy, "--no-debug-file")
    names = {f["address"]: f["name"] for f in named["functions"]}
    fragments = {f["address"] for f in named["functions"] if f["parents"]}
    # The old copies have no names to go by, and either ancestor is fair for a fragment's fragment.
    scored = {f["address"] for f in named["functions"] if f["kind"] != "original" and not fragments & set(f["parents"])}
    truth, found = parents(named, scored), parents(stripped, scored)
    right = len(truth & found)
    warnings = sum(finding["severity"] != "note" for finding in stripped["diagnostics"])
    print(
        f"{binary}: {len(truth)} parents, precision {right / max(len(found), 1):.4f}, recall {right / max(len(truth), 1):.4f};",
        f"{len(tables(named) & tables(stripped))} of {len(tables(named))} tables; {warnings} warnings and errors",
    )
    for verb, pairs in (("missed", truth - found), ("invented", found - truth)) if list_misses else ():
        for fragment, parent in sorted(pairs):
            print(f"  {verb} {fragment} ({names.get(fragment)}) -> {parent} ({names.get(parent)})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", nargs="+", type=Path, metavar="BIN", help="with symbols, or with a debug file installed")
    parser.add_argument("--boltlite", default="boltlite", metavar="CMD")
    parser.add_argument("--misses", action="store_true", help="list what was missed or invented")
    args = parser.parse_args()
    for binary in args.binaries:
        compare(shlex.split(args.boltlite), binary, args.misses)


if __name__ == "__main__":
    main()
