"""Telling, without an experiment, which cases may meet a bug that is already found."""

from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Any

import msgspec

from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.symptom import BAD_VALUES, Symptom
from gemmfuzz.findings.triggers import Edges, Overflow, Setting, Stored, Trigger
from gemmfuzz.space.region import Region
from gemmfuzz.space.traits import Trait, traits
from gemmharness.model import ONLY_TARGET, Call, Operator, Side, change, column_major, least_call
from gemmharness.operators import OPERATORS, PARAMETERS


@dataclass
class Conditions:
    """Where a bug may be met. They spare us launching it again if it kills the worker.

    They may be far wider than the bug, so a failure that meets them is put down to it only by its triggers.
    """

    routine: str
    family: str
    symptom: Symptom
    needs: frozenset[Trait]
    least: tuple[int, ...]  # for each size, and then the batch
    region: Region | None
    fatal: bool
    intermittent: bool
    plain: tuple[str, ...]  # parameters that must have their simplest value
    edges: dict[str, str]  # by tensor: those against unmapped memory or across a line
    order: str = "col"  # a column-major bug is also met by the row-major form of its cases
    triggers: tuple[Stored, ...] | None = None  # None if they were not stored
    # The rest is not stored.
    side: Side = field(default=ONLY_TARGET, compare=False)
    marked: bool = field(default=False, compare=False)  # its bug is, so that what they account for fails no run
    is_proven: bool = field(default=True, compare=False)  # to be its bug's. If not, they last only for this run
    failures: int = field(default=0, compare=False)  # that they have accounted for
    hits: int = field(default=0, compare=False)
    last_sample: int = field(default=1, compare=False)

    @classmethod
    def shared(
        cls, failure: Failure, shrunk: Call, threshold: Region | None, triggers: tuple[Stored, ...]
    ) -> "Conditions":
        """What a failure has in common with the shrunk case of its bug."""
        case = failure.case
        needs = traits(case) & traits(shrunk)
        triggers = tuple(met for each in triggers if (met := each.as_met_in(case)))
        least = tuple(min(getattr(case, field), getattr(shrunk, field)) for field in case.sizes)
        if threshold and failure.family:  # the family stands for the type, the alignment and the sizes
            needs, least = frozenset(), tuple(min(size, 1) for size in least)
        plain = (x.field for x in triggers if isinstance(x, Setting) and x.is_plain and PARAMETERS[x.field].plain)
        return cls(
            case.operator.name, failure.family, failure.symptom, needs, least, threshold, failure.verdict.fatal,
            shrunk.repeats > 1, tuple(dict.fromkeys(plain)), dict(sorted(edges(case) & edges(shrunk))), case.order,
            triggers,
        )  # fmt: skip

    @classmethod
    def from_json(cls, data: object, own: Operator | None = None) -> "Conditions | None":
        """None for an entry that is damaged: it only saves time, and will be learnt again. `own` is its finding's."""
        try:
            read = msgspec.convert(data, cls)
            operator = own if own and read.routine == own.name else OPERATORS[read.routine]
            tried = change(least_call(operator), dict.fromkeys(operator.sizes, 9))
            for trigger in read.triggers or ():
                trigger.is_absent(tried), trigger.cures(tried)
        except (TypeError, ValueError, OverflowError, KeyError, AttributeError, ZeroDivisionError):
            return None
        fits = len(read.least) == len(tried.sizes) and {*read.plain} <= {each.name for each in operator.parameters} & {
            *PARAMETERS
        }
        return read if fits else None

    def to_json(self) -> dict[str, Any]:
        stored = {each.name: getattr(self, each.name) for each in fields(self) if each.compare}
        return dict(msgspec.to_builtins(stored | {"needs": sorted(self.needs)}))

    def within(self, region: Region) -> "Conditions":
        """For an overflow of sizes, each of which can make up for another."""
        return replace(self, region=region, least=tuple(min(size, 1) for size in self.least))

    @property
    def every_trigger(self) -> tuple[Trigger, ...]:
        if self.region:
            return (Overflow(self.order, self.region),)
        return (*(self.triggers or ()), *([Edges(self.order)] if self.edges else []))

    def met_by(self, case: Call, family: str) -> bool:
        turns = (case.order, self.order) == ("row", "col")
        is_ours = (case.operator.name, family) == (self.routine, self.family)
        return is_ours and self._met_by(_turned(case) if turns else case)

    def _met_by(self, case: Call) -> bool:
        return (
            (self.region is None or self.region.holds(case))
            and all(size >= least for size, least in zip(case.sizes.values(), self.least, strict=True))
            and all(getattr(case, field) == PARAMETERS[field].values[0] for field in self.plain)
            and self.edges.items() <= edges(case)
            and self.needs <= traits(case)
            and all(each.is_expected_in(case) for each in self.triggers or ())
        )

    def explains(self, failure: Failure) -> bool:
        alike = failure.may_become(self.symptom) or {failure.symptom, self.symptom} <= set(BAD_VALUES)
        is_ours = failure.side == self.side and (alike or self.region is not None)
        return is_ours and self.met_by(failure.case, failure.family)

    @property
    def worth_avoiding(self) -> bool:
        """Only conditions that leave most of the space open, or the search would stop testing anything.

        A crash of OLD is no reason to leave NEW untested.
        """
        return (
            self.fatal and self.side.name != "OLD" and bool(self.region or self.edges or (self.family and self.needs))
        )

    def avoids(self, case: Call, family: str) -> bool:
        return self.worth_avoiding and self.met_by(case, family)

    def spare(self, case: Call) -> Call | None:
        """For a case that meets them: the same without the placement that shows the bug, if that is enough."""
        return case.placed(case.placement.only(())) if self.edges and case.placement else None

    def is_due_for_a_sample(self, hits: int = 1) -> bool:
        """Counts hits. Ever more rarely, one is examined in full, in case another bug hides behind this one."""
        self.hits += hits
        # Least often where a sample costs workers or repeats; most often where the conditions say least.
        spacing = 16 if self.fatal or self.intermittent else 4 if self.region else 2
        if self.hits < spacing * self.last_sample:
            return False
        self.last_sample = self.hits
        return True


_turned = lru_cache(16)(column_major)


def edges(case: Call) -> frozenset[tuple[str, str]]:
    return frozenset(
        (case.tensor(name).known_as, side) for name, side in (case.placement.flush if case.placement else ())
    )
