"""Does a known finding excuse only itself?

For each planted fault, `gemmfuzz run` finds it and it is marked known. With that fault alone a second run must exit 0,
and with any other beside it, 1.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gemmfuzz.selftest import CASES_TO_FIND
from gemmfuzz.selftest.kernels import KERNELS
from gemmharness.targets.planted_build import build

FAULTS = [name for name, kernel in KERNELS.items() if kernel.shrinks_to]

# Each works out the output from what was there before. The second's stands unless it is right.
_BOTH = """
ANYWHERE void both(struct gemm g, struct output o) {
    char *at = address(g.d, o.member, o.i, o.j), old[16], right[16], first[16];
    __builtin_memcpy(old, at, size(g.d));
    correct(g, o);
    __builtin_memcpy(right, at, size(g.d)), __builtin_memcpy(at, old, size(g.d));
    FIRST(g, o);
    __builtin_memcpy(first, at, size(g.d)), __builtin_memcpy(at, old, size(g.d));
    SECOND(g, o);
    if (!__builtin_memcmp(at, right, size(g.d))) __builtin_memcpy(at, first, size(g.d));
}"""
_WITH_PLANTED_TARGETS = """
from gemmfuzz.cli import main
from gemmharness.targets import KINDS
KINDS["planted-cpu"] = KINDS["planted-cpu"]._replace(public=True)
main()"""


def gemmfuzz(folder: Path, *arguments: object) -> "subprocess.CompletedProcess[str]":
    command = [sys.executable, "-c", _WITH_PLANTED_TARGETS, *map(str, arguments), "--corpus", str(folder / "corpus")]
    return subprocess.run(command, capture_output=True, text=True)


def run(folder: Path, first: str, second: str, cases: int, seed: int) -> dict[str, Any]:
    """The JSON of a run that stops at its first new finding, with its exit status."""
    source = _BOTH.replace("FIRST", KERNELS[first].function).replace("SECOND", KERNELS[second].function)
    timeout = "1s" if "hang" in (first, second) else "10s"
    options = ("--cases", cases, "--seed", seed, "--max-findings", 1, "--timeout", timeout, "--json")
    done = gemmfuzz(folder, "run", build("both", "cpu", folder, source), "--checklist", "skip", *options)
    return {**json.loads(done.stdout), "status": done.returncode}


def row(first: str, seconds: list[str], cases: int, seed: int) -> tuple[bool, list[dict[str, Any]]]:
    with TemporaryDirectory(prefix="gemmfuzz-") as scratch:
        (known := Path(scratch, "known")).mkdir()
        (finding,) = run(known, first, "correct", CASES_TO_FIND, seed)["findings"]
        gemmfuzz(known, "known", finding["id"]).check_returncode()
        alone = run(shutil.copytree(known, Path(scratch, "alone")), first, "correct", cases, seed + 1)
        pairs = [run(shutil.copytree(known, Path(scratch, x)), first, x, CASES_TO_FIND, seed + 1) for x in seconds]
    missed = [name for name, result in zip(seconds, pairs, strict=True) if result["status"] != 1]
    titles = [each["title"] for each in alone["findings"] if each["status"] == "new"]
    accounted = alone["failures"].get(finding["id"])
    print(f"{first:17} alone: exit {alone['status']} over {accounted} failures {titles or ''}", end="; ")
    print(f"{len(pairs) - len(missed)} of {len(pairs)} pairs exit 1 {missed or ''}", flush=True)
    return alone["status"] == 0, pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", default=FAULTS)
    parser.add_argument("--alone", action="store_true", help="leave out the pairs")
    parser.add_argument("--cases", type=int, default=3000, help="for a fault alone")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()

    def row_of(first: str) -> tuple[bool, list[dict[str, Any]]]:
        others = [] if options.alone else [each for each in options.faults if each != first]
        return row(first, others, options.cases, options.seed)

    with ThreadPoolExecutor(options.jobs) as pool:
        rows = list(pool.map(row_of, options.faults))
    green, pairs = sum(alone for alone, _ in rows), [each for _, results in rows for each in results]
    red = [each["seconds"] for each in pairs if each["status"] == 1]
    print(f"{green} of {len(rows)} faults alone exit 0; {len(red)} of {len(pairs)} pairs exit 1")
    if red:
        print(f"Those took {statistics.median(red):.1f} s at the median, and at most {max(red):.1f} s")
    sys.exit(green < len(rows) or len(red) < len(pairs))


if __name__ == "__main__":
    main()
