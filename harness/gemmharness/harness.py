"""The harness as its callers see it: cases go in, verdicts come out, and lost workers are replaced."""

import math
from collections import deque
from dataclasses import dataclass, replace
from typing import Any, Self

from gemmharness import casefile
from gemmharness.admission import WORKER_MEMORY, Admission, default_memory, estimate_seconds
from gemmharness.algo import Algo
from gemmharness.budget import Budget, Stopped
from gemmharness.case import Case
from gemmharness.child import Child
from gemmharness.client import Lost, Worker
from gemmharness.domain import Description
from gemmharness.errors import Skipped
from gemmharness.measurement import Measurement, is_small, rounds
from gemmharness.targets import Spec
from gemmharness.verdict import Verdict

DEFAULT_TIMEOUT = 10.0
_SLOWEST_TARGET = 20  # times the estimated work that a target is given on top of the timeout


@dataclass(frozen=True)
class Options:
    guard: str = "auto"
    memory: int | None = None
    timeout: float = DEFAULT_TIMEOUT


class Harness:
    def __init__(self, spec: Spec, options: Options | None = None, budget: Budget | None = None) -> None:
        self.spec = spec
        self.options = options or Options()
        self.budget = budget or Budget()
        self._workers = deque([Worker(spec, self.budget)])  # the one in use, then the spares
        self._dying: list[Child] = []
        self.retired = 0  # workers
        self._last_placed: Case | None = None  # which the next `run` need not check again
        self.lost: list[str] = []  # how each worker ended whose death no case accounts for
        try:
            self._workers[0].wait_until_started()
            self.description: Description = self._workers[0].describe()
            memory = self.options.memory
            if memory is None:
                memory = default_memory(spec.device, self.description.free_memory + WORKER_MEMORY[spec.device])
            page, copies = self.description.page, self.description.copies
            self.admission = Admission(spec.device, page, self.options.guard, memory, copies)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        while self._workers:
            self._retire()
        while self._dying:
            self._dying.pop().close()

    def confine(self, memory: int) -> None:
        """Lowers the memory for its workers. For use before the first case."""
        self.admission = replace(self.admission, memory=memory)

    @property
    def is_fresh(self) -> bool:
        """Whether the next case will be its worker's first."""
        return not self._workers or self._workers[0].fresh

    @property
    def out_of_faults(self) -> bool:
        """Whether no more may be launched: on a GPU, any launch may fault."""
        return self.spec.device == "cuda" and self.budget.faults >= self.budget.max_faults

    def _warm_spares(self) -> None:
        """One for each worker lost so far, since starting them slows every process on a GPU."""
        while len(self._workers) <= min(self.admission.spares, self.retired):
            self._workers.append(Worker(self.spec, self.budget))

    def estimate(self, case: Case) -> float:
        """The seconds that one run of a placed case takes, roughly."""
        return estimate_seconds(case, self.spec.device) + self.description.term_seconds * case.k

    def probe(self, case: Case) -> tuple[str, ...]:
        """The kernels that a placed case would launch, or none if the target cannot tell."""
        if not self.description.names_kernels:
            return ()
        answer: Verdict | tuple[str, ...] = self._ask("probe", case, seconds=self.options.timeout)
        return () if isinstance(answer, Verdict) else answer

    def algorithms(self, case: Case, *, exactly: bool = False) -> list[tuple[Algo, tuple[str, ...]]]:
        """The configurations that `Target.algorithms` gives for a placed case, each with its kernels."""
        answer = self._ask("algorithms", case, exactly, seconds=self.options.timeout)
        if isinstance(answer, Verdict):
            self.lost.append(f"{answer.reason}, while listing algorithms for {casefile.to_line(case)}")
            return []
        return list(answer)

    def place(self, case: Case, *, exactly: bool = False) -> Case | Verdict:
        """The case with its placement, or why it cannot run. With `exactly`, a placement it has is never changed."""
        if case is self._last_placed:
            return case
        if objection := self.description.domain.objection(case):
            return Verdict("refused", f"{self.spec.name} was not called: {objection}")
        try:
            if exactly and case.placement:
                return self.admission.check(case)
            self._last_placed = self.admission.admit(case)
        except Skipped as skip:
            return Verdict("skipped", str(skip))
        return self._last_placed

    def run(self, case: Case, *, fresh: bool = False, patience: float = 1) -> Verdict:
        """Runs a case, under its own placement if it has one. Raises Stopped once the budget is spent."""
        verdict: Verdict = self._launch("run", case, fresh, patience)
        return verdict

    def measure(self, case: Case, *, fresh: bool = False) -> Measurement | Verdict:
        """Runs a case on real-valued data, as often as its `repeats` say. A verdict tells why there is no output."""
        if not rounds(case) or not is_small(case):
            return Verdict("skipped", "is too large for real-valued data" if rounds(case) else "has nothing to round")
        answer: Measurement | Verdict = self._launch("measure", case, fresh, 1)
        return answer

    def _launch(self, message: str, case: Case, fresh: bool, patience: float) -> Any:
        placed = self.place(case, exactly=True)
        if isinstance(placed, Verdict):
            return placed
        case = placed
        if self.out_of_faults:
            raise Stopped("max-faults")
        if fresh and not self.is_fresh:
            self._retire()
            self._warm_spares()
        seconds = patience * (self.options.timeout + _SLOWEST_TARGET * self.estimate(case))
        was_used = not self.is_fresh
        allowance = self.admission.allowance - self.admission.copies(case)
        answer = self._ask(message, case, allowance, seconds=seconds)
        if not isinstance(answer, Verdict) or not answer.fatal:
            return answer
        if answer.failed and self.spec.device == "cuda":
            self.budget.faults += 1
        if not answer.failed and was_used:
            again = self._launch(message, case, True, patience)  # an earlier case may have damaged the worker
            if answer.kind == "error" and not (isinstance(again, Verdict) and again.kind == "error"):
                self.lost.append(answer.reason)
            return again
        return answer

    def _ask(self, message: str, case: Case, *arguments: object, seconds: float) -> Any:
        self.budget.check()
        if not self._workers:
            self._warm_spares()
        worker = self._workers[0]
        memory = self.admission.memory if self.spec.device == "cpu" else math.inf
        try:
            worker.wait_until_started()
            answer = worker.ask(message, case, *arguments, seconds=seconds, memory=memory)
        except Lost as lost:
            answer = lost.verdict
        except Stopped:
            self._retire()
            raise
        if isinstance(answer, Verdict) and answer.fatal:
            self._retire()
            self._warm_spares()
        return answer

    def _retire(self) -> None:
        """Kills the worker in use without waiting: a GPU context takes a while to tear down."""
        for child in [child for child in self._dying if child.gone()]:
            self._dying.remove(child)
            child.close()
        child = self._workers.popleft().child
        child.kill()
        self._dying.append(child)
        self.retired += 1
