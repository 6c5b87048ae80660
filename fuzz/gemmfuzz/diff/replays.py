"""Running one target's case on the other, which may have other settings and number its algorithms differently."""

from typing import Any

from gemmfuzz.rerun import algorithms
from gemmharness.harness import Harness
from gemmharness.model import NO_ALGO, Call, Verdict


def place(harness: Harness, case: Call, *, exactly: bool) -> Call | Verdict:
    """A target that lacks the case's settings is asked for the same product without them."""
    if case.algo and harness.description.domain.objection(case):
        case = case.but(algo=NO_ALGO)
    return harness.place(case, exactly=exactly)


def replay(harness: Harness, case: Call, kernels: tuple[str, ...], *, fresh: bool, patience: float = 1) -> Verdict:
    """Only kernel names show that an algorithm is the same one. Without them, every recommended one must pass."""
    placed = place(harness, case, exactly=True)
    if isinstance(placed, Verdict):
        return placed
    others = [] if kernels else [each.case for each in algorithms.recommended(harness, placed)]
    cases = enumerate(dict.fromkeys((*algorithms.to_replay(harness, placed, kernels), *others)))
    return algorithms.worst((x, harness.run(x, fresh=fresh and not index, patience=patience)) for index, x in cases)[1]


class Exclusive:
    """A harness that runs only what another target passes, so that shrinking cannot slide into a bug of both."""

    def __init__(self, harness: Harness, other: Harness) -> None:
        self._harness, self._other = harness, other

    def __getattr__(self, name: str) -> Any:
        return getattr(self._harness, name)

    def run(self, case: Call, *, fresh: bool = False, patience: float = 1) -> Verdict:
        placed = self._harness.place(case, exactly=True)
        if isinstance(placed, Verdict):
            return placed
        if not replay(self._other, placed, self._harness.probe(placed), fresh=False, patience=patience).passed:
            return Verdict("skipped", "the other target does not pass it")
        return self._harness.run(placed, fresh=fresh, patience=patience)
