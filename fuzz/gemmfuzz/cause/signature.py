"""Naming the bug behind a failure, so that two failures can be told to be one bug."""

import math
import re
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from gemmfuzz.findings.failure import BAD_VALUES, POISONED, WRONG, Failure
from gemmfuzz.findings.show import listed
from gemmfuzz.shrink.shrinker import Shrinker
from gemmfuzz.shrink.threshold import Threshold
from gemmfuzz.space import boundaries
from gemmfuzz.space.order import PATHS, TAIL, told_apart, traits
from gemmharness.guard import data
from gemmharness.model.call import D_AS_C, SIZES
from gemmharness.model.dtypes import DTYPES


def threshold_signatures(failure: Failure, threshold: Threshold) -> tuple[str, ...]:
    """A name for each unit that the threshold may be counted in. Failures that share any one are the same bug."""
    axis = threshold.axis
    # One kernel family with one formula is one bug, whichever operand shows it. Without names, only the operand
    # can keep two bugs apart.
    where = f"{failure.family}{' batch' * axis.is_batch}" if failure.family else D_AS_C.get(axis.field, axis.field)
    bits = math.log2(threshold.measure(axis))
    bits = round(bits) if threshold.scope == "extent" else round(bits, 2)
    values = {"bytes": bits + math.log2(axis.size), "elements": bits}
    return tuple(f"{where}: {threshold.scope} of 2^{values[unit]:.2f} {unit}" for unit in threshold.units)


def in_family(failure: Failure) -> str:
    return f" in {failure.family}" if failure.family else ""


class Symptom(NamedTuple):
    """How a shrunk failure without a threshold is known."""

    failure: Failure
    only_with_nan: bool

    @classmethod
    def of(cls, shrinker: Shrinker) -> "Symptom":
        failure, case = shrinker.best, shrinker.case
        suspect = failure.symptom == POISONED and data.poison(case) == data.NAN_POISON
        return cls(failure, suspect and shrinker.run(replace(case, seed=case.seed ^ 1)).passed)

    @property
    def across_a_line(self) -> list[str]:
        return sorted(each for each in traits(self.failure.case) if each.endswith("address line"))

    @property
    def signature(self) -> str:
        """The title as if the bug needed all that its case still has, and the type unless an address says more."""
        case = self.failure.case
        title = self.title({*traits(case), *SIZES})
        return title if self.failure.stray or self.across_a_line else f"{title}, as {case.types}"

    def title(self, needed: Collection[str]) -> str:
        """`needed` are the traits, sizes and plain fields that a control has shown to matter."""
        failure, case = self.failure, self.failure.case
        if self.across_a_line:
            return f"Lost carry{in_family(failure)}: {listed(self.across_a_line)}"
        what = "intermittent " * (case.repeats > 1) + self._what(needed)
        what = re.sub(r"^[a-z]+\b", lambda word: word[0].title(), what)  # but not a function's name
        what += in_family(failure)
        needs = [f"a large {field}" for field in boundaries.large_sizes(case)]
        if not failure.stray:  # whose place is enough, and holds while the tail that shows it varies
            needs += filter(None, (self._stable(each) for each in sorted(traits(case)) if each in needed))
            if sizes := [field for field in SIZES if getattr(case, field) > 1 and field in needed]:
                what += f" that depends on {listed(sizes)}{',' * bool(needs)}"
        needs += [TAIL] * (TAIL in needed)
        return f"{what} with {listed(needs)}" if needs else what

    def by_its_path(self, needed: Collection[str]) -> tuple[str, ...]:
        """A name for the path through a family of kernels, such as split-K, that the bug needs, if it needs one.

        Broken logic there may hang, fault or give a wrong result, from one size or type to the next.
        """
        failure = self.failure
        path = [each for each in sorted(traits(failure.case)) if each in needed and each in PATHS]
        return (f"{failure.family} with {listed(path)}",) if failure.family and path and not self.across_a_line else ()

    def unused_memory(self, needed: Collection[str]) -> str:
        """What was multiplied by zero, if it is `only_with_nan`."""
        padded = any(each.startswith("padding") for each in needed)
        return "the old C" if "beta" in needed and not padded else "unused memory"

    def _what(self, needed: Collection[str]) -> str:
        symptom, at, seen = self.failure.symptom, self.failure.stray, self.failure.verdict.observation
        if seen.changed:
            return symptom.replace("stray write near", "write to the elements of")
        if at and " near " in symptom:
            place = {"before": "before the start of", "inside": "in the padding of", "past": "past the end of"}
            return symptom.replace("near", place[at.region])
        if symptom not in BAD_VALUES:
            return symptom
        if self.failure.unwritten:
            return "unwritten output"
        return f"NaN from {self.unused_memory(needed)}" if self.only_with_nan else WRONG

    def _stable(self, trait: str) -> str:
        """One bug may show in any real floating type, so only the kind of type is kept."""
        if not trait.startswith("type "):
            return told_apart(trait, self.failure.case)
        dtype = DTYPES[self.failure.case.dtype]
        kinds = {"a complex type": dtype.parts == 2, "an integer type": dtype.is_integer, "an fp8 type": dtype.is_fp8}
        return next((kind for kind, present in kinds.items() if present), "")
