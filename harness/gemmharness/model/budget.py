"""The limits that end all work: the deadline, the GPU faults allowed, and an interruption."""

import math
import time

DEFAULT_MAX_FAULTS = 100


class Stopped(Exception):
    """A limit was reached. The message is the stop reason."""


class Budget:
    def __init__(self, seconds: float | None = None, max_faults: int = DEFAULT_MAX_FAULTS) -> None:
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds
        self._interrupted = False
        self.halted = ""  # the reason, while one thread of a campaign tells the others to stop
        self.max_faults = max_faults
        self.faults = 0

    def interrupt(self) -> None:
        self._interrupted = True

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def check(self) -> None:
        if self._interrupted:
            raise Stopped("interrupted")
        if self.halted:
            raise Stopped(self.halted)
        if time.monotonic() >= self._deadline:
            raise Stopped("deadline")
