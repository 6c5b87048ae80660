"""The arguments of a batch by pointers and of a grouped GEMM, which host libraries and cuBLAS take in one order."""

import ctypes
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmharness.operators import batching
from gemmharness.operators.gemm import Case
from gemmharness.targets.base import Pointers, scalar


def addresses(case: Case, pointers: Pointers, nulls: int = 0) -> NDArray[np.int64]:
    """A row for each of A, B and C: those of every group's matrices in turn, and then the nulls."""
    groups, at = batching.groups(case), 0
    rows = np.zeros((len(case.operands), sum(each.entries for each in groups) + nulls), np.int64)
    for each in groups:
        entries = (each.first + each.step * np.arange(each.entries)) % case.batch
        for row, x in zip(rows, case.operands, strict=True):
            entry, down, across = (stride * x.dtype.size for stride in x.strides)
            start = pointers[x.name] + each.i * down * (x.name != "b") + each.j * across * (x.name != "a")
            row[at : at + each.entries] = start + entries * entry
        at += each.entries
    return rows


def arguments(case: Case, matrices: Iterable[Sequence[Any]], transposes: Mapping[str, int], *, wide: bool) -> list[Any]:
    """From transa to the groups' sizes. `matrices` has for each operand what comes before its lds."""
    groups, integer = batching.groups(case), ctypes.c_int64 if wide else ctypes.c_int
    count = len(groups)

    def array(*values: int, of: Any = integer) -> Any:
        return (of * count)(*values * (count // len(values)))

    flags = [array(transposes[flag], of=ctypes.c_int) for flag in (case.transa, case.transb)]
    sizes = array(*(x.m for x in groups)), array(*(x.n for x in groups)), array(case.k)
    alpha, beta = (scalar(value, case.types.scalar) * count for value in (case.alpha, case.beta))
    a, b, c = ((*before, array(x.ld)) for before, x in zip(matrices, case.operands, strict=True))
    return [*flags, *sizes, alpha, *a, *b, beta, *c, integer(count), array(*(x.entries for x in groups))]
