"""What a declared call's inputs hold. The seed and the twin's shapes decide it, so a case and its twin agree."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from gemmharness.backends.cpu.memory import numpy_type
from gemmharness.model import DType, Interface
from gemmharness.operators.declared import Array, DeclaredCall
from gemmharness.twins.excerpt import Excerpt

Values = Mapping[str, NDArray[Any]]

_WHOLE = 100  # the largest integer of a type wider than a byte
_WITHOUT_THE_LAST = 0x30  # a seed with both these bits need not reach the last row or group


def drawn(case: DeclaredCall, twin: DeclaredCall, interface: Interface, *, rounded: bool = True) -> Values:
    """`rounded` floats have few digits, so that most products and sums are exact."""
    values = {}
    for x, own in zip(twin.tensors, case.tensors, strict=True):
        if x.declared.is_read:
            random = np.random.default_rng([case.seed >> 1, x.slot])
            numbers = _numbers(random, twin, x, interface, rounded).astype(numpy_type(x.dtype), copy=False)
            values[x.name] = _aliased(numbers, own) if own.overlaps else numbers
    return values


def relocated(values: Values, excerpt: Excerpt, case: DeclaredCall) -> Values:
    """The twin's values as the case needs them: indexes and offsets past a cut follow their rows."""
    moved = dict(values)
    for x in excerpt.twin.operator.signature:
        if (size := x.indexes or x.offsets) in excerpt.heads:
            own, gap = values[x.name], case.sizes[size] - excerpt.twin.sizes[size]
            moved[x.name] = np.where(own < excerpt.heads[size], own, own.astype(np.int64) + gap).astype(own.dtype)
    return moved


def filler(x: Array, moved: Values, excerpt: Excerpt, usual: int = 0) -> float:
    """What lies between a tensor's ends. Groups there are empty, and indexes write to a row that is not looked at."""
    if x.declared.offsets:
        return int(moved[x.name][excerpt.ends(x)[-1]][0])
    if size := x.declared.indexes:
        return excerpt.heads.get(size, 0) if size in excerpt.twin.operator.written else 0
    low, high = x.declared.values or (usual, usual)
    return min(max(usual, low), high)


def usual_range(dtype: DType) -> tuple[float, float]:
    """Of a float, this is its magnitude's."""
    if not dtype.is_integer:
        return 0.25, 2
    low, high = dtype.extremes
    return (low, high) if dtype.size == 1 else (max(low, -_WHOLE), _WHOLE)


def _numbers(random: Generator, twin: DeclaredCall, x: Array, interface: Interface, rounded: bool) -> NDArray[Any]:
    declared = x.declared
    if declared.indexes:
        return _indexes(random, twin, x).reshape(x.shape)
    if declared.offsets:
        _, step = interface.least_and_step(declared.offsets)
        return _offsets(random, x.elements, twin.sizes[declared.offsets] // step, _reaches_the_last(twin)) * step
    low, high = declared.values or usual_range(x.dtype)
    if x.dtype.is_integer:
        return random.integers(int(low), int(high), x.shape, numpy_type(x.dtype), endpoint=True)

    def part() -> NDArray[Any]:
        if declared.values or not rounded:
            signs = 1 if declared.values or x.dtype.extremes[0] > 0 else random.choice((-1, 1), x.shape)
            return np.asarray(random.uniform(low, high, x.shape) * signs)
        grid = _grid(x.dtype.part)
        return np.asarray(grid[random.integers(0, len(grid), x.shape, np.uint8)])

    return np.asarray(part() + 1j * part()) if x.dtype.parts == 2 else part()


@cache
def _grid(dtype: DType) -> NDArray[Any]:
    (low, high), step = usual_range(dtype), 1 / 4 if dtype.is_fp8 else 1 / 64
    magnitudes = np.arange(low, high + step, step)
    signed = magnitudes if dtype.extremes[0] > 0 else np.concatenate([magnitudes, -magnitudes])
    return np.unique(signed.astype(numpy_type(dtype)).astype(np.float64)).astype(numpy_type(dtype))


def _indexes(random: Generator, twin: DeclaredCall, x: Array) -> NDArray[np.int64]:
    """Some rows are picked often and others never, unless they are written."""
    rows, number = twin.sizes[x.declared.indexes], x.elements
    if not number:
        return np.zeros(0, np.int64)
    if x.declared.indexes in twin.operator.written:
        picks = random.choice(rows, number, replace=False)
    else:
        pool = random.integers(0, rows, random.integers(1, 2 * number, endpoint=True))
        picks = pool[(random.random(number) ** 2 * len(pool)).astype(np.int64)]
    if _reaches_the_last(twin) and rows - 1 not in picks:
        picks[random.integers(number)] = rows - 1
    return picks


def _reaches_the_last(twin: DeclaredCall) -> bool:
    """Row of a table, or group, whose offset is the one that wraps first."""
    return bool(~twin.seed & _WITHOUT_THE_LAST)


def _offsets(random: Generator, number: int, total: int, fills_the_last: bool) -> NDArray[np.int64]:
    """About a quarter of the groups are empty."""
    pool = random.integers(0, max(total - fills_the_last, 0), 2 * number, endpoint=True)
    offsets = np.sort(random.choice(pool, number))
    offsets[:1], offsets[-1:] = 0, total
    return offsets


def _aliased(numbers: NDArray[Any], x: Array) -> NDArray[Any]:
    """With one value for all the elements that share an address."""
    places = np.tensordot(x.own_strides, np.indices(x.shape), 1)
    _, firsts, inverse = np.unique(places, return_index=True, return_inverse=True)
    return numbers.ravel()[firsts][inverse].reshape(x.shape)
