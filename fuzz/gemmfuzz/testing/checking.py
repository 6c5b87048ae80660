"""The work of `gemmfuzz.check`."""

import os
import unittest
import warnings
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import NoReturn

import hypothesis

from gemmfuzz import replay
from gemmfuzz.command import command
from gemmfuzz.show import describe
from gemmfuzz.terms import in_own_terms
from gemmfuzz.testing import Target
from gemmfuzz.testing.harnesses import harness_for
from gemmharness import casefile
from gemmharness.case import Case
from gemmharness.errors import BadInput, HarnessError, shown
from gemmharness.harness import Harness
from gemmharness.targets import Spec
from gemmharness.verdict import Verdict

_MOST_COSTLY = 6  # failures in one test. Hypothesis would go on shrinking through hundreds
_MANY = 25
_left_out = Counter[str]()  # examples, by test


@lru_cache(4)
def _costly(test: str, spec: Spec) -> dict[Case, Verdict]:
    """The failures of one test that cost a worker."""
    return {}


def failure(target: Target, given: Case | str | os.PathLike[str]) -> str | None:
    """The evidence, if there is a failure."""
    harness = harness_for(target)
    if isinstance(given, Case):
        entries = [replay.Entry(Path(), given, harness.spec)]
    elif isinstance(given, str | os.PathLike):
        entries = replay.collect([Path(given)], harness.spec, "replay")
    else:
        raise BadInput(f"{shown(given)} is neither a gemmfuzz.Case nor a path")
    unchecked = []
    for entry in entries:
        verdict = _run(harness, entry)
        if verdict.kind == "error":
            raise HarnessError(verdict.reason)
        if entry.status(verdict) == "known" and entry.finding:
            unchecked.append(f"known: {entry.finding.title}")
        elif verdict.failed:
            return _evidence(harness, entry, verdict)
        elif not verdict.passed:
            unchecked.append(f"{verdict.kind}: {verdict.reason}")
    return _leave_out(unchecked[0]) if unchecked else None


def _run(harness: Harness, entry: replay.Entry) -> Verdict:
    if not hypothesis.currently_in_test_context():
        return replay.run_entry(harness, entry)
    costly = _costly(os.environ.get("PYTEST_CURRENT_TEST", ""), harness.spec)
    if entry.case in costly:
        return costly[entry.case]
    if len(costly) >= _MOST_COSTLY and "PYTEST_CURRENT_TEST" in os.environ:
        hypothesis.reject()
    verdict = replay.run_entry(harness, entry)
    if verdict.failed and verdict.fatal:
        costly[entry.case] = verdict
    return verdict


def _leave_out(why: str) -> NoReturn:
    """A case that was not checked must not pass."""
    if hypothesis.currently_in_test_context():
        _left_out[test := os.environ.get("PYTEST_CURRENT_TEST", "")] += 1
        if _left_out[test] == _MANY:  # Hypothesis would say only that too much was filtered out
            warnings.warn(f"gemmfuzz has left {_MANY} examples unchecked; the last was {why}", stacklevel=4)
        hypothesis.reject()
    raise unittest.SkipTest(why)


def _evidence(harness: Harness, entry: replay.Entry, verdict: Verdict) -> str:
    case, interface = entry.case, harness.description.interface
    is_stored = entry.path != Path()
    rows = {
        "case": describe(case, interface),
        "finding": entry.finding and entry.finding.title,
        "json": not is_stored and casefile.to_line(case),
        "next": "save that line as case.json, and run " * (not is_stored)
        + command("shrink", entry.path if is_stored else "case.json", "--target", harness.spec),
    }
    lines = (f"  {key:8} {value}" for key, value in rows.items() if value)
    return "\n".join([f"{verdict.kind}: {in_own_terms(verdict.reason, case, interface)}", *lines])
