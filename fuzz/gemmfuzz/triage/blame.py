"""Putting a failure down to a bug that is already found. The evidence is that it passes without that bug's triggers."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gemmfuzz.findings.conditions import Conditions
from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.triggers import Trigger
from gemmfuzz.rerun.algorithms import Variant, admit, is_recommended
from gemmfuzz.rerun.rate import first_pass, is_cheap
from gemmfuzz.space.family import family
from gemmfuzz.space.fit import as_declared
from gemmharness.harness import Harness
from gemmharness.model import Call

_MOST_BUGS = 4  # in one case


class Doubt(NamedTuple):
    """A case that fails without a bug's trigger, and so shows another bug."""

    trigger: Trigger
    survivor: Failure


class Blame:
    def __init__(self, harness: Harness, known: Sequence[Conditions], *, needs_proof: bool = True) -> None:
        """With `needs_proof`, a marked bug accounts for no failure on which one of its cures cannot be tried."""
        self._harness, self._known, self._needs_proof = harness, known, needs_proof
        self._untried = 0  # triggers for which no cure was judged

    def culprit(self, failure: Failure, removed: tuple[Trigger, ...] = ()) -> Conditions | Doubt | None:
        """The conditions that account for it, or why those that it meets do not. None if it meets none."""
        doubts: dict[tuple[Trigger, ...], Doubt] = {}
        for known in self._known:
            if not known.explains(failure) or (known.intermittent and self._is_steady(failure)):
                continue
            if (triggers := known.every_trigger) not in doubts:
                untried = self._untried
                if doubt := self.doubt(failure, triggers, removed=removed):
                    doubts[triggers] = doubt
                elif not (self._needs_proof and known.marked and self._untried > untried):
                    return known
        return next(iter(doubts.values()), None)

    def doubt(
        self, failure: Failure, triggers: Iterable[Trigger], *, strict: bool = False, removed: tuple[Trigger, ...] = ()
    ) -> Doubt | None:
        """Unless `strict`, it may lack a trigger that is not plain: conditions say which of those a bug needs."""
        for trigger in triggers:
            if trigger.is_absent(failure.case) or (trigger.is_plain and trigger in removed):
                if strict or trigger.is_plain:
                    return Doubt(trigger, failure)
            elif survivor := self._survivor(failure, trigger, removed):
                return Doubt(trigger, survivor)
        return None

    def _is_steady(self, failure: Failure) -> bool:
        return is_cheap(self._harness, failure.verdict) and not first_pass(self._harness, failure.case)

    def _survivor(self, failure: Failure, trigger: Trigger, removed: tuple[Trigger, ...]) -> Failure | None:
        """None if a cure passes, or meets only another bug that is found, or if none can be run."""
        first = None
        for case, kernels in filter(None, map(self._admit, trigger.cures(failure.case))):
            verdict = self._harness.run(case)
            if verdict.passed:
                return None
            if verdict.failed:
                left = Failure(case, verdict, kernels)
                if len(removed) < _MOST_BUGS and isinstance(self.culprit(left, (*removed, trigger)), Conditions):
                    return None
                first = first or left
        self._untried += first is None
        return first

    def _admit(self, case: Call) -> Variant | None:
        """Not one that would tell nothing: past a kernel's limits, not promised, or at a known crash."""
        harness = self._harness
        declared = as_declared(case, harness.domain(case))
        if any(getattr(declared, size) < getattr(case, size) for size in case.sizes):
            return None
        variant = admit(harness, declared)
        if not variant or not is_recommended(harness, variant.case):
            return None
        name = family(variant.kernels)
        return None if any(each.avoids(variant.case, name) and not each.edges for each in self._known) else variant
