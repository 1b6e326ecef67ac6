"""llvm-bolt on one build, with `preflight` as the prediction, and execution and `verify` as the judges."""

import os
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

from analysis_checks import report
from build import Build

ENVIRONMENT = {**os.environ, "PATH": f"/usr/lib/llvm-22/bin:{os.environ['PATH']}"}
SECONDS = 120
# Outcomes that a code allows besides its own.
ALSO_POSSIBLE = {
    "displaced-section-symbol": ("exits",),  # llvm-bolt may trip over a wrong relocation before it writes the others
    "adrp-changes-page": ("proved",),  # it depends on the order that llvm-bolt picks, and on whether the function fits
    "misaligned-island": ("proved", "unproved"),  # the constant may happen to land on a multiple of 16
}


class Trial:
    """Yields complaints. `summary` then holds the prediction, the outcome, and the outcome after the remedy."""

    def __init__(self, build: Build, boltlite: Path, options: list[str]) -> None:
        self.build, self.boltlite, self.options = build, boltlite, options
        self.folder = build.binary.parent
        self.summary = ""
        self.foreseen: set[str] = set()  # the differences that preflight only warns of

    def outcome(self, commands: list[str]) -> tuple[str, str]:
        """What comes of commands that end with llvm-bolt's, and the evidence."""
        output = self.folder / "bin.bolt"
        output.unlink(missing_ok=True)
        script = "\n".join([*commands[:-1], f"timeout {SECONDS} {commands[-1]}"])
        done = subprocess.run(["bash", "-ec", script], cwd=self.folder, env=ENVIRONMENT, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            errors = [line for line in done.stderr.splitlines() if "error" in line.lower()]
            return "exits" if done.returncode == 1 else "crashes", "".join(errors[-1:])[:200]
        if self.build.can_run and self.build.behaviour(output) != self.build.behaviour(self.build.binary):
            return "misbehaves", "the workload gives another result"
        proof = report(self.boltlite, "verify", self.build.binary, output, "--format", "json")
        errors = [it["message"] for it in proof["diagnostics"] if it["severity"] == "error" and not it["code"].startswith("unproved")]
        if unforeseen := [error for error in errors if error not in self.foreseen]:
            return "differs", unforeseen[0][:200]
        return "unproved" if proof["families"]["unproved"] else "proved", ""

    def complaints(self) -> Iterator[str]:
        prediction = report(self.boltlite, "preflight", self.build.binary, "--format", "json", "--skip-funcs", self.folder / "skip", "--", *self.options)
        predicted, codes = prediction["outcome"], sorted({problem["code"] for problem in prediction["problems"]})
        self.foreseen = {f"{it['detail']}: the unwind rules differ" for it in prediction["warnings"] if it["code"] == "lost-augmentation"}
        actual, evidence = self.outcome([shlex.join(["llvm-bolt", "bin", "-o", "bin.bolt", *self.options])])
        self.summary = f"{predicted} {actual}"
        allowed = {
            "works": ("proved", "unproved"),
            "refuses": ("exits",),
            "aborts": ("exits",),
            # Undefined behaviour need not end in a signal.
            "crashes": ("crashes", "exits", "misbehaves", "differs"),
            "breaks": ("misbehaves", "differs", "unproved"),
        }
        tolerated = {outcome for code in codes for outcome in ALSO_POSSIBLE.get(code, ())}
        if actual not in {*allowed[predicted], *tolerated}:
            yield f"preflight says {predicted} {codes}, but the outcome is {actual}: {evidence}"
        if prediction["commands"]:
            remedied, evidence = self.outcome(prediction["commands"])
            self.summary += f" {remedied}"
            if remedied not in allowed["works"]:
                yield f"after the remedy for {codes}, the outcome is {remedied}: {evidence}"
