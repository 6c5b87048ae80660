"""One target of a pair, as triage sees it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from gemmfuzz.rerun.stored import run_again, worst
from gemmharness.harness import Harness
from gemmharness.model import MAX_REPEATS, NO_ALGO, Call, Side, Verdict, objection

if TYPE_CHECKING:
    _Base = Harness
else:
    _Base = object

_RUNS, _SECONDS = 64, 1


class StandIn(_Base):
    """A harness in all that it does not say otherwise."""

    def __init__(self, own: Harness) -> None:
        self.own = own

    def __getattr__(self, name: str) -> Any:
        return getattr(self.own, name)


class Focus(StandIn):
    """For a bug of this side alone, only what the other side passes can fail, so shrinking cannot slide out of it."""

    def __init__(self, own: Harness, other: Harness, side: Side) -> None:
        super().__init__(own)
        self.other, self._side = other, side

    def run(self, case: Call, *, fresh: bool = False, patience: float = 1) -> Verdict:
        return self._as_seen(case, self.own.run(case, fresh=fresh, patience=patience), patience)

    def run_while_passing(self, cases: Sequence[Call], *, patience: float = 1) -> list[Verdict]:
        verdicts = self.own.run_while_passing(cases, patience=patience)
        return [self._as_seen(case, verdict, patience) for case, verdict in zip(cases, verdicts, strict=False)]

    def _as_seen(self, case: Call, verdict: Verdict, patience: float) -> Verdict:
        if verdict.failed and self._side.alone and not self.on_the_other(self.repeated(case), patience=patience).passed:
            return Verdict("skipped", "the other target does not pass it")
        return replace(verdict, side=self._side)

    def repeated(self, case: Call) -> Call:
        """As often as the other side must pass it, as far as that fits: a bug may show only now and then."""
        affordable = min(_RUNS, int(_SECONDS / self.other.estimate(case)))
        return case.but(repeats=min(max(affordable, 1 if case.repeats == 1 else 2 * case.repeats), MAX_REPEATS))

    def on_the_other(self, case: Call, *, fresh: bool = False, patience: float = 1) -> Verdict:
        """Only kernel names show that an algorithm is the same one. Without them, every recommended one must pass."""
        placed = self.own.place(case, exactly=True)
        kernels = self.own.probe(placed) if isinstance(placed, Call) and "id" in case.algo else ()
        case = suited(self.other, placed if isinstance(placed, Call) else case)
        run = partial(self.other.run, fresh=fresh, patience=patience)
        ran = worst(run_again(self.other, case, kernels or ("",), run=run))
        return replace(ran.verdict, instead=ran.case)


def suited(harness: Harness, case: Call) -> Call:
    """A target that lacks the case's settings is asked for the same product without them."""
    return case.but(algo=NO_ALGO) if case.algo and objection(harness.description.domains, case) else case
