#!/usr/bin/env python3
"""Checks what `boltlite preflight` predicts against what llvm-bolt does, and follows each remedy.

Fails if a refusal, abort or crash is missed or invented, if an unpredicted program comes out broken,
or if a remedy does not work. A program that is predicted to break may still pass: its run need not
take the broken path.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

AARCH64 = b"\xb7\x00"
FATAL = {"refuses": "exits", "aborts": "exits", "crashes": "crashes"}
Behaviour = tuple[int | None, bytes]


def header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(20)


def binaries(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.is_file() and header(file)[:4] == b"\x7fELF" and header(file)[16] in (2, 3):
                yield file


def execute(command: list[str], folder: Path, seconds: float, stdin: Path = Path(os.devnull)) -> Behaviour:
    """The exit status, which is None after a timeout, and the standard output."""
    with stdin.open("rb") as source:
        try:
            run = subprocess.run(command, cwd=folder, stdin=source, capture_output=True, timeout=seconds, check=False)
        except subprocess.TimeoutExpired:
            return None, b""
    return run.returncode, run.stdout


class Trial:
    """One binary, copied into a scratch folder as `bin`."""

    def __init__(self, binary: Path, folder: Path, args: argparse.Namespace) -> None:
        self.folder, self.args = folder, args
        shutil.copy(binary, folder / "bin")

    def predict(self) -> dict[str, Any]:
        command = [self.args.boltlite, "preflight", "bin", "--format", "json", "--skip-funcs", "skip", "--", *self.args.options]
        report: dict[str, Any] = json.loads(execute(command, self.folder, self.args.timeout)[1])
        return report

    def behaviour(self, name: str) -> Behaviour:
        emulator = ["qemu-aarch64", "-cpu", "max", "-L", "/usr/aarch64-linux-gnu"] if header(self.folder / name)[18:] == AARCH64 else []
        return execute([*emulator, f"./{name}"], self.folder, self.args.timeout, self.args.stdin)

    def rewrite(self, commands: list[str]) -> str:
        """Runs commands of which the last is llvm-bolt's, and says what came of it."""
        for command in commands[:-1]:
            subprocess.run(["bash", "-c", command], cwd=self.folder, check=True)
        bolt = [*shlex.split(self.args.bolt), *shlex.split(commands[-1])[1:]]
        status, _ = execute(bolt, self.folder, self.args.timeout)
        if status != 0:
            return "exits" if status == 1 else "crashes"
        return "breaks" if self.args.run and self.behaviour("bin") != self.behaviour("bin.bolt") else "works"


def compare(binary: Path, args: argparse.Namespace) -> tuple[str, str, str, bool]:
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(binary, Path(folder), args)
        report = trial.predict()
        predicted = report["outcome"]
        actual = trial.rewrite([shlex.join(["llvm-bolt", "bin", "-o", "bin.bolt", *args.options])])
        remedied = trial.rewrite(report["commands"]) if report["commands"] else "-"
    allowed = {FATAL[predicted]} if predicted in FATAL else {predicted, "works"}
    agrees = actual in allowed and remedied in ("-", "works")
    codes = " ".join(sorted({problem["code"] for problem in report["problems"]}))
    print(f"{'ok' if agrees else 'WRONG':6}{predicted:10}{actual:10}{remedied:10}{binary}  {codes}".rstrip(), flush=True)
    return predicted, actual, remedied, agrees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a binary, or a folder to search for them")
    parser.add_argument("--boltlite", default="boltlite", type=lambda name: os.path.abspath(shutil.which(name) or name), metavar="PATH")
    parser.add_argument("--bolt", default="llvm-bolt-22 --reorder-blocks=reverse", metavar="CMD", help="default: %(default)s")
    parser.add_argument("--options", default=[], type=shlex.split, help="further options of llvm-bolt, which preflight is told of")
    parser.add_argument("--run", action="store_true", help="run each program before and after, and compare status and output")
    parser.add_argument("--stdin", default=Path(os.devnull), type=Path, metavar="FILE", help="the input of those runs")
    parser.add_argument("--timeout", default=60, type=float, metavar="SECONDS", help="a longer run counts as a crash")
    args = parser.parse_args()
    print(f"{'':6}{'predicted':10}{'llvm-bolt':10}{'remedied':10}")
    results = Counter(compare(binary, args) for binary in binaries(args.paths))
    print()
    for (predicted, actual, remedied, _), count in sorted(results.items()):
        print(f"{count:<6}{predicted:10}{actual:10}{remedied}")
    sys.exit(not results or not all(result[3] for result in results))


if __name__ == "__main__":
    main()
