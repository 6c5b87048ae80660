"""How slow a user's kernel is, so that a loop in Python is given small cases and is no hang."""

import statistics
from collections import deque
from dataclasses import replace
from typing import Any, NamedTuple

from gemmharness.model.call import SIZES, Case
from gemmharness.model.domain import Domain

_TELLING = 1 << 13  # products, below which a call's time is mostly overhead
_TOO_FEW = 1 << 8  # products to excuse any slowness
_SAMPLES = 9
_SLOW = 5e-9  # seconds a product, up to which the usual estimate serves and no clock steers the search


class Trace(NamedTuple):
    """Of one call to a user's function."""

    steps: tuple[int, ...]  # from line to line
    seconds: float | None  # None if it compiled
    unheld: tuple[str, ...] = ()  # the autotuners that it met, and for which no configuration was chosen


class Pace:
    def __init__(self) -> None:
        self._samples: deque[float] = deque(maxlen=_SAMPLES)
        self._per_product = 0.0
        self._per_step: dict[str | None, float] = {}  # along one size, or with None through the products

    def note(self, case: Case, trace: Trace) -> None:
        if trace.seconds and trace.seconds > 0.02 and _products(case) >= _TELLING:
            self._samples.append(trace.seconds / _products(case))
            typical = statistics.median_low(self._samples)
            self._per_product = typical if typical > _SLOW and len(self._samples) > 1 else 0

    def note_slow(self, case: Case, seconds: float) -> None:
        """Where one size outweighs all others, the time is laid to a loop along it."""
        size = next((each for each in SIZES if getattr(case, each) ** 2 >= _products(case)), None)
        self._per_step[size] = seconds / _steps(case, size)

    def seconds(self, case: Case) -> float:
        if not self._per_product and not self._per_step:
            return 0
        return max(
            [self._per_product * _products(case), *(x * _steps(case, size) for size, x in self._per_step.items())]
        )


def halvings(case: Case, domain: Domain) -> list[Case]:
    """Smaller cases, least first, each with one size about half of the next one's. None for a case that is small."""
    assert domain.declared
    legal, found = domain.declared.sizes, []
    repacked = {field: None for name in domain.packed for field in (f"ld{name}", f"stride_{name}")}
    while _products(case) > _TOO_FEW and (free := [x for x in SIZES if getattr(case, x) > max(legal[x][0], 1)]):
        size = max(free, key=lambda each: getattr(case, each))
        half = max(getattr(case, size) // 2 // legal[size].step * legal[size].step, legal[size][0], legal[size].step)
        if half == getattr(case, size):
            break
        changes: dict[str, Any] = {**repacked, size: half}
        found.append(case := replace(case, **changes, placement=None, repeats=1))
    return found[::-1]


def _steps(case: Case, size: str | None) -> int:
    return int(getattr(case, size)) if size else _products(case)


def _products(case: Case) -> int:
    return case.batch * case.m * case.n * case.k
