#!/usr/bin/env python3
"""Runs llvm-bolt on each binary under the options that only lay code out, and verifies each output.

BIN.fdata is the profile if it exists. Otherwise one is made up, with samples at seeded random places.
"""

import argparse
import collections
import json
import random
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]

LAYOUT = "-reorder-blocks=ext-tsp -reorder-functions=cdsort"
OPTIONS = {
    "ext-tsp": "-reorder-blocks=ext-tsp",
    "split": f"{LAYOUT} -split-functions",
    "all": f"{LAYOUT} -split-functions -split-all-cold -split-eh -icf=safe -lite=0",
    "cdsplit": f"{LAYOUT} -split-functions -split-strategy=cdsplit -split-all-cold -split-eh",
    "reverse": "-reorder-blocks=reverse -lite=0",
}


def timed(command: list[str]) -> tuple[Json, float]:
    """The command's JSON report, and its processor time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run = subprocess.run([*command, "--format", "json"], stdout=subprocess.PIPE, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return json.loads(run.stdout), after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def made_up_profile(binary: Path) -> str:
    chance, lines = random.Random(1), ["no_lbr cycles"]
    symbols = subprocess.run(["llvm-nm-22", "-S", "-n", binary], capture_output=True, text=True, check=True).stdout
    seen: collections.Counter[str] = collections.Counter()
    for _, size, kind, name in (fields for line in symbols.splitlines() if len(fields := line.split()) == 4):
        seen[name] += 1
        if kind in "tTW" and int(size, 16) > 0 and chance.random() < 0.6:
            spelt = f"{name}/{seen[name]}" if kind == "t" else name
            offsets = {0, *(chance.randrange(int(size, 16)) for _ in range(int(size, 16) // 48))}
            lines += [f"1 {spelt} {offset:x} {chance.randrange(1, 1000)}" for offset in sorted(offsets)]
    return "\n".join(lines) + "\n"


def sweep(boltlite: list[str], binary: Path, names: list[str], folder: Path) -> bool:
    profile, output = binary.with_suffix(".fdata"), folder / "output"
    if not profile.exists():
        profile = folder / "profile"
        profile.write_text(made_up_profile(binary))
    is_proved = True
    for name in names:
        bolt = ["timeout", "600", "llvm-bolt-22", binary, "-o", output, "-data", profile, *OPTIONS[name].split()]
        if subprocess.run(list(map(str, bolt)), capture_output=True, check=False).returncode != 0:
            print(f"{binary} {name}: llvm-bolt fails", flush=True)
            continue
        report, seconds = timed([*boltlite, "verify", str(binary), str(output)])
        counts = ", ".join(f"{count} {verdict}" for verdict, count in report["families"].items())
        codes = collections.Counter(finding["code"] for finding in report["diagnostics"])
        print(f"{binary} {name}: {counts}; {seconds:.2f} s; {dict(codes)}", flush=True)
        for finding in [it for it in report["diagnostics"] if it["severity"] == "error"][:3]:
            print(f"    {finding['message']}", *finding["notes"], sep="\n        ")
        is_proved &= report["is_proved"]
    return is_proved


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", nargs="+", type=Path, metavar="BIN")
    parser.add_argument("--boltlite", default="boltlite", metavar="CMD")
    parser.add_argument("--options", action="append", choices=OPTIONS, help="default: each in turn")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        command, names = shlex.split(args.boltlite), args.options or list(OPTIONS)
        outcomes = [sweep(command, binary, names, Path(folder)) for binary in args.binaries]
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
