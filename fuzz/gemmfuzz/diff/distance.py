"""How far apart two outputs of one case are, and how far each is from the reference."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemmharness.backends.cpu import memory, real
from gemmharness.model import Call, Measurement
from gemmharness.operators.declared import DeclaredCall


class Distance(NamedTuple):
    elements: int  # whose bits differ
    ulps: int  # the largest difference, in units in the last place
    # ‖output − reference‖ ÷ ‖reference‖; infinite if the output is not finite, and NaN with no reference
    old_error: float
    new_error: float


def between(case: Call, old: Measurement, new: Measurement) -> Distance:
    if not isinstance(case, DeclaredCall):
        return _of_a_product(case, old.output, new.output)
    elements = ulps = start = 0
    for x in case.results:
        shape, bits = (x.elements, x.dtype.parts), f"u{x.dtype.part.size}"
        first, second = (
            np.frombuffer(each.output, bits, math.prod(shape), start).reshape(shape) for each in (old, new)
        )
        elements, start = elements + int((first != second).any(axis=1).sum()), start + first.nbytes
        if x.dtype.is_integer:  # whose last place is 1
            signed = (each.view(memory.numpy_type(x.dtype)).astype(np.float64) for each in (first, second))
            ulps = max(ulps, int(np.abs(np.subtract(*signed)).max(initial=0)))
        else:
            ulps = max(ulps, _ulps(first, second))
    return Distance(elements, ulps, old.error, new.error)


def _of_a_product(case: Call, old: bytes, new: bytes) -> Distance:
    dtype, reference = memory.numpy_type(case.output.dtype.part), real.reference(case)
    first, second = (np.frombuffer(each, f"u{dtype.itemsize}").reshape(reference.shape) for each in (old, new))
    errors = (_error(each.view(dtype), reference) for each in (first, second))
    return Distance(int((first != second).any(axis=0).sum()), _ulps(first, second), *errors)


def _ulps(first: NDArray[Any], second: NDArray[Any]) -> int:
    """Without its sign, a float's bits count the floats between it and zero."""
    sign = first.dtype.type(1 << 8 * first.itemsize - 1)
    x, y = first & ~sign, second & ~sign
    return int(np.where((first ^ second) & sign, x + y, np.maximum(x, y) - np.minimum(x, y)).max(initial=0))


def _error(output: NDArray[Any], reference: NDArray[Any]) -> float:
    with np.errstate(all="ignore"):
        squares = np.square(output.astype(np.float64) - reference).sum() / (np.square(reference).sum() or 1)
    return math.sqrt(squares) if squares < math.inf else math.inf
