"""Tensor × boundary × dtype: what was tested, and what never was."""

import re
from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple

from gemmfuzz.space.boundaries import EDGES, MAX_BLOCKS, SMALL, Edge
from gemmfuzz.store.record import Grid, Scope
from gemmharness.model.dtypes import DTYPES
from gemmharness.model.tensor import OPERANDS

NEVER, NOT_APPLICABLE = "never", "none"
_BY_WEIGHT = ("failed", "pass", "avoided", "skipped", "refused")  # a cell shows the first that it has


class RowGroup(NamedTuple):
    """The boundaries of one product."""

    title: str
    pattern: str  # of its bands, up to the edge
    edges: tuple[Edge, ...] = ()
    label: str = ""  # of its one row, if it has no edges
    needs_ld: bool = False
    least_batch: int = 1
    is_argument: bool = False  # so the interface's integers bound it


class Boundary(NamedTuple):
    group: RowGroup
    edge: Edge | None = None


_BLOCKS = f"{MAX_BLOCKS:,} blocks"
EVERYDAY = RowGroup("Below the edges", SMALL, label="everyday")
JUST_BELOW = RowGroup("Below the edges", ".* just below .*", label="just below", needs_ld=True)
GROUPS = (
    EVERYDAY,
    JUST_BELOW,
    RowGroup("ld × tile", r"ld\w+ × \d+", EDGES[:1], needs_ld=True),
    RowGroup("ld × columns", r"ld\w+ × [mnk]", EDGES, needs_ld=True),
    RowGroup("ld", r"ld\w+", EDGES, needs_ld=True, is_argument=True),
    RowGroup("rows × columns", r"([mnk]|size of \w+) × [mnk]", EDGES, needs_ld=True),
    RowGroup("batch stride × batch", r"stride_\w+ × batch", EDGES, least_batch=2),
    RowGroup("batch stride", r"stride_\w+", EDGES, least_batch=2, is_argument=True),
    RowGroup("size ÷ tile", rf"[mnk] / \d+ ≥ {_BLOCKS}", label=_BLOCKS),
    RowGroup("batch ÷ tile", rf"batch / \d+ ≥ {_BLOCKS}", label=_BLOCKS, least_batch=MAX_BLOCKS),
)
OTHER = RowGroup("Bands of another release", ".*", label="other")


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


@cache
def boundary(band: str) -> Boundary:
    for group in GROUPS:
        for edge in group.edges or (None,):
            if re.fullmatch(group.pattern + (re.escape(f" ≥ {edge}") if edge else ""), band):
                return Boundary(group, edge)
    return Boundary(OTHER)


def tested(grid: Grid, takes: Scope) -> Tested:
    counts = defaultdict[tuple[str, Boundary, str], Counter[str]](Counter)
    for (operand, band, dtype, outcome), number in grid.items():
        counts[operand, boundary(band), dtype][outcome] += number
    dtypes = _in_order(set(takes.sizes), list(DTYPES))
    operands = _in_order({name for each in takes.sizes.values() for name in each}, list(OPERANDS))

    def cell(operand: str, at: Boundary, dtype: str) -> GridCell:
        sizes = takes.sizes[dtype].get(operand, [])
        seen = counts[operand, at._replace(edge=_named(at, sizes)), dtype]
        if not (seen["pass"] or seen["failed"] or _applies(operand, at, sizes, takes)):
            return GridCell(NOT_APPLICABLE, Counter())
        return GridCell(next((outcome for outcome in _BY_WEIGHT if seen[outcome]), NEVER), +seen)

    shown = (*GROUPS, *[OTHER] * any(at.group == OTHER for _, at, _ in counts))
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
    if not sizes or group == OTHER or takes.max_batch < group.least_batch:
        return False
    if operand == "bias" and group.needs_ld:
        return group == JUST_BELOW and takes.max_batch > 1
    if edge and group.is_argument:
        return edge.value // (max(sizes) if edge.unit == "bytes" else 1) <= takes.max_int
    return True


def _in_order(names: set[str], order: list[str]) -> list[str]:
    return [name for name in order if name in names] + sorted(names - set(order))
