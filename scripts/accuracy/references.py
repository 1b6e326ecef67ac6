#!/usr/bin/env python3
"""Scores `boltlite refs` on stripped copies of files that were linked with `--emit-relocs`.

The truth is every relocation that the linker kept in code, and every one in data whose symbol is code.
One is found if a reference has its address and a target that agrees with its symbol and addend.
Offsets of thread-local data and undefined weak symbols name no address, and do not count.
In a PIE, a reference is invented if no relocation, kept or dynamic, has its address, unless the
assembler or linker can have resolved it: it is then checked against objdump's listing of the original.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path

NO_ADDRESS = re.compile(r"NONE|TLS|TPOFF|TPREL|DTP|SIZE")
THREAD_LOCAL_CALL = "__tls_get_addr"
SECTION = re.compile(r"^ +\[ *\d+\] (\S+) +\S+ +([0-9a-f]{16}) \S+ (\S+) \S\S +([A-Za-z]*) ", re.MULTILINE)
ROW = re.compile(r"([0-9a-f]{16}) +\S+ (R_\S+)(?: +([0-9a-f]{16}) (.*) ([+-]) ([0-9a-f]+))?")
LISTED = re.compile(r"^ *([0-9a-f]+):.*?\b0x([0-9a-f]+) <", re.MULTILINE)


@dataclass(frozen=True)
class Relocation:
    section: str
    place: int
    kind: str
    symbol: int
    name: str
    addend: int


@dataclass(frozen=True)
class Reference:
    target: int
    destination: int
    kind: str
    encoding: str
    is_linked: bool


def output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=True).stdout


def relocations(binary: Path) -> list[Relocation]:
    found, section = [], ""
    for line in output("llvm-readelf-22", "-rW", binary).splitlines():
        if line.startswith("Relocation section"):
            section = line.split("'")[1].removeprefix(".rela")
        elif row := ROW.match(line):
            addend = int(row[5] + row[6], 16) if row[3] else 0
            found.append(Relocation(section, int(row[1], 16), row[2], int(row[3] or "0", 16), row[4] or "", addend))
    return found


def references(boltlite: list[str], binary: Path) -> dict[int, Reference]:
    with tempfile.TemporaryDirectory() as folder:
        stripped = Path(folder, "bin")
        output("llvm-strip-22", binary, "-o", stripped)
        listed = json.loads(output(*boltlite, "refs", stripped, "--no-debug-file", "--format", "json"))
    return {
        int(it["from"], 16): Reference(
            int(it["to"], 16), int(it.get("destination", it["to"]), 16), it["kind"], it["encoding"], "via" in it
        )
        for it in listed["references"]
    }


def agrees(truth: Relocation, found: Reference) -> bool:
    named = truth.symbol + truth.addend
    if found.encoding == "page":
        return found.is_linked or "GOT" in truth.kind or found.target >> 12 == named >> 12
    if found.encoding == "distance":
        # The addend holds the entry's distance from its base, or the target is a slot or a stub.
        return found.kind != "table-entry" or named >= found.target
    # An x86-64 distance counts from the end of its instruction.
    is_biased = "X86_64" in truth.kind and found.encoding == "pc-relative" and found.kind not in ("pointer", "unwind")
    fits = {named + bias for bias in ((4, 5, 6, 8) if is_biased else (0,))}
    return bool(fits & {found.target, found.destination}) or found.is_linked and found.target == found.destination


def score(boltlite: list[str], binary: Path, show_misses: bool) -> tuple[int, int, int | None]:
    """How many relocations there are, how many were found, and how many references were invented."""
    headers = output("llvm-readelf-22", "-hSW", binary)
    sections = {row[1]: (range(int(row[2], 16), int(row[2], 16) + int(row[3], 16)), row[4]) for row in SECTION.finditer(headers)}
    code = {name: span for name, (span, flags) in sections.items() if "X" in flags}
    kept, found = relocations(binary), references(boltlite, binary)
    relaxed = {it.place for it in kept if it.name.startswith(THREAD_LOCAL_CALL)}

    def is_code(address: int) -> bool:
        return any(address in span for span in code.values())

    def counts(it: Relocation) -> bool:
        if it.section not in sections or it.section in (".plt", ".eh_frame") or "A" not in sections[it.section][1]:
            return False
        is_absent = it.symbol == 0 and it.place not in found and not re.search("GOT|PLT|CALL|JUMP", it.kind)
        has_address = not (NO_ADDRESS.search(it.kind) or it.place in relaxed or is_absent)
        return has_address and (it.section in code or is_code(it.symbol))

    truth = [it for it in kept if counts(it)]
    missed = [it for it in truth if it.place not in found or not agrees(it, found[it.place])]
    invented = None
    if re.search(r"Type: +DYN", headers):
        listing = sorted((int(at, 16), int(to, 16)) for at, to in LISTED.findall(output("llvm-objdump-22", "-d", "--no-show-raw-insn", binary)))

        def is_resolved(place: int, it: Reference) -> bool:
            if any(place in span for name, span in code.items() if "plt" in name):
                return True
            if it.kind == "table-entry" and "AArch64" in headers or it.kind == "unwind":
                return is_code(it.target)
            at, target = listing[bisect_right(listing, (place, 1 << 64)) - 1]
            return place - at < 15 and target == it.target

        places = {it.place for it in kept}
        invented = [place for place, it in found.items() if place not in places and not is_resolved(place, it)]
    if show_misses:
        for it in missed[:20]:
            print(f"  missed {it.place:#x} {it.kind} {it.name}{it.addend:+#x}: {found.get(it.place)}")
        for place in (invented or [])[:20]:
            print(f"  invented {place:#x}: {found[place]}")
    return len(truth), len(truth) - len(missed), None if invented is None else len(invented)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binaries", nargs="+", type=Path, metavar="BIN", help="such as OUT_DIR/*/bin.relocs")
    parser.add_argument("--boltlite", default="boltlite")
    parser.add_argument("--misses", action="store_true", help="list the first of each file's mistakes")
    parser.add_argument("--min", type=float, default=0.9999, help="fail below this recall, or on any invention")
    args = parser.parse_args()
    total = total_found = total_invented = 0
    for binary in args.binaries:
        count, found, invented = score(shlex.split(args.boltlite), binary, args.misses)
        print(f"{binary}: {found:,} of {count:,}" + ("" if invented is None else f", {invented} invented"))
        total, total_found, total_invented = total + count, total_found + found, total_invented + (invented or 0)
    print(f"found {total_found:,} of {total:,} ({total_found / max(total, 1):.4%}), invented {total_invented}")
    return int(not total or total_found < args.min * total or total_invented > 0)


if __name__ == "__main__":
    sys.exit(main())
