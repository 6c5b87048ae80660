"""Deciding whether a case is worth keeping. A feature is a kernel and a cell: operand × boundary band × tail class."""

from collections.abc import Hashable, Iterator

from gemmfuzz.boundaries import bands
from gemmharness.case import Case

SMALL = "small"

Cell = tuple[str, str, str]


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


def cells(case: Case) -> Iterator[Cell]:
    for operand in case.operands:
        tail = "vector" if 1 in operand.shape else "ragged" if operand.rows % 8 or operand.columns % 8 else "whole"
        for band in bands(operand) or [SMALL]:
            yield operand.name, band, tail if operand.elements else "empty"


def _features(case: Case, kernels: tuple[str, ...]) -> Iterator[Hashable]:
    # Without kernel names, what most libraries dispatch on stands in for the kernel.
    kernel = kernels[0] if kernels else (case.types, case.order, case.transa, case.transb, case.algo.get("id"))
    yield kernel
    yield kernel, kernels[1:], case.beta == 0, case.alpha == 0, case.epilogue, case.algo.get("splitk", 1) > 1
    yield from ((kernel, cell) for cell in cells(case))
    if not kernels:
        yield tuple(size.bit_length() // 2 for size in (case.m, case.n, case.k))
        yield from ((x.name, x.overlaps, *(min(max(stride, -1), 2) for stride in x.strides)) for x in case.matrices)
