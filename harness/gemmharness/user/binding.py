"""In the worker: the value for each of a function's parameters."""

from dataclasses import replace
from typing import Any, cast

from gemmharness.model import Call, Interface
from gemmharness.operators import blas
from gemmharness.operators.blas import NO_SCALARS
from gemmharness.operators.declared import DeclaredCall
from gemmharness.operators.gemm import Case
from gemmharness.targets.arrays import Arrays
from gemmharness.targets.base import Pointers
from gemmharness.user.given import batch_stride, spelt_out


def argument(name: str, case: Call, pointers: Pointers, arrays: Arrays | None, interface: Interface) -> Any:
    if isinstance(case, DeclaredCall):
        return _of_tensors(name, case, pointers, arrays)
    return _of_a_gemm(name, cast(Case, case), pointers, arrays, interface)


def _of_tensors(name: str, case: DeclaredCall, pointers: Pointers, arrays: Arrays | None) -> Any:
    if name == "strides":
        return {x.name: x.own_strides for x in case.tensors}
    if name not in pointers:
        return case.sizes[name]
    x = case.tensor(name)
    return arrays.view(x, pointers[name], x.shape, x.own_strides) if arrays else pointers[name]


def _of_a_gemm(name: str, case: Case, pointers: Pointers, arrays: Arrays | None, interface: Interface) -> Any:
    if name == "case":
        return spelt_out(case, interface.max_int)
    if name in NO_SCALARS:
        return (int if case.types.scalar.is_integer else float)(getattr(case, name))
    if not arrays:
        return pointers.get(name, 0)
    if name in ("bias", "workspace"):
        x = case.tensor(name) if name in pointers else blas.workspace(0)
        return arrays.view(x, pointers.get(name, pointers["a"]), (x.rows,), (1,))
    x = case.tensor(name)
    x = replace(x, dims=(*x.dims[:2], x.dims[2]._replace(stride=batch_stride(x, interface.max_int))))
    return arrays.matrix(x, pointers[name], batched=interface.batched)
