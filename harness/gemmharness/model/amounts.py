"""Durations and sizes as a user writes them."""

import re
from collections.abc import Mapping

from gemmharness.model.errors import BadInput, shown

_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}


def duration(given: object) -> float:
    return _amount(given, "duration", _SECONDS, "90s or 2h")


def size(given: object) -> int:
    return int(_amount(given, "size", _BYTES, "512MiB or 2GiB"))


def _amount(given: object, name: str, units: Mapping[str, float], example: str) -> float:
    match = re.fullmatch(r"(\d{1,18}(?:\.\d*)?|\.\d+) ?([a-z]*)", str(given).strip().lower())
    if not match or match[2] not in units or float(match[1]) <= 0:
        raise BadInput(f"{shown(given)} is not a {name} above zero, such as {example}")
    return float(match[1]) * units[match[2]]
