"""How slow a user's kernel is, so that a loop in Python is given small cases and is no hang."""

import statistics
from collections import deque

from gemmharness.model import Call, Domain, Trace
from gemmharness.pool.ordinary import resized

_TELLING = 1 << 13  # products, below which a call's time is mostly overhead
_TOO_FEW = 1 << 8  # products to excuse any slowness
_SAMPLES = 9
_SLOW = 5e-9  # seconds a product, up to which the usual estimate serves and no clock steers the search


class Pace:
    def __init__(self) -> None:
        self._samples: deque[float] = deque(maxlen=_SAMPLES)
        self._per_product = 0.0
        self._per_step: dict[str | None, float] = {}  # along one size, or with None through the products

    def note(self, case: Call, trace: Trace) -> None:
        if trace.seconds and trace.seconds > 0.02 and case.work >= _TELLING:
            self._samples.append(trace.seconds / case.work)
            typical = statistics.median_low(self._samples)
            self._per_product = typical if typical > _SLOW and len(self._samples) > 1 else 0

    def note_slow(self, case: Call, seconds: float) -> None:
        """Where one size outweighs all others, the time is laid to a loop along it."""
        size = next((each for each in case.sizes if getattr(case, each) ** 2 >= case.work), None)
        self._per_step[size] = seconds / _steps(case, size)

    def seconds(self, case: Call) -> float:
        if not self._per_product and not self._per_step:
            return 0
        return max([self._per_product * case.work, *(x * _steps(case, size) for size, x in self._per_step.items())])


def halvings(case: Call, domain: Domain) -> list[Call]:
    """Smaller cases, least first, each with one size about half of the next one's. None for a case that is small."""
    legal, found = domain.sizes, []
    while case.work > _TOO_FEW and (free := [x for x in legal if getattr(case, x) > max(legal[x][0], 1)]):
        size = max(free, key=lambda each: getattr(case, each))
        half = max(getattr(case, size) // 2 // legal[size].step * legal[size].step, legal[size][0], legal[size].step)
        if (smaller := resized(case, domain, size, half)).sizes[size] >= case.sizes[size]:
            break
        found.append(case := smaller.but(placement=None, repeats=1))
    return found[::-1]


def _steps(case: Call, size: str | None) -> int:
    return int(getattr(case, size)) if size else case.work
