#!/usr/bin/env python3
"""Applies the first type's advice in a JSON report to the C sources in the current folder.

Usage: apply.py REPORT [COMPILER_FLAG...]
"""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path


def body_of(source: str, tag: str) -> slice:
    """What stands between the braces of the struct's definition."""
    opening = re.search(rf"\bstruct\s+{re.escape(tag)}\s*\{{", source)
    if opening:
        depth = 1
        for brace in re.compile(r"[{}]").finditer(source, opening.end()):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                return slice(opening.end(), brace.start())
    sys.exit(f"there is no definition of struct {tag}")


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    allocations = json.loads(Path(sys.argv[1]).read_text())["allocations"]
    advice = next((it for it in allocations if it["kind"] == "type" and it["command"]), None)
    if advice is None:
        sys.exit("there is no advice to apply")
    file = Path(advice["file"])
    source = file.read_text()
    arguments = shlex.split(advice["command"])[1:]
    subprocess.run(["clang-reorder-fields-22", *arguments, "-w", *sys.argv[2:]], check=True)
    if file.read_text() == source:
        # The tool silently declines, for one, a struct whose fields come from a macro.
        print(f"clang-reorder-fields changed nothing; writing the declaration into {file}")
        declaration = advice["declaration"]
        old, new = body_of(source, advice["name"]), body_of(declaration, advice["name"])
        file.write_text(source[: old.start] + declaration[new] + source[old.stop :])


if __name__ == "__main__":
    main()
