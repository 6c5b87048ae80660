"""Where the time goes."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Literal, get_args

Stage = Literal["draw", "probe", "run", "check", "restart", "triage", "verify", "checklist", "recall", "idle"]
STAGES: tuple[Stage, ...] = get_args(Stage)
Seconds = Mapping[Stage, float]


def summed(*parts: Seconds) -> Seconds:
    return {stage: sum(each.get(stage, 0) for each in parts) for stage in STAGES}


class Stopwatch:
    """Each thread's time counts once, for its innermost stage."""

    def __init__(self) -> None:
        self._seconds, self._lock, self._thread = dict.fromkeys(STAGES, 0.0), threading.Lock(), threading.local()

    @contextmanager
    def stage(self, stage: Stage) -> Iterator[None]:
        outer = self._switch(stage)
        try:
            yield
        finally:
            self._switch(outer)

    def reassign(self, source: Stage, parts: Seconds) -> None:
        """For what a worker did meanwhile."""
        with self._lock:
            for stage, seconds in parts.items():
                self._seconds[source] -= seconds
                self._seconds[stage] += seconds

    def read(self) -> dict[Stage, float]:
        with self._lock:
            return {stage: round(max(seconds, 0), 3) for stage, seconds in self._seconds.items()}

    def _switch(self, stage: Stage | None) -> Stage | None:
        now = time.monotonic()
        last: Stage | None = getattr(self._thread, "stage", None)
        if last:
            with self._lock:
                self._seconds[last] += now - self._thread.since
        self._thread.stage, self._thread.since = stage, now
        return last
