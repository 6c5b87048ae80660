"""The host's oracle: fills a placed case, then checks it by integer arithmetic."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmharness import data
from gemmharness.case import Case
from gemmharness.cpu import memory
from gemmharness.cpu.guards import Guarded
from gemmharness.cpu.values import blocks, values
from gemmharness.observation import BANDS, Mismatch, Observation
from gemmharness.operand import Operand

Block = tuple[slice, slice]
_TERMS_AT_ONCE = 1 << 20


class HostTrial:
    def __init__(self, case: Case, guarded: Sequence[Guarded]) -> None:
        self._case, self._guarded = case, guarded
        self._recipe, self._poison = data.recipe(case), data.poison(case)
        self.addresses = [each.base for each in guarded]
        self._views = [
            memory.view(each.base, memory.numpy_type(operand.dtype), operand.shape, operand.strides)
            for each, operand in zip(guarded, case.operands, strict=True)
        ]
        filled = case.operands if case.beta else case.operands[:2]
        self._values = [values(self._recipe, index, operand.shape) for index, operand in enumerate(filled)]
        for each in guarded:
            each.poison(self._poison)
        for view, elements in zip(self._views, self._values, strict=False):
            view[...] = elements
        if not case.beta:
            _bits(self._views[2])[...] = data.blank(case)

    def observe(self) -> Observation:
        changed = [self._changed(index) for index in range(2)]
        wrong = self._wrong()
        for view in self._views:
            _bits(view)[...] = int.from_bytes(bytes([self._poison]) * view.itemsize)
        strays = [each.strays(self._poison) for each in self._guarded]
        return Observation(wrong, tuple(filter(None, changed)), tuple(filter(None, strays)))

    def _changed(self, index: int) -> Mismatch | None:
        view, elements = self._views[index], self._values[index]

        def differs(block: Block) -> NDArray[np.bool_]:
            return np.not_equal(_bits(view[block]), _bits(elements[block].astype(view.dtype)))  # type: ignore[no-any-return]

        if not any(differs(block).any() for block in blocks(view.shape)):
            return None
        return self._describe(self._case.operands[index], view, lambda block: (elements[block], differs(block)))

    def _wrong(self) -> Mismatch | None:
        view = self._views[2]

        def compare(block: Block) -> tuple[NDArray[Any], NDArray[np.bool_]]:
            expected = self._product(block)
            return expected, view[block].astype(np.float64) != expected

        if not any(compare(block)[1].any() for block in blocks(view.shape)):
            return None
        return self._describe(self._case.operands[2], view, compare)

    def _product(self, block: Block) -> NDArray[np.int32]:
        """One block of the right result. einsum on integers never calls a BLAS."""
        a, b = self._values[0][block[0]], self._values[1][:, block[1]]
        result = np.zeros((a.shape[0], b.shape[1]), np.int32)
        step = max(_TERMS_AT_ONCE // max(result.shape), 1)
        for first in range(0, self._case.k, step):
            terms = slice(first, first + step)
            result += np.einsum("il,lj->ij", a[:, terms].astype(np.int32), b[terms].astype(np.int32))
        result *= self._case.alpha
        if self._case.beta:
            result += self._case.beta * self._values[2][block].astype(np.int32)
        return result

    def _describe(
        self, operand: Operand, view: NDArray[Any], compare: Callable[[Block], tuple[NDArray[Any], NDArray[np.bool_]]]
    ) -> Mismatch:
        count = unwritten = wild = 0
        error_squared = norm_squared = 0.0
        bands = np.zeros((2, BANDS), np.int64)
        firsts = []
        for block in blocks(view.shape):
            expected, bad = compare(block)
            norm_squared += float(np.square(expected, dtype=np.float64).sum())
            if not bad.any():
                continue
            want, got = expected[bad], view[block][bad].astype(np.float64)
            i, j = (within + axis.start for within, axis in zip(np.nonzero(bad), block, strict=True))
            untouched = self._untouched(block)[bad] if operand.role == "output" else np.zeros(len(got), np.bool_)
            count += len(got)
            unwritten += int(untouched.sum())
            wild += int((~untouched & ~(np.abs(got) <= self._recipe.limit)).sum())
            error_squared += float(np.square(got - want).sum())
            for axis, positions in enumerate((i, j)):
                bands[axis] += np.bincount(positions * BANDS // operand.shape[axis], minlength=BANDS)
            offsets = i * operand.strides[0] + j * operand.strides[1]
            at = offsets.argmin()
            firsts.append((int(offsets[at]), (int(i[at]), int(j[at])), float(want[at]), float(got[at])))
        _, first, first_expected, first_actual = min(firsts)
        return Mismatch(
            operand=operand.name,
            count=count,
            total=operand.elements,
            first=first,
            expected=first_expected,
            actual=first_actual,
            unwritten=unwritten,
            wild=wild,
            norm_error=math.sqrt(error_squared / (norm_squared or 1)),
            row_bands=tuple(bands[0].tolist()),
            column_bands=tuple(bands[1].tolist()),
        )

    def _untouched(self, block: Block) -> Any:
        output = self._views[2][block]
        if self._case.beta:
            return output.astype(np.float64) == self._values[2][block]
        return _bits(output) == data.blank(self._case)


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(f"u{array.itemsize}")
