"""A case as near to another as it can be, while it crosses no boundary."""

import math
from dataclasses import replace
from typing import Any

from gemmharness.model.call import SIZES, Case
from gemmharness.model.domain import Domain

_MOST_SIZE = 65_535  # as many blocks as a grid's y or z may have
_MOST_BYTES = (1 << 31) - 1
_MOST_TILE = 256
_KEPT = 768  # each size and stride keeps its remainder by this, and so its tail and its alignment


def ordinary(case: Case, domain: Domain) -> Case:
    """The case itself, if it crosses none. Raises BadInput for a view whose strides cannot be brought in."""
    repacked = {field: None for name in domain.packed for field in (f"ld{name}", f"stride_{name}")}
    changes: dict[str, Any]
    for size, most in _sizes(case).items():
        value, step = getattr(case, size), math.lcm(_KEPT, domain.step(size))
        if value > most:
            changes = {**repacked, size: _lowered(value, most, 1, step)}
            case = replace(case, **changes)
    for field in [axis.field for axis in case.axes]:  # an ld comes before its batch stride
        if (axis := case.axis(field)) and axis.padding > 0:
            most = _MOST_BYTES // axis.size // max(axis.number, 1 if axis.is_batch else _MOST_TILE)
            changes = {**axis.at(_lowered(axis.stride, most, axis.width, _KEPT))}
            case = replace(case, **changes)
    return case


def _sizes(case: Case) -> dict[str, int]:
    """The most that each may be. Where their product is too large, the largest of an operand gives way."""
    sizes = {name: min(getattr(case, name), _MOST_SIZE) for name in SIZES}
    for x in case.matrices:
        names = (*x.dims, "batch")
        while math.prod(sizes[name] for name in names) * x.dtype.size > _MOST_BYTES:
            sizes[max(names, key=sizes.__getitem__)] //= 2
    return sizes


def _lowered(value: int, most: int, least: int, step: int) -> int:
    """By whole steps, to `most` or as near as `least` allows."""
    return min(value, max(most - (most - value) % step, least + (value - least) % step))
