"""The variants of a drawn case: the same call with one stride at a boundary, other data and another placement.

A stride keeps its alignment, so a variant is likely to run the same kernel, and needs none compiled.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from gemmfuzz.generate import parts
from gemmfuzz.generate.aim import draw_stride
from gemmfuzz.generate.choices import Choices, one_in, pick
from gemmfuzz.space.edit import ALIGNMENT, large_strides, move, relax
from gemmharness.model import Axis, Call, Description, Domain

_MOST_MISSES = 8  # in a row: few strides that reach an edge are within the domain


class Breadth(NamedTuple):
    """How far a case is swept. It grows with the offers, so that a short run meets many shapes."""

    most: int = 15  # variants
    seconds: float = 0.01  # estimated, for all of them
    after: int = 500  # offers
    full_at: int = 1500

    @classmethod
    def of(cls, description: Description) -> "Breadth":
        """A kernel that took a second to compile is worth more cases, and a case with many algorithms fewer."""
        if description.interface and not description.device.is_host:
            return cls(63, 0.1, after=0, full_at=32)
        return cls(3) if any(each.algorithms for each in description.domains) else cls()

    def at(self, offers: int) -> tuple[int, float]:
        share = min(max(offers - self.after, 0) / (self.full_at - self.after), 1)
        return int(share * self.most), self.seconds


def variants(choose: Choices, case: Call, domain: Domain) -> Iterator[Call]:
    """Mostly with no other stride large. The domain may still object to one."""
    relaxed, misses = relax(case, large_strides(case)), 0
    free = {start: _free(start, domain) for start in (relaxed, case)}
    while misses < _MOST_MISSES and free[relaxed] and free[case]:
        start = case if one_in(choose, 8) else relaxed
        axis, modulus = pick(choose, free[start])
        stride = draw_stride(choose, axis, modulus)
        misses += 1
        if stride and stride <= domain.max_int and stride * axis.number <= domain.most_elements(axis.tensor):
            variant, drawn = move(start, axis.field, stride), parts.seed_and_repeats(choose)
            if all(x.span <= domain.max_span for x in variant.tensors):
                misses = 0
                yield variant.reseeded(drawn["seed"], drawn["repeats"])


def _free(case: Call, domain: Domain) -> list[tuple[Axis, int]]:
    """The strides that may change, each with the step that keeps its alignment."""
    axes = (axis for axis in case.axes if axis.tensor.name not in (*domain.packed, *domain.shared))
    return [(axis, math.lcm(ALIGNMENT, domain.multiple(case, axis.tensor)[0])) for axis in axes]
