"""What a case reaches. A feature is a kernel and a cell: operand × boundary band × tail class.

Each is a number that is the same in every process of a campaign.
"""

import hashlib
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache

from gemmfuzz.space.boundaries import SMALL, bands
from gemmharness.model.call import Case
from gemmharness.model.tensor import Tensor

Cell = tuple[str, str, str]


def features(case: Case, kernels: tuple[str, ...]) -> list[int]:
    """The first stands for the case's kernel."""
    # Without kernel names, each thing that most libraries dispatch on stands in for the kernel.
    named = kernels[:1] or (case.types, (case.order, case.transa, case.transb), _setting(case))
    found: list[Hashable] = [
        named[0],
        (named[0], kernels[1:], case.beta == 0, case.alpha == 0, case.epilogue, case.algo.get("splitk", 1) > 1),
    ]
    if not kernels:
        found.append(tuple(size.bit_length() // 2 for size in (case.m, case.n, case.k)))
        found += ((x.name, x.overlaps, *(min(max(stride, -1), 2) for stride in x.strides)) for x in case.matrices)
    numbers = [number for operand in case.operands for number in _cell_numbers(operand)]
    return [*map(_number, found), *(kernel ^ cell for kernel in map(_number, named) for cell in numbers)]


def of_steps(steps: Iterable[int]) -> list[int]:
    """For steps through the lines of a user's Python. These alone are negative."""
    return [~step << 1 for step in steps]


def is_a_step(feature: int) -> bool:
    return feature < 0


def _setting(case: Case) -> Hashable:
    """An algorithm, or a user's configuration."""
    setting: Hashable = case.algo.get("id", tuple(case.algo.without("workspace").items()) or None)
    return setting


def is_at_a_boundary(feature: int) -> bool:
    return bool(feature & 1)


def cells(case: Case) -> Iterator[Cell]:
    return (cell for operand in case.operands for cell in _cells(operand))


def _cells(operand: Tensor) -> list[Cell]:
    tail = "vector" if 1 in operand.shape else "ragged" if operand.rows % 8 or operand.columns % 8 else "whole"
    return [(operand.name, band, tail if operand.elements else "empty") for band in bands(operand) or [SMALL]]


@lru_cache(256)
def _cell_numbers(operand: Tensor) -> list[int]:
    return [_number(cell) | (cell[1] != SMALL) for cell in _cells(operand)]


@lru_cache(1 << 15)
def _number(thing: Hashable) -> int:
    """Even, and of 60 bits."""
    return int.from_bytes(hashlib.blake2b(repr(thing).encode(), digest_size=8).digest()) >> 5 << 1
