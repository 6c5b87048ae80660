"""A map of an operand's bad elements. Only the totals of row bands and of column bands are stored."""

from typing import Any, NamedTuple

from gemmharness.model.observation import BANDS
from gemmharness.model.tensor import Tensor
from gemmharness.model.units import ceil_div


class Stripe(NamedTuple):
    lines: range
    bad: int


class Block(NamedTuple):
    state: str  # "all", "some", "maybe" or "clean"
    holds_first: bool


class ElementMap(NamedTuple):
    operand: Tensor
    word: str  # for a bad element
    bad: int
    unwritten: int
    first: tuple[int, int] | None
    member: int | None
    values: tuple[object, object] | None  # what the first holds, and what it should
    rows: list[Stripe]
    columns: list[Stripe]
    blocks: list[list[Block]]


def element_map(operand: Tensor, seen: dict[str, Any], word: str) -> ElementMap | None:
    """None if the stored numbers cannot be of this operand."""
    (height, width), batch = operand.shape, operand.batch
    rows, columns = (
        _bands(seen.get("row_bands"), height, width * batch),
        _bands(seen.get("column_bands"), width, height * batch),
    )
    bad = sum(each.bad for each in rows)
    if not bad or not bad == seen.get("count") == sum(each.bad for each in columns):
        return None
    first = _first(seen.get("first"), rows, columns)
    blocks = [[_block(row, column, rows, columns, batch, first) for column in columns] for row in rows]
    unwritten, member = (value if type(value := seen.get(key)) is int else None for key in ("unwritten", "member"))
    values = (seen["actual"], seen["expected"]) if {"actual", "expected"} <= seen.keys() else None
    return ElementMap(operand, word, bad, unwritten or 0, first, member, values, rows, columns, blocks)


def _bands(counts: object, size: int, across: int) -> list[Stripe]:
    """Those that hold any line: an operand may have fewer lines than there are bands."""
    if not isinstance(counts, list) or len(counts) != BANDS:
        return []
    lines = [range(ceil_div(index * size, BANDS), ceil_div((index + 1) * size, BANDS)) for index in range(BANDS)]
    bands = [Stripe(*each) for each in zip(lines, counts, strict=True)]
    fits = all(type(each.bad) is int and 0 <= each.bad <= len(each.lines) * across for each in bands)
    return [each for each in bands if each.lines] if fits else []


def _first(stored: object, rows: list[Stripe], columns: list[Stripe]) -> tuple[int, int] | None:
    match stored:
        case [int(i), int(j)] if any(i in x.lines and x.bad for x in rows) and any(
            j in x.lines and x.bad for x in columns
        ):
            return i, j
    return None


def _block(
    row: Stripe, column: Stripe, rows: list[Stripe], columns: list[Stripe], batch: int, first: tuple[int, int] | None
) -> Block:
    if not row.bad or not column.bad:
        return Block("clean", False)
    holds_first = first is not None and first[0] in row.lines and first[1] in column.lines
    least = max(_left_over(row, column, columns, batch), _left_over(column, row, rows, batch), int(holds_first))
    room = len(row.lines) * len(column.lines) * batch
    return Block("all" if least >= room else "some" if least else "maybe", holds_first)


def _left_over(band: Stripe, crossing: Stripe, all_crossing: list[Stripe], batch: int) -> int:
    """How many of a band's bad elements must lie in one block, since its other blocks cannot hold them."""
    others = (each for each in all_crossing if each is not crossing)
    return band.bad - sum(min(each.bad, len(band.lines) * len(each.lines) * batch) for each in others)
