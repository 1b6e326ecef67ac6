"""Compiles each row once, and links it many ways, with the compiler's own word on tables and pads."""

import json
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import truth
from recipes import CANNOT_RUN, LINK_FLAGS, TRAINING, Row

COMPILERS = {
    "gcc": ("gcc", "g++"),
    "clang": ("clang-22", "clang++-22"),
    "a64gcc": ("aarch64-linux-gnu-gcc", "aarch64-linux-gnu-g++"),
    "a64clang": ("clang-22 --target=aarch64-linux-gnu", "clang++-22 --target=aarch64-linux-gnu"),
}
# A cross GCC looks for these only where -B points.
LINKERS = {"ld.lld": "/usr/bin/ld.lld-22", "ld.mold": "/usr/bin/mold"}


@dataclass(frozen=True)
class Build:
    """One linked program, in a folder of its own."""

    row: Row
    link: str
    binary: Path

    @property
    def name(self) -> str:
        return f"{self.row.name}/{self.link}"

    @property
    def is_aarch64(self) -> bool:
        return self.row.compiler.startswith("a64")

    @property
    def can_run(self) -> bool:
        return not any(all(map(self.has_any, words.split("+"))) for words in CANNOT_RUN)

    def has_any(self, *words: str) -> bool:
        return not set(words).isdisjoint(self.link.split("+"))

    def expected(self) -> truth.Json:
        facts: truth.Json = json.loads(self.binary.with_name("expected.json").read_text())
        return facts

    def behaviour(self, binary: Path) -> tuple[int, bytes]:
        """The status and output of the workload, on this program or a rewritten one."""
        emulator = "qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu" if self.is_aarch64 else ""
        script = f'set -o pipefail; run() {{ timeout 60 {emulator} "$PROGRAM" "$@"; }}; {self.row.program.workload}'
        environment = {"PATH": "/usr/bin:/bin", "PROGRAM": str(binary), "TRAINING": str(TRAINING)}
        done = subprocess.run(["bash", "-c", script], env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        return done.returncode, done.stdout


def run(command: list[str | Path], folder: Path | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))[:300]} failed:\n{done.stderr[-1500:]}")
    return done.stdout


def driver(row: Row) -> list[str]:
    return COMPILERS[row.compiler][row.program.is_cxx].split()


def compile_row(row: Row, out: Path, folder: Path) -> None:
    """Leaves assembly and objects in `folder`, and in its `twin` the same with a symbol beside every label."""
    stamp, recipe = folder / "recipe", repr((row.program.sources, row.program.flags, row.flags))
    if stamp.exists() and stamp.read_text() == recipe:
        return
    shutil.rmtree(folder.parent, ignore_errors=True)
    (folder / "twin").mkdir(parents=True)
    program = row.program
    source = Path(run([Path(__file__).with_name("fetch.sh"), out, program.package]).strip())
    for header in program.empty_headers:
        (folder / header).touch()
    files = [file for pattern in program.sources for file in sorted(source.glob(pattern)) if file.name not in program.without]
    for number, file in enumerate(files):
        flags = ["-w", "-fpie", f"-I{folder}", *program.flags.split(), *row.flags.split()]
        run([*driver(row), *flags, "-S", file, "-o", folder / f"{number}.s"], source)
    truth.mark(folder, folder / "twin")
    for place in (folder, folder / "twin"):
        run([*driver(row), "-c", *sorted(place.glob("*.s"))], place)
    for name, linker in LINKERS.items():
        (folder / name).symlink_to(linker)
    stamp.write_text(recipe)


def parse(assembly: Path) -> truth.Unit:
    """Where GCC writes the FDEs itself, no directive names the exception tables; each follows its function's code."""
    text = assembly.read_text(errors="replace")
    if ".cfi_startproc" in text:
        return truth.parse(assembly)
    annotated = assembly.with_suffix(".annotated")
    annotated.write_text(re.sub(r"(?m)^(\.LLSDAC?\d+):", r"\t.cfi_lsda 0,\1\n\t.cfi_endproc\n\1:", text))
    return truth.parse(annotated)


def compiled_facts(objects: Path, twin: truth.Elf) -> truth.Json:
    """Tables and pads at their addresses, and the code that they account for: that which came as assembly."""
    markers = {symbol.name: symbol.address for symbol in twin.symbols if symbol.name.startswith(truth.MARK)}
    code: list[int] = []
    tables, arrays, pads = [], [], set()
    for path in sorted(objects.glob("*.s")):
        unit, prefix = parse(path), f"{truth.MARK}{path.stem}."
        at = {label: markers[prefix + label] for label in (*unit.code, *unit.data) if prefix + label in markers}
        code += [at[name] for name in unit.functions if name in at]
        for lsda, owner in unit.lsda_owner.items():
            pads |= {(at[owner], at[pad]) for pad in truth.landing_pads(unit, lsda) if owner in at}
        for label in unit.data:
            targets = [found[1] for _, found in truth.code_entries(unit, label)]
            if targets and label in at and targets[0] in at:
                if label in unit.used and label.removeprefix(".LJTI").removeprefix(".L")[0].isdigit():
                    tables.append([at[label], *(at[target] for target in targets)])
                else:
                    arrays.append(at[label])
    return {"functions": sorted(code), "tables": sorted(tables), "label_arrays": arrays, "pads": sorted(pads)}


def link(row: Row, name: str, objects: Path) -> Build:
    build = Build(row, name, objects.with_name(name) / "bin")
    expected = build.binary.with_name("expected.json")
    if expected.exists():
        return build
    build.binary.parent.mkdir(exist_ok=True)
    flags = [flag for word in name.split("+") for flag in LINK_FLAGS[word].split()]
    flags += [] if build.has_any("plain") else ["-Wl,--emit-relocs"]
    twin = build.binary.with_name("twin")
    for place, output in ((objects, build.binary), (objects / "twin", twin)):
        run([*driver(row), f"-B{objects}", *flags, *sorted(place.glob("*.o")), "-lm", "-o", output])
    marked = truth.Elf(twin)
    if marked.section(".text") != truth.Elf(build.binary).section(".text"):
        raise RuntimeError(f"{build.name}: the marked twin has other code")
    facts = compiled_facts(objects, marked)
    if not facts["functions"]:
        raise RuntimeError(f"{build.name}: no function was found in the assembly")
    expected.write_text(json.dumps(facts))
    twin.unlink()
    return build


def builds(row: Row, links: list[str], out: Path) -> list[Build]:
    objects = out / row.name / "objects"
    if links:
        compile_row(row, out, objects)
    return [link(row, name, objects) for name in links]
