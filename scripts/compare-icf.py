#!/usr/bin/env python3
"""Compares `boltlite icf` with `ld.lld --icf=all` on one link.

LINK is the archive that lld writes when given `--reproduce=LINK`. It is linked again with and
without folding. Each group that lld lacks is explained, and checked against LLVM's own tools.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
HEX = "[0-9a-f]+"


def run(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True, errors="replace").stdout


@dataclass(frozen=True, order=True)
class Section:
    """One section of an object file, where the link without folding put it."""

    address: int
    size: int
    name: str


class Link:
    """The binary without folding, and the sets of code sections that lld folds."""

    def __init__(self, archive: Path, scratch: Path) -> None:
        run("tar", "xf", archive.resolve(), "--strip-components=1", cwd=scratch)
        self.binary = scratch / "plain"
        link = ["ld.lld-22", "@response.txt"]
        layout = run(*link, "--icf=none", "--Map=-", "-o", self.binary, cwd=scratch)
        rows = re.findall(rf"(?m)^ *({HEX}) +{HEX} +({HEX}) +\d+ {{9}}(\S.*\))$", layout)
        self.sections = sorted(Section(int(address, 16), int(size, 16), name) for address, size, name in rows)
        named = defaultdict(list)
        for section in self.sections:
            if section.size and ":(.text" in section.name:
                named[section.name].append(section)

        def folds(mode: str) -> Iterator[list[Section]]:
            log = run(*link, f"--icf={mode}", "--print-icf-sections", "-o", "folded", cwd=scratch)
            for listing in log.split("selected section ")[1:]:
                names = [line.removeprefix("  removing identical section ") for line in listing.splitlines()]
                if all(len(named[name]) == 1 for name in names):
                    yield [named[name][0] for name in names]
                elif any(named[name] for name in names):
                    print(f"left out, since several sections have one name: {names[0]}")

        self.folds, self.safe_folds = list(folds("all")), list(folds("safe"))

    def section_at(self, address: int) -> Section:
        return self.sections[bisect_right(self.sections, address, key=lambda section: section.address) - 1]


class Program:
    """Functions as LLVM's tools see them. Only extents, families and table sizes come from boltlite."""

    def __init__(self, link: Link, analysis: Json, groups: list[list[int]]) -> None:
        self.link = link
        self.leader = {member: group[0] for group in groups for member in group}
        self.families: dict[int, list[range]] = {}
        by_family: dict[str, list[range]] = defaultdict(list)
        for function in sorted(analysis["functions"], key=lambda function: bool(function["parents"])):
            start = int(function["address"], 16)
            self.families[start] = by_family[function["family"]]
            self.families[start].append(range(start, start + function["size"]))
        self.tables = {int(table["address"], 16): table["targets"] for table in analysis["jump_tables"]}
        listing = run("llvm-objdump-22", "-d", "--no-show-raw-insn", link.binary)
        self.code = [(int(at, 16), text) for at, text in re.findall(rf"(?m)^ *({HEX}):\s+(.*)$", listing)]
        relocations = re.findall(rf"(?m)^({HEX}) +{HEX} R_\w+ +(.*)$", run("llvm-readelf-22", "-r", link.binary))
        self.pointers = {int(slot, 16): value for slot, value in relocations}
        frames = run("llvm-dwarfdump-22", "--eh-frame", link.binary)
        self.frames = {int(at, 16): text for at, text in re.findall(rf"(?s)FDE cie=\w+ pc=({HEX})(.*?)\n\n", frames)}
        self.lsdas = sorted(int(at, 16) for at in re.findall(rf"LSDA Address: ({HEX})", frames))
        self.contents = link.binary.read_bytes()

    def place(self, address: int, main: int) -> str:
        """An address in words that twins share."""
        if address in self.leader:
            return f"twin of {self.leader[address]:x}"
        for position, part in enumerate(self.families[main]):
            if part.start <= address <= part.stop and (address not in self.families or address == part.start):
                return f"part {position} + {address - part.start}"
        if address in self.tables:
            return f"table {[self.place(int(target, 16), main) for target in self.tables[address]]}"
        if ":(.got" in self.link.section_at(address).name and re.fullmatch(HEX, self.pointers.get(address, "")):
            return f"slot of {self.place(int(self.pointers[address], 16), main)}"
        return f"{address:x}"

    def instructions(self, part: range, main: int) -> Iterator[str]:
        for _, text in self.code[bisect_left(self.code, (part.start,)):bisect_left(self.code, (part.stop,))]:
            text = re.sub(rf"-?0x{HEX}\(%rip\)", "(%rip)", text)
            yield " ".join(re.sub(rf"0x({HEX}) <.*", lambda it: self.place(int(it[1], 16), main), text).split())

    def exception_table(self, part: range) -> list[str]:
        """Its words, with those that lead to a caught type's slot replaced by the slot's contents."""
        found = re.search(rf"LSDA Address: ({HEX})", self.frames.get(part.start, ""))
        if not found:
            return []
        start = int(found[1], 16)
        section = self.link.section_at(start)
        end = min([section.address + section.size, *self.lsdas[bisect_right(self.lsdas, start):][:1]])
        # lld puts these tables in the first segment, where an address of a PIE is its offset in the file.
        words = ((at, int.from_bytes(self.contents[at:min(at + 4, end)], "little")) for at in range(start, end, 4))
        return [self.pointers.get(at + word, f"{word:x}") for at, word in words]

    def describe(self, main: int) -> list[list[str]]:
        description = []
        for part in self.families[main]:
            rules = re.findall(r"DW_CFA_(?!nop)(.*?)(?: to 0x\w+)?$", self.frames.get(part.start, ""), re.MULTILINE)
            description += [list(self.instructions(part, main)), rules, self.exception_table(part)]
        return description

    def reason(self, group: list[int], lld_leader: dict[int, int]) -> str:
        """Why lld leaves some members of a group apart."""
        parts = self.families[group[0]]
        text = "\n".join(line for part in parts for line in self.instructions(part, group[0]))
        if any(self.exception_table(part) for part in parts):
            return "has an exception table, which lld never folds"
        if "table [" in text:
            return "has a jump table, which lld compares by address"
        if any(self.link.section_at(main).size > len(self.families[main][0]) for main in group):
            return "shares its section with other code"
        for member in group[1:]:
            pairs = zip(self.callees(group[0]), self.callees(member), strict=True)
            if any(lld_leader.get(a, a) != lld_leader.get(b, b) for a, b in pairs):
                return "refers to twins that lld leaves apart"
        return "unexplained"

    def callees(self, main: int) -> Iterator[int]:
        """The other twins that a family names, directly or through a slot."""
        for part in self.families[main]:
            for _, text in self.code[bisect_left(self.code, (part.start,)):bisect_left(self.code, (part.stop,))]:
                for address in re.findall(rf"0x({HEX}) <", text):
                    pointer = self.pointers.get(int(address, 16), "")
                    target = int(pointer if re.fullmatch(HEX, pointer) else address, 16)
                    if target in self.leader:
                        yield target


def compare(link: Link, boltlite: Path) -> bool:
    report, analysis = (json.loads(run(boltlite, job, link.binary, "--format", "json")) for job in ("icf", "analyze"))
    groups = [[int(member["address"], 16) for member in group["members"]] for group in report["groups"]]
    program = Program(link, analysis, groups)

    def ours(address: int) -> int:
        main = program.families[address][0].start if address in program.families else address
        return program.leader.get(main, main)

    folds, missed = 0, 0
    for fold in link.folds:
        classes = {ours(section.address): section for section in fold}
        folds, missed = folds + len(fold) - 1, missed + len(classes) - 1
        if len(classes) > 1:
            print("missed:", *(f"{it.address:#x} {it.name.rpartition(':')[2]}" for it in classes.values()))
    print(f"lld folds {folds} sections, {sum(it.size for fold in link.folds for it in fold[1:])} bytes")
    print(f"boltlite finds {folds - missed} of them ({100 * (folds - missed) / max(folds, 1):.1f}%)")
    print(f"boltlite folds {report['folds']} functions, {report['saved_bytes']} bytes, in {len(groups)} groups")
    members = (member for group in report["groups"] for member in group["members"])
    survivor = {int(it["address"], 16): int(it["folds_safely_into"] or it["address"], 16) for it in members}
    safe = sum(len(fold) - 1 for fold in link.safe_folds)
    agreed = sum(len(fold) - len({survivor.get(it.address, it.address) for it in fold}) for fold in link.safe_folds)
    print(f"lld folds {safe} safely; boltlite calls {agreed} of them safe, and {report['safe_folds']} in all")
    print("boltlite expects of lld: {folds} folds, {safe_folds} safe".format(**report["collected_by"]["lld"]))

    lld_leader = {section.address: fold[0].address for fold in link.folds for section in fold}
    reasons: Counter[str] = Counter()
    unconfirmed = 0
    for group in groups:
        if len({lld_leader.get(member, member) for member in group}) > 1:
            first = program.describe(group[0])
            is_confirmed = all(program.describe(member) == first for member in group[1:])
            reason = program.reason(group, lld_leader) if is_confirmed else "NOT CONFIRMED"
            reasons[reason] += 1
            if reason in ("unexplained", "NOT CONFIRMED"):
                unconfirmed += 1
                print(f"{reason}:", *map(hex, group))
    print(f"{reasons.total()} groups go beyond lld's:")
    for reason, count in reasons.most_common():
        print(f"{count:7}  {reason}")
    return unconfirmed == 0 and 100 * missed <= folds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("link", type=Path, metavar="LINK", help="must make a position-independent binary")
    parser.add_argument("--boltlite", type=Path, default=Path(__file__).parent.parent / "target/release/boltlite")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if compare(Link(args.link, Path(scratch)), args.boltlite) else 1)


if __name__ == "__main__":
    main()
