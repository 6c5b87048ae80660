"""The cases at or past an overflow's threshold."""

from msgspec import Struct

from gemmharness.model import Axis, Call


class Region(Struct, frozen=True):
    """A case must be past the threshold in every unit that it may be counted in."""

    operand: str
    of_a_batch: bool  # or else of an ld, with the operand transposed or not
    by_extent: bool
    elements: int
    bytes: int
    whole: bool = False  # an extent counts the last column too

    def holds(self, case: Call) -> bool:
        return any(map(self.reached_by, case.axes))

    def axes(self, case: Call) -> list[Axis]:
        return list(filter(self.reached_by, case.axes))

    def reached_by(self, axis: Axis) -> bool:
        if axis.is_batch != self.of_a_batch or axis.tensor.known_as != self.operand:
            return False
        measure = axis.stride * (max(axis.number - (not self.whole), 1) if self.by_extent else 1)
        return measure >= self.elements and measure * axis.size >= self.bytes
