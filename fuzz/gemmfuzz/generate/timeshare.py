"""Sharing out time rather than case counts: one large packed case costs as much as a thousand sparse ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from gemmharness.model.domain import Description, Device

_LIGHT_SECONDS = {"cpu": 0.005, "cuda": 0.001}
_TIER = 4  # each class of heavier cases costs up to this many times the last
_SHARE = {False: 0.05, True: 0.1}  # of the light cases' time, for each class, by whether its cases are novel
_GPU_SHARE = 4  # times that on a GPU, where a light case takes longer to draw and judge than its estimate says
_PACKED_SHARE = 40  # or times that, where an operand meets an edge only in a heavy case,
_PACKED_SECONDS = 1.5  # for the classes up to this price, which also have that much to start with
_NOVEL = 3  # a boundary is novel until this many cases have been tried at it


def is_novel(bands: Iterable[str], tried: Counter[str]) -> bool:
    return any(tried[band] < _NOVEL for band in bands)


class TimeShare:
    """`novel` cases, at a boundary that has hardly been checked yet, have shares of their own."""

    def __init__(self, device: Device, *, packed: bool = False) -> None:
        self._light, self._packed = _LIGHT_SECONDS[device], packed
        self._times = _GPU_SHARE if device == "cuda" else 1
        self._spent: defaultdict[tuple[int, bool], float] = defaultdict(float)

    @classmethod
    def of(cls, target: Description) -> "TimeShare":
        """A framework's kernels may see only packed copies of the operands.

        On the host 2^31 elements are out of reach, so neither a copy nor an output that is merely returned earns more.
        """
        if target.device == "cuda":
            return cls("cuda", packed=bool(target.domain.packed) or target.makes == "copies")
        return cls("cpu", packed=any(name != "c" for name in target.domain.packed))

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
