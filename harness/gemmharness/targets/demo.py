"""A GEMM in NumPy with a planted overflow, so that there is something to find without a GPU or a compiler.

It works out the byte offset of each stored column of A in a signed 32-bit integer.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmharness.cpu import memory
from gemmharness.cpu.backend import HostBackend
from gemmharness.cpu.values import blocks
from gemmharness.domain import Domain
from gemmharness.dtypes import ALL_TYPES, DTYPES
from gemmharness.targets.base import Call

_TERMS_AT_ONCE = 1 << 20


class Demo:
    def __init__(self, _: str) -> None:
        self.backend = HostBackend()
        self.domain = Domain(ALL_TYPES)
        self.entry_points = dict.fromkeys(DTYPES, "demo_gemm")

    def versions(self) -> dict[str, str]:
        return {"version": "with a planted overflow"}

    def gemm(self, call: Call) -> None:
        dtype, out_dtype = (memory.numpy_type(DTYPES[name]) for name in call.types[:2])
        b = memory.view(call.b, dtype, (call.k, call.n), (1, call.ldb) if call.transb == "N" else (call.ldb, 1))
        c = memory.view(call.c, out_dtype, (call.m, call.n), (1, call.ldc))
        for rows, columns in blocks(c.shape):
            total = np.zeros(c[rows, columns].shape)
            step = max(_TERMS_AT_ONCE // max(total.shape), 1)
            for first in range(0, call.k, step):
                terms = slice(first, min(first + step, call.k))
                a = _read_a(call, dtype, rows, terms).T if call.transa == "N" else _read_a(call, dtype, terms, rows)
                total += np.einsum("il,lj->ij", a.astype(np.float64), b[terms, columns].astype(np.float64))
            total *= call.alpha
            if call.beta:
                total += call.beta * c[rows, columns].astype(np.float64)
            c[rows, columns] = total


def _read_a(call: Call, dtype: np.dtype[Any], rows: slice, columns: slice) -> NDArray[Any]:
    """Some stored columns of A, one in each row of the result."""
    size, half = dtype.itemsize, 1 << 31
    offsets = (np.arange(columns.start, columns.stop) * call.lda * size).astype(np.int32)  # the planted bug
    reachable = memory.view(
        call.a - half + rows.start * size, dtype, (2 * half // size, rows.stop - rows.start), (1, 1)
    )
    gathered: NDArray[Any] = reachable[(offsets.astype(np.int64) + half) // size]
    return gathered
