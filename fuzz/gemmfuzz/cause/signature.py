"""Giving a failure the keys of its bug."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

from msgspec import structs

from gemmfuzz.cause.formula import stride_name
from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.keys import Behaviour, Key, Reach
from gemmfuzz.findings.symptom import BAD_VALUES, POISONED, WRONG, Symptom
from gemmfuzz.shrink.shrinker import Shrinker
from gemmfuzz.shrink.threshold import Threshold
from gemmfuzz.space.boundaries import MAX_BLOCKS
from gemmfuzz.space.traits import TAIL, Trait, told_apart, traits
from gemmharness.guard import data
from gemmharness.model import DTYPES

MISALIGNMENT = "misalignment"  # among what a bug needs

_TYPE_KINDS = {"complex": Trait("complex"), "int": Trait("integer"), "uint": Trait("integer")}


def origin(failure: Failure) -> dict[str, Any]:
    """What every kind of key holds."""
    return {"routine": failure.case.operator.name, "family": failure.family}


def threshold_keys(failure: Failure, threshold: Threshold) -> tuple[Key, ...]:
    """One for each unit that the threshold may be counted in. Failures that share any are the same bug."""
    axis = threshold.axis
    # One kernel family with one formula is one bug, whichever operand shows it. Without names, only the operand
    # can keep two bugs apart.
    stride = axis.kind if failure.family else stride_name(axis, any_operand=False)
    bits = round(math.log2(threshold.measure(axis)), 0 if threshold.scope == "extent" else 2)
    values = {"bytes": round(bits + math.log2(axis.size), 2), "elements": bits}
    return tuple(Reach(stride, threshold.scope, values[unit], unit, **origin(failure)) for unit in threshold.units)


class Showing(NamedTuple):
    """How a shrunk failure without a threshold is known."""

    failure: Failure
    only_with_nan: bool

    @classmethod
    def of(cls, shrinker: Shrinker) -> "Showing":
        failure, case = shrinker.best, shrinker.case
        suspect = failure.symptom == POISONED and data.poison(case) == data.NAN_POISON
        return cls(failure, suspect and shrinker.run(case.but(seed=case.seed ^ 1)).passed)

    @property
    def across_a_line(self) -> tuple[Trait, ...]:
        return tuple(sorted(each for each in traits(self.failure.case) if each.kind == "line"))

    @property
    def signature(self) -> Key:
        """The key as if the bug needed all that its case still has, and the type unless an address says more."""
        case = self.failure.case
        key = self.key({*traits(case), *case.sizes})
        return key if self.failure.stray or self.across_a_line else structs.replace(key, types=str(case.types))

    def key(self, needed: Collection[object]) -> Behaviour:
        """`needed` are the traits, sizes and plain parameters that a control has shown to matter."""
        failure, case = self.failure, self.failure.case
        if self.across_a_line:
            return Behaviour(Symptom("carry"), self.across_a_line, **origin(failure))
        needs = [Trait("large", size) for size, value in case.sizes.items() if value >= MAX_BLOCKS]
        sizes: tuple[str, ...] = ()
        if not failure.stray:  # whose place is enough, and holds while the tail that shows it varies
            needs += filter(None, (self._stable(each) for each in traits(case) if each in needed))
            if not (failure.family and MISALIGNMENT in needed):  # whose sizes follow from each type's vectors
                sizes = tuple(size for size, value in case.sizes.items() if value > 1 and size in needed)
        needs += [TAIL] if TAIL in needed else []
        return Behaviour(self._symptom(needed), tuple(sorted(needs)), sizes, case.repeats > 1, **origin(failure))

    def by_its_path(self, needed: Collection[object]) -> tuple[Key, ...]:
        """A key for the path through a family of kernels, such as split-K, that the bug needs, if it needs one.

        Broken logic there may hang, fault or give a wrong result, from one size or type to the next. Where
        kernels have no names the path may be many kernels', so only the sizes are left out, unless the call returns
        without writing anything.
        """
        failure = self.failure
        path = tuple(sorted(each for each in traits(failure.case) if each in needed and each.is_a_path))
        if not path or self.across_a_line:
            return ()
        if failure.family:
            return (Behaviour(Symptom("any"), path, **origin(failure)),)
        key = self.key({each for each in needed if each != TAIL and each not in failure.case.sizes})
        wrong = failure.verdict.observation.wrong
        returns_early = wrong and not failure.stray and wrong.unwritten == wrong.total
        return (key, Behaviour(Symptom("unwritten"), path, **origin(failure))) if returns_early else (key,)

    def source_of_nan(self, needed: Collection[object]) -> Symptom:
        """What was multiplied by zero, if it is `only_with_nan`."""
        padded = any(isinstance(each, Trait) and each.kind in ("ld", "inc") for each in needed)
        is_old = "beta" in needed and not padded
        return Symptom("nan_old", self.failure.case.output.known_as) if is_old else Symptom("nan_unused")

    def _symptom(self, needed: Collection[object]) -> Symptom:
        symptom, at = self.failure.symptom, self.failure.stray
        if self.failure.verdict.observation.changed:
            return Symptom("changed", symptom.operand)
        if at and symptom.kind == "near":
            return Symptom(f"write_{at.region}", symptom.operand)
        if symptom not in BAD_VALUES:
            return symptom
        if self.failure.unwritten:
            return Symptom("unwritten")
        return self.source_of_nan(needed) if self.only_with_nan else WRONG

    def _stable(self, trait: Trait) -> Trait | None:
        """One bug may show in any real floating type, so only the kind of type is kept."""
        if trait.kind != "type":
            return told_apart(trait, self.failure.case)
        dtype = DTYPES[self.failure.case.dtype]
        return Trait("fp8") if dtype.is_fp8 else _TYPE_KINDS.get(dtype.kind)
