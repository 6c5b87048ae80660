"""Solving for a case in which a tensor's last element lies past an offset: by one stride, or by sizes alone."""

import math
from collections.abc import Iterator

from gemmfuzz.space.edit import NEARLY_AN_EDGE, is_large, move, reshape
from gemmfuzz.space.fit import fit
from gemmharness.guard.windows import is_long
from gemmharness.model import Axis, Call, Domain, ceil_div, round_up

PAST_A_TILE = 272  # a count that takes in the start of another tile, whatever the tile, and is a multiple of 16
WIDTH = 1 << 15  # of a round contiguous matrix

_ALIGNED = 128


def huge_axes(case: Call) -> list[Axis]:
    """Those along which a tensor comes to an edge by its sizes. The furthest come first, and of those the outermost."""
    far = (x for x in case.tensors if x.span >= NEARLY_AN_EDGE)
    axes = (axis for x in far if is_long(x) or not any(map(is_large, x.axes)) for axis in reversed(x.axes))
    huge = (axis for axis in axes if axis.number > 1 and axis.stride * axis.number * axis.size >= NEARLY_AN_EDGE)
    return sorted(huge, key=lambda axis: -axis.tensor.span)


def by_stride(
    case: Call, domain: Domain, field: str, offset: int, count: int, *, exactly: bool = False
) -> Iterator[Call]:
    """With about that count along the axis. Unless `exactly`, the first has a tile start past the offset."""
    if not (axis := case.axis(field)):
        return
    longest = domain.max_int // _ALIGNED * _ALIGNED or domain.max_int
    count = max(count, ceil_div(offset, longest) + 1)
    case = fit(reshape(case, {axis.count_field: min(count, domain.most(axis.count_field))}), domain)
    if (last := getattr(case, axis.count_field) - 1) and (axis := case.axis(field)):
        for steps in dict.fromkeys((last if exactly else 1 << last.bit_length() - 1, last)):
            yield move(case, field, max(round_up(ceil_div(offset, steps), _ALIGNED), axis.width))


def rounded(case: Call, domain: Domain, axis: Axis, width: int = WIDTH) -> Call:
    """With steps along the axis of about that width, or for a batch entry eight times as many elements."""
    inner = axis.inner_sizes
    side = round(math.pow(8 * width if axis.is_batch else width, 1 / max(len(inner), 1)))
    return fit(reshape(case, {size: 1 << side.bit_length() - 1 for size in inner}), domain)


def by_size(case: Call, domain: Domain, field: str, offset: int, extra: int) -> Call | None:
    """With the count along the axis at which its steps come to the offset, and `extra` more.

    Where the count cannot grow so far, the inner sizes do.
    """
    if not (axis := case.axis(field)):
        return None
    count = min(ceil_div(offset, axis.stride) + extra, domain.most(axis.count_field))
    needed = ceil_div(offset, max(count - bool(extra), 1)) + (extra if count == 1 else 0)
    case = fit(reshape(case, {axis.count_field: count}), domain)
    for size in reversed(axis.inner_sizes):
        if (now := case.axis(field)) and now.stride < needed:
            grown = round_up(ceil_div(getattr(case, size) * needed, now.stride), 16)
            case = fit(reshape(case, {size: min(grown, domain.most(size))}), domain)
    return case
