"""Sharing out time rather than case counts: one large packed case costs as much as a thousand sparse ones."""

import math
from collections import defaultdict

_LIGHT_SECONDS = 0.005
_TIER = 4  # each class of heavier cases costs up to this many times the last
_SHARE = 0.1  # of the light cases' time, for each class


class TimeShare:
    """`novel` cases, at a boundary that has not been checked yet, have shares of their own."""

    def __init__(self) -> None:
        self._spent: defaultdict[tuple[int, bool], float] = defaultdict(float)

    def allows(self, seconds: float, novel: bool) -> bool:
        """Whether a case of this estimated cost may run now."""
        tier, light = _tier(seconds), self._spent[0, False] + self._spent[0, True]
        # One price of entry for the whole class, or its cheap cases would starve its dear ones.
        return not tier or light * _SHARE - self._spent[tier, novel] >= _LIGHT_SECONDS * _TIER**tier

    def charge(self, seconds: float, novel: bool, launches: int) -> None:
        self._spent[_tier(seconds), novel] += seconds * launches


def _tier(seconds: float) -> int:
    return max(math.ceil(math.log(seconds / _LIGHT_SECONDS, _TIER)), 0)
