"""A placed case on the GPU, whose elements go to and from the host through a packed array. See `boxes.cu`."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from gemmharness.backends import sources
from gemmharness.backends.base import Box
from gemmharness.backends.cuda.gpu import Gpu, call
from gemmharness.backends.cuda.guards import Placed
from gemmharness.guard import data
from gemmharness.model import MIB, Call, Stray

_BOX, _REGION = struct.Struct("7q"), struct.Struct("2qQq")


class Mover:
    """The kernels, and the array on the GPU, which only grows."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.move, self.find = map(gpu.compile(sources.source("boxes.cu")), ("move", "find"))
        self._size, self._address = MIB, gpu.allocate(MIB)

    def packed(self, size: int) -> int:
        if size > self._size:
            smaller, self._address, self._size = self._address, self.gpu.allocate(size), size
            call(driver.cuMemFree, smaller)
        return self._address

    def holding(self, numbers: NDArray[Any]) -> int:
        address, numbers = self.packed(numbers.nbytes), np.ascontiguousarray(numbers)
        self.gpu.upload([(address, numbers.ctypes.data, numbers.nbytes)])
        return address


class GpuBuffers:
    def __init__(self, mover: Mover, case: Call, guarded: Sequence[Placed]) -> None:
        self._mover, self._gpu, self._case, self._guarded = mover, mover.gpu, case, guarded
        self.bases = [each.base for each in guarded]
        self.windows = [each.windows.pages if each.windows else [] for each in guarded]
        for arena in filter(None, (each.arena for each in guarded)):
            arena.poison = None
        self._gpu.finish()

    def write(self, box: Box, numbers: NDArray[Any]) -> None:
        if math.prod(box.shape):
            step = box.dtype.itemsize if numbers.ndim else 0
            self._move(box, self._mover.holding(numbers), step, is_read=False)
            self._gpu.finish()

    def read(self, box: Box) -> NDArray[Any]:
        if not (count := math.prod(box.shape)):
            return np.empty(box.shape, box.dtype)
        packed = self._mover.packed(count * box.dtype.itemsize)
        self._move(box, packed, box.dtype.itemsize, is_read=True)
        return self._gpu.read(packed, count, box.dtype).reshape(box.shape)

    def strays(self) -> list[Stray]:
        nothing = np.array([(0, (1 << 64) - 1)] * len(self._guarded), np.uint64)
        tallies, poison = self._mover.holding(nothing), data.poison_word(data.poison(self._case))
        for index, each in enumerate(self._guarded):
            region = _REGION.pack(each.start, each.size // 8, poison, tallies + index * nothing[0].nbytes)
            self._gpu.launch(self._mover.find, each.size // 8, 1, region)
        found = self._gpu.read(tallies, nothing.size, nothing.dtype).reshape(nothing.shape).tolist()
        every = zip(self._case.tensors, self._guarded, found, strict=True)
        return [each.stray(x, count, first) for x, each, (count, first) in every if count]

    def _move(self, box: Box, packed: int, step: int, *, is_read: bool) -> None:
        size, count = box.dtype.itemsize, math.prod(box.shape)
        inward = zip(box.shape[::-1], box.strides[::-1], strict=True)
        dimensions = b"".join(struct.pack("2q", length, stride * size) for length, stride in inward)
        structure = _BOX.pack(box.address, packed, step, size, count, is_read, len(box.shape)) + dimensions
        self._gpu.launch(self._mover.move, count, 1, structure)
