"""Where a stray access landed, relative to an operand."""

import math
from typing import NamedTuple

from gemmharness.model import Location, Matrix, Tensor

START, END = 30, 70  # of the operand, in percent of the drawing
_MARGIN = 27  # the percent that stands for 2^40 bytes outside it
_FURTHEST_BITS = 40


class Landing(NamedTuple):
    operand: Tensor
    access: str
    at: Location
    written: int | None  # bytes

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
        if not isinstance(operand, Matrix):
            return None
        if self.at.region != "inside" or (operand.step, operand.batch) != (1, 1) or operand.ld < 1:
            return None
        column, row = divmod(self.at.distance // operand.dtype.size, operand.ld)
        return column if row >= operand.rows and not operand.overlaps else None
