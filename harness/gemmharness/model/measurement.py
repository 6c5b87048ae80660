"""What a target gives on real-valued data, where nothing is exact and so nothing is judged."""

import math
from typing import NamedTuple

from gemmharness.model.call import Call
from gemmharness.model.dtypes import DTYPES

MAX_NUMBERS = 1 << 21  # in all operands together: the host makes each, and copies it to a GPU
MAX_PRODUCTS = 1 << 28  # that the reference works out


class Measurement(NamedTuple):
    output: bytes  # of the first run, packed: by part (real or imaginary), batch entry, row and column
    # For declared tensors it is each output in turn, as the function sees it.
    steady: bool  # whether every run gave those bits
    seconds: float  # of the quickest call
    error: float = math.nan  # of declared outputs: their distance from the function's reference, over its norm


def rounds(case: Call) -> bool:
    """Whether the case has an output in which rounding could show."""
    return case.output.elements > 0 and not (case.is_exact and DTYPES[case.dtype].is_integer)


def is_small(case: Call) -> bool:
    numbers = sum(x.elements * x.dtype.parts for x in case.tensors if x.role != "scratch")
    products = case.work * case.output.dtype.parts**2
    return numbers <= MAX_NUMBERS and products <= MAX_PRODUCTS
