"""A case as a JSON object."""

import json
from typing import Any

from gemmharness.model.call import DIMENSIONS, FIELDS, Case
from gemmharness.model.dtypes import usual_compute
from gemmharness.model.errors import BadInput, shown, unknown
from gemmharness.model.placement import Placement

FORMAT = 1

_ALWAYS_WRITTEN = (*DIMENSIONS, "transa", "transb", "lda", "ldb", "ldc", "batch", "dtype")
_NAMES = dict.fromkeys(("order", "dtype", "dtype_b", "out_dtype", "compute", "epilogue"), str.lower)
_NAMES |= {"transa": str.upper, "transb": str.upper}


def to_json(case: Case) -> dict[str, Any]:
    defaults = FIELDS | {"out_dtype": case.dtype, "compute": usual_compute(case.dtype, case.out_dtype)}
    data: dict[str, Any] = {"format": FORMAT}
    data |= {key: value for key, value in case.fields().items() if key in _ALWAYS_WRITTEN or value != defaults[key]}
    if case.algo:
        data["algo"] = dict(case.algo)
    if case.placement:
        data["placement"] = {"guard": case.placement.guard, **dict(case.placement.flush)}
    return data


def to_line(case: Case) -> str:
    return json.dumps(to_json(case))


def from_line(line: str | bytes) -> Case:
    return from_json(json.loads(line))


def from_json(data: object) -> Case:
    if not isinstance(data, dict):
        raise BadInput(f"a case is one JSON object, not {shown(data)}")
    check_format(data)
    values = {key: _value(key, value) for key, value in data.items() if key != "format"}
    if missing := [key for key in DIMENSIONS if key not in values]:
        raise BadInput(f"a case needs m, n and k, and this one lacks {', '.join(missing)}")
    return Case(**values)


def check_format(data: dict[str, Any]) -> None:
    version = data.get("format", FORMAT)
    if version != FORMAT or isinstance(version, bool):
        raise BadInput(f"format is {shown(version)}, but this gemmfuzz reads format {FORMAT}")


def _value(key: str, value: object) -> Any:
    if key not in FIELDS:
        raise unknown("key", key, ("format", *FIELDS))
    if key == "algo" and isinstance(value, dict):
        return {name: _whole(setting) for name, setting in value.items()}
    if key == "placement":
        return _placement(value)
    if key in _NAMES and isinstance(value, str):
        return _NAMES[key](value.strip())
    return _whole(value)


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1 << 53 else value


def _placement(data: object) -> Placement | None:
    if data is None:
        return None
    if not isinstance(data, dict) or "guard" not in data:
        raise BadInput(f'placement is {shown(data)}, but must be an object such as {{"guard": "fence", "a": "end"}}')
    return Placement(data["guard"], tuple((name, side) for name, side in data.items() if name != "guard"))
