"""A placed case on the host, whose elements the caller writes and reads."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from gemmharness.backends.cpu.guards import Guarded
from gemmharness.backends.cpu.oracle import parts
from gemmharness.guard import data
from gemmharness.model.call import Case
from gemmharness.model.tensor import Tensor


class HostBuffers:
    def __init__(self, case: Case, guarded: Sequence[Guarded]) -> None:
        self.bases = [each.base for each in guarded]
        self._views = {each.operand.name: parts(each.operand, each.base) for each in guarded}
        for each in guarded:
            each.poison(data.poison(case))

    def write(self, operand: Tensor, numbers: NDArray[Any]) -> None:
        self._views[operand.name][...] = numbers

    def read(self, operand: Tensor) -> bytes:
        return self._views[operand.name].tobytes()
