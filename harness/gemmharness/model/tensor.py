"""One buffer as it lies in memory: all that the guards and the solver see of a case."""

from typing import Literal, NamedTuple

from gemmharness.model.dtypes import DType

MATRICES = ("a", "b", "c", "d")
OPERANDS = (*MATRICES, "bias", "aux", "scales", "workspace")

Role = Literal["input", "output", "scratch"]


class Axis(NamedTuple):
    """A stride that a case can set: `number` things of `width` elements each, `stride` elements apart.

    The things are an operand's stored columns, or the members of its batch.
    """

    operand: "Tensor"
    field: str
    stride: int  # without its sign
    count_field: str
    number: int
    width_field: str  # "" if no one field sets the width
    width: int
    sign: int

    @property
    def size(self) -> int:
        return self.operand.dtype.size

    @property
    def padding(self) -> int:
        """Negative where the things overlap or interleave."""
        return self.stride - self.width

    @property
    def is_batch(self) -> bool:
        return self.count_field == "batch"

    def at(self, stride: int) -> dict[str, int]:
        return {self.field: self.sign * stride}


class Runs(NamedTuple):
    """An operand's elements lie in runs of `width` bytes, one at each point of a lattice."""

    width: int
    lattice: tuple[tuple[int, int], ...]  # a count and a stride in bytes for each direction, nearest first

    @property
    def number(self) -> int:
        number = int(self.width > 0)
        for count, _ in self.lattice:
            number *= count
        return number

    def starts(self) -> list[int]:
        starts = [0] if self.width else []
        for count, stride in self.lattice:
            starts = [index * stride + start for index in range(count) for start in starts]
        return starts


class Tensor(NamedTuple):
    """`shape` is logical (A is m × k however it is stored), and all strides are in elements.

    A *column* is always a stored one: `rows` elements that lie `step` apart, `ld` away from the next column.
    The *base* is the operand's lowest address. With negative strides, its first element lies higher.
    """

    name: str
    role: Role
    dtype: DType
    dims: tuple[str, str]  # the case's fields that give `shape`, where any do
    shape: tuple[int, int]
    outer: int  # the axis along which `ld` steps
    ld: int
    step: int = 1
    batch: int = 1
    stride: int = 0  # from one member of the batch to the next
    offset: int = 0
    conjugate: bool = False

    @property
    def rows(self) -> int:
        return self.shape[1 - self.outer]

    @property
    def columns(self) -> int:
        return self.shape[self.outer]

    @property
    def strides(self) -> tuple[int, int, int]:
        """Along the batch, and then along `shape`."""
        return (self.stride, self.step, self.ld) if self.outer else (self.stride, self.ld, self.step)

    @property
    def elements(self) -> int:
        return self.batch * self.shape[0] * self.shape[1]

    @property
    def span(self) -> int:
        """The bytes that a target may read: `ld × columns` elements of each member, and what lies between members."""
        member = member_extent(self.rows, self.columns, self.ld, self.step)
        return (abs(self.stride) * (self.batch - 1) + member) * self.dtype.size

    @property
    def origin(self) -> int:
        """The bytes from the base to the first element."""
        if self.ld >= 0 and self.step >= 0 and self.stride >= 0:
            return 0
        return sum((count - 1) * -stride for count, stride in self._directions() if stride < 0) * self.dtype.size

    @property
    def alignment(self) -> int:
        """The least that its base must have."""
        return 256 if self.role == "scratch" else self.dtype.size

    @property
    def overlaps(self) -> bool:
        """Whether two elements may share an address, other than as members of a batch whose stride is 0."""
        batch = self.batch if self.stride else 1
        return overlap((batch, self.stride), (self.columns, self.ld), (self.rows, self.step))

    @property
    def axes(self) -> tuple[Axis, ...]:
        ld, stride, name = self.ld, self.stride, self.name
        found = []
        if name in MATRICES or name == "aux":
            width = packed_ld(self.rows, self.step)
            fields = (self.dims[self.outer], self.columns, self.dims[1 - self.outer])
            found.append(Axis(self, f"ld{name}", abs(ld), *fields, width, -1 if ld < 0 else 1))
        if self.batch > 1:
            width = max(member_extent(self.rows, self.columns, ld, self.step), 1)
            found.append(
                Axis(self, f"stride_{name}", abs(stride), "batch", self.batch, "", width, -1 if stride < 0 else 1)
            )
        return tuple(found)

    def runs(self, gap: int) -> Runs:
        """Elements that lie within `gap` bytes of each other count as one run."""
        size = self.dtype.size
        width = size if self.elements else 0
        lattice: list[tuple[int, int]] = []
        for stride, count in sorted((abs(stride) * size, count) for count, stride in self._directions()):
            if not lattice and stride - width <= gap:
                width += (count - 1) * stride
            else:
                lattice.append((count, stride))
        return Runs(width, tuple(lattice))

    def _directions(self) -> list[tuple[int, int]]:
        directions = ((self.batch, self.stride), (self.columns, self.ld), (self.rows, self.step))
        return [each for each in directions if each[0] > 1] if self.elements else []


def packed_ld(rows: int, step: int) -> int:
    return max(rows * max(abs(step), 1), 1)


def member_extent(rows: int, columns: int, ld: int, step: int) -> int:
    """`ld × columns`. A view may be handed to a BLAS either way round, so it gets the larger of the two."""
    if step == 1 and ld >= rows:
        return ld * columns
    last = abs(ld) * (columns - 1) + abs(step) * (rows - 1) + 1
    return max(abs(ld) * columns, abs(step) * rows, last) if rows and columns else 0


def overlap(*directions: tuple[int, int]) -> bool:
    """False if the (count, stride) pairs nest, each stepping past all that the shorter ones cover."""
    covered = 1
    for stride, count in sorted((abs(stride), count) for count, stride in directions if count > 1):
        if stride < covered:
            return all(count for count, _ in directions)
        covered += (count - 1) * stride
    return False
