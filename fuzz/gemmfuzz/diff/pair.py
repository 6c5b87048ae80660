"""Two targets as one harness, so that an ordinary campaign compares them. A verdict's side says which it is about."""

from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from gemmfuzz.campaign.nodes import Rig
from gemmfuzz.campaign.searcher import BATCHES_PER_CRASH, FREE_CRASHES
from gemmfuzz.diff import common
from gemmfuzz.diff.bits import Bits, Compared
from gemmfuzz.diff.focus import Focus, StandIn, suited
from gemmfuzz.generate.stretch import Shape, shape
from gemmfuzz.rerun.algorithms import recommended, refit
from gemmfuzz.rerun.stored import run_again, worst
from gemmharness.harness import Harness
from gemmharness.model import Budget, Call, CannotTest, Domain, Side, Stopped, Verdict, domain_of, objection
from gemmharness.model.requests import Choice, Survey
from gemmharness.model.stopwatch import Seconds, summed
from gemmharness.pool.executor import Executor

_SAT_OUT = Verdict("avoided", side=Side("OLD"))


@dataclass
class Notes:
    """What a pair has seen besides its verdicts."""

    bits: Compared = field(default_factory=Compared)
    newly_refused: list[tuple[Call, str]] = field(default_factory=list)  # OLD passes these
    only_old: set[Call] = field(default_factory=set)  # cases that failed, and not on NEW
    lost: list[tuple[str, str]] = field(default_factory=list)  # by side, the workers that no case accounts for

    def add(self, other: "Notes") -> None:
        self.bits.add(other.bits)
        self.newly_refused += other.newly_refused
        self.only_old |= other.only_old
        self.lost += other.lost


@dataclass(frozen=True)
class PairRig(Rig):
    """Its specs are NEW's and then OLD's."""

    stored: frozenset[Shape] = frozenset()  # whose bits are compared however long that takes

    def build(self, budget: Budget, executors: Sequence[Executor] = ()) -> "Pair":
        with ExitStack() as stack:
            new, old = (
                stack.enter_context(Harness(spec, self.options, budget, *executors[at : at + 1]))
                for at, spec in enumerate(self.specs)
            )
            pair = Pair(old, new, self.stored)
            stack.pop_all()
        return pair


class Pair(StandIn):
    """In all else it is NEW."""

    def __init__(self, old: Harness, new: Harness, stored: frozenset[Shape]) -> None:
        super().__init__(new)
        self.old, self.new, self._stored = old, new, stored
        self.description = replace(
            new.description, domains=common.shared(old.description.domains, new.description.domains)
        )
        self.notes, self.bits = Notes(), Bits(old, new)
        self._cases = self._crashes = 0
        # On one device their halves of the memory are equal, so that a case has the same placement in both.
        self._old_share = 1 if old.spec.device == new.spec.device else old.admission.memory / new.admission.memory
        try:
            self.confine(min(new.admission.memory, int(old.admission.memory / self._old_share)))
        except CannotTest as error:
            raise CannotTest(f"{error}, of which each target gets half") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.old.close()
        self.new.close()

    def confine(self, memory: int) -> None:
        self.new.confine(memory // 2)
        self.old.confine(int(memory * self._old_share) // 2)
        self.admission = replace(self.new.admission, memory=memory)

    def domain(self, case: Call) -> Domain:
        return domain_of((*self.description.domains, *self.new.description.domains), case) or self.old.domain(case)

    def focused(self, side: Side) -> Focus:
        return Focus(self.old, self.new, side) if side.name == "OLD" else Focus(self.new, self.old, side)

    def side_of(self, case: Call) -> Side:
        verdict = worst(run_again(self, case)).verdict
        return verdict.side if verdict.failed else Side("NEW")

    def drain(self) -> list[Any]:
        notes, self.notes = self.notes, Notes()
        notes.lost += [(side, why) for side, each in (("OLD", self.old), ("NEW", self.new)) for why in each.drain()]
        return [notes]

    def absorb(self, notes: Iterable[Any]) -> None:
        for each in (*notes, *self.drain()):
            self.notes.add(each)

    def place(self, case: Call, *, exactly: bool = False, in_domain: bool = False) -> Call | Verdict:
        """One that NEW does not take still runs on OLD, since NEW may have dropped what a user relies on."""
        placed = _placed(self.new, case, exactly=exactly)
        if isinstance(placed, Verdict) and placed.kind == "refused":
            theirs = _placed(self.old, case, exactly=exactly)
            placed = theirs if isinstance(theirs, Call) else placed
        return _of("NEW", placed) if isinstance(placed, Verdict) else placed

    def probe(self, case: Call) -> tuple[str, ...]:
        return () if objection(self.new.description.domains, case) else self.new.probe(case)

    def algorithms(self, case: Call, *, exactly: bool = False) -> list[Choice]:
        return [] if objection(self.new.description.domains, case) else self.new.algorithms(case, exactly=exactly)

    def survey(self, request: Survey) -> list[list[Choice]]:
        taken = self._of_new(request)
        found = dict(zip(taken.cases, self.new.survey(taken), strict=True))
        return [found.get(case, [(case.algo, ())]) for case in request.cases]

    def _of_new(self, survey: Survey) -> Survey:
        return replace(survey, cases=[x for x in survey.cases if not objection(self.new.description.domains, x)])

    def spent(self) -> Seconds:
        return summed(self.old.spent(), self.new.spent())

    def run(self, case: Call, *, fresh: bool = False, patience: float = 1) -> Verdict:
        after = self.new.run(case, fresh=fresh, patience=patience)
        return self._judge(case, self.focused(Side("NEW")).on_the_other(case, patience=patience), after, may_wait=False)

    def batch(
        self, cases: Sequence[Call], expected_to_fail: Container[int] = (), spares: int = 1,
        upcoming: Survey | None = None,
    ) -> Callable[[], list[Verdict | None]]:  # fmt: skip
        """It is OLD that may be expected to fail."""
        on_new = self.new.batch(cases, (), spares, upcoming and self._of_new(upcoming))

        def collect() -> list[Verdict | None]:
            after = {at: verdict for at, verdict in enumerate(on_new()) if verdict}
            verdicts: dict[int, Verdict] = {at: _of("NEW", x) for at, x in after.items() if x.failed}
            with suppress(Stopped):  # the next step meets the same stop, and NEW's failures must not be lost
                for at, before in self._on_old(cases, after, expected_to_fail, spares).items():
                    verdicts[at] = self._judge(
                        cases[at], before, after[at], may_wait=shape(cases[at]) not in self._stored
                    )
            return [verdicts.get(at) for at in range(len(cases))]

        return collect

    def _on_old(
        self, cases: Sequence[Call], after: dict[int, Verdict], crashing: Container[int], spares: int
    ) -> dict[int, Verdict]:
        """A case that NEW does not fail is no new failure, so there OLD sits out if it is likely to crash."""
        verdicts, waiting = dict[int, Verdict](), dict[int, Call]()
        self._cases += len(after)
        for at in after:
            if at in crashing and not after[at].failed:
                verdicts[at] = _SAT_OUT
            elif isinstance(placed := _placed(self.old, cases[at]), Verdict):
                verdicts[at] = placed
            elif self.old.domain(placed).algorithms:  # it may take several runs to stand for NEW's
                verdicts[at] = self.focused(Side("NEW")).on_the_other(cases[at])
            else:
                waiting[at] = placed
        while True:
            if self._crashes >= FREE_CRASHES + self._cases // (BATCHES_PER_CRASH * self.old.spec.device.batch):
                verdicts |= {at: _SAT_OUT for at in waiting if not after[at].failed and at not in verdicts}
            if not (waiting := {at: case for at, case in waiting.items() if at not in verdicts}):
                return verdicts
            for at, verdict in zip(waiting, self.old.batch(list(waiting.values()), (), spares)(), strict=True):
                if verdict:
                    verdicts[at] = replace(verdict, instead=waiting[at])
                    self._crashes += verdict.fatal

    def _judge(self, case: Call, before: Verdict, after: Verdict, *, may_wait: bool) -> Verdict:
        if before.passed and after.kind == "refused":
            self.notes.newly_refused.append((case, after.reason))
        if after.failed or after.kind == "flaky":
            return replace(after, side=Side("NEW", before.passed))
        if before.failed:
            self.notes.only_old.add(before.instead or case)
            return replace(before, side=Side("OLD", after.passed))
        if before.kind == "flaky":
            before = replace(before, kind="skipped")
        if unjudged := [x for x in (_of("NEW", after), _of("OLD", before)) if not x.passed]:
            return min(unjudged, key=lambda x: ("error", "skipped", "refused", "avoided").index(x.kind))
        if theirs := self._comparable(case):
            self.bits.compare(theirs, case, self.notes.bits, may_wait=may_wait)
        return after

    def _comparable(self, case: Call) -> Call | None:
        """As OLD runs it for its bits: by the same kernels, or by its first choice if this is NEW's."""
        if isinstance(placed := _placed(self.old, case), Verdict):
            return None
        if "id" not in case.algo:
            return placed
        kernels = self.new.probe(case)
        if (own := refit(self.old, placed)) and kernels and own.kernels == kernels:
            return own.case
        is_first = any(each.case.algo == case.algo for each in recommended(self.new, case)[:1])
        return next((each.case for each in recommended(self.old, placed)), placed) if is_first else None


def _placed(harness: Harness, case: Call, *, exactly: bool = True) -> Call | Verdict:
    return harness.place(suited(harness, case), exactly=exactly)


def _of(side: Literal["OLD", "NEW"], verdict: Verdict) -> Verdict:
    return replace(
        verdict, side=Side(side), reason=verdict.reason if verdict.failed else f"on {side}: {verdict.reason}"
    )
