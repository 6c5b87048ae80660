"""Running stored cases and findings again."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gemmfuzz import algorithms, files
from gemmfuzz.command import command
from gemmfuzz.edit import d_as_c
from gemmfuzz.failure import Failure, confirm
from gemmfuzz.finding import Finding
from gemmharness import targets
from gemmharness.budget import Budget, Stopped
from gemmharness.case import Case
from gemmharness.errors import BadInput
from gemmharness.harness import Harness, Options
from gemmharness.targets import Spec
from gemmharness.verdict import Verdict

STOPPED = "work stopped before this case and those after it"


class Entry(NamedTuple):
    path: Path
    case: Case
    target: Spec | None  # None for a case file, which names no target
    kernels: tuple[str, ...] = ()  # those that a finding was made with
    finding: Finding | None = None

    def status(self, verdict: Verdict) -> str | None:
        """Of a finding that was checked: as `run` would give it."""
        return (
            self.finding.status(fails=verdict.failed) if self.finding and (verdict.failed or verdict.passed) else None
        )


def collect(paths: Sequence[Path], target: Spec | None, verb: str) -> list[Entry]:
    """Reads every file before anything is run or loaded."""
    entries = []
    for given in paths:
        path = files.resolve(given)
        found = list(files.json_files(path)) if path.is_dir() else [path]
        if not found:
            raise BadInput(f"{given}: holds no .json file")
        for file in found:
            entry = files.read(file)
            if isinstance(entry, Finding):
                entries.append(Entry(file, entry.case, target or _own_target(entry, file, verb), entry.kernels, entry))
            else:
                entries.append(Entry(file, entry, target))
    return entries


def _own_target(finding: Finding, path: Path, verb: str) -> Spec:
    """Files are data: only the user may name a library or a Python file to load."""
    if finding.target.names_a_file:
        again = command(verb, path, "--target", finding.target)
        raise BadInput(f"{path} names a file of code, which is loaded only if you name it too: {again}")
    return targets.parse(str(finding.target))


def replay(
    entries: Sequence[Entry], default: Spec, options: Options, budget: Budget
) -> Iterator[tuple[Entry, Verdict]]:
    """One target at a time. Once the budget is spent, the rest are skipped."""
    for spec in dict.fromkeys(entry.target or default for entry in entries):
        waiting = [entry for entry in reversed(entries) if (entry.target or default) == spec]
        try:
            with Harness(spec, options, budget) as harness:
                while waiting:
                    verdict = run_entry(harness, waiting[-1])
                    yield waiting.pop(), verdict
        except Stopped as stop:
            yield from ((entry, Verdict("skipped", f"{STOPPED} ({stop})")) for entry in reversed(waiting))


def run_entry(harness: Harness, entry: Entry) -> Verdict:
    if not entry.finding and entry.case.ldd is not None and not harness.description.domain.separate_d:
        verdict = _run_stored(harness, d_as_c(entry.case), ())  # as hipBLASLt's calls have a D unless told otherwise
        return replace(verdict, reason="; ".join(filter(None, (verdict.reason, "with D merged into C"))))
    stored = [(entry.case, entry.kernels), *(each[1:] for each in (entry.finding.instances if entry.finding else ()))]
    return algorithms.worst((case, _run_stored(harness, case, kernels)) for case, kernels in stored)[1]


def _run_stored(harness: Harness, stored: Case, kernels: tuple[str, ...]) -> Verdict:
    placed = harness.place(stored)
    if isinstance(placed, Verdict):
        return placed
    cases = algorithms.to_replay(harness, placed, kernels)
    case, verdict = algorithms.worst((case, _run(harness, case)) for case in cases)
    if verdict.failed and case.algo != placed.algo:
        return replace(verdict, reason=f"{verdict.reason}; with algo {case.algo}")
    return verdict


def _run(harness: Harness, placed: Case) -> Verdict:
    alone, lost = harness.is_fresh, len(harness.lost)
    verdict = harness.run(placed)
    if verdict.passed and len(harness.lost) > lost:
        return Verdict("skipped", f"passed in a fresh worker, but in the one before it {harness.lost[-1]}")
    if not verdict.failed or (alone and verdict.kind != "hang"):
        return verdict
    with suppress(Stopped):
        if confirmed := confirm(harness, Failure(placed, verdict, ())):
            return confirmed.verdict
    return Verdict("skipped", f"failed once ({verdict.reason}), but that could not be confirmed in a fresh worker")
