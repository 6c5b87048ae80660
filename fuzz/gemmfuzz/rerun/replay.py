"""Running stored cases and findings again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gemmfuzz.findings.command import command
from gemmfuzz.findings.finding import Finding
from gemmfuzz.rerun.recheck import Recheck, Rechecker
from gemmfuzz.space.edit import with_fewer_operands
from gemmfuzz.space.fit import fit
from gemmfuzz.store import files
from gemmharness.harness import Harness, Options, find_target
from gemmharness.model import BadInput, Budget, Call, Stopped, Verdict, domain_of
from gemmharness.targets import Spec


class Entry(NamedTuple):
    path: Path
    case: Call
    target: Spec | None  # None for a case file, which names no target
    kernels: tuple[str, ...] = ()  # those that a finding was made with
    finding: Finding | None = None


def collect(paths: Sequence[Path], target: Spec | None, verb: str) -> list[Entry]:
    """Reads every file before anything is run or loaded."""
    entries = []
    for given in paths:
        path = files.resolve(given)
        found = list(files.read_all(path)) if path.is_dir() else [(path, files.read(path))]
        if not found:
            raise BadInput(f"{given}: holds no .json file")
        for file, entry in found:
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
    return find_target(str(finding.target))


def replay(
    entries: Sequence[Entry], default: Spec, options: Options, budget: Budget
) -> Iterator[tuple[Entry, Recheck]]:
    """One target at a time. Once the budget is spent, the rest are skipped."""
    for spec in dict.fromkeys(entry.target or default for entry in entries):
        waiting = [entry for entry in reversed(entries) if (entry.target or default) == spec]
        try:
            with Harness(spec, options, budget) as harness:
                while waiting:
                    result = run_entry(harness, waiting[-1])
                    yield waiting.pop(), result
        except Stopped as stop:
            skipped = Verdict("skipped", f"work stopped before this case and those after it ({stop})")
            yield from ((entry, Recheck(entry.case, skipped, stopped=True)) for entry in reversed(waiting))


def run_entry(harness: Harness, entry: Entry) -> Recheck:
    rechecker = Rechecker(harness, in_a_campaign=False)
    if entry.finding:
        return rechecker.finding(entry.finding)
    case, domain = entry.case, domain_of(harness.description.domains, entry.case)
    # hipBLASLt's calls have a D unless told otherwise, and most targets take none.
    if domain and len(fit(case, domain).operands) < len(case.operands) and (merged := with_fewer_operands(case)):
        result = rechecker.case(merged)
        reason = "; ".join(filter(None, (result.verdict.reason, "with D merged into C")))
        return result._replace(verdict=replace(result.verdict, reason=reason))
    return rechecker.case(case, entry.kernels)
