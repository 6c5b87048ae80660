"""A failing case with declared tensors and its control, as one function of the numbers in which they differ."""

import builtins
import re
from typing import cast

from gemmfuzz.repro.arrays import CHOICE, as_tuple
from gemmfuzz.repro.pair import AnyPair, times
from gemmharness.model import Call, extent
from gemmharness.operators.declared import Array, DeclaredCall, lengths

_OWN_NAMES = re.compile(  # of the program, besides Python's
    r"array|at|bug|differs|end_the_test|(exit_)?status|laid_out|module|placed|random|reference|s_|stop|strided|wide|wiped"
    r"|wrong|ctypes|cupy|faulthandler|inspect|itertools|ml_dtypes|mmap|numpy|os|sys|torch|types|(small|old)_.*|.*_bytes"
)


class ArrayPair(AnyPair[Array]):
    def __init__(self, case: DeclaredCall, control: Call | None, function: str) -> None:
        super().__init__(case, control, CHOICE)
        self._taken = {*dir(builtins), function}
        self._strides = {  # the variable for each that is not packed
            dim.label: self.variable(f"{x.name}_stride{at}")
            for x in self.tensors
            for at, dim in enumerate(x.own_dims)
            if any(vars(call).get(dim.label) is not None for call in self.calls)
        }
        self._name([self._numbers(cast(DeclaredCall, call)) for call in self.calls], {})

    def variable(self, name: str) -> str:
        return f"{name}_" if name in self._taken or _OWN_NAMES.fullmatch(name) else name

    def length(self, text: str) -> str:
        return lengths.renamed(text, self.variable)

    def shape(self, x: Array) -> str:
        return as_tuple([self.length(each) for each in x.declared.shape])

    def strides(self, x: Array) -> str:
        def of(own: Array) -> str:
            steps = self._steps(own)
            return as_tuple([steps[own.dims.index(dim)] for dim in own.own_dims])

        return self.of(x, of)

    def size(self, x: Array) -> str:
        return self.of(
            x, lambda own: max(extent(own.dims), 1) if own.is_view or not own.elements else self._steps(own)[-1]
        )

    def _steps(self, x: Array) -> list[str]:
        """Each stride, innermost first, and then all that they cover."""
        steps, covered = [], "1"
        for dim in x.dims:
            steps.append(self._strides.get(dim.label, covered))
            covered = times(self.length(dim.size or "1"), steps[-1])
        return [*steps, covered]

    def _numbers(self, call: DeclaredCall) -> dict[str, int]:
        strides = {self._strides[d.label]: d.stride for x in call.tensors for d in x.dims if d.label in self._strides}
        return {self.variable(size): call.sizes[size] for size in call.operator.sizes} | strides
