"""In the worker: calling a user's reference."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmharness.model import BadInput, DType, count
from gemmharness.operators.declared import DeclaredCall
from gemmharness.user.declaration import for_a_reference
from gemmharness.user.loading import described
from gemmharness.user.options import parameters


def outputs(
    reference: Callable[..., Any], case: DeclaredCall, inputs: Mapping[str, NDArray[Any]], path: str
) -> dict[str, NDArray[Any]]:
    given = {name: np.array(each, _given_as(case.tensor(name).dtype)) for name, each in inputs.items()} | case.sizes
    where = "for " + ", ".join(f"{size}={case.sizes[size]}" for size in case.operator.sizes)
    try:
        result = reference(**{name: given[name] for name in parameters(reference, for_a_reference(case.operator))})
    except Exception as error:
        raise BadInput(f"the reference failed {where}: {described(error, path)}") from None
    results = [np.asarray(each) for each in (result if isinstance(result, tuple) else [result])]
    if len(results) != len(case.results):
        raise BadInput(
            f"the reference returned {count(len(results), 'array')} for {count(len(case.results), 'output')}"
        )
    for x, each in zip(case.results, results, strict=True):
        if each.dtype.kind in "OUS" or each.shape != x.shape:
            what = type(result).__name__ if each.dtype.kind in "OUS" else f"the shape {list(each.shape)}"
            raise BadInput(f"the reference returned {what} {where}, but {x.name} is {x.declared}")
    return {x.name: each for x, each in zip(case.results, results, strict=True)}


def _given_as(dtype: DType) -> str:
    return dtype.numpy if dtype.is_integer else "complex128" if dtype.parts == 2 else "float64"
