#!/usr/bin/env python3
"""Times every command in every format on each binary, and prints the median CPU milliseconds as a Markdown table.

`show`, `refs` and `--blocks` get the largest function. `match` carries a profile, in which one named
function in twenty was entered, from the binary to itself, and `verify` compares the binary with itself.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmark import boltlite_job

LINES = [
    *(f"analyze --format {name}" for name in ("text", "json", "sarif")),
    "show {} FUNCTION",
    *(f"graph --format {name}" for name in ("dot", "json", "html")),
    "graph --function FUNCTION --blocks",
    *(f"{command} --format {name}" for command in ("preflight", "refs", "icf", "hash") for name in ("text", "json")),
    "refs {} FUNCTION",
    "verify {} {}",
    "analyze --profile PROFILE",
    "convert {} PROFILE -o /dev/null",
    "hash --profile PROFILE -o /dev/null",
    "match {} {} --profile PROFILE -o /dev/null",
    *(f"layout --format {name}" for name in ("text", "json", "dot")),
]


def prepare(boltlite: str, binary: Path, profile: Path) -> str:
    """Writes the profile, and gives the address of the largest function."""
    report = subprocess.run([boltlite, "analyze", "--format=json", binary], capture_output=True, check=False)
    functions = [it for it in json.loads(report.stdout)["functions"] if it["kind"] == "main"]
    names = Counter(it["name"] for it in functions)
    chosen = [name for name, count in names.items() if name and count == 1][::20]
    # BOLT numbers the names of local symbols.
    symbols = subprocess.run(["nm", binary], capture_output=True, text=True, check=False).stdout.splitlines()
    local = {line.split()[2] for line in symbols if " t " in line}
    profile.write_text("".join(f"0 [unknown] 0 1 {name}{'/1' * (name in local)} 0 0 100\n" for name in chosen))
    return str(max(functions, key=lambda it: it["size"])["address"])


def column(boltlite: str, binary: Path, runs: int) -> list[str]:
    with tempfile.NamedTemporaryFile() as profile:
        function = prepare(boltlite, binary, Path(profile.name))
        lines = (line.replace("FUNCTION", function).replace("PROFILE", shlex.quote(profile.name)) for line in LINES)
        jobs = [boltlite_job(boltlite, line, binary) for line in lines]
        for job in jobs * runs:
            job.run()
    return [job.failure or f"{1000 * job.median().cpu:,.0f}" for job in jobs]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", nargs="+", type=Path, metavar="BIN")
    parser.add_argument("-n", "--runs", type=int, default=3, help="runs of each command (default: %(default)s)")
    parser.add_argument("--boltlite", default="target/release/boltlite", metavar="PROGRAM", help="default: %(default)s")
    args = parser.parse_args()
    columns = [column(args.boltlite, binary, args.runs) for binary in args.binaries]
    print("| command | " + " | ".join(binary.name for binary in args.binaries) + " |")
    print("|---|" + "--:|" * len(columns))
    for line, *cells in zip(LINES, *columns, strict=True):
        label = line.replace(" {}", "").replace(" -o /dev/null", "")
        print(f"| `{label}` | " + " | ".join(cells) + " |")
    return 1 if any("failed" in cell for cells in columns for cell in cells) else 0


if __name__ == "__main__":
    sys.exit(main())
