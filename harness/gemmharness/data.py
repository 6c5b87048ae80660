"""How a case's data is chosen, so that every order of summation gives the same bits.

An element is a small non-zero integer hashed from the seed and its position. `device/data.h` holds the hash for
compiled code and `cpu/values.py` for NumPy.
"""

from typing import NamedTuple

from gemmharness.case import Case
from gemmharness.dtypes import COMPUTES, DTYPES
from gemmharness.units import ceil_div

NAN_POISON = 0xFF  # NaN in every float type
FINITE_POISON = 0x6B  # 3,798 as f16 and above 10^26 in the other types: beyond any right result
MAX_TERMS = 4096  # bounds the oracle's work for each output
MAX_AMPLITUDE = 3


class Recipe(NamedTuple):
    """Where k is too long for the narrowest type, one input is thinned with zeros.

    Of its first `head` terms one in each `window` survives, a different one for each output line. All later terms
    survive, because the end of k is what a kernel most often loses.
    """

    salt: int
    amplitude: int  # values lie in ±1 … ±amplitude
    thinned: int  # 0 for A, 1 for B
    head: int
    window: int
    limit: int  # no partial sum exceeds this


def poison(case: Case) -> int:
    """The byte that fills everything but the elements. The seed's lowest bit picks it, and changes nothing else."""
    return FINITE_POISON if case.seed & 1 else NAN_POISON


def blank(case: Case) -> int:
    """The bits of an output before a call with beta = 0.

    Its NaN is a signalling one. Arithmetic passes a quiet NaN's bits on, so that one written could pass for unwritten.
    """
    dtype = DTYPES[case.out_dtype]
    bits = int.from_bytes(bytes([poison(case)]) * dtype.size)
    return bits ^ 1 << dtype.quiet_bit if poison(case) == NAN_POISON else bits


def recipe(case: Case) -> Recipe:
    limit = min(DTYPES[case.dtype].exact, DTYPES[case.out_dtype].exact, COMPUTES[case.compute].exact, 1 << 24)
    for amplitude in range(MAX_AMPLITUDE, 0, -1):
        room = (limit - abs(case.beta) * amplitude) // (max(abs(case.alpha), 1) * amplitude**2)
        if room >= min(case.k, MAX_TERMS):
            break
    terms = min(room, MAX_TERMS)
    head, window = 0, 1
    if case.k > terms:
        tail = terms // 4
        head = case.k - tail
        window = ceil_div(head, terms - tail)
    return Recipe(case.seed >> 1, amplitude, int(case.n > case.m), head, window, limit)
