"""The variants of a drawn case: the same call with one stride at a boundary, other data and another placement.

A stride mostly keeps its alignment, so a variant is likely to run the same kernel. It is within the domain by
construction, which makes it far cheaper than a drawn case.
"""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gemmfuzz.generate import parts
from gemmfuzz.generate.aim import draw_stride
from gemmfuzz.generate.choices import Choices, one_in, pick
from gemmfuzz.generate.lottery import LIGHT
from gemmfuzz.space.edit import ALIGNMENT, large_strides, relax
from gemmharness.model import Axis, Call, Description, Domain, change

_MOST_MISSES = 4  # in a row: few of the strides that reach an edge are within the domain


class Breadth(NamedTuple):
    """How far each stride is swept. It grows with the offers, so that a short run meets many shapes."""

    most: int = 8  # variants
    seconds: float = LIGHT  # estimated, for all of them
    first: float = 8 * LIGHT  # for the first, so that a shape of several tiles meets a boundary too
    after: int = 400  # offers
    full_at: int = 800
    misaligns: bool = True  # one variant in four, which may need another kernel

    @classmethod
    def of(cls, description: Description) -> "Breadth":
        """A kernel that took a second to compile is worth more cases, and a case with many algorithms fewer."""
        if description.interface and not description.device.is_host:
            return cls(16, 8 * LIGHT, after=0, full_at=32, misaligns=False)
        return cls(1) if any(each.algorithms for each in description.domains) else cls()

    def at(self, offers: int) -> int:
        return self.most * (min(max(offers, self.after), self.full_at) - self.after) // (self.full_at - self.after)


def sweeps(choose: Choices, case: Call, domain: Domain, *, misaligns: bool) -> Iterator[Iterator[Call]]:
    """One for each stride that may change. Mostly no other stride is large."""
    start = change(case if one_in(choose, 8) else relax(case, large_strides(case)), {"placement": None})
    for axis in () if domain.objection(start) else start.axes:
        if axis.tensor.elements and axis.tensor.name not in (*domain.packed, *domain.shared):
            variants = _along(choose, start, axis, domain, misaligns)
            yield variants if axis.number > 1 else islice(variants, one_in(choose, 2))  # a stride that is never taken


def _along(choose: Choices, case: Call, axis: Axis, domain: Domain, misaligns: bool) -> Iterator[Call]:
    own, misses = axis.tensor, 0
    modulus = math.lcm(ALIGNMENT, multiple := domain.multiple(case, own, axis)[0])
    outer = [] if own.is_broadcast else axis.outer
    packed = {each.field: None for each in own.axes[own.axes.index(axis) + 1 :] if not own.is_broadcast}
    steps = math.prod(each.number for each in (axis, *outer))
    longest = min(domain.most_elements(own) // max(steps, 1), domain.max_int // max(axis.number if outer else 1, 1))
    while misses < _MOST_MISSES:
        misses += 1
        stride = draw_stride(choose, axis, modulus)
        if stride and misaligns and one_in(choose, 4):
            stride += multiple * pick(choose, parts.MISALIGNING)
        if axis.width < stride <= longest:
            misses = 0
            changes = axis.at(stride) | packed | parts.seed_and_repeats(choose)
            # A view that no longer overlaps itself may have become a plain tensor, so it is built afresh.
            yield change(case, changes) if own.is_view else case.restrided(own.name, changes)
