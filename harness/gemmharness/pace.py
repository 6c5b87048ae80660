"""How slow an author's kernel is on the host, so that a loop in Python is given small cases and is no hang."""

import statistics
from collections import deque
from typing import NamedTuple

from gemmharness.case import Case

_TELLING = 1 << 13  # products, below which a call's time is mostly overhead
_SAMPLES = 9
_SLOW = 5e-9  # seconds a product, up to which the usual estimate serves and no clock steers the search


class Trace(NamedTuple):
    """Of one call to an author's function."""

    steps: tuple[int, ...]  # from line to line
    seconds: float | None  # None if it compiled


class Pace:
    def __init__(self) -> None:
        self._samples: deque[float] = deque(maxlen=_SAMPLES)
        self._per_product = 0.0

    def note(self, case: Case, trace: Trace) -> None:
        if trace.seconds and trace.seconds > 0.02 and _products(case) >= _TELLING:
            self._samples.append(trace.seconds / _products(case))
            typical = statistics.median_low(self._samples)
            self._per_product = typical if typical > _SLOW and len(self._samples) > 1 else 0

    def seconds(self, case: Case) -> float:
        return self._per_product * _products(case)


def _products(case: Case) -> int:
    return case.batch * case.m * case.n * case.k
