"""The seam that every pass works through: the best failure so far, and the test for the same bug.

A passing run costs a millisecond and a failing one may cost a worker. So passes offer candidates simplest first, and
the first that fails ends the pass.
"""

import time
from collections.abc import Iterable

from gemmfuzz.edit import relax
from gemmfuzz.failure import Failure, may_become
from gemmfuzz.kernels import family
from gemmfuzz.shrink.order import simplicity
from gemmharness.case import Case
from gemmharness.harness import Harness
from gemmharness.verdict import Verdict

MAX_SECONDS = 180


class Shrinker:
    def __init__(self, harness: Harness, failure: Failure) -> None:
        self.harness = harness
        self.best = failure
        self.far: tuple[str, ...] = ()  # the operands whose far-apart columns the bug needs
        self._verdicts: dict[Case, Verdict] = {failure.case: failure.verdict}
        self._give_up = time.monotonic() + MAX_SECONDS

    @property
    def case(self) -> Case:
        return self.best.case

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() > self._give_up

    def adopt_first(self, candidates: Iterable[Case], *, any_symptom: bool = False) -> bool:
        """Moves to the first candidate that is simpler and shows the same bug."""
        bar = simplicity(self.case)
        for candidate in candidates:
            if self.out_of_time:
                break
            placed = self.admit(candidate)
            if placed and simplicity(placed) < bar and (failure := self.same_bug(placed, any_symptom=any_symptom)):
                self.best = failure
                return True
        return False

    def admit(self, case: Case) -> Case | None:
        placed = self.harness.place(case)
        return placed if isinstance(placed, Case) else None

    def run(self, placed: Case) -> Verdict:
        if placed not in self._verdicts:
            self._verdicts[placed] = self.harness.run(placed)
        return self._verdicts[placed]

    def fails(self, case: Case) -> bool:
        placed = self.admit(case)
        return placed is not None and self.run(placed).failed

    def same_bug(self, placed: Case, *, any_symptom: bool = False) -> Failure | None:
        kernels = self.harness.probe(placed)
        if family(kernels) != self.best.family:
            return None
        failure = Failure(placed, self.run(placed), kernels)
        if not failure.verdict.failed or (failure.symptom == "hang") != (self.best.symptom == "hang"):
            return None
        if self.far:
            # A wild address faults at one size and misreads at the next. It is the same bug while the same cure works.
            return None if self.fails(relax(placed, self.far)) else failure
        return failure if any_symptom or may_become(self.best.symptom, failure.symptom) else None
