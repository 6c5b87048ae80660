"""Comparing the bits that two targets give on real-valued data."""

import hashlib
import math
from collections import Counter
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from gemmfuzz.diff import distance
from gemmfuzz.generate.lottery import Lottery
from gemmharness.guard.host import HostAdmission
from gemmharness.harness import Harness
from gemmharness.model import Call, Measurement, Verdict, is_small, rounds

OLD, NEW = "OLD", "NEW"
_RUNS = 4  # one to warm up, and the best of the rest
_MORE_RUNS = 8  # in which each side must still agree with itself, before a difference counts
_FRESH_WORKERS, _SAMPLE = 3, 16  # and in which it must too, for this many of the changes
_MOST_FAILURES = 3  # each may cost a worker


class Change(NamedTuple):
    cases: dict[str, Call]  # as each side ran it
    digests: dict[str, bytes]
    distance: distance.Distance
    time_ratio: float


@dataclass
class Compared:
    cases: int = 0  # on which each side agrees with itself
    changes: list[Change] = field(default_factory=list)
    confirmed: bool = False  # whether the changes have held in fresh workers
    unsteady: list[tuple[str, Call]] = field(default_factory=list)  # a side, and a case on which it differs from itself
    failures: list[tuple[str, Call, Verdict]] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    seconds: list[tuple[float, float]] = field(default_factory=list)  # OLD's and NEW's, for each case

    def add(self, other: "Compared") -> None:
        self.cases += other.cases
        self.changes += other.changes
        self.unsteady += other.unsteady
        self.failures += other.failures
        self.left_out += other.left_out
        self.seconds += other.seconds

    @property
    def time_ratio(self) -> float | None:
        """NEW ÷ OLD: the median of the slowest quarter, as the quickest calls are mostly our own overhead."""
        slowest = sorted(self.seconds, key=math.prod)[3 * len(self.seconds) // 4 :]
        return median(new / old for old, new in slowest) if slowest else None


class Bits:
    def __init__(self, old: Harness, new: Harness) -> None:
        self._harnesses = {OLD: old, NEW: new}
        self._lottery = Lottery(0)
        self._failures = Counter[str]()  # by side

    def compare(self, old: Call, new: Call, into: Compared, *, may_wait: bool = False) -> None:
        """For a case that passes on both. One that `may_wait` may be left out for its cost."""
        cases = {NEW: new, OLD: old}  # NEW first, so that a crash of OLD hides none of its own
        if not rounds(new) or not self._admit(new, may_wait, into) or not (seen := self._measure(cases, _RUNS, into)):
            return
        differ = seen[OLD].output != seen[NEW].output
        if differ and all(each.steady for each in seen.values()):
            if not (again := self._measure(cases, _MORE_RUNS, into)):
                return
            seen = {side: _merged(seen[side], again[side]) for side in seen}
        into.seconds.append((seen[OLD].seconds, seen[NEW].seconds))
        into.unsteady += ((side, cases[side]) for side, each in seen.items() if not each.steady)
        if all(each.steady for each in seen.values()):
            into.cases += 1
            if differ:
                digests = {side: _digest(each) for side, each in seen.items()}
                apart = distance.between(new, seen[OLD], seen[NEW])
                into.changes.append(Change(cases, digests, apart, seen[NEW].seconds / seen[OLD].seconds))

    def confirm(self, into: Compared) -> None:
        """A library may settle on its kernels once in each process, and so agree with itself only within one."""
        for side in [OLD, NEW] * _FRESH_WORKERS:
            sample = into.changes[:: max(len(into.changes) // _SAMPLE, 1)]
            if not all(self._holds(side, change, fresh=not index) for index, change in enumerate(sample)):
                self._sift(side, into)
        into.confirmed = True

    def _sift(self, side: str, into: Compared) -> None:
        held: list[Change] = []
        for change in into.changes:
            if self._holds(side, change, fresh=False):
                held.append(change)
            else:
                into.unsteady.append((side, change.cases[side]))
                into.cases -= 1
        into.changes = held

    def _holds(self, side: str, change: Change, *, fresh: bool) -> bool:
        answer = self._harnesses[side].measure(change.cases[side].but(repeats=1), fresh=fresh)
        return isinstance(answer, Measurement) and _digest(answer) == change.digests[side]

    def _admit(self, case: Call, may_wait: bool, into: Compared) -> bool:
        """The host does most of the work, whatever the device."""
        if is_small(case) and (not may_wait or self._lottery.admits(case, HostAdmission.estimate(case))):
            return True
        into.left_out["for their size"] += 1
        return False

    def _measure(self, cases: dict[str, Call], runs: int, into: Compared) -> dict[str, Measurement] | None:
        seen = {}
        for side, case in cases.items():
            if self._failures[side] >= _MOST_FAILURES:
                into.left_out["after those failures"] += 1
                return None
            answer = self._harnesses[side].measure(case.but(repeats=runs))
            if isinstance(answer, Measurement):
                seen[side] = answer
                continue
            if answer.failed or answer.kind == "error":
                self._failures[side] += 1
                into.failures.append((side, case, answer))
            else:
                into.left_out[f"as {answer.kind} on {side}"] += 1
            return None
        return seen


def _merged(first: Measurement, second: Measurement) -> Measurement:
    steady = first.steady and second.steady and first.output == second.output
    return first._replace(steady=steady, seconds=min(first.seconds, second.seconds))


def _digest(measurement: Measurement) -> bytes:
    return hashlib.sha256(measurement.output).digest()
