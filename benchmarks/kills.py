"""Kills campaigns at seeded moments, and checks after each that nothing reported is lost and nothing is damaged.

Each corpus is resumed until it holds all three planted bugs, and at least once more; then another is begun.
"""

import ctypes
import importlib
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import click

from gemmfuzz.findings.finding import Finding
from gemmfuzz.generate import coverage
from gemmfuzz.store.corpus import Corpus, case_path, mark

TESTS = Path(__file__).resolve().parents[1] / "tests" / "support"
sys.path.append(str(TESTS))
kernels, processes, stopping = map(importlib.import_module, ("kernels", "processes", "stopping"))

# For each phase, the most events and then the most seconds before the signal.
MOMENTS = {
    "start-up": (1, 2.0),
    "search": (4, 0.02),
    "shrinking": (200, 0.01),
    "verifying": (1, 0.3),
    "saving": (24, 0),
}
SIGNALS = (*[signal.SIGKILL] * 6, signal.SIGTERM, signal.SIGINT)
BUGS = 3
_PR_SET_CHILD_SUBREAPER = 36
_ORPHAN_SECONDS = 30


class History:
    """What the campaigns on one corpus have reported, and must therefore keep."""

    def __init__(self, root: Path) -> None:
        self.root, self.shrunk, self.done = root, 0, False
        self._findings: dict[str, Finding] = {}
        self._features: set[int] = set()
        self._marked = ""

    def check(self, output: str, counts: Counter[str]) -> None:
        corpus: Corpus = stopping.whole(self.root)
        now, reported = {finding.id: finding for finding in corpus.findings}, stopping.reported(output)
        assert set(reported) <= now.keys(), f"reported but not stored: {reported}"
        for gone in (finding for name, finding in self._findings.items() if name not in now):
            assert not gone.shrunk, f"{gone.id} is lost"
            assert case_path(self.root, gone.original).exists(), f"the case of {gone.id} is lost"
            assert any(each.shrunk or each.original == gone.case for each in now.values()), f"{gone.id} has no heir"
            counts["findings superseded"] += 1
        features = {feature for case in corpus.cases() for feature in coverage.features(case, ())}
        assert self._features <= features, "coverage is lost"
        self._findings, self._features, self.shrunk = now, features, sum(each.shrunk for each in now.values())
        assert self.shrunk <= BUGS, f"one bug is two findings: {[each.title for each in now.values()]}"
        counts["findings reported"] += len(reported)
        if self._marked:
            assert any(each.known and each.link == self._marked for each in now.values()), "the mark is lost"
            counts["marks checked"] += 1
        elif now:
            self._marked = f"https://example.org/{min(now)}"
            mark(Path(min(now)), self.root, known=True, link=self._marked)


def kill_once(random: Random, library: str, history: History, counts: Counter[str]) -> None:
    phase, number, workers = random.choice(list(MOMENTS)), random.choice(SIGNALS), random.choice((1, 1, 1, 2))
    if history.shrunk == BUGS:  # the search now has least shrinking beside it
        phase, history.done = "search", random.random() < 0.6
    moment = [phase, random.randint(1, MOMENTS[phase][0]), random.uniform(0, MOMENTS[phase][1]), number.value]
    run = ["run", library, "--corpus", history.root, "--time", "1h", "--seed", random.getrandbits(31)]
    command = [*map(str, (sys.executable, TESTS / "victim.py", *moment, *run, "--workers", workers))]
    done = subprocess.run(command, capture_output=True, text=True, start_new_session=True, timeout=900)
    struck = re.search(r"^struck in (\S+)", done.stderr, re.MULTILINE)
    try:
        assert struck, "it ended by itself"
        assert done.returncode in (-number, 0, 1, 3), f"exit status {done.returncode}"
        assert "Traceback" not in done.stderr or struck[1] == "start-up"  # Python's own, before `main` is reached
        assert not orphans(), "a process outlived the campaign"
        history.check(done.stdout, counts)
    except Exception as error:
        counts["FAILED"] += 1
        print(f"FAILED: {error!r}", " ".join(command), done.stdout, done.stderr, sep="\n", flush=True)
        history.done = True
    else:
        counts.update([f"in {struck[1]}", f"by {number.name}", f"with --workers {workers}"])


def orphans() -> list[int]:
    give_up = time.monotonic() + _ORPHAN_SECONDS
    while (left := list(processes.descendants(os.getpid()))) and time.monotonic() < give_up:
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
        time.sleep(0.01)
    return left


def series(seed: str, kills: int) -> Counter[str]:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))  # so that no orphan slips away to init
    random, counts, history = Random(seed), Counter[str](), None
    with TemporaryDirectory(prefix="gemmfuzz-") as folder:
        library = str(kernels.build("three", Path(folder), body=stopping.THREE_BUGS))
        for number in range(kills):
            if history is None or history.done:
                history = History(Path(folder, f"corpus{number}"))
                counts["corpora"] += 1
            kill_once(random, library, history, counts)
            print(".", end="", file=sys.stderr, flush=True)
    return counts


@click.command()
@click.option("--kills", default=100)
@click.option("--seed", default=0)
@click.option("--jobs", default=1)
def main(kills: int, seed: int, jobs: int) -> None:
    with ProcessPoolExecutor(jobs) as pool:
        parts = [pool.submit(series, f"{seed} {job}", len(range(job, kills, jobs))) for job in range(jobs)]
        counts = sum((part.result() for part in parts), Counter[str]())
    print(f"\n{kills} kills, {counts['FAILED']} failed", *(f"{n:6} {x}" for x, n in sorted(counts.items())), sep="\n")
    sys.exit(bool(counts["FAILED"]))


if __name__ == "__main__":
    main()
