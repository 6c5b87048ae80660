"""Sharing out time rather than case counts: one large packed case costs as much as a thousand sparse ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from gemmharness.domain import Device

_LIGHT_SECONDS = {"cpu": 0.005, "cuda": 0.001}
_TIER = 4  # each class of heavier cases costs up to this many times the last
_SHARE = {False: 0.05, True: 0.1}  # of the light cases' time, for each class, by whether its cases are novel
_NOVEL = 3  # a boundary is novel until this many cases have been tried at it


def is_novel(bands: Iterable[str], tried: Counter[str]) -> bool:
    return any(tried[band] < _NOVEL for band in bands)


class TimeShare:
    """`novel` cases, at a boundary that has hardly been checked yet, have shares of their own."""

    def __init__(self, device: Device) -> None:
        self._light = _LIGHT_SECONDS[device]
        self._spent: defaultdict[tuple[int, bool], float] = defaultdict(float)

    def allows(self, seconds: float, novel: bool) -> bool:
        """Whether a case of this estimated cost may run now."""
        tier, earned = self._tier(seconds), (self._spent[0, False] + self._spent[0, True]) * _SHARE[novel]
        # One price of entry for the whole class, or its cheap cases would starve its dear ones.
        return not tier or earned - self._spent[tier, novel] >= self._light * _TIER**tier

    def charge(self, seconds: float, novel: bool, launches: int) -> None:
        self._spent[self._tier(seconds), novel] += seconds * launches

    def _tier(self, seconds: float) -> int:
        return max(math.ceil(math.log(seconds / self._light, _TIER)), 0)
