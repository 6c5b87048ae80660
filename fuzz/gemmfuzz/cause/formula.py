"""The formulas that might put a threshold where it is."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gemmfuzz.findings.keys import Limit
from gemmfuzz.space import boundaries
from gemmfuzz.space.bands import size_factors, width_factor
from gemmfuzz.space.boundaries import EDGES, Edge, Quantity
from gemmfuzz.space.region import Region
from gemmharness.model import Axis, Call, Domain, count

_MAX_MULTIPLIER = 1024
_IN_REALS = Edge(1 << 31, "real numbers")  # code that takes a complex array for a real one doubles its offsets
_COUNTS = {"ld": "columns", "inc": "length", "batch": "batch"}
_LAST_TILE = Quantity(
    "{stride} × {tile} × ⌊({count} − 1) / {tile}⌋",
    lambda stride, width, count, tile: stride * tile * ((count - 1) // tile),
    "stride",
    "extent",
)
_LAST_TILE_END = _LAST_TILE._replace(
    formula=f"({_LAST_TILE.formula} + {{width}} − 1)",
    measure=lambda stride, width, count, tile: _LAST_TILE.measure(stride, width, count, tile) + width - 1,
)
_LAST_LINE = Quantity(
    "{width} × ({count} − 1)", lambda stride, width, count, tile: width * (count - 1), "count", "shape"
)
_PLUS = Quantity("({stride} + {tile})", lambda stride, width, count, tile: stride + tile, "stride", "stride")
# Where a thread of the last tile starts, if it goes on from there in 64 bits.
LATE_START = Quantity(
    "{stride} × ({count} − {tile})", lambda stride, width, count, tile: stride * (count - tile), "stride", "extent"
)
# The start of one column, or batch entry, whose index grows with their number in a way that no other product foretells.
SOME_COLUMN = boundaries.TILE_STRIDE._replace(scope="extent")
_PLAINER = {
    boundaries.LAST_ELEMENT: boundaries.LAST_START,
    LATE_START: boundaries.LAST_START,
    _LAST_TILE_END: _LAST_TILE,
}


class Formula(NamedTuple):
    """It says that a case fails once a product along one axis reaches an edge."""

    product: Quantity
    field: str  # of the axis
    edge: Edge
    tile: int = 1
    borrowed: str = ""  # a size that stands in for the axis's own count
    strict: bool = False  # the product must pass the edge

    def axis(self, case: Call) -> Axis | None:
        axis = case.axis(self.field)
        if axis and self.borrowed:
            return axis._replace(count_field=self.borrowed, number=getattr(case, self.borrowed))
        return axis

    def holds(self, case: Call) -> bool:
        axis = self.axis(case)
        return axis is not None and self.product.of(axis, self.tile) >= self.edge.count(axis) + self.strict

    def threshold(self, at: Callable[[int], Call], values: range) -> int | None:
        """The first of `values` at which it holds."""
        index = bisect_left(values, True, key=lambda value: self.holds(at(value)))
        return values[index] if 0 < index < len(values) else None

    def region(self, case: Call) -> Region | None:
        """For an overflow that an operand's sizes bring about, with no stride large."""
        axis, edge = self._own(case), self.edge
        if self.borrowed or self.product.tiled or self.product.scope == "stride":
            return None
        elements, size = (0, edge.value + self.strict) if edge.unit == "bytes" else (edge.count(axis) + self.strict, 0)
        return Region.along(axis, True, elements, size, whole=True)

    @property
    def is_a_size(self) -> bool:
        """Whether it counts an operand's elements."""
        return self.product.scope == "shape" and self.edge.unit != "blocks"

    def as_a_stride(self, case: Call, domain: Domain) -> "Formula | None":
        """A packed operand's size is its stride too, and no experiment can part them."""
        axis = self._own(case)
        is_both = self.is_a_size and (axis.tensor.name in domain.packed or axis.tensor.picker(axis.count_field))
        return self._replace(product=boundaries.SPAN) if is_both else None

    @property
    def what(self) -> str:
        return "Grid limit" if self.edge.unit == "blocks" else "Overflow"

    def spell(self, case: Call) -> str:
        """As in `lda × 8 × 4 bytes reaches 2^31`."""
        axis = self._own(case)
        size = f" × {count(axis.size, 'byte')}" if self.edge.unit == "bytes" else ""
        return f"{self.spell_product(case)}{size} {'exceeds' if self.strict else 'reaches'} {self._limit}"

    def spell_product(self, case: Call) -> str:
        axis = self._own(case)
        is_a_count = self.edge.unit == "blocks" and self.tile == 1
        return self.product.field(axis) if is_a_count else self.product.spell(axis, self.tile)

    @property
    def kind(self) -> tuple[str, ...]:
        """Formulas that differ only in units or by a constant are of one kind."""
        if self.is_a_size or self.product.scope == "stride":
            return self.field, self.product.scope
        return self.field, _PLAINER.get(self.product, self.product).formula, self.borrowed

    def key(self, case: Call, *, any_operand: bool) -> Limit:
        """Without what differs between the types, tiles and transposes that one bug shows in.

        All extents are one kind, since the finest experiments cannot always be run. So are all hidden multipliers:
        with the tile unknown, half the edge or another unit gives the same threshold.
        """
        axis, edge = self._own(case), self.edge
        any_operand |= axis.is_batch  # one index steps through the entries of them all
        stride = stride_name(axis, any_operand=any_operand)
        if edge.unit == "blocks":
            size = self.product.field(axis) or width_factor(axis)
            return Limit((size, "tile") if self.tile > 1 else (size,), edge, self.strict)
        index = not self.borrowed and axis.tensor.picker(axis.count_field)
        if index and (self.product is _LAST_LINE or self.product.scope == "extent"):
            return Limit((f"{index}[i]", stride), edge)
        if self.is_a_size and not any_operand:
            return Limit(size_factors(axis), edge)
        if self.is_a_size:
            return Limit(("batch", "rows", "columns") if axis.is_batch else ("rows", "columns"), edge)
        if self.product.scope == "extent":
            return Limit((stride, self.borrowed or (_COUNTS[axis.kind] if case.is_exact else axis.count_field)), edge)
        is_multiplied = self.product.tiled and self.product is not _PLUS
        return Limit((stride, "tile"), None) if is_multiplied else Limit((stride,), edge, self.strict)

    def _own(self, case: Call) -> Axis:
        axis = self.axis(case)
        assert axis
        return axis

    @property
    def _limit(self) -> str:
        return str(self.edge).removesuffix(" bytes")


def stride_name(axis: Axis, *, any_operand: bool) -> str:
    """As a key has it."""
    if any_operand:
        return "batch_stride" if axis.is_batch else axis.kind
    return axis.field.removesuffix(axis.tensor.name) + axis.tensor.alias if axis.tensor.alias else axis.field


def fitting(control: Call, case: Call) -> list[Formula]:
    """Those that hold in the case and not in the control."""
    found: dict[tuple[str, bool], Formula] = {}
    for formula in (each for axis in case.axes if control.axis(axis.field) != axis for each in _along(case, axis)):
        for each in (formula, formula._replace(strict=True)):
            if each.holds(case) and not each.holds(control):
                found.setdefault((each.spell(case), each.is_a_size), each)
                if not each.is_a_size:  # for which no other product stands for the last element
                    break
    return list(found.values()) or [each for each in _just_short(case) if not each.holds(control)]


def _just_short(case: Call) -> Iterator[Formula]:
    """Products that something small is added to: a stride that is rounded up, or a tile's column and its row."""
    gaps = ((axis, edge, edge.count(axis) - axis.stride) for axis in case.axes for edge in EDGES)
    yield from (Formula(_PLUS, axis.field, edge, gap) for axis, edge, gap in gaps if 0 < gap <= _MAX_MULTIPLIER)
    lds = (axis.field for axis in case.axes if axis.kind == "ld")
    ends = (Formula(_LAST_TILE_END, field, edge, tile) for field in lds for edge in EDGES for tile in boundaries.TILES)
    yield from (each for each in ends if each.holds(case))


def _along(case: Call, axis: Axis) -> Iterator[Formula]:
    # A multiplier larger than the number of columns is no better a guess than a stride held in fewer bits.
    if axis.stride.bit_count() == 1 and 1 << 15 <= axis.stride < EDGES[0].count(axis) // max(axis.number, 1):
        yield Formula(boundaries.STRIDE, axis.field, Edge(axis.stride, "elements"))
    for product in (*boundaries.PRODUCTS, _LAST_TILE, _LAST_LINE, LATE_START):
        edges = (*product.edges, _IN_REALS) if axis.tensor.dtype.parts == 2 and not product.tiled else product.edges
        for edge in edges if axis.kind != "inc" or "{width}" not in product.formula else ():
            yield from (Formula(product, axis.field, edge, tile) for tile in _tiles(product, axis, edge))
    others = [field for field in case.sizes if field != axis.count_field and getattr(case, field) > 1]
    for product in (boundaries.LAST_START, boundaries.SPAN):
        yield from (Formula(product, axis.field, edge, borrowed=field) for field in others for edge in EDGES)


def _tiles(product: Quantity, axis: Axis, edge: Edge) -> list[int]:
    """For a multiplier, a divisor or a distance from the end, only those that bring the product near the edge."""
    if product is _LAST_TILE:
        return list(boundaries.TILES)
    if product is LATE_START:
        index = max(edge.count(axis) // max(axis.stride, 1), 2)
        return [back for back in (axis.number - index - 1, axis.number - index) if 1 < back <= boundaries.MAX_TILE]
    if not product.tiled:
        return [1]
    plain, limit = product.of(axis), edge.count(axis)
    near = plain // (limit - 1) if edge.unit == "blocks" else limit // max(plain, 1)
    return [tile for tile in (near - 1, near, near + 1) if (edge.unit != "blocks") < tile <= _MAX_MULTIPLIER]
