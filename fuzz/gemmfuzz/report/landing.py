"""Where a stray access landed, relative to an operand."""

import math
from typing import NamedTuple

from gemmharness.model.call import MAX_INT
from gemmharness.model.observation import Location
from gemmharness.model.tensor import Tensor

START, END = 30, 70  # of the operand, in percent of the drawing
_MARGIN = 27  # the percent that stands for 2^40 bytes outside it
_FURTHEST_BITS = 40


class Landing(NamedTuple):
    operand: Tensor
    access: str
    at: Location
    written: int | None  # bytes
    ring: int | None  # the place is known only modulo this

    @property
    def x(self) -> float:
        """To scale inside the operand, and by the logarithm of the distance outside."""
        if self.at.region == "inside":
            return round(START + (END - START) * self.at.distance / self.operand.span, 2)
        away = 0.5 + _MARGIN * min(math.log2(self.at.distance + 1) / _FURTHEST_BITS, 1)
        return round(START - away if self.at.region == "before" else END + away, 2)

    @property
    def padding_of(self) -> int | None:
        """The stored column in whose padding it lies, where the layout is plain enough to tell."""
        operand = self.operand
        if self.at.region != "inside" or self.ring or (operand.step, operand.batch) != (1, 1) or operand.ld < 1:
            return None
        column, row = divmod(self.at.distance // operand.dtype.size, operand.ld)
        return column if row >= operand.rows and not operand.overlaps else None


def landing(operands: dict[str, Tensor], place: object, access: str, written: object, ring: object) -> Landing | None:
    """None if the stored place is none of these operands'."""
    match place:
        case {"operand": str(name), "region": "before" | "inside" | "past" as region, "distance": int(distance)}:
            if name in operands and 0 <= distance < (operands[name].span if region == "inside" else 1 << 64):
                return Landing(operands[name], access, Location(name, region, distance), _size(written), _size(ring))
    return None


def _size(value: object) -> int | None:
    return value if isinstance(value, int) and 0 < value <= MAX_INT else None
