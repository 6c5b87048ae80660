"""How often a case fails."""

import math
from dataclasses import replace
from typing import NamedTuple

from gemmharness.harness import Harness
from gemmharness.model.call import MAX_REPEATS, Case
from gemmharness.model.verdict import Verdict

_STEADY = 8  # failures in a row from the first run
_MOST_RUNS, _MOST_SECONDS = 800, 5
_MOST_LOST_WORKERS = 2
_MISSED = 0.01  # the chance that a failing case passes all its repeats, if its rate is half of what was measured


class Rate(NamedTuple):
    failures: int
    runs: int

    def __str__(self) -> str:
        return f"{self.failures:,} of {self.runs:,} runs failed"

    @property
    def recurs(self) -> bool:
        """One failure more could be what the first left behind."""
        return self.failures > 1

    @property
    def repeats(self) -> int:
        if self.failures == self.runs:
            return 1
        return min(math.ceil(math.log(_MISSED) / math.log1p(-self.failures / self.runs / 2)), MAX_REPEATS)


def measure_rate(harness: Harness, placed: Case, *, thorough: bool = False) -> Rate:
    """Unless `thorough`, it stops at the first few failures."""
    once = replace(placed, repeats=1)
    most = min(max(int(_MOST_SECONDS / harness.estimate(once)), 2), _MOST_RUNS)
    failures = runs = lost = 0
    while runs < most and lost < _MOST_LOST_WORKERS and (thorough or failures < _STEADY):
        if runs and harness.out_of_faults:
            break
        verdict = harness.run(once)
        failures, runs, lost = failures + verdict.failed, runs + 1, lost + verdict.fatal
    return Rate(failures, runs)


def is_cheap(harness: Harness, failed: Verdict) -> bool:
    """To see again and again."""
    return failed.kind != "hang" and not (failed.fatal and harness.spec.device == "cuda")


def first_pass(harness: Harness, placed: Case) -> Verdict | None:
    """For a case that has failed. None if it is steady, and goes on failing."""
    verdicts = (harness.run(replace(placed, repeats=1)) for _ in range(_STEADY))
    return next((each for each in verdicts if each.passed), None)
