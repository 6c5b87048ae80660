"""How a target is asked to compute a case: whole numbers by name, such as an algorithm's id, tile and split count."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from gemmharness.model.errors import BadInput, shown

_NAME = re.compile(r"[a-z_][a-z0-9_.]{0,127}", re.IGNORECASE | re.ASCII)
_MAX_SETTINGS = 128

Method = tuple[int | None, bool]  # an algorithm, and whether it splits k


class Algo(Mapping[str, int]):
    """`workspace` is the bytes of scratch memory for the harness to guard and pass."""

    def __init__(self, settings: object) -> None:
        if not isinstance(settings, Mapping) or len(settings) > _MAX_SETTINGS:
            raise BadInput(
                f"algo is {shown(settings)}, but must be an object of at most {_MAX_SETTINGS} settings, "
                'such as {"id": 21, "tile": 15}'
            )
        for name, value in settings.items():
            if not isinstance(name, str) or not _NAME.fullmatch(name):
                raise BadInput(f"algo has the key {shown(name)}, which is no plain name")
            if type(value) is not int or not 0 <= value < 1 << 63:
                raise BadInput(f"algo's {name} is {shown(value)}, but must be a whole number from 0 to 2^63 - 1")
        self._hold(settings)

    @classmethod
    def trusted(cls, settings: Mapping[str, int]) -> "Algo":
        """For settings that come from our own code, and need no checks."""
        algo = object.__new__(cls)
        algo._hold(settings)
        return algo

    def _hold(self, settings: Mapping[str, int]) -> None:
        self._settings = ({"id": settings["id"]} if "id" in settings else {}) | dict(sorted(settings.items()))
        self._hash = hash(tuple(self._settings.values()))  # a string's would not hold in another process

    def get(self, name: str, default: Any = None) -> Any:
        return self._settings.get(name, default)

    def __getitem__(self, name: str) -> int:
        return self._settings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._settings)

    def __len__(self) -> int:
        return len(self._settings)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self._settings == (other._settings if type(other) is Algo else other)

    def __contains__(self, name: object) -> bool:
        return name in self._settings

    def __repr__(self) -> str:
        return repr(self._settings)

    def __str__(self) -> str:
        return " ".join(f"{name}={value:,}" for name, value in self.items())

    @property
    def method(self) -> Method:
        return self.get("id"), self.get("splitk", 1) > 1

    def without(self, *names: str) -> "Algo":
        return Algo.trusted({name: value for name, value in self._settings.items() if name not in names})


NO_ALGO = Algo({})
