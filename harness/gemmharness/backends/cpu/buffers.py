"""A placed case on the host, whose elements the caller writes and reads."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from gemmharness.backends.cpu.guards import Guarded
from gemmharness.backends.cpu.oracle import views
from gemmharness.guard import data
from gemmharness.model import Call, Matrix


class HostBuffers:
    def __init__(self, case: Call, guarded: Sequence[Guarded]) -> None:
        self.bases = [each.base for each in guarded]
        self._views = views(case, self.bases)
        for each in guarded:
            each.poison(data.poison(case))

    def write(self, operand: Matrix, numbers: NDArray[Any]) -> None:
        self._views[operand.name][...] = numbers

    def read(self, operand: Matrix) -> bytes:
        return self._views[operand.name].tobytes()
