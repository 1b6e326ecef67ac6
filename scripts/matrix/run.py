#!/usr/bin/env python3
"""Builds real programs with many compilers, linkers and flags, and holds boltlite to what must not vary.

Tables and pads must be the compiler's; nothing may be reported; the safe folds must be the same however one set of
objects is linked; and a profile must survive `match`. Builds are kept in OUT_DIR and reused.
"""

import argparse
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from analysis_checks import Analysis, round_trip, safe_folds
from bolt_checks import Trial
from build import Build, builds
from recipes import ROWS

# These change which functions exist, or whose addresses others can see.
CHANGES_FOLDS = ("gc", "icf", "export")


def analysis_complaints(build: Build, boltlite: Path, folds: dict[str, set[str]]) -> Iterator[str]:
    analysis = Analysis(build, boltlite)
    yield from analysis.tables()
    yield from analysis.pads()
    yield from analysis.findings()
    if not build.has_any(*CHANGES_FOLDS):
        own = safe_folds(build, boltlite, analysis)
        first = folds.setdefault(build.row.name, own)
        if own != first:
            yield f"{len(own ^ first)} safe folds differ from the row's first link, as {min(own ^ first)[:160]}"
    yield from round_trip(build, boltlite, analysis)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=lambda name: Path(name).resolve(), metavar="OUT_DIR")
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help="only builds with such a name, as 'lua-*/lld*'")
    parser.add_argument("--boltlite", default="boltlite", type=lambda name: Path(shutil.which(name) or name).resolve(), metavar="PATH")
    parser.add_argument("--quick", action="store_true", help="only a few small rows")
    parser.add_argument("--bolt", nargs="?", const="--reorder-blocks=reverse", metavar="OPTIONS",
                        help="check preflight instead, against llvm-bolt with these options (default: %(const)s)")
    return parser.parse_intermixed_args()


def main() -> int:
    args = parse_arguments()
    totals: Counter[str] = Counter()
    folds: dict[str, set[str]] = {}
    wrong = 0
    for row in (row for row in ROWS if row.is_quick or not args.quick):
        wanted = [link for link in row.links.split() if any(fnmatch(f"{row.name}/{link}", it) for it in args.patterns)]
        for build in builds(row, wanted, args.out):
            trial = Trial(build, args.boltlite, shlex.split(args.bolt or ""))
            complaints: list[str] = []
            try:
                complaints.extend(analysis_complaints(build, args.boltlite, folds) if args.bolt is None else trial.complaints())
            except RuntimeError as error:
                complaints.append(str(error))
            print(f"{'WRONG' if complaints else 'ok':6}{build.name:48}{trial.summary}".rstrip(), *complaints, sep="\n        ", flush=True)
            totals[trial.summary] += 1
            wrong += bool(complaints)
    print(*(f"{count:<6}{summary}" for summary, count in sorted(totals.items()) if summary), sep="\n")
    print(f"{totals.total()} builds, {wrong} wrong")
    return int(wrong > 0 or not totals)


if __name__ == "__main__":
    sys.exit(main())
