"""One entry of test YAML stands for the product of its lists and ranges."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from gemmfuzz.shapes import rocm
from gemmfuzz.shapes.text import MAX_DEPTH
from gemmfuzz.shapes.yamltree import Undefined
from gemmharness.model import BadInput, shown

_RANGE = re.compile(r"(-?\d{1,18}) *\.\. *(-?\d{1,18})(?: *\.\. *(-?\d{1,18}))?")
_HEX = re.compile(r"0x[0-9a-fA-F]{1,16}")
# Lists of mappings are laid over the entry in this order, so the later ones win.
_ORDER = {
    key: rank for rank, key in enumerate(("arguments", "transa_transb", "alpha_beta", "matrix_size", "precision"))
}


class Combinations:
    """Counts an entry's combinations without making them. Aliases share values, so each is counted once."""

    def __init__(self) -> None:
        self._counts: dict[tuple[int, bool], int] = {}

    def count(self, value: Any, *, is_function: bool = False) -> int:
        """At least as many as `combinations` makes, and stopping at a number past any limit."""
        if isinstance(value, Undefined):
            raise BadInput(value.why)
        if not isinstance(value, list | dict):
            return max(len(_range(value) or ()), 1)
        if (key := (id(value), is_function)) not in self._counts:
            if isinstance(value, list):
                number = sum(self.count(each, is_function=is_function) for each in value)
            elif is_function:
                number = sum(map(self.count, value.values()))
            else:
                number = math.prod(self.count(x, is_function=name == "function") for name, x in _used(value).items())
            self._counts[key] = min(max(number, 1), 1 << 62)
        return self._counts[key]


def combinations(entry: Mapping[str, Any], depth: int = 0) -> Iterator[dict[str, str]]:
    if depth > MAX_DEPTH:
        raise BadInput(f"lists of mappings are nested more than {MAX_DEPTH} deep")
    entry = _used(entry)
    groups = [key for key, value in entry.items() if isinstance(next(_leaves(key, value)), dict)]
    if not groups:
        keys = sorted(entry)
        for values in itertools.product(*(list(_words(key, entry[key])) for key in keys)):
            yield dict(zip(keys, values, strict=True))
        return
    key = min(groups, key=lambda key: _ORDER.get(key, len(_ORDER)))
    rest = {name: value for name, value in entry.items() if name != key}
    for item in _leaves(key, entry[key]):
        if not isinstance(item, dict):
            layers = [{key: item}]
        else:
            layers = [{key: name, "precision": x} for name, x in item.items()] if key == "function" else [_used(item)]
        for layer in layers:
            yield from combinations(rest | layer, depth + 1)


def _used(entry: Mapping[str, Any]) -> dict[str, Any]:
    named = ((rocm.key_of(key), value) for key, value in entry.items() if value is not None)
    return {key: value for key, value in named if key not in rocm.IGNORED}


def _leaves(key: str, value: Any) -> Iterator[Any]:
    if value is None or value == []:
        raise BadInput(f"the list of {shown(key)} is empty, or has an empty item")
    if isinstance(value, list):
        for each in value:
            yield from _leaves(key, each)
    else:
        yield value


def _words(key: str, value: Any) -> Iterator[str]:
    for leaf in _leaves(key, value):
        if not isinstance(leaf, str):
            raise BadInput(f"the list of {shown(key)} mixes values and mappings")
        if (numbers := _range(leaf)) is None:
            yield str(int(leaf, 16)) if _HEX.fullmatch(leaf) else re.sub(r"(?<=\d)_(?=\d)", "", leaf)
        elif not numbers:
            raise BadInput(f"the range {shown(leaf)} of {shown(key)} is empty")
        else:
            yield from map(str, numbers)


def _range(word: str | None) -> range | None:
    if not word or not (match := _RANGE.fullmatch(word)):
        return None
    step = int(match[3] or 1)
    return range(int(match[1]), int(match[2]) + 1, step) if step else range(0)
