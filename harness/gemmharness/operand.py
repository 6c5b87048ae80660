"""One matrix as it lies in memory: all that the guards and the solver see of a case."""

from typing import Literal, NamedTuple

from gemmharness.dtypes import DType


class Operand(NamedTuple):
    """`shape` and `strides` are logical (A is m × k however it is stored), in elements.

    A *column* is always a stored one: `rows` adjacent elements, `ld` away from the next column.
    """

    name: str
    role: Literal["input", "output"]
    dtype: DType
    dims: tuple[str, str]  # the case's fields that give `shape`
    shape: tuple[int, int]
    strides: tuple[int, int]
    offset: int
    outer: int  # the axis along which `ld` steps

    @property
    def ld(self) -> int:
        return self.strides[self.outer]

    @property
    def rows(self) -> int:
        return self.shape[1 - self.outer]

    @property
    def columns(self) -> int:
        return self.shape[self.outer]

    @property
    def padding(self) -> int:
        return self.ld - max(self.rows, 1)

    @property
    def elements(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def span(self) -> int:
        """The bytes that a target may read: `ld × columns` elements."""
        return self.ld * self.columns * self.dtype.size

    @property
    def ld_field(self) -> str:
        return f"ld{self.name}"

    @property
    def offset_field(self) -> str:
        return f"offset_{self.name}"

    @property
    def rows_field(self) -> str:
        return self.dims[1 - self.outer]

    @property
    def columns_field(self) -> str:
        return self.dims[self.outer]
