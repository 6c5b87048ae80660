"""The products that a GEMM may hold in too few bits, the edges at which they wrap, and the solver between them."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Literal, NamedTuple

from gemmharness.case import DIMENSIONS, Case
from gemmharness.operand import Operand
from gemmharness.units import ceil_div

MAX_BLOCKS = 65_535
MAX_TILE = 256
TILES = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_NEAR = 1024  # "just below" an edge is within this fraction of it


class Edge(NamedTuple):
    """The first value that does not fit."""

    value: int
    unit: Literal["bytes", "elements", "blocks"]

    def __str__(self) -> str:
        return f"{self.value:,} blocks" if self.unit == "blocks" else f"2^{self.value.bit_length() - 1} {self.unit}"

    def count(self, operand: Operand) -> int:
        """The edge in the unit of a product's `measure`."""
        return self.value // operand.dtype.size if self.unit == "bytes" else self.value


EDGES = (Edge(1 << 31, "bytes"), Edge(1 << 32, "bytes"), Edge(1 << 31, "elements"), Edge(1 << 32, "elements"))
GRID = (Edge(MAX_BLOCKS + 1, "blocks"),)


class Product(NamedTuple):
    formula: str  # over {ld}, {rows}, {columns} and {tile}
    measure: Callable[[int, int, int, int], int]  # of the same four, never falling as one grows
    free: Literal["ld", "rows", "columns"]  # what the solver moves
    scope: Literal["stride", "extent", "shape"]  # a stride does not grow with the columns; an extent does
    edges: tuple[Edge, ...] = EDGES

    @property
    def tiled(self) -> bool:
        return "{tile}" in self.formula

    def of(self, operand: Operand, tile: int = 1) -> int:
        return self.measure(operand.ld, operand.rows, operand.columns, tile)

    def field(self, operand: Operand) -> str:
        return {"ld": operand.ld_field, "rows": operand.rows_field, "columns": operand.columns_field}[self.free]

    def spell(self, operand: Operand, tile: int = 1) -> str:
        return self.formula.format(
            ld=operand.ld_field, rows=operand.rows_field, columns=operand.columns_field, tile=tile
        )

    def solve(self, operand: Operand, edge: Edge, tile: int = 1) -> int | None:
        """The least free value at which the product reaches the edge, if any does."""
        values = [operand.ld, operand.rows, operand.columns, tile]
        index = ("ld", "rows", "columns").index(self.free)

        def measure(free: int) -> int:
            values[index] = free
            return self.measure(*values)

        candidates = range(1 << 33)
        least = bisect_left(candidates, edge.count(operand), lo=1, key=measure)
        return least if least in candidates else None


STRIDE = Product("{ld}", lambda ld, rows, columns, tile: ld, "ld", "stride")
TILE_STRIDE = Product("{ld} × {tile}", lambda ld, rows, columns, tile: ld * tile, "ld", "stride")
LAST_COLUMN = Product("{ld} × ({columns} − 1)", lambda ld, rows, columns, tile: ld * (columns - 1), "ld", "extent")
LAST_ELEMENT = Product(
    "({ld} × ({columns} − 1) + {rows} − 1)",
    lambda ld, rows, columns, tile: ld * (columns - 1) + rows - 1,
    "ld",
    "extent",
)
SPAN = Product("{ld} × {columns}", lambda ld, rows, columns, tile: ld * columns, "ld", "extent")
SIZE_BY_ROWS = Product("{rows} × {columns}", lambda ld, rows, columns, tile: rows * columns, "rows", "shape")
SIZE_BY_COLUMNS = SIZE_BY_ROWS._replace(free="columns")
ROW_BLOCKS = Product("{rows} / {tile}", lambda ld, rows, columns, tile: ceil_div(rows, tile), "rows", "shape", GRID)
COLUMN_BLOCKS = Product(
    "{columns} / {tile}", lambda ld, rows, columns, tile: ceil_div(columns, tile), "columns", "shape", GRID
)

PRODUCTS = (
    *(STRIDE, TILE_STRIDE, LAST_COLUMN, LAST_ELEMENT, SPAN),
    *(SIZE_BY_ROWS, SIZE_BY_COLUMNS, ROW_BLOCKS, COLUMN_BLOCKS),
)


def thresholds(case: Case, field: str) -> set[int]:
    """Every value of an ld or a dimension at which some product reaches an edge."""
    solved = (
        product.solve(operand, edge, tile)
        for operand in case.operands
        for product in PRODUCTS
        if product.field(operand) == field
        for edge in product.edges
        for tile in ((1, *TILES) if product.tiled else (1,))
    )
    return {value for value in solved if value}


def bands(operand: Operand) -> list[str]:
    """The boundaries that an operand lies on or beyond, by name. None, for an operand of everyday size."""
    found = []
    if stride := _highest_edge(operand, STRIDE):
        found.append(stride)
    elif (tile := ceil_div(EDGES[0].count(operand), operand.ld)) <= MAX_TILE:
        found.append(f"{TILE_STRIDE.spell(operand, 1 << (tile - 1).bit_length())} ≥ {EDGES[0]}")
    if extent := _highest_edge(operand, SIZE_BY_ROWS) or _highest_edge(operand, SPAN):
        found.append(extent)
    for field, size in zip(operand.dims, operand.shape, strict=True):
        if size >= MAX_BLOCKS:
            found.append(
                f"{field} / {min(1 << (size // MAX_BLOCKS).bit_length() - 1, MAX_TILE)} ≥ {MAX_BLOCKS:,} blocks"
            )
    return found


def case_bands(case: Case) -> set[str]:
    return {band for operand in case.operands for band in bands(operand)}


def large_dimensions(case: Case) -> list[str]:
    return [field for field in DIMENSIONS if getattr(case, field) >= MAX_BLOCKS]


def _highest_edge(operand: Operand, product: Product) -> str | None:
    value = product.of(operand)
    for edge in reversed(EDGES):
        count = edge.count(operand)
        if value >= count - count // _NEAR:
            return f"{product.spell(operand)} {'≥' if value >= count else 'just below'} {edge}"
    return None
