"""Recognising a bug that is already found, without an experiment."""

from dataclasses import dataclass

from gemmfuzz.failure import BAD_VALUES, Failure
from gemmfuzz.shrink.order import PLAIN, traits
from gemmfuzz.threshold import Threshold
from gemmharness.case import SIZES, Case, column_major


@dataclass
class Conditions:
    """What a bug is known to need. They spare us shrinking it again, and launching it again if it kills the worker."""

    family: str
    symptom: str
    needs: frozenset[str]
    least: tuple[int, ...]  # m, n, k and batch
    edges: frozenset[tuple[str, str]]  # those against a hole or across a line
    threshold: Threshold | None
    fatal: bool
    intermittent: bool
    plain: tuple[str, ...]  # fields that must have their plainest value
    hits: int = 0
    last_look: int = 1

    @classmethod
    def shared(
        cls, failure: Failure, shrunk: Case, threshold: Threshold | None, plain: tuple[str, ...]
    ) -> "Conditions":
        """What a failure has in common with the shrunk case of its bug."""
        case = failure.case
        needs = traits(case) & traits(shrunk)
        if threshold and failure.family:  # the family stands for the type and the alignment
            needs = frozenset()
        least = tuple(min(getattr(case, field), getattr(shrunk, field)) for field in SIZES)
        both = edges(case) & edges(shrunk)
        return cls(
            failure.family,
            failure.symptom,
            needs,
            least,
            both,
            threshold,
            failure.verdict.fatal,
            shrunk.repeats > 1,
            plain,
        )

    def met_by(self, case: Case, family: str) -> bool:
        return family == self.family and any(map(self._met_by, {case, column_major(case)}))

    def _met_by(self, case: Case) -> bool:
        return (
            (self.threshold is None or self.threshold.reached(case))
            and all(getattr(case, field) >= least for field, least in zip(SIZES, self.least, strict=True))
            and all(getattr(case, field) == PLAIN[field] for field in self.plain)
            and self.edges <= edges(case)
            and self.needs <= traits(case)
        )

    def explains(self, failure: Failure) -> bool:
        alike = failure.may_become(self.symptom) or {failure.symptom, self.symptom} <= set(BAD_VALUES)
        return (alike or self.threshold is not None) and self.met_by(failure.case, failure.family)

    @property
    def worth_avoiding(self) -> bool:
        """Only conditions that leave most of the space open, or the search would stop testing anything."""
        return self.fatal and bool(self.threshold or self.edges or (self.family and self.needs))

    def due_for_a_look(self) -> bool:
        """Counts a hit. Ever more rarely, one is examined in full, in case another bug hides behind this one."""
        self.hits += 1
        # Least often where a look costs workers or repeats; most often where the conditions say least.
        spacing = 16 if self.fatal or self.intermittent else 4 if self.threshold else 2
        if self.hits < spacing * self.last_look:
            return False
        self.last_look = self.hits
        return True


def edges(case: Case) -> frozenset[tuple[str, str]]:
    """D's count as C's."""
    return frozenset(
        ("c" if name == "d" else name, side) for name, side in (case.placement.flush if case.placement else ())
    )
