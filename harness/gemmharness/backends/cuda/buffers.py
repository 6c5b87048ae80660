"""A placed case on the GPU, whose elements the driver copies from and to the host."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemmharness.backends.cuda.gpu import Gpu
from gemmharness.guard import data
from gemmharness.guard.rings import CLEARANCE
from gemmharness.model import Call, Matrix


class Staged(NamedTuple):
    """An operand in host memory, with its long gaps closed up."""

    bits: NDArray[Any]
    places: NDArray[np.int64]  # of each number in `bits`, by part, batch entry, row and column
    copies: list[tuple[int, int, int]]  # an address on the GPU, one in `bits`, and a count of bytes


class GpuBuffers:
    def __init__(self, gpu: Gpu, case: Call, bases: Sequence[int]) -> None:
        self._gpu, self.bases = gpu, bases
        self._staged = {
            operand.name: _stage(operand, base, data.poison(case))
            for operand, base in zip(case.product.matrices, bases, strict=True)
            if operand.role != "scratch" and operand.elements
        }

    def write(self, operand: Matrix, numbers: NDArray[Any]) -> None:
        if operand.elements:
            bits, places, copies = self._staged[operand.name]
            bits[places] = numbers.view(bits.dtype)
            self._gpu.upload(copies)

    def read(self, operand: Matrix) -> bytes:
        if not operand.elements:
            return b""
        bits, places, copies = self._staged[operand.name]
        self._gpu.download(copies)
        return bits[places].tobytes()


def _stage(operand: Matrix, base: int, poison: int) -> Staged:
    """A copy spans only gaps that a ring keeps clear: under a fold, a longer one may be another column's bytes."""
    parts, size = operand.dtype.parts, operand.dtype.part.size
    part, *indices = np.indices((parts, operand.batch, *operand.shape), np.int64, sparse=True)
    offsets = part + parts * sum(index * stride for index, stride in zip(indices, operand.strides, strict=True))
    ordered = np.sort(offsets, axis=None)
    ends = np.flatnonzero((np.diff(ordered) - 1) * size > CLEARANCE)
    firsts = ordered[np.append(0, ends + 1)]
    lengths = ordered[np.append(ends, -1)] + 1 - firsts
    starts = np.cumsum(lengths) - lengths
    bits = np.full(int(lengths.sum()) * size, poison, np.uint8).view(f"u{size}")
    places = offsets + (starts - firsts)[np.searchsorted(firsts, offsets, side="right") - 1]
    on_gpu, on_host = base + operand.origin + firsts * size, bits.ctypes.data + starts * size
    return Staged(bits, places, list(zip(on_gpu.tolist(), on_host.tolist(), (lengths * size).tolist(), strict=True)))
