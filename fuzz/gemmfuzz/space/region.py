"""The cases at or past an overflow's threshold."""

from msgspec import Struct

from gemmharness.model import Axis, Call
from gemmharness.operators.declared import Array


class Region(Struct, frozen=True, omit_defaults=True):
    """A case must be past the threshold in every unit that it may be counted in."""

    operand: str
    of_a_batch: bool  # or else of an ld, with the operand transposed or not
    by_extent: bool
    elements: int
    bytes: int
    whole: bool = False  # an extent counts the last column too
    field: str = ""  # of the stride, in a tensor that may have several of a kind

    @classmethod
    def along(cls, axis: Axis, by_extent: bool, elements: int, bytes: int, whole: bool = False) -> "Region":
        field = axis.field if isinstance(axis.tensor, Array) else ""
        return cls(axis.tensor.known_as, axis.is_batch, by_extent, elements, bytes, whole, field)

    def holds(self, case: Call) -> bool:
        return any(map(self.reached_by, case.axes))

    def axes(self, case: Call) -> list[Axis]:
        return list(filter(self.reached_by, case.axes))

    def is_along(self, axis: Axis) -> bool:
        return (axis.is_batch, axis.tensor.known_as) == (self.of_a_batch, self.operand) and self.field in (
            "",
            axis.field,
        )

    def reached_by(self, axis: Axis) -> bool:
        if not self.is_along(axis):
            return False
        measure = axis.stride * (max(axis.number - (not self.whole), 1) if self.by_extent else 1)
        return measure >= self.elements and measure * axis.size >= self.bytes
