"""A minimal set of cases: each reaches a feature that no other does."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass

_COUNT = (1 << 32) - 1


@dataclass(slots=True)
class _Kept:
    name: str
    features: "array[int]"
    alone: int = 0  # how many of them only it reaches


class Cover:
    def __init__(self) -> None:
        # For each feature, the count of its cases and, above that, the sum of their numbers, which names a lone one.
        self._holders: dict[int, int] = {}
        self._kept: dict[int, _Kept] = {}
        self._added = 0

    def features(self) -> Iterable[int]:
        return self._holders.keys()

    def __len__(self) -> int:
        return len(self._holders)

    def new_among(self, features: Iterable[int]) -> list[int]:
        return [feature for feature in features if feature not in self._holders]

    def add(self, name: str, features: Iterable[int]) -> list[str]:
        """For a case that reaches something new. Gives the cases that it makes needless."""
        self._added += 1
        kept = self._kept[self._added] = _Kept(name, array("q", dict.fromkeys(features)))
        doubtful = []
        for feature in kept.features:
            held = self._holders.get(feature, 0)
            self._holders[feature] = held + (self._added << 32 | 1)
            kept.alone += not held
            if held & _COUNT == 1:
                self._kept[held >> 32].alone -= 1
                doubtful.append(held >> 32)
        return [self._drop(number) for number in dict.fromkeys(doubtful) if not self._kept[number].alone]

    def _drop(self, number: int) -> str:
        kept = self._kept.pop(number)
        for feature in kept.features:
            held = self._holders[feature] = self._holders[feature] - (number << 32 | 1)
            if held & _COUNT == 1:
                self._kept[held >> 32].alone += 1
        return kept.name
