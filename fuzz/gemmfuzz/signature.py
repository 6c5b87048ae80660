"""Telling whether two failures are one bug."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from gemmfuzz import boundaries
from gemmfuzz.edit import change, congruent, reshape
from gemmfuzz.failure import POISONED, WRONG, Failure
from gemmfuzz.shrink.order import traits
from gemmfuzz.shrink.shrinker import Shrinker
from gemmharness.case import DIMENSIONS, Case
from gemmharness.operand import Operand


class Threshold(NamedTuple):
    """Where an ld starts to fail."""

    operand: Operand  # at the first failing ld
    scope: str  # "extent" if more columns lower the threshold, else "stride"

    def measure(self, operand: Operand) -> int:
        return operand.ld * (max(operand.columns - 1, 1) if self.scope == "extent" else 1)

    def reached(self, case: Case) -> bool:
        """In bytes and in elements both, since one dtype cannot tell which it is."""
        operand, least = case.operand(self.operand.name), self.measure(self.operand)
        value = self.measure(operand)
        return (
            operand.outer == self.operand.outer
            and value >= least
            and value * operand.dtype.size >= least * self.operand.dtype.size
        )


def measure_threshold(shrinker: Shrinker) -> Threshold | None:
    """For a case at its threshold: does a smaller ld fail too, given more columns?"""
    if not shrinker.far:
        return None
    case = shrinker.case
    operand = case.operand(shrinker.far[0])
    lower = change(case, {operand.ld_field: max(congruent(operand.ld * 3 // 4, operand.ld), operand.rows)})
    wider = (shrinker.admit(reshape(lower, {operand.columns_field: operand.columns * times})) for times in (2, 3, 4))
    return Threshold(operand, "extent" if any(each and shrinker.same_bug(each) for each in wider) else "stride")


def signatures(failure: Failure, threshold: Threshold | None) -> tuple[str, ...]:
    """Names for the bug behind a shrunk failure. Failures that share any one are the same bug."""
    case = failure.case
    if threshold:
        operand = threshold.operand
        # One kernel family with one formula is one bug, whichever operand shows it. Without names, only the operand
        # can keep two bugs apart.
        where = failure.family or operand.ld_field
        bits = math.log2(threshold.measure(operand))
        bits = round(bits) if threshold.scope == "extent" else round(bits, 2)
        units = (("bytes", bits + math.log2(operand.dtype.size)), ("elements", bits))
        return tuple(f"{where}: {threshold.scope} of 2^{value:.2f} {unit}" for unit, value in units)
    needs = {f"large {field}" for field in boundaries.large_dimensions(case)}
    fault = failure.verdict.observation.fault
    located = failure.symptom.startswith("stray write") or (fault and fault.at)
    if not located:  # the symptom alone says too little
        needs |= traits(case) | {f"{field} > 1" for field in DIMENSIONS if getattr(case, field) > 1}
    return (f"{failure.family}: {failure.symptom} with {', '.join(sorted(needs))}",)


@dataclass
class Conditions:
    """What a bug is known to need. They spare us shrinking it again, and launching it again if it kills the worker."""

    family: str
    symptom: str
    needs: frozenset[str]
    least: tuple[int, ...]  # m, n and k
    threshold: Threshold | None
    fatal: bool
    hits: int = 0

    @classmethod
    def shared(cls, failure: Failure, shrunk: Case, threshold: Threshold | None) -> "Conditions":
        """What a failure has in common with the shrunk case of its bug."""
        case = failure.case
        needs = traits(case) & traits(shrunk)
        if threshold and failure.family:  # the family stands for the type and the alignment
            needs = frozenset()
        least = tuple(min(getattr(case, field), getattr(shrunk, field)) for field in DIMENSIONS)
        return cls(failure.family, failure.symptom, needs, least, threshold, failure.verdict.fatal)

    def met_by(self, case: Case, family: str) -> bool:
        return (
            family == self.family
            and (self.threshold is None or self.threshold.reached(case))
            and all(getattr(case, field) >= least for field, least in zip(DIMENSIONS, self.least, strict=True))
            and self.needs <= traits(case)
        )

    def explains(self, failure: Failure) -> bool:
        symptoms = {self.symptom, failure.symptom}
        alike = self.threshold is not None or len(symptoms) == 1 or symptoms == {WRONG, POISONED}
        return alike and self.met_by(failure.case, failure.family)

    @property
    def worth_avoiding(self) -> bool:
        """Only conditions that leave most of the space open, or the search would stop testing anything."""
        return self.fatal and (self.threshold is not None or any("unmapped" in need for need in self.needs))

    def due_for_a_look(self) -> bool:
        """Counts a hit. Ever more rarely, one is examined in full, in case another bug hides behind this one."""
        self.hits += 1
        bits = self.hits.bit_length() - 1
        return self.hits == 1 << bits and bits > 0 and bits % (4 if self.fatal else 2) == 0
