"""A case as a user's function sees it: with a number for each stride, where the case itself leaves it out."""

import copy

from gemmharness.model import Matrix
from gemmharness.operators.gemm import Case


def batch_stride(x: Matrix, max_int: int) -> int:
    """A batch of one never takes its stride, which must still keep to the declared limit."""
    return x.stride if x.batch > 1 or x.stride <= max_int else 0


def strides(case: Case, max_int: int) -> dict[str, int]:
    steps = {f"step_{x.name}": x.step for x in case.operands}
    return steps | {f"stride_{x.name}": batch_stride(x, max_int) for x in case.operands}


def spelt_out(case: Case, max_int: int) -> Case:
    given = copy.copy(case)
    vars(given).update(strides(case, max_int))
    return given
