"""The workers of one harness: the one in use, and the spares that replace it."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from gemmharness.model import PASS, BadInput, Budget, Call, CannotTest, Description, Stopped, Verdict
from gemmharness.model.requests import Answer, Item, Request, RunBatch
from gemmharness.pool.executor import Bounds, T
from gemmharness.pool.handle import Lost, Worker
from gemmharness.process.child import Child
from gemmharness.process.status import Mark
from gemmharness.targets import Spec
from gemmharness.worker.batch import SEEN_ONCE

_MARKED: dict[int, Verdict] = {Mark.PASSED: PASS, Mark.FAILED: SEEN_ONCE}


class WorkerPool:
    """The executor for workers on this machine."""

    def __init__(self, spec: Spec, budget: Budget, guard: str) -> None:
        self._spec, self._budget = spec, budget
        self._start = partial(Worker, spec, budget, warm=guard != "dense")
        self._workers: deque[Worker] = deque()  # the one in use, then the spares
        self._dying: list[Child] = []
        self._dismissed = 0

    def describe(self) -> Description:
        description: Description = self._ready().describe()
        return description

    def is_fresh(self) -> bool:
        return not self._workers or self._workers[0].fresh

    def renew(self, bounds: Bounds) -> None:
        if not self.is_fresh():
            self._replace(bounds)

    def ask(self, request: Request[Answer], seconds: float, bounds: Bounds) -> Answer | Verdict:
        self._ready().send(request)
        answer: Answer | Verdict
        try:
            answer = self._answer([request.case], lambda _: seconds, bounds)
        except Lost as lost:
            answer = lost.verdict
        self._tidy([answer] if isinstance(answer, Verdict) else [], bounds)
        return answer

    def submit(self, items: Sequence[Item], bounds: Bounds) -> None:
        while len(self._workers) > 1 + bounds.spares:
            self._dismiss(self._workers.pop())
        self._ready().send(RunBatch(items))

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
            self._dismiss(self._workers.popleft())
        while self._dying:
            self._dying.pop().close()

    def _ready(self) -> Worker:
        self._budget.check()
        if not self._workers:
            self._workers.append(self._start())
        self._workers[0].wait_until_started()
        return self._workers[0]

    def _answer(self, cases: Sequence[Call], seconds: Callable[[int], float], bounds: Bounds) -> Any:
        try:
            return self._workers[0].answer(cases, seconds, bounds.memory)
        except (Stopped, BadInput, CannotTest):  # a worker ends once it has sent an error
            self._dismiss(self._workers.popleft())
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
        self._dismiss(self._workers.popleft())
        while len(self._workers) <= min(bounds.spares, self._dismissed):
            self._workers.append(self._start())

    def _dismiss(self, worker: Worker) -> None:
        """Kills it without waiting: a GPU context takes a while to tear down."""
        for child in [child for child in self._dying if child.gone()]:
            self._dying.remove(child)
            child.close()
        worker.child.kill()
        self._dying.append(worker.child)
        self._dismissed += 1
