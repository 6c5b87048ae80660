"""The workers of one harness: the one in use, and the spares that replace it."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from gemmharness.model import PASS, BadInput, Budget, Call, CannotTest, Description, Stopped, Verdict
from gemmharness.model.requests import SEEN_ONCE, Answer, Choice, Request, RunBatch, Survey
from gemmharness.model.stopwatch import Seconds, summed
from gemmharness.pool.executor import Bounds, T
from gemmharness.pool.handle import Lost, Worker
from gemmharness.process.child import Child
from gemmharness.process.status import Mark
from gemmharness.targets import Spec

_MARKED: dict[int, Verdict] = {Mark.PASSED: PASS, Mark.FAILED: SEEN_ONCE}


class WorkerPool:
    """The executor for workers on this machine."""

    def __init__(self, spec: Spec, budget: Budget, timeout: float) -> None:
        self._spec, self._budget, self._timeout = spec, budget, timeout
        self._start = partial(Worker, spec, budget)
        self._workers: deque[Worker] = deque()  # the one in use, then the spares
        self._dying: list[Child] = []
        self._dismissed = 0
        self._owed: Survey | None = None  # which the worker answers after its batch
        self._surveyed: dict[Call, list[Choice]] | Verdict = {}  # by the last such answer
        self._spent: Seconds = {}

    def describe(self) -> Description:
        self._catch_up(Bounds(0, math.inf))
        description: Description = self._ready().describe()
        return description

    def is_fresh(self) -> bool:
        return not self._workers or self._workers[0].fresh

    def renew(self, bounds: Bounds) -> None:
        if not self.is_fresh():
            self._replace(bounds)

    def ask(self, request: Request[Answer], seconds: float, bounds: Bounds) -> Answer | Verdict:
        self._send(request, bounds)
        answer: Answer | Verdict = self._receive([request.case], seconds, bounds)
        return answer

    def submit(self, batch: RunBatch, bounds: Bounds) -> None:
        while len(self._workers) > 1 + bounds.spares:
            self._dismiss(self._workers.pop())
        self._send(batch, bounds)
        self._owed = batch.then

    def survey(self, request: Survey, bounds: Bounds) -> list[list[Choice]] | Verdict:
        self._catch_up(bounds)
        if not request.exactly:
            known, self._surveyed = self._surveyed, {}
            if isinstance(known, Verdict):
                return known
            with suppress(KeyError):
                return [known[case] for case in request.cases]
        self._send(request, bounds)
        answer: list[list[Choice]] | Verdict = self._receive(request.cases, self._timeout, bounds)
        return answer

    def spent(self) -> Seconds:
        for worker in islice(self._workers, 1):
            self._note(worker.spent())
        spent, self._spent = self._spent, {}
        return spent

    def collect(self, cases: Sequence[Call], seconds: Sequence[float], bounds: Bounds) -> list[Verdict | None]:
        try:
            verdicts: list[Verdict | None] = self._answer(cases, lambda at: seconds[at % len(cases)], bounds)
        except Lost as lost:
            verdicts = [_MARKED.get(mark) for mark in self._workers[0].marks(len(cases))]
            verdicts[lost.index % len(cases)] = lost.verdict
        self._tidy(verdicts, bounds)
        return verdicts

    def beside(self, function: Callable[..., T], *arguments: object) -> T:
        return function(*arguments, self._budget)

    def close(self) -> None:
        while self._workers:
            self._retire()
        while self._dying:
            self._dying.pop().close()

    def _ready(self) -> Worker:
        self._budget.check()
        started = time.monotonic()
        if not self._workers:
            self._workers.append(self._start())
        self._workers[0].wait_until_started()
        self._note({"restart": time.monotonic() - started})
        return self._workers[0]

    def _send(self, request: object, bounds: Bounds) -> None:
        self._catch_up(bounds)
        self._ready().send(request)

    def _catch_up(self, bounds: Bounds) -> None:
        """Takes the survey that followed the last batch."""
        if owed := self._owed:
            self._owed = None
            answer = self._receive(owed.cases, self._timeout, bounds)
            self._surveyed = answer if isinstance(answer, Verdict) else dict(zip(owed.cases, answer, strict=True))

    def _receive(self, cases: Sequence[Call], seconds: float, bounds: Bounds) -> Any:
        try:
            answer = self._answer(cases, lambda _: seconds, bounds)
        except Lost as lost:
            answer = lost.verdict
        self._tidy([answer] if isinstance(answer, Verdict) else [], bounds)
        return answer

    def _note(self, spent: Seconds) -> None:
        self._spent = summed(self._spent, spent)

    def _answer(self, cases: Sequence[Call], seconds: Callable[[int], float], bounds: Bounds) -> Any:
        started = time.monotonic()
        try:
            return self._workers[0].answer(cases, seconds, bounds.memory)
        except Lost:
            self._note({"restart": time.monotonic() - started})
            raise
        except (Stopped, BadInput, CannotTest):  # a worker ends once it has sent an error
            self._retire()
            raise

    def _tidy(self, verdicts: Sequence[Verdict | None], bounds: Bounds) -> None:
        """Replaces a worker that is lost or bloated. Lack of memory foretells no more losses, so it earns no spare.

        malloc and a library's buffers stay as large as the heaviest case made them, and a host worker is cheap,
        unless it holds what a user's function has compiled.
        """
        fatal = [each for each in verdicts if each and each.fatal]
        if any(each.kind != "skipped" for each in fatal):
            self._replace(bounds)
        elif fatal or (self._spec.is_cheap_to_load and self._workers[0].is_bloated()):
            self._replace(bounds._replace(spares=len(self._workers) - 1))

    def _replace(self, bounds: Bounds) -> None:
        """There is one spare for each worker lost so far, since starting them slows every process on a GPU."""
        self._retire()
        while len(self._workers) <= min(bounds.spares, self._dismissed):
            self._workers.append(self._start())

    def _retire(self) -> None:
        """The one in use. A survey that it still owed will be asked for again."""
        self._note(self._workers[0].spent())
        self._owed = None
        self._dismiss(self._workers.popleft())

    def _dismiss(self, worker: Worker) -> None:
        """Kills it without waiting: a GPU context takes a while to tear down."""
        for child in [child for child in self._dying if child.gone()]:
            self._dying.remove(child)
            child.close()
        worker.child.kill()
        self._dying.append(worker.child)
        self._dismissed += 1
