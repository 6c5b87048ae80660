"""Running stored cases and findings again."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gemmfuzz import files
from gemmfuzz.command import command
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
        again = command(verb, path, "--target", finding.target)
        raise BadInput(f"{path} names a library, which is loaded only if you name it too: {again}")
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
            yield from ((entry, Verdict("skipped", f"{STOPPED} ({stop})")) for entry in reversed(waiting))


def _run(harness: Harness, case: Case) -> Verdict:
    placed = harness.place(case)
    if isinstance(placed, Verdict):
        return placed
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
