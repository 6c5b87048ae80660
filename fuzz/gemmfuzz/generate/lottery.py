"""Which heavy cases run: one contiguous case past 2^31 costs as much as a thousand with large strides."""

from random import Random

from gemmfuzz.space.edit import is_huge
from gemmharness.model import Call

LIGHT = 0.005  # estimated seconds
LONGEST_WAIT = 2000  # draws, for a case that reaches an edge by its sizes


class Lottery:
    """A case that takes n times as long as a light one runs one time in n, so each draw costs the same on average.

    Where few draws reach an edge by their sizes, luck alone could leave those out for minutes. So one that has waited
    long enough runs, if it costs no more than as many light cases.
    """

    def __init__(self, seed: int) -> None:
        self._random, self._waited = Random(f"lottery {seed}"), 0.0

    def passed_by(self, seconds: float) -> None:
        """Variants take no part, but their time counts as waiting."""
        self._waited += seconds / LIGHT

    def admits(self, case: Call, seconds: float) -> bool:
        self._waited += 1
        if seconds <= LIGHT:
            return True
        wins = self._random.random() * seconds < LIGHT
        is_due = self._waited >= max(LONGEST_WAIT, seconds / LIGHT)
        if (wins or is_due) and is_huge(case):
            self._waited = 0
            return True
        return wins
