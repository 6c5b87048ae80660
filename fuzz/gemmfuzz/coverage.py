"""Deciding whether a case is worth keeping. A feature is a kernel and a cell: operand × boundary band × tail class."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from gemmfuzz.boundaries import bands
from gemmharness.case import Case

_SMALL = "small"

Cell = tuple[str, str, str]


class Meeting(NamedTuple):
    kernel: Hashable
    cell: Cell


class Coverage:
    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._reached: set[int] = set()
        self.kernels: set[str] = set()

    def features(self, case: Case, kernels: tuple[str, ...]) -> list[int]:
        """The case's features, numbered in order of first sight. The first stands for its kernel."""
        return [self._numbers.setdefault(feature, len(self._numbers)) for feature in _features(case, kernels)]

    def add(self, features: list[int], kernels: tuple[str, ...]) -> bool:
        """Records a checked case. True if it reached anything new."""
        self.kernels.update(kernels)
        new = not self._reached.issuperset(features)
        self._reached.update(features)
        return new

    def __len__(self) -> int:
        return len(self._reached)

    def at_boundaries(self) -> int:
        """How many of the features reached are a kernel at a boundary."""
        reached = (feature for feature, number in self._numbers.items() if number in self._reached)
        return sum(isinstance(feature, Meeting) and feature.cell[1] != _SMALL for feature in reached)


def cells(case: Case) -> Iterator[Cell]:
    for operand in case.operands:
        tail = "vector" if 1 in operand.shape else "ragged" if operand.rows % 8 or operand.columns % 8 else "whole"
        for band in bands(operand) or [_SMALL]:
            yield operand.name, band, tail if operand.elements else "empty"


def _features(case: Case, kernels: tuple[str, ...]) -> Iterator[Hashable]:
    # Without kernel names, each thing that most libraries dispatch on stands in for the kernel.
    named = kernels[:1] or (case.types, (case.order, case.transa, case.transb), case.algo.get("id"))
    yield named[0]
    yield named[0], kernels[1:], case.beta == 0, case.alpha == 0, case.epilogue, case.algo.get("splitk", 1) > 1
    yield from (Meeting(kernel, cell) for cell in cells(case) for kernel in named)
    if not kernels:
        yield tuple(size.bit_length() // 2 for size in (case.m, case.n, case.k))
        yield from ((x.name, x.overlaps, *(min(max(stride, -1), 2) for stride in x.strides)) for x in case.matrices)
