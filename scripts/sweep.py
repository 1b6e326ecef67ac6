#!/usr/bin/env python3
"""Analyses every linked ELF file under some folders, and lists crashes, hangs, warnings and errors."""

import argparse
import os
import re
import shlex
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

LINKED_TYPES = (b"\x02\x00", b"\x03\x00")
MACHINES = (b"\x3e\x00", b"\xb7\x00")
SECONDS = 60


def binaries(folders: list[Path]) -> Iterator[Path]:
    seen: set[tuple[int, int]] = set()
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for path in sorted(Path(parent, name) for name in names):
                if path.is_symlink() or not path.is_file() or path.suffix == ".debug":
                    continue
                with path.open("rb") as file:
                    header, status = file.read(20), path.stat()
                is_new = (status.st_dev, status.st_ino) not in seen
                if is_new and header[:5] == b"\x7fELF\x02" and header[16:18] in LINKED_TYPES and header[18:] in MACHINES:
                    seen.add((status.st_dev, status.st_ino))
                    yield path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--boltlite", default="boltlite", metavar="CMD")
    args = parser.parse_args()
    totals: Counter[str] = Counter()
    for path in binaries(args.folders):
        totals["files"] += 1
        try:
            command = [*shlex.split(args.boltlite), "analyze", str(path)]
            run = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS, check=False)
        except subprocess.TimeoutExpired:
            totals["hangs"] += 1
            print(f"{path}: no answer in {SECONDS} s")
            continue
        if run.returncode not in (0, 1):
            totals["refused" if run.returncode == 2 else "crashes"] += 1
            print(f"{path}: status {run.returncode}: {run.stderr.strip()}")
            continue
        counts = re.search(r"indirect jumps +([\d,]+) \(([\d,]+) unresolved", run.stdout)
        jumps, unresolved = (int(number.replace(",", "")) for number in counts.groups()) if counts else (0, 0)
        codes = Counter(re.findall(r"^(?:warning|error)\[([\w-]+)\]", run.stdout, re.MULTILINE))
        totals.update({"indirect jumps": jumps, "unresolved": unresolved, **codes})
        if codes or unresolved:
            print(f"{path}: {unresolved} of {jumps} unresolved", *(f"{count} {code}" for code, count in codes.items()), sep="; ")
    print(*(f"{count} {what}" for what, count in totals.items()), sep=", ")
    return 1 if totals["crashes"] or totals["hangs"] else 0


if __name__ == "__main__":
    raise SystemExit(main())
