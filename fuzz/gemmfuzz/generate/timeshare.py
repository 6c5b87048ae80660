"""Sharing out time rather than case counts: one large packed case costs as much as a thousand sparse ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from gemmfuzz.space.bands import Band
from gemmharness.model import Description, Device

_TIER = 4  # each class of heavier cases costs up to this many times the last
_SHARE = {False: 0.05, True: 0.1}  # of the light cases' time, for each class, by whether its cases are novel
_PACKED_SHARE = 40  # times that, where an operand meets an edge only in a heavy case,
_PACKED_SECONDS = 1.5  # for the classes up to this price, which also have that much to start with
_NOVEL = 3  # a boundary is novel until this many cases have been tried at it


def is_novel(bands: Iterable[Band], tried: Counter[Band]) -> bool:
    return any(tried[band] < _NOVEL for band in bands)


class TimeShare:
    """`novel` cases, at a boundary that has hardly been checked yet, have shares of their own."""

    def __init__(self, device: Device, *, packed: bool = False) -> None:
        self._light, self._packed = device.light_seconds, packed
        self._times = device.heavy_share
        self._spent: defaultdict[tuple[int, bool], float] = defaultdict(float)

    @classmethod
    def of(cls, target: Description) -> "TimeShare":
        """A framework's kernels may see only packed copies of the operands.

        On the host 2^31 elements are out of reach, so neither a copy nor an output that is merely returned earns more.
        """
        packed = {name for domain in target.domains for name in domain.packed}
        is_dear = packed - {"c"} if target.device.is_host else packed or target.makes == "copies"
        return cls(target.device, packed=bool(is_dear))

    def allows(self, seconds: float, novel: bool) -> bool:
        """Whether a case of this estimated cost may run now."""
        tier, earned = self._tier(seconds), (self._spent[0, False] + self._spent[0, True]) * _SHARE[novel]
        # One price of entry for the whole class, or its cheap cases would starve its dear ones.
        price = self._light * _TIER**tier
        if self._packed and price < _PACKED_SECONDS:
            earned = earned * _PACKED_SHARE + _PACKED_SECONDS
        else:
            earned *= self._times
        return not tier or earned - self._spent[tier, novel] >= price

    def charge(self, seconds: float, novel: bool, launches: int) -> None:
        self._spent[self._tier(seconds), novel] += seconds * launches

    def _tier(self, seconds: float) -> int:
        return max(math.ceil(math.log(seconds / self._light, _TIER)), 0)
