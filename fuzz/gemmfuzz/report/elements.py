"""A map of an operand's bad elements. Only the totals of row bands and of column bands are stored."""

from collections.abc import Sequence
from typing import NamedTuple

from gemmharness.model import BANDS, Matrix, Mismatch, Tensor, ceil_div


class Stripe(NamedTuple):
    lines: range
    bad: int


class Block(NamedTuple):
    state: str  # "all", "some", "maybe" or "clean"
    holds_first: bool


class ElementMap(NamedTuple):
    operand: Tensor
    word: str  # for a bad element
    seen: Mismatch
    rows: list[Stripe]
    columns: list[Stripe]
    blocks: list[list[Block]]


def element_map(operand: Tensor, seen: Mismatch, word: str) -> ElementMap | None:
    """None if the stored numbers cannot be of this operand."""
    if not isinstance(operand, Matrix):
        return None
    (height, width), batch = operand.shape, operand.dims[-1].length
    rows, columns = _bands(seen.row_bands, height, width * batch), _bands(seen.column_bands, width, height * batch)
    if not 0 < seen.count == sum(each.bad for each in rows) == sum(each.bad for each in columns):
        return None
    blocks = [[_block(row, column, rows, columns, batch, seen.first) for column in columns] for row in rows]
    return ElementMap(operand, word, seen, rows, columns, blocks)


def _bands(counts: Sequence[int], size: int, across: int) -> list[Stripe]:
    """Those that hold any line: an operand may have fewer lines than there are bands."""
    if len(counts) != BANDS:
        return []
    lines = [range(ceil_div(index * size, BANDS), ceil_div((index + 1) * size, BANDS)) for index in range(BANDS)]
    bands = [Stripe(*each) for each in zip(lines, counts, strict=True)]
    fits = all(0 <= each.bad <= len(each.lines) * across for each in bands)
    return [each for each in bands if each.lines] if fits else []


def _block(
    row: Stripe, column: Stripe, rows: list[Stripe], columns: list[Stripe], batch: int, first: tuple[int, int]
) -> Block:
    if not row.bad or not column.bad:
        return Block("clean", False)
    holds_first = first[0] in row.lines and first[1] in column.lines
    least = max(_left_over(row, column, columns, batch), _left_over(column, row, rows, batch), int(holds_first))
    room = len(row.lines) * len(column.lines) * batch
    return Block("all" if least >= room else "some" if least else "maybe", holds_first)


def _left_over(band: Stripe, crossing: Stripe, all_crossing: list[Stripe], batch: int) -> int:
    """How many of a band's bad elements must lie in one block, since its other blocks cannot hold them."""
    others = (each for each in all_crossing if each is not crossing)
    return band.bad - sum(min(each.bad, len(band.lines) * len(each.lines) * batch) for each in others)
