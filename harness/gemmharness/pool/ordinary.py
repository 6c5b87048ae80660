"""A case as near to another as it can be, while it crosses no boundary."""

import math
from collections.abc import Iterator

from gemmharness.model import MIB, Call, Domain, change, least_call, round_up

_MOST_SIZE = 65_535  # as many blocks as a grid's y or z may have
_MOST_BYTES = (1 << 31) - 1
_MOST_TILE = 256
_KEPT = 768  # each size and stride keeps its remainder by this, and so its tail and its alignment


def ordinary(case: Call, domain: Domain) -> Call:
    """The case itself, if it crosses none. Raises BadInput for a view whose strides cannot be brought in."""
    for size, most in _sizes(case).items():
        value, step = getattr(case, size), math.lcm(_KEPT, domain.step(size))
        if value > most:
            case = resized(case, domain, size, _lowered(value, most, 1, step))
    for field in [axis.field for axis in case.axes]:  # an ld comes before its batch stride
        if (axis := case.axis(field)) and axis.padding > 0:
            most = _MOST_BYTES // axis.size // max(axis.number, 1 if axis.is_batch else _MOST_TILE)
            case = case.but(**axis.at(_lowered(axis.stride, most, axis.width, _KEPT)))
    return case


def resized(case: Call, domain: Domain, size: str, value: int) -> Call:
    """With its strides as they are, unless the target takes them only packed."""
    return change(case, {axis.field: None for axis in case.axes if axis.tensor.name in domain.packed} | {size: value})


def everyday(domain: Domain) -> Iterator[Call]:
    """Small, packed calls. A function that refuses one may take the next."""
    plainest = {each.name: domain.values(each)[0] for each in domain.operator.parameters}
    for side in (8, 64, 256):
        sizes = {name: min(max(round_up(side, x.step), x[0]), x[-1]) for name, x in domain.sizes.items()}
        if (case := change(least_call(domain.operator), plainest | sizes)).span < 32 * MIB:
            yield case


def _sizes(case: Call) -> dict[str, int]:
    """The most that each may be. Where their product is too large, the largest of an operand gives way."""
    sizes = {name: min(size, _MOST_SIZE) for name, size in case.sizes.items()}
    for x in case.operands:
        names = dict.fromkeys(name for length in (*x.sizes, "batch") for name in case.operator.sizes_in(length))
        while math.prod(sizes[name] for name in names) * x.dtype.size > _MOST_BYTES:
            sizes[max(names, key=sizes.__getitem__)] //= 2
    return sizes


def _lowered(value: int, most: int, least: int, step: int) -> int:
    """By whole steps, to `most` or as near as `least` allows."""
    return min(value, max(most - (most - value) % step, least + (value - least) % step))
