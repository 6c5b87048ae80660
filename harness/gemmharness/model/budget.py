"""The limits that end all work: the deadline, the GPU faults allowed, and an interruption."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gemmharness.model.stopwatch import Stopwatch

DEFAULT_MAX_FAULTS = 100
REFILL_SECONDS = 30  # for one fault
SEARCH_FAULTS = 4  # the last of an allowance, which keep the searches going while triage waits
_TICK = 0.1


class Stopped(Exception):
    """A limit was reached. The message is the stop reason."""


class _Thread(threading.local):
    grace = 0.0  # the time until which it may go on
    leaves = 0  # faults, to others
    waited = 0.0  # seconds, for faults


class Budget:
    def __init__(self, seconds: float | None = None, max_faults: int | None = None, *, lasts: bool = False) -> None:
        """If work `lasts` and no `max_faults` is given, the faults allowed are slowly given back."""
        self._started, self._shares = time.monotonic(), 1
        self._deadline = math.inf if seconds is None else self._started + seconds
        self._interrupted = False
        self.halted = ""  # the reason, while one thread of a campaign tells the others to stop
        self.max_faults = DEFAULT_MAX_FAULTS if max_faults is None else max_faults
        self.lasts = self.refills = lasts and max_faults is None  # it `refills` until the search is over
        self.faults = 0
        self._returned, self._refilled = 0.0, self._started
        self.stopwatch = Stopwatch()
        self._thread = _Thread()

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

    @property
    def faults_left(self) -> int:
        if self.refills:
            then, self._refilled = self._refilled, time.monotonic()
            self._returned = min(self._returned + (self._refilled - then) / REFILL_SECONDS, self.faults)
        return self.max_faults - self.faults + int(self._returned)

    @property
    def is_short_of_faults(self) -> bool:
        """Whether what is left is needed to examine the crashes that have been met."""
        return self.refills and self.faults_left <= self.max_faults // 4

    @contextmanager
    def beside_a_search(self) -> Iterator[None]:
        """Has this thread leave the last few faults to a search that is still going on."""
        self._thread.leaves = SEARCH_FAULTS
        try:
            yield
        finally:
            self._thread.leaves = 0

    def wait_for_a_fault(self) -> None:
        """Until one more is allowed."""
        while self.faults_left <= (self._thread.leaves if self.refills else 0):
            if not self.refills:
                raise Stopped("max-faults")
            self.check()
            time.sleep(_TICK)
            self._thread.waited += _TICK

    def clock(self) -> float:
        """In seconds. It stands still while this thread waits for a fault."""
        return time.monotonic() - self._thread.waited

    @contextmanager
    def grace(self, seconds: float) -> Iterator[None]:
        """Lets this thread finish something short, even if work is stopped meanwhile."""
        self._thread.grace = time.monotonic() + seconds
        try:
            yield
        finally:
            self._thread.grace = 0

    def check(self) -> None:
        if time.monotonic() < self._thread.grace:
            return
        if self._interrupted:
            raise Stopped("interrupted")
        if self.halted:
            raise Stopped(self.halted)
        if time.monotonic() >= self._deadline:
            raise Stopped("deadline")
