"""Rectangular parts of a batch of matrices."""

from collections.abc import Iterable, Iterator

from gemmharness.model import Matrix

Block = tuple[slice, slice, slice]  # batch entries, rows and columns

BLOCK = 1 << 16  # elements worked on at once, which bounds temporaries


def whole(shape: Iterable[int]) -> Block:
    batch, rows, columns = shape
    return slice(0, batch), slice(0, rows), slice(0, columns)


def shape_of(block: Block) -> tuple[int, ...]:
    return tuple(each.stop - each.start for each in block)


def turned(x: Matrix, block: Block) -> Block:
    """From rows and columns to stored columns and their elements, or back."""
    return (block[0], block[2], block[1]) if x.outer else block


def common(*ranges: slice) -> slice:
    start = max(each.start for each in ranges)
    return slice(start, max(min(each.stop for each in ranges), start))


def within(outer: Block, inner: Block) -> Block:
    """`inner` as an index into an array that holds `outer`."""
    members, rows, columns = (slice(x.start - o.start, x.stop - o.start) for x, o in zip(inner, outer, strict=True))
    return members, rows, columns


def blocks(block: Block, size: int = BLOCK) -> Iterable[Block]:
    """Cuts it into pieces of bounded size."""
    (members, rows, columns), (batch, height, width) = block, shape_of(block)
    if batch * height * width <= size:
        return [block] if batch and height and width else []
    width = min(width, size)
    height = min(height, size // width)
    depth = size // (width * height)
    return ((z, i, j) for z in _cut(members, depth) for i in _cut(rows, height) for j in _cut(columns, width))


def holding(x: Matrix, live: list[range] | None) -> list[Block]:
    """Those that hold just the elements with those numbers in storage, or else all."""
    if live is None:
        return [whole((x.batch, *x.shape))]
    return [turned(x, block) for each in live for block in _stored(x, each.start, each.stop)]


def _stored(x: Matrix, first: int, stop: int) -> Iterator[Block]:
    """At each step the most that will go: whole batch entries, whole columns, or part of one."""
    entry = x.rows * x.columns
    while first < stop:
        (member, column), row, left = divmod(first // x.rows, x.columns), first % x.rows, stop - first
        rows = min(x.rows - row, left)
        columns = min(x.columns - column, left // x.rows) if rows == x.rows else 1
        members = left // entry if rows * columns == entry else 1
        yield slice(member, member + members), slice(column, column + columns), slice(row, row + rows)
        first += members * columns * rows


def _cut(indices: slice, step: int) -> Iterator[slice]:
    return (slice(at, min(at + step, indices.stop)) for at in range(indices.start, indices.stop, step))
