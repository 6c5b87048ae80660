"""What a target is, and the column-major call that most of them make."""

import ctypes
import os
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

from gemmharness.backend import Backend
from gemmharness.case import Case
from gemmharness.domain import Domain
from gemmharness.dtypes import Types
from gemmharness.errors import BadInput


class Call(NamedTuple):
    """A case as BLAS arguments."""

    types: Types
    transa: str
    transb: str
    m: int
    n: int
    k: int
    alpha: int
    a: int
    lda: int
    b: int
    ldb: int
    beta: int
    c: int
    ldc: int

    @classmethod
    def of(cls, case: Case, addresses: Sequence[int]) -> Self:
        left = (case.transa, case.m, addresses[0], case.lda)
        right = (case.transb, case.n, addresses[1], case.ldb)
        if case.order == "row":  # the same memory, read by columns, holds C' = B' × A'
            left, right = right, left
        (transa, m, a, lda), (transb, n, b, ldb) = left, right
        return cls(
            case.types, transa, transb, m, n, case.k, case.alpha, a, lda, b, ldb, case.beta, addresses[2], case.ldc
        )


class Target(Protocol):
    @property
    def backend(self) -> Backend: ...

    domain: Domain
    entry_points: dict[str, str]

    def versions(self) -> dict[str, str]: ...

    def gemm(self, call: Call) -> None:
        """May raise Refused or TargetFault."""


def load_library(path: str, mode: int = ctypes.RTLD_LOCAL) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path, mode)
    except OSError as error:
        raise BadInput(f"cannot load {path!r}: {str(error).removeprefix(f'{path}: ')}") from None


def settings(*prefixes: str) -> dict[str, str]:
    """The environment variables that steer a library."""
    return {name: value for name, value in sorted(os.environ.items()) if name.startswith(prefixes)}
