#!/usr/bin/env python3
"""Times boltlite beside BOLT on each binary, and prints the medians as a Markdown table.

The baseline is BOLT's discovery, disassembly and CFG building, and nothing after them:

    perf2bolt-22 BIN --pa -p EMPTY -o /dev/null --lite=0 --strict=0

Runs are interleaved, so that a noisy machine slows both sides alike. Figures are of whole processes;
a ratio is the baseline's figure over that row's.
"""

import argparse
import os
import resource
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    cpu: float  # user plus system seconds
    wall: float
    peak: float  # MiB


@dataclass
class Job:
    label: str
    command: list[str]
    good_statuses: tuple[int, ...]
    costs: list[Cost] = field(default_factory=list)
    failure: str = ""

    def run(self) -> None:
        """Adds one measurement. A failed run is no measurement, and ends the job."""
        with tempfile.TemporaryFile() as log:
            start = time.perf_counter()
            process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode in self.good_statuses:
                self.costs.append(Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024))
                return
            self.failure = f"failed with status {process.returncode}"
            log.seek(0)
            print(f"{shlex.join(self.command)}: {self.failure}", log.read()[-2000:].decode(errors="replace"),
                  sep="\n", file=sys.stderr)

    def median(self) -> Cost:
        return Cost(*(statistics.median(column) for column in zip(*self.costs, strict=True)))


def acceptable_to_bolt(binary: Path, scratch: Path) -> Path:
    """BOLT takes Go's `.warmupRun` for a `.warm` fragment and aborts, so it gets a copy with that name changed."""
    name, harmless = b".warmupRun", b".WarmupRun"
    copy = Path(shutil.copyfile(binary, scratch / "input"))
    with copy.open("r+b") as file:
        # Searched a piece at a time: this process's own peak memory is the floor of every child's.
        for offset in range(0, copy.stat().st_size, step := 1 << 20):
            piece = os.pread(file.fileno(), step + len(name), offset)
            if name in piece:
                os.pwrite(file.fileno(), piece.replace(name, harmless), offset)
    return copy


def baseline_job(perf2bolt: str, binary: Path, scratch: Path) -> Job:
    empty = scratch / "empty"
    empty.touch()
    return Job("BOLT", [perf2bolt, str(acceptable_to_bolt(binary, scratch)), "--pa", "-p", str(empty),
                        "-o", os.devnull, "--lite=0", "--strict=0"], good_statuses=(0,))


def boltlite_job(boltlite: str, line: str, binary: Path) -> Job:
    words = shlex.split(line)
    if not any("{}" in word for word in words):
        words.append("{}")
    # Status 1 is a finished analysis that found an error in the binary.
    return Job(f"`{line}`", [boltlite, *(word.replace("{}", str(binary)) for word in words)], good_statuses=(0, 1))


def row(binary: Path, job: Job, baseline: Job | None) -> str:
    cells = [f"`{binary.name}`", job.label]
    if job.failure:
        cells.append(job.failure)
    else:
        cost = job.median()
        # Linux starts a child's peak at its launcher's, which hides anything smaller than this script.
        hidden = cost.peak <= resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        cells += [f"{cost.cpu:.3f}", f"{cost.wall:.3f}", f"{'≤' if hidden else ''}{cost.peak:,.0f}"]
        if baseline and baseline is not job and not baseline.failure:
            cells += [f"{theirs / ours:.1f}" for theirs, ours in zip(baseline.median(), cost, strict=True)]
    return "| " + " | ".join(cells + [""] * ((8 if baseline else 5) - len(cells))) + " |"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binaries", nargs="+", type=Path, metavar="BIN")
    parser.add_argument("-c", "--command", action="append", metavar="LINE",
                        help="boltlite's arguments, repeatable; BIN replaces {} or else comes last (default: analyze)")
    parser.add_argument("-n", "--runs", type=int, default=5, help="runs of each command (default: %(default)s)")
    parser.add_argument("--boltlite", default=str(Path(__file__).resolve().parents[1] / "target/release/boltlite"),
                        metavar="PROGRAM", help="default: this checkout's release build")
    parser.add_argument("--previous", metavar="PROGRAM", help="also time this earlier build of boltlite")
    parser.add_argument("--peer", metavar="LINE", help="take this command for the baseline; BIN replaces {}")
    parser.add_argument("--perf2bolt", default="perf2bolt-22", metavar="PROGRAM", help="default: %(default)s")
    side = parser.add_mutually_exclusive_group()
    side.add_argument("--no-baseline", action="store_true", help="time boltlite alone")
    side.add_argument("--only-baseline", action="store_true", help="time BOLT alone")
    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    for binary in args.binaries:
        if not binary.is_file():
            parser.error(f"{binary} is not a file")
    for program, unused in ((args.boltlite, args.only_baseline), (args.perf2bolt, args.no_baseline)):
        if not unused and not shutil.which(program):
            parser.error(f"cannot run {program}")
    return args


def main() -> int:
    args = parse_arguments()
    lines = [] if args.only_baseline else args.command or ["analyze"]
    columns = ["CPU s", "wall s", "peak MiB"] + ([] if args.no_baseline else ["CPU ratio", "wall ratio", "peak ratio"])
    print("| binary | command | " + " | ".join(columns) + " |", "|---|---|" + "--:|" * len(columns), sep="\n")
    failed = False
    for binary in args.binaries:
        with tempfile.TemporaryDirectory() as scratch:
            baseline = None if args.no_baseline else baseline_job(args.perf2bolt, binary, Path(scratch))
            if args.peer:
                words = [word.replace("{}", str(binary)) for word in shlex.split(args.peer)]
                baseline = Job(Path(words[0]).name, words, good_statuses=(0,))
            jobs = [baseline] if baseline else []
            for line in lines:
                jobs.append(boltlite_job(args.boltlite, line, binary))
                if args.previous:
                    jobs.append(replace(boltlite_job(args.previous, line, binary), label=f"`{line}`, previous"))
            for job in jobs * args.runs:
                if not job.failure:
                    job.run()
        print(*(row(binary, job, baseline) for job in jobs), sep="\n", flush=True)
        failed |= any(job.failure for job in jobs)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
