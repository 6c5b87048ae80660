"""Operand × boundary × dtype: what was tested, and what never was."""

from collections import Counter, defaultdict
from typing import NamedTuple

from gemmfuzz.space.bands import Band, place_of
from gemmfuzz.space.boundaries import EDGES, MAX_BLOCKS, Edge
from gemmfuzz.store.record import Grid, Scope
from gemmharness.model import DTYPES
from gemmharness.operators import OPERATORS

NEVER, NOT_APPLICABLE = "never", "none"
_BY_WEIGHT = ("failed", "pass", "avoided", "skipped", "refused")  # a cell shows the first that it has


class RowGroup(NamedTuple):
    """The boundaries of one product."""

    title: str
    product: str
    along: str = ""  # the kind of stride that a tensor must have
    edges: tuple[Edge, ...] = ()
    label: str = ""  # of its one row, if it has no edges


class Boundary(NamedTuple):
    group: RowGroup
    edge: Edge | None = None


_BLOCKS = f"{MAX_BLOCKS:,} blocks"
JUST_BELOW = RowGroup("Below the edges", "below", label="just below")
GROUPS = (
    RowGroup("Below the edges", "none", label="everyday"),
    JUST_BELOW,
    RowGroup("ld × tile", "tile", "ld", EDGES[:1]),
    RowGroup("ld × columns", "extent", "ld", EDGES),
    RowGroup("ld", "stride", "ld", EDGES),
    RowGroup("rows × columns", "size", "ld", EDGES),
    RowGroup("increment × tile", "tile", "inc", EDGES[:1]),
    RowGroup("increment × length", "extent", "inc", EDGES),
    RowGroup("increment", "stride", "inc", EDGES),
    RowGroup("batch stride × batch", "extent", "batch", EDGES),
    RowGroup("batch stride", "stride", "batch", EDGES),
    RowGroup("size ÷ tile", "blocks", label=_BLOCKS),
    RowGroup("batch ÷ tile", "blocks", "batch", label=_BLOCKS),
)


class GridCell(NamedTuple):
    state: str  # an outcome, NEVER or NOT_APPLICABLE
    counts: Counter[str]  # by outcome


class Row(NamedTuple):
    label: str
    cells: list[GridCell]

    @property
    def applies(self) -> bool:
        return any(cell.state != NOT_APPLICABLE for cell in self.cells)


class GridTable(NamedTuple):
    operand: str
    groups: dict[str, list[Row]]  # by title


class Tested(NamedTuple):
    dtypes: list[str]
    tables: list[GridTable]

    @property
    def states(self) -> Counter[str]:
        rows = (row for table in self.tables for rows in table.groups.values() for row in rows)
        return Counter(cell.state for row in rows for cell in row.cells if cell.state != NOT_APPLICABLE)


def boundary(band: Band) -> Boundary | None:
    group = JUST_BELOW if band.below else next((x for x in GROUPS if x[1:3] == (band.product, band.along)), None)
    return group and Boundary(group, band.edge if group.edges else None)


def tested(grid: Grid, takes: Scope) -> Tested:
    counts = defaultdict[tuple[str, Boundary | None, str], Counter[str]](Counter)
    for (operand, band, dtype, outcome), number in grid.items():
        counts[operand, boundary(band), dtype][outcome] += number
    dtypes = _in_order(set(takes.sizes), list(DTYPES))
    operands = _in_order(
        {name for each in takes.sizes.values() for name in each},
        [place_of(op, name) for op in OPERATORS.values() for name in op.layouts],
    )

    def cell(operand: str, at: Boundary, dtype: str) -> GridCell:
        sizes = takes.sizes[dtype].get(operand, [])
        seen = counts[operand, at._replace(edge=_named(at, sizes)), dtype]
        if not (seen["pass"] or seen["failed"] or _applies(operand, at, sizes, takes)):
            return GridCell(NOT_APPLICABLE, Counter())
        return GridCell(next((outcome for outcome in _BY_WEIGHT if seen[outcome]), NEVER), +seen)

    kinds = {"", "ld", "batch", *(kind for each in takes.kinds.values() for kind in each)}
    shown = [group for group in GROUPS if group.along in kinds]
    tables = [GridTable(operand, {}) for operand in operands]
    for operand, groups in tables:
        for group in shown:
            for edge in group.edges or (None,):
                cells = [cell(operand, Boundary(group, edge), dtype) for dtype in dtypes]
                groups.setdefault(group.title, []).append(Row(str(edge or group.label), cells))
    return Tested(dtypes, tables)


def _named(at: Boundary, sizes: list[int]) -> Edge | None:
    """Where an edge in bytes is also one in elements, as 2^32 bytes of f16 are, bands name only the latter."""
    if not at.edge or at.edge.unit != "bytes" or not sizes:
        return at.edge
    in_elements = {edge.value: edge for edge in at.group.edges if edge.unit == "elements"}
    if any(at.edge.value // size not in in_elements for size in sizes):
        return at.edge
    return in_elements[at.edge.value // min(sizes)]


def _applies(operand: str, at: Boundary, sizes: list[int], takes: Scope) -> bool:
    group, edge = at
    kinds = takes.kinds.get(operand, [])
    if not sizes or group.along not in ("", *kinds) or (group == JUST_BELOW and not kinds):
        return False
    if (group.product, group.along) == ("blocks", "batch"):
        return takes.max_batch >= MAX_BLOCKS
    if edge and group.product == "stride":  # an argument, which the interface's integers bound
        return edge.value // (max(sizes) if edge.unit == "bytes" else 1) <= takes.max_int
    return True


def _in_order(names: set[str], order: list[str]) -> list[str]:
    return [name for name in order if name in names] + sorted(names - set(order))
