"""The right result on the host, by integer arithmetic that never calls a BLAS."""

import numpy as np
from numpy.typing import NDArray

from gemmharness import data
from gemmharness.case import Case
from gemmharness.cpu.values import Block, values

_TERMS_AT_ONCE = 1 << 20


class Reference:
    """Its arrays are indexed by part (real or imaginary), member, row and column."""

    def __init__(self, case: Case) -> None:
        self._case, self.recipe = case, data.recipe(case)
        self.before = {x.name: values(self.recipe, x) for x in case.operands if not data.starts_blank(case, x)}

    def output(self, block: Block) -> NDArray[np.int32]:
        result = self._before_relu(block)
        return np.maximum(result, 0) if "relu" in self._case.epilogue else result

    def mask(self, block: Block, got: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """A block of ReLU's mask. The bit of a zero, or of a row past m, may be either, so it is taken from `got`."""
        members, rows, columns = block
        bits = np.unpackbits(got, axis=2, bitorder="little")
        result = self._before_relu((members, slice(rows.start * 8, rows.stop * 8), columns))
        np.copyto(bits[:, :, : result.shape[2]], result > 0, where=result != 0)
        return np.packbits(bits, axis=2, bitorder="little")

    def _before_relu(self, block: Block) -> NDArray[np.int32]:
        case, (members, rows, columns) = self._case, block
        a, b = self.before["a"][:, members, rows], self.before["b"][:, members, :, columns]
        signs = [-1 if operand.conjugate else 1 for operand in case.operands[:2]]
        result = np.zeros((*a.shape[:3], b.shape[3]), np.int32)
        step = max(_TERMS_AT_ONCE // (result.shape[1] * max(*result.shape[2:], 1)), 1)
        for first in range(0, case.k, step):
            terms = slice(first, first + step)
            pairs = np.einsum("pzil,qzlj->pqzij", a[..., terms].astype(np.int32), b[:, :, terms].astype(np.int32))
            result[0] += pairs[0, 0]
            if len(result) == 2:
                result[0] -= signs[0] * signs[1] * pairs[1, 1]
                result[1] += signs[1] * pairs[0, 1] + signs[0] * pairs[1, 0]
        result *= case.alpha * self.recipe.scale
        if case.beta:
            result += case.beta * self.before["c"][:, *block].astype(np.int32)
        if "bias" in self.before:
            result += self.before["bias"][:, members, rows]
        return result * np.int32(self.recipe.output_scale)
