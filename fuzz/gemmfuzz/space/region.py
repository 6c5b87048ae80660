"""The cases at or past an overflow's threshold."""

from typing import NamedTuple

from gemmharness.model.call import Case, as_c
from gemmharness.model.tensor import Axis


class Region(NamedTuple):
    """A case must be past the threshold in every unit that it may be counted in."""

    operand: str
    of_a_batch: bool  # or else of an ld, with the operand transposed or not
    by_extent: bool
    elements: int
    bytes: int
    whole: bool = False  # an extent counts the last column too

    def holds(self, case: Case) -> bool:
        return any(map(self.reached_by, case.axes))

    def axes(self, case: Case) -> list[Axis]:
        return list(filter(self.reached_by, case.axes))

    def reached_by(self, axis: Axis) -> bool:
        if axis.is_batch != self.of_a_batch or as_c(axis.operand.name) != self.operand:
            return False
        measure = axis.stride * (max(axis.number - (not self.whole), 1) if self.by_extent else 1)
        return measure >= self.elements and measure * axis.size >= self.bytes
