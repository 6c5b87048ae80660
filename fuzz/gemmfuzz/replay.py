"""Running stored cases and findings again."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gemmfuzz import files
from gemmfuzz.failure import Failure, confirm
from gemmfuzz.finding import Finding
from gemmharness import targets
from gemmharness.budget import Budget, Stopped
from gemmharness.case import Case
from gemmharness.errors import BadInput, Skipped
from gemmharness.harness import Harness, Options
from gemmharness.targets import Spec
from gemmharness.verdict import Verdict


class Entry(NamedTuple):
    path: Path
    case: Case
    target: Spec | None  # None for a case file, which names no target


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
                entries.append(Entry(file, entry.case, target or _own_target(entry, file, verb)))
            else:
                entries.append(Entry(file, entry, target))
    return entries


def _own_target(finding: Finding, path: Path, verb: str) -> Spec:
    """Files are data: only the user may name a library to load."""
    if finding.target.argument:
        command = shlex.join(["gemmfuzz", verb, str(path), "--target", str(finding.target)])
        raise BadInput(f"{path} names a library, which is loaded only if you name it too: {command}")
    return targets.parse(finding.target.name)


def replay(
    entries: Sequence[Entry], default: Spec, options: Options, budget: Budget
) -> Iterator[tuple[Entry, Verdict]]:
    """One target at a time. Once the budget is spent, the rest are skipped."""
    for spec in dict.fromkeys(entry.target or default for entry in entries):
        waiting = [entry for entry in reversed(entries) if (entry.target or default) == spec]
        try:
            with Harness(spec, options, budget) as harness:
                while waiting:
                    verdict = _run(harness, waiting[-1].case)
                    yield waiting.pop(), verdict
        except Stopped as stop:
            yield from ((entry, Verdict("skipped", f"stopped ({stop})")) for entry in reversed(waiting))


def place(harness: Harness, case: Case) -> Case | Verdict:
    """The case with its placement, or the verdict that it cannot be run."""
    if harness.description.domain.objection(case):
        return harness.run(case)
    try:
        return harness.admission.admit(case)
    except Skipped as skip:
        return Verdict("skipped", str(skip))


def _run(harness: Harness, case: Case) -> Verdict:
    placed = place(harness, case)
    if isinstance(placed, Verdict):
        return placed
    alone = harness.is_fresh
    verdict = harness.run(placed)
    if not verdict.failed or (alone and verdict.kind != "hang"):
        return verdict
    confirmed = confirm(harness, Failure(placed, verdict, ()))
    if confirmed:
        return confirmed.verdict
    return Verdict("skipped", f"failed once ({verdict.reason}), but that could not be confirmed in a fresh worker")
