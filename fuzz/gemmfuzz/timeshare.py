"""Sharing out time rather than case counts: one large packed case costs as much as a thousand sparse ones."""

import math
from collections import defaultdict

_LIGHT_SECONDS = 0.005
_TIER = 4  # each class of heavier cases costs up to this many times the last
_SHARE = 0.15  # of the light cases' time, for each class


class TimeShare:
    def __init__(self) -> None:
        self._light = 0.0
        self._spent: defaultdict[int, float] = defaultdict(float)

    def allows(self, seconds: float) -> bool:
        """Whether a case of this estimated cost may run now. If so, it is charged."""
        if seconds <= _LIGHT_SECONDS:
            self._light += seconds
            return True
        tier = math.ceil(math.log(seconds / _LIGHT_SECONDS, _TIER))
        # One price of entry for the whole class, or its cheap cases would starve its dear ones.
        if self._light * _SHARE - self._spent[tier] < _LIGHT_SECONDS * _TIER**tier:
            return False
        self._spent[tier] += seconds
        return True
