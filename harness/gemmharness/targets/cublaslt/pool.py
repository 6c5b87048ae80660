"""Configurations that have launched before, to be tried on later cases.

Finding a legal configuration takes some twenty checks, and a case takes milliseconds to draw. Trying a known one on
a case in hand takes one check, and brings its kernel to another shape and boundary.
"""

import random
from collections.abc import Hashable

from gemmharness.model import Algo
from gemmharness.operators.gemm import Case
from gemmharness.targets.cublaslt.problem import Descriptors

_TRIED = 12  # on each case
_KEPT = 256  # for each kind of problem
_MOST_PRODUCTS = 1 << 27  # of a case that is cheap enough to run so often
_VECTOR = 16  # bytes: the alignment that the fast kernels need


class Pool:
    def __init__(self) -> None:
        self._kept: dict[Hashable, dict[Algo, None]] = {}

    def add(self, problem: Descriptors, algo: Algo) -> None:
        kept = self._kept.setdefault(_kind(problem), {})
        kept[algo.without("workspace", "spare")] = None
        if len(kept) > _KEPT:
            del kept[next(iter(kept))]

    def sample(self, problem: Descriptors, case: Case) -> list[Algo]:
        if case.repeats * case.batch * max(case.m, 1) * max(case.n, 1) * max(case.k, 1) > _MOST_PRODUCTS:
            return []
        kept = list(self._kept.get(_kind(problem), ()))
        return random.Random(case.seed).sample(kept, min(len(kept), _TRIED))


def _kind(problem: Descriptors) -> Hashable:
    case = problem.case
    return problem.codes, case.order, case.transa == "N", case.transb == "N", problem.least_alignment >= _VECTOR
