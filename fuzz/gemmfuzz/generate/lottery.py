"""Which heavy cases run: one contiguous case past 2^31 costs as much as a thousand with large strides."""

from random import Random

LIGHT = 0.005  # estimated seconds


class Lottery:
    """A case that takes n times as long as a light one runs one time in n.

    So each case that is drawn costs the same on average, and no size is ever starved.
    """

    def __init__(self, seed: int) -> None:
        self._random = Random(f"lottery {seed}")

    def admits(self, seconds: float) -> bool:
        return seconds <= LIGHT or self._random.random() * seconds < LIGHT
