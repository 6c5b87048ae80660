"""The keys that only a declared call's JSON has. It holds its signature, and so is read without any code."""

from collections.abc import Iterator
from typing import Any

from gemmharness.model import BadInput, Changes, is_packed, listed, shown, unknown
from gemmharness.operators.declared import DeclaredCall, DeclaredOperator, operator_for, signature

KEYS = (*signature.KEYS, "sizes", "column_major", "strides", "storage_offsets")


def to_json(case: DeclaredCall) -> dict[str, Any]:
    layout = {
        "column_major": [x.name for x in case.tensors if x.is_turned],
        "strides": {x.name: [*x.own_strides] for x in case.tensors if not is_packed(x, shifted=True)},
        "storage_offsets": {x.name: x.offset for x in case.tensors if x.offset},
    }
    sizes = {"sizes": {size: case.sizes[size] for size in case.operator.sizes}}
    return signature.as_given(case.operator.signature) | sizes | {key: x for key, x in layout.items() if x}


def from_json(data: dict[str, Any]) -> tuple[DeclaredOperator, Changes]:
    operator = operator_for(signature.parse(data))
    fields = dict(_items(data, "sizes", [*operator.sizes]))
    if missing := [size for size in operator.sizes if size not in fields]:
        raise BadInput(f"sizes lacks {listed(missing)}")
    ranks, turned = {x.name: len(x.shape) for x in operator.signature}, data.get("column_major", [])
    for name in turned if isinstance(turned, list) else [turned]:
        if not isinstance(name, str) or ranks.get(name, 0) < 2:
            raise unknown("matrix in column_major", name, [each for each, rank in ranks.items() if rank > 1])
        fields[f"layout_{name}"] = "col"
    fields |= {f"offset_{name}": offset for name, offset in _items(data, "storage_offsets", [*ranks])}
    for name, strides in _items(data, "strides", [*ranks]):
        if not isinstance(strides, list) or len(strides) != ranks[name]:
            raise BadInput(f"the strides of {name} are {shown(strides)}, but must be a list of {ranks[name]}")
        stored = [*strides[:-2], *strides[:-3:-1]] if f"layout_{name}" in fields else strides
        for field, stride in ((f"{name}.stride({at})", stride) for at, stride in enumerate(stored)):
            if field in operator.layouts[name]:
                fields[field] = stride
            elif stride != 1:
                raise BadInput(f"{name} holds indexes, so its innermost stride must be 1")
    return operator, fields


def _items(data: dict[str, Any], key: str, names: list[str]) -> Iterator[tuple[str, Any]]:
    if not isinstance(given := data.get(key, {}), dict):
        raise BadInput(f"{key} is {shown(given)}, but must be an object by {listed(names)}")
    for name, value in given.items():
        if name not in names:
            raise unknown(f"key of {key}", name, names)
        yield name, value
