#!/usr/bin/env python3
"""Holds what `boltlite convert` reads in recordings with branch stacks against `perf script`.

The binaries are not needed. Each small file that the stacks name gets a stand-in of its name and build id,
in which every byte is a return, so that any branch fits. Status 1 if a number of branches differs.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

ENTRY = re.compile(r"0x(\w+)\((\S*)\)/0x(\w+)\((\S*)\)/")
MAPPING = re.compile(r"MMAP2? (\d+)/\S+ \[(\w+)\((\w+)\) @ (\w+).*\]: (?:x|..x.) (/\S+)$")
STAND_IN = ".globl _start\n.type _start, @function\n_start: .fill {0}, 1, 0xc3\n.size _start, {0}\n"
MAX_SIZE, MAX_FILES, KERNEL = 4 << 20, 3, 1 << 63


def output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout


def survey(recording: Path) -> tuple[Counter[str], dict[str, int]]:
    """For each file, the entries that touch it and have no end in the kernel; and how much of it is mapped."""
    counts: Counter[str] = Counter()
    sizes: dict[str, int] = {}
    mappings: defaultdict[str, list[tuple[range, str]]] = defaultdict(list)

    def file_of(process: str, address: int, said: str) -> str:
        """In old recordings, perf gives every entry of a sample in the kernel to the kernel."""
        own = (path for span, path in reversed(mappings[process]) if address in span)
        return next(own, said) if said.startswith("[kernel") else said

    for line in output("perf", "script", "-f", "-F", "pid,brstack,dso", "--show-mmap-events", "-i", recording).splitlines():
        if found := MAPPING.search(line):
            start, size, offset = (int(field, 16) for field in found.group(2, 3, 4))
            mappings[found[1]].append((range(start, start + size), found[5]))
            sizes[found[5]] = max(sizes.get(found[5], 0), offset + size)
        for source, first, target, second in ENTRY.findall(line):
            ends = (int(source, 16), first), (int(target, 16), second)
            if max(ends)[0] < KERNEL:
                counts.update({file_of(line.split()[0], *end) for end in ends})
    return counts, sizes


def branches_read(boltlite: str, recording: Path, path: str, size: int, build_id: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, Path(path).name)
        flags = ["-nostdlib", "-static", "-Wl,-z,noseparate-code", f"-Wl,--build-id={build_id}"]
        subprocess.run(["cc", "-xassembler", "-", *flags, "-o", binary], input=STAND_IN.format(size), text=True, check=True)
        summary = output(boltlite, "convert", binary, recording, "-o", "/dev/null", "--format=json")
    source = json.loads(summary)["sources"][0] if summary else Counter[str]()
    return int(source["branches"] + source["repeated_entries"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="+")
    parser.add_argument("--boltlite", metavar="PROGRAM", default="boltlite")
    args = parser.parse_args()
    differences = 0
    for recording in args.recordings:
        counts, sizes = survey(recording)
        listed = re.findall(r"^(\w+) +(/\S+)$", output("perf", "buildid-list", "-f", "-i", recording), re.MULTILINE)
        build_ids = {path: f"0x{build_id}" for build_id, path in listed}
        files = [file for file in counts.most_common() if 0 < sizes.get(file[0], 0) <= MAX_SIZE]
        for path, expected in files[:MAX_FILES]:
            read = branches_read(args.boltlite, recording, path, sizes[path], build_ids.get(path, "none"))
            print(f"{recording.name}: {path}: perf script {expected}, boltlite {read}", flush=True)
            differences += read != expected
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
