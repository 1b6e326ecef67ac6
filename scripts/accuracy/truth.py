#!/usr/bin/env python3
"""Derives truth.json from the compiler's assembly and the linker's symbols; nothing is disassembled.

truth.py mark ASM_DIR TWIN_DIR                   copy N.s, adding a marker symbol beside each label
truth.py compiled ASM_DIR TWIN_BIN BUILD TITLE   resolve the markers, write BUILD/truth.json
truth.py rewritten INPUT_BUILD BUILD TITLE       the same for BOLT's output: functions and parents only
"""

import json
import re
import struct
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]
MARK = "__truth."
LABEL = re.compile(r"([\w.$]+):")
FRAGMENT = re.compile(r"(.+)\.(cold(?:\.\d+)?|warm|eh|__part\.\d+)")
WIDTH = {".byte": 1, ".2byte": 2, ".hword": 2, ".long": 4, ".word": 4, ".4byte": 4, ".quad": 8, ".xword": 8}
# `target`, `target-base`, `(target-base)/4` or `(target-base)>>2`
OPERAND = re.compile(r"\(?([\w.$]+)(?:-([\w.$]+))?\)?(/4|>>2)?")
STT_FUNC, STT_FILE, SHT_RELA, SHT_NOBITS, SHF_ALLOC = 2, 4, 4, 8, 2


def require(condition: object, message: str) -> None:
    if not condition:
        sys.exit(f"truth.py: {message}")


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    size: int
    data: bytes


class Symbol(NamedTuple):
    name: str
    type: int
    address: int
    size: int
    file: int  # for a local symbol, how many STT_FILE symbols precede it; otherwise -1


class Elf:
    """The sections and defined symbols of a little-endian ELF64 file."""

    def __init__(self, path: Path) -> None:
        raw = path.read_bytes()
        offset, count, names = struct.unpack_from("<Q12xHH", raw, 0x28)
        headers = [struct.unpack_from("<IIQQQQ", raw, offset + 64 * i) for i in range(count)]

        def string(table: bytes, at: int) -> str:
            return table[at : table.index(0, at)].decode()

        self.sections = [
            Section(string(raw, headers[names][4] + name), kind, flags, address, size,
                    b"" if kind == SHT_NOBITS else raw[at : at + size])
            for name, kind, flags, address, at, size in headers
        ]
        strings = self.section(".strtab").data
        self.symbols: list[Symbol] = []
        files = 0
        for name, info, index, address, size in struct.iter_unpack("<IBxHQQ", self.section(".symtab").data):
            files += info == STT_FILE
            if index:
                self.symbols.append(Symbol(string(strings, name), info & 15, address, size, -1 if info >> 4 else files))

    def section(self, name: str) -> Section:
        return next(s for s in self.sections if s.name == name)

    def image(self, *without: str) -> list[Section]:
        """What is loaded, less the build id."""
        return [s for s in self.sections
                if s.flags & SHF_ALLOC and s.size and s.name not in (".note.gnu.build-id", *without)]

    def read(self, address: int, size: int) -> int:
        s = next(s for s in self.sections if s.flags & SHF_ALLOC and s.data and 0 <= address - s.address < s.size)
        return int.from_bytes(s.data[address - s.address :][:size], "little")

    def fde_starts(self) -> set[int]:
        header = self.section(".eh_frame_hdr")
        require(header.data[:4] == b"\x01\x1b\x03\x3b", "unexpected .eh_frame_hdr encoding")
        (count,) = struct.unpack_from("<I", header.data, 8)
        return {header.address + start for start, _ in struct.iter_unpack("<ii", header.data[12 : 12 + 8 * count])}

    def plt(self) -> list[Section]:
        return [s for s in self.sections if s.name.startswith((".plt", ".iplt"))]


@dataclass
class Unit:
    """One assembly file, reduced to its labels."""

    code: set[str] = field(default_factory=set)  # labels in executable sections
    functions: list[str] = field(default_factory=list)  # those that name a function or a fragment
    inside: dict[str, str] = field(default_factory=dict)  # code label -> function or fragment
    lsda_owner: dict[str, str] = field(default_factory=dict)  # LSDA label -> function or fragment
    data: dict[str, list[tuple[str, str]]] = field(default_factory=dict)  # label -> directives after it
    lsda: dict[str, list[str]] = field(default_factory=dict)  # LSDA label -> operands up to the next LSDA
    used: set[str] = field(default_factory=set)  # local labels that instructions mention


def parse(path: Path) -> Unit:
    unit, section, current, label, lsda, pending = Unit(), ".text", "", "", "", ""
    for line in path.read_text(errors="replace").splitlines():
        if found := LABEL.match(line):
            label = found[1]
            if section.startswith((".text", ".ltext")):
                unit.code.add(label)
                if not label.startswith(".L"):
                    unit.functions.append(current := label)
                unit.inside[label] = current
            elif label in unit.lsda_owner:
                lsda = label
            continue
        op, *rest = re.split(r"#\s|//", line)[0].split() or [""]
        operand = "".join(rest)
        require(op not in (".pushsection", ".previous", ".subsection"), f"{path.name}: {op} is not handled")
        if op in (".section", ".text", ".data", ".bss"):
            section, label, lsda = operand.split(",")[0].strip('"') or op, "", ""
        elif op == ".cfi_lsda":
            pending = operand.split(",")[1]
        elif op == ".cfi_endproc" and pending:
            unit.lsda_owner[pending], pending = current, ""
        elif op and not op.startswith("."):
            unit.used.update(re.findall(r"\.L\w+", operand))
        elif lsda:
            unit.lsda.setdefault(lsda, []).append(operand if op == ".uleb128" else "")
        elif op in WIDTH and label and section != ".eh_frame":
            unit.data.setdefault(label, []).append((op, operand))
        # gcc writes a fragment's LSDA before its .cfi_endproc
        if op == ".section" and section.startswith(".gcc_except_table") and pending:
            unit.lsda_owner[pending], pending = current, ""
    return unit


def mark(source: Path, twin: Path) -> None:
    for path in source.glob("*.s"):
        unit = parse(path)
        wanted = unit.code | {label for label in unit.data if code_entries(unit, label)}
        lines = []
        for line in path.read_text(errors="surrogateescape").split("\n"):
            lines.append(line)
            if (found := LABEL.match(line)) and found[1] in wanted:
                lines.append(f"{MARK}{path.stem}.{found[1]}:")
        (twin / path.name).write_text("\n".join(lines), errors="surrogateescape")


def code_entries(unit: Unit, label: str) -> list[tuple[int, re.Match[str]]]:
    """The entries of a datum that point at basic blocks (a fragment's name is one), with their widths."""
    entries = [(WIDTH[op], OPERAND.fullmatch(operand)) for op, operand in unit.data[label]]
    return [(width, found) for width, found in entries
            if found and found[1] in unit.code and (found[1].startswith(".L") or FRAGMENT.fullmatch(found[1]))]


def landing_pads(unit: Unit, lsda: str) -> set[str]:
    """Call-site records are start, length, pad or 0, action; only they hold code labels in a .uleb128."""
    pads, operands = set(), iter(unit.lsda.get(lsda, []))
    for start in operands:
        if start.split("-")[0] in unit.code:
            length, pad, _action = (next(operands).split("-")[0] for _ in range(3))
            require(length in unit.code and (pad in unit.code or pad in ("", "0")), f"{lsda}: odd call site")
            if pad in unit.code:
                pads.add(pad)
    return pads


def function(name: str, address: int, size: int, parent: int | None = None, required: bool = True) -> Json:
    return {"name": name, "address": hex(address), "size": size, "required": required,
            "parents": [] if parent is None else [hex(parent)]}


def require_fdes_known(elf: Elf, functions: dict[int, Json]) -> None:
    for start in elf.fde_starts() - functions.keys():
        require(any(0 <= start - s.address < s.size for s in elf.plt()), f"no known function has the FDE at {start:#x}")


def compiled(source: Path, twin_path: Path, build: Path) -> Json:
    plain, twin = Elf(build / "bin"), Elf(twin_path)
    require(plain.image() == twin.image(), "the marked twin differs from bin")
    # --emit-relocs renumbers the sections, and makes lld permute the three unwind sections.
    moved = (".dynsym", ".eh_frame", ".eh_frame_hdr", ".gcc_except_table")
    if plain.image(*moved) != Elf(build / "bin.relocs").image(*moved):
        (build / "bin.relocs").unlink()  # their padding moved the code too, so this truth does not describe it
    require(not any(s.name.startswith((".L", MARK)) for s in plain.symbols), "bin has local labels")
    require(not any(s.name.startswith(".debug") or s.type == SHT_RELA and not s.flags & SHF_ALLOC
                    for s in plain.sections), "bin has DWARF or static relocations")
    markers: dict[str, dict[str, int]] = defaultdict(dict)
    for symbol in twin.symbols:
        if symbol.name.startswith(MARK):
            stem, label = symbol.name.removeprefix(MARK).split(".", 1)
            markers[stem][label] = symbol.address
    sizes = {(s.name, s.address): s.size for s in plain.symbols}
    fdes = plain.fde_starts()
    functions: dict[int, Json] = {}
    tables, arrays, pads = [], [], set()

    for path in sorted(source.glob("*.s")):
        unit, at = parse(path), markers[path.stem]  # a label of a discarded COMDAT copy has no address
        for name in (name for name in unit.functions if name in at):
            size, fragment = sizes[name, at[name]], FRAGMENT.fullmatch(name)
            if size or at[name] not in functions:
                functions[at[name]] = function(name, at[name], size, at[fragment[1]] if fragment else None, size > 0)
        for lsda, owner in unit.lsda_owner.items():
            if owner in at:
                pads |= {(at[owner], at[pad]) for pad in landing_pads(unit, lsda)}
        for label in unit.data:
            entries = code_entries(unit, label)
            if not entries or entries[0][1][1] not in at:
                continue
            width = entries[0][0]
            table = {"address": hex(at[label]), "entry_size": width, "function": unit.inside[entries[0][1][1]],
                     "targets": [hex(at[found[1]]) for _, found in entries]}
            if not re.fullmatch(r"\.L\d+|\.LJTI\d+_\d+", label):
                arrays.append(table | {"size": sum(WIDTH[op] for op, _ in unit.data[label])})
                continue
            require(len(entries) == len(unit.data[label]), f"{path.name}: {label} has an unknown entry")
            require(label in unit.used, f"{path.name}: no instruction uses {label}")
            for i, (_, found) in enumerate(entries):
                value = (at[found[1]] - (at[found[2]] if found[2] else 0)) >> (2 if found[3] else 0)
                require(plain.read(at[label] + i * width, width) == value % (1 << 8 * width),
                        f"{path.name}: {label}[{i}] differs from the bytes of bin")
            tables.append(table)

    # Start-up files and static libraries come without assembly: only their symbols are known.
    foreign = [s for s in plain.symbols if s.type == STT_FUNC and s.address not in functions]
    functions |= {s.address: function(s.name, s.address, s.size, required=s.address in fdes) for s in foreign}
    require_fdes_known(plain, functions)
    return {
        "functions": [functions[a] for a in sorted(functions)],
        "jump_tables": sorted(tables, key=lambda table: int(str(table["address"]), 16)),
        "landing_pads": [{"function": hex(owner), "address": hex(pad)} for owner, pad in sorted(pads)],
        "label_arrays": arrays,
        "foreign_code": [{"address": hex(s.address), "size": s.size} for s in foreign if s.size],
        "plt": [{"address": hex(s.address), "size": s.size} for s in plain.plt()],
    }


def rewritten(source: Path, build: Path) -> Json:
    """BOLT is the linker here: its symbol table names every fragment after its parent."""
    elf, before = Elf(build / "bin"), json.loads((source / "truth.json").read_text())
    fdes = elf.fde_starts()
    # The copies left behind at their old addresses count neither for nor against.
    functions = {int(f["address"], 16): f | {"required": False, "parents": []} for f in before["functions"]}
    symbols = [s for s in elf.symbols if s.type == STT_FUNC and not re.search(r"\.org\.\d+$", s.name)]
    for s in symbols:
        entry = function(s.name, s.address, s.size, required=s.size > 0 and s.address in fdes)
        if (fragment := FRAGMENT.fullmatch(s.name)) and FRAGMENT.fullmatch(fragment[1]):
            entry["parents"] = None  # a part of a compiler's .cold: either ancestor is a fair answer
        elif fragment:
            named = [p for p in symbols if p.name == fragment[1]]
            parents = {p.address for p in [p for p in named if p.file == s.file] or named}
            require(len(parents) == 1, f"{s.name} has {len(parents)} candidate parents")
            entry["parents"] = [hex(parents.pop())]
        functions[s.address] = entry
    require_fdes_known(elf, functions)
    return {"functions": [functions[a] for a in sorted(functions)], "jump_tables": None, "landing_pads": None,
            "plt": before["plt"]}


def main() -> None:
    match sys.argv[1:]:
        case ["mark", source, twin]:
            return mark(Path(source), Path(twin))
        case ["compiled", source, twin, build, title]:
            truth = compiled(Path(source), Path(twin), Path(build))
        case ["rewritten", source, build, title]:
            truth = rewritten(Path(source), Path(build))
        case _:
            sys.exit(__doc__)
    Path(build, "truth.json").write_text(json.dumps({"schema": 1, "build": title} | truth, indent=1) + "\n")
    starts = [f for f in truth["functions"] if f["required"]]
    counts = {"starts": starts, "parents": [f for f in starts if f["parents"]],
              "tables": truth["jump_tables"], "pads": truth["landing_pads"]}
    print(f"{title}:", ", ".join(f"{len(items)} {key}" for key, items in counts.items() if items is not None))


if __name__ == "__main__":
    main()
