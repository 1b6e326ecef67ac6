"""What must not vary from build to build. Each check yields its complaints."""

import json
import subprocess
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from build import Build, run
from truth import Elf, Json


def report(boltlite: Path, *arguments: str | Path) -> Json:
    done = subprocess.run([boltlite, *arguments], capture_output=True, check=False)
    if done.returncode not in (0, 1):
        raise RuntimeError(f"boltlite {arguments[0]} exits {done.returncode}: {done.stderr.decode(errors='replace')[-300:]}")
    document: Json = json.loads(done.stdout or "{}")
    return document


class Analysis:
    """What `analyze` says of the code that came as assembly. Start-up files and static libraries have no truth."""

    def __init__(self, build: Build, boltlite: Path) -> None:
        self.expected = build.expected()
        self.report = report(boltlite, "analyze", build.binary, "--format", "json")
        self.starts = [int(function["address"], 16) for function in self.report["functions"]]
        self.compiled = set(self.expected["functions"])

    def function_at(self, address: int) -> Json:
        function: Json = self.report["functions"][bisect_right(self.starts, address) - 1]
        return function

    def is_compiled(self, address: str) -> bool:
        return int(self.function_at(int(address, 16))["address"], 16) in self.compiled

    def differences(self, what: str, key: str, found: set[tuple[int, ...]]) -> Iterator[str]:
        expected = {tuple(fact) for fact in self.expected[key]}
        for verb, facts in (("missed", expected - found), ("invented", found - expected)):
            if facts:
                first = min(facts)
                yield f"{len(facts)} {what} {verb}, as {first[0]:#x} in {self.function_at(first[1])['name']}"

    def tables(self) -> Iterator[str]:
        own = [table for table in self.report["jump_tables"] if self.is_compiled(table["jumps"][0])]
        found = {tuple(int(address, 16) for address in (table["address"], *table["targets"])) for table in own}
        return self.differences("tables", "tables", {table for table in found if table[0] not in self.expected["label_arrays"]})

    def pads(self) -> Iterator[str]:
        own = [pad for pad in self.report["landing_pads"] if self.is_compiled(pad["function"])]
        return self.differences("pads", "pads", {(int(pad["function"], 16), int(pad["address"], 16)) for pad in own})

    def findings(self) -> Iterator[str]:
        """A correct program has no warning, and compiled code has nothing that was not understood."""
        seen = set()
        for finding in self.report["diagnostics"]:
            is_gap = finding["code"] in ("unresolved-indirect-jump", "undecodable-instruction") and self.is_compiled(finding["address"])
            if (finding["severity"] != "note" or is_gap) and finding["code"] not in seen:
                seen.add(finding["code"])
                yield f"{finding['code']}: {finding['message']}"


def safe_folds(build: Build, boltlite: Path, analysis: Analysis) -> set[str]:
    """Each set of compiled functions that can become one, by their names."""

    def name_at(address: str) -> str:
        """Which alias comes first is up to the linker."""
        function = analysis.function_at(int(address, 16))
        return str(min([function["name"], *function["aliases"]]))

    sets: dict[str, list[str]] = {}
    for group in report(boltlite, "icf", build.binary, "--format", "json")["groups"]:
        for member in (member for member in group["members"] if analysis.is_compiled(member["address"])):
            sets.setdefault(member["folds_safely_into"] or member["address"], []).append(name_at(member["address"]))
    return {" = ".join(sorted(names)) for names in sets.values() if len(names) > 1}


def owner(record: str) -> str:
    """The function that a branch record leaves, or that it enters from outside."""
    fields = record.split()
    return fields[1] if fields[0] == "1" else fields[4]


def round_trip(build: Build, boltlite: Path, analysis: Analysis) -> Iterator[str]:
    """Samples on every table target give a profile of edges, which must come through `match` unchanged."""
    symbols = Elf(build.binary).symbols
    uses = Counter(symbol.name for symbol in symbols)
    spellings = {symbol.name: symbol.name + ("" if symbol.file < 0 else "/1") for symbol in symbols if uses[symbol.name] == 1}
    places = sorted({*analysis.compiled, *(target for table in analysis.expected["tables"] for target in table[1:])})
    samples = ["no_lbr"]
    for number, address in enumerate(places):
        function = analysis.function_at(address)
        offset = address - int(function["address"], 16)
        if function["name"] in spellings and function["kind"] == "main" and offset < function["size"]:
            samples.append(f"1 {spellings[function['name']]} {offset:x} {100 + number}")
    profiles = [build.binary.with_name(name) for name in ("samples.fdata", "first.fdata", "second.fdata")]
    profiles[0].write_text("\n".join(samples) + "\n")
    for source, target in pairwise(profiles):
        run([boltlite, "match", build.binary, build.binary, "--profile", source, "-o", target])
    first, second = (set(path.read_text().splitlines()) for path in profiles[1:])
    # A function that is called but has no samples has no records in the first, and inferred ones in the second.
    recorded = {owner(record) for record in first}
    second = {record for record in second if owner(record) in recorded}
    if first != second or not first:
        yield f"the round trip changes {len(first ^ second)} of {len(first)} records, as `{min(first ^ second, default='')}`"
