"""A placed case on the host, whose elements the caller writes and reads."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from gemmharness.backends.base import Box
from gemmharness.backends.cpu import memory
from gemmharness.backends.cpu.guards import Guarded
from gemmharness.backends.cpu.oracle import strays
from gemmharness.guard import data
from gemmharness.model import Call, Stray


class HostBuffers:
    def __init__(self, case: Call, guarded: Sequence[Guarded]) -> None:
        self._case, self._guarded = case, guarded
        self.bases = [each.base for each in guarded]
        self.windows = [[range(at, at + size) for at, size in x.extents] if x.live is not None else [] for x in guarded]
        for each in guarded:
            each.poison(data.poison(case))

    def write(self, box: Box, numbers: NDArray[Any]) -> None:
        memory.view(*box)[...] = numbers

    def read(self, box: Box) -> NDArray[Any]:
        return memory.view(*box).copy()

    def strays(self) -> list[Stray]:
        return strays(self._case, self._guarded)
