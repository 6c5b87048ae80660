"""The limits that end all work: the deadline, the GPU faults allowed, and an interruption."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gemmharness.model.stopwatch import Stopwatch

DEFAULT_MAX_FAULTS = 100


class Stopped(Exception):
    """A limit was reached. The message is the stop reason."""


class Budget:
    def __init__(self, seconds: float | None = None, max_faults: int = DEFAULT_MAX_FAULTS) -> None:
        self._started, self._shares = time.monotonic(), 1
        self._deadline = math.inf if seconds is None else self._started + seconds
        self._interrupted = False
        self.halted = ""  # the reason, while one thread of a campaign tells the others to stop
        self.max_faults = max_faults
        self.faults = 0
        self.stopwatch = Stopwatch()
        self._grace = threading.local()

    def interrupt(self) -> None:
        self._interrupted = True

    @contextmanager
    def share(self, left: int, of: int) -> Iterator[None]:
        """For one of some targets, which gets an equal part of the time with the others that are `left`."""
        whole, self._started, self._shares = self._deadline, time.monotonic(), of
        self._deadline = self._started + (whole - self._started) / left
        try:
            yield
        finally:
            self._deadline = whole

    def deadline_for(self, seconds: float) -> float:
        """The one with which the work in hand would have had so many more."""
        return (time.monotonic() - self._started + seconds) * self._shares

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @contextmanager
    def grace(self, seconds: float) -> Iterator[None]:
        """Lets this thread finish something short, even if work is stopped meanwhile."""
        self._grace.until = time.monotonic() + seconds
        try:
            yield
        finally:
            self._grace.until = 0

    def check(self) -> None:
        if time.monotonic() < getattr(self._grace, "until", 0):
            return
        if self._interrupted:
            raise Stopped("interrupted")
        if self.halted:
            raise Stopped(self.halted)
        if time.monotonic() >= self._deadline:
            raise Stopped("deadline")
