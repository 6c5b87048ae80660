"""Telling, without an experiment, which cases may meet a bug that is already found."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from gemmfuzz.findings.failure import BAD_VALUES, Failure
from gemmfuzz.findings.triggers import Edges, Overflow, Setting, Trigger, from_json
from gemmfuzz.shrink.threshold import Threshold
from gemmfuzz.space.order import PLAIN, traits
from gemmfuzz.space.region import Region
from gemmharness.model.call import SIZES, Case, as_c, column_major
from gemmharness.model.placement import Placement


@dataclass
class Conditions:
    """Where a bug may be met. They spare us launching it again if it kills the worker.

    They may be far wider than the bug, so a failure that meets them is put down to it only by its triggers.
    """

    family: str
    symptom: str
    needs: frozenset[str]
    least: tuple[int, ...]  # m, n, k and batch
    edges: frozenset[tuple[str, str]]  # those against unmapped memory or across a line
    region: Region | None
    fatal: bool
    intermittent: bool
    plain: tuple[str, ...]  # fields that must have their plainest value
    order: str = "col"  # a column-major bug is also met by the row-major form of its cases
    triggers: tuple[Trigger, ...] | None = None  # None if they were not stored
    failures: int = 0  # that they have accounted for
    hits: int = 0
    last_sample: int = 1

    @classmethod
    def shared(
        cls, failure: Failure, shrunk: Case, threshold: Threshold | None, triggers: tuple[Trigger, ...]
    ) -> "Conditions":
        """What a failure has in common with the shrunk case of its bug."""
        case = failure.case
        needs = traits(case) & traits(shrunk)
        least = tuple(min(getattr(case, field), getattr(shrunk, field)) for field in SIZES)
        if threshold and failure.family:  # the family stands for the type, the alignment and the sizes
            needs, least = frozenset(), tuple(min(size, 1) for size in least)
        both = edges(case) & edges(shrunk)
        return cls(
            failure.family,
            failure.symptom,
            needs,
            least,
            both,
            threshold.region if threshold else None,
            failure.verdict.fatal,
            shrunk.repeats > 1,
            tuple(
                dict.fromkeys(x.field for x in triggers if isinstance(x, Setting) and x.is_plain and x.field in PLAIN)
            ),
            case.order,
            triggers,
        )

    def within(self, region: Region) -> "Conditions":
        """For an overflow of sizes, each of which can make up for another."""
        return replace(self, region=region, least=tuple(min(size, 1) for size in self.least))

    @property
    def every_trigger(self) -> tuple[Trigger, ...]:
        if self.region:
            return (Overflow(self.order, self.region),)
        return (*(self.triggers or ()), *([Edges(self.order)] if self.edges else []))

    def met_by(self, case: Case, family: str) -> bool:
        turns = (case.order, self.order) == ("row", "col")
        return family == self.family and self._met_by(_turned(case) if turns else case)

    def _met_by(self, case: Case) -> bool:
        return (
            (self.region is None or self.region.holds(case))
            and all(getattr(case, field) >= least for field, least in zip(SIZES, self.least, strict=True))
            and all(getattr(case, field) == PLAIN[field] for field in self.plain)
            and self.edges <= edges(case)
            and self.needs <= traits(case)
        )

    def explains(self, failure: Failure) -> bool:
        alike = failure.may_become(self.symptom) or {failure.symptom, self.symptom} <= set(BAD_VALUES)
        return (alike or self.region is not None) and self.met_by(failure.case, failure.family)

    @property
    def worth_avoiding(self) -> bool:
        """Only conditions that leave most of the space open, or the search would stop testing anything."""
        return self.fatal and bool(self.region or self.edges or (self.family and self.needs))

    def avoids(self, case: Case, family: str) -> bool:
        return self.worth_avoiding and self.met_by(case, family)

    def spare(self, case: Case) -> Case | None:
        """For a case that meets them: the same without the placement that shows the bug, if that is enough."""
        return case.placed(Placement(case.placement.guard)) if self.edges and case.placement else None

    def to_json(self) -> dict[str, Any]:
        data = {key: getattr(self, key) for key in _STORED}
        region = self.region and self.region._asdict()
        return data | {key: list(data[key]) for key in ("least", "plain")} | {
            "needs": sorted(self.needs), "edges": dict(sorted(self.edges)), "region": region,
            **({} if self.triggers is None else {"triggers": [each.to_json() for each in self.triggers]}),
        }  # fmt: skip

    @classmethod
    def from_json(cls, data: Any) -> "Conditions | None":
        """None for an entry that is damaged: it only saves time, and will be learnt again."""
        try:
            read = cls(**{key: kind(data[key]) for key, kind in _STORED.items()})
            read.triggers = tuple(map(from_json, data["triggers"])) if "triggers" in data else None
        except (TypeError, ValueError, OverflowError, KeyError, AttributeError, ZeroDivisionError):
            return None
        return read if len(read.least) == len(SIZES) and set(read.plain) <= PLAIN.keys() else None

    def is_due_for_a_sample(self, hits: int = 1) -> bool:
        """Counts hits. Ever more rarely, one is examined in full, in case another bug hides behind this one."""
        self.hits += hits
        # Least often where a look costs workers or repeats; most often where the conditions say least.
        spacing = 16 if self.fatal or self.intermittent else 4 if self.region else 2
        if self.hits < spacing * self.last_sample:
            return False
        self.last_sample = self.hits
        return True


def _region(data: Any) -> Region | None:
    return None if data is None else Region(*(kind(data[key]) for key, kind in Region.__annotations__.items()))


_turned = lru_cache(16)(column_major)
_STORED: dict[str, Callable[[Any], Any]] = {
    "family": str,
    "symptom": str,
    "needs": lambda names: frozenset(map(str, names)),
    "least": lambda sizes: tuple(map(int, sizes)),
    "edges": lambda sides: frozenset(sides.items()),
    "region": _region,
    "fatal": bool,
    "intermittent": bool,
    "plain": lambda names: tuple(map(str, names)),
    "order": str,
}


def edges(case: Case) -> frozenset[tuple[str, str]]:
    """D's count as C's."""
    return frozenset((as_c(name), side) for name, side in (case.placement.flush if case.placement else ()))
