"""The harness as its callers see it: cases go in, verdicts come out, and lost workers are replaced."""

import math
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from gemmharness.guard.admission import SLOWEST_TARGET, Admission, default_memory, estimate_seconds
from gemmharness.model.algo import Algo
from gemmharness.model.budget import Budget, Stopped
from gemmharness.model.call import Case
from gemmharness.model.errors import Skipped
from gemmharness.model.measurement import Measurement, is_small, rounds
from gemmharness.model.verdict import Verdict
from gemmharness.operators import casefile
from gemmharness.pool.oversight import Oversight
from gemmharness.pool.workers import Bounds, WorkerPool, Workers
from gemmharness.targets import Spec
from gemmharness.worker.batch import RETRIES, RETRY_SECONDS, SEEN_ONCE, Item

DEFAULT_TIMEOUT = 10.0


@dataclass(frozen=True)
class Options:
    guard: str = "auto"
    memory: int | None = None
    timeout: float = DEFAULT_TIMEOUT


class Harness:
    def __init__(
        self, spec: Spec, options: Options | None = None, budget: Budget | None = None, workers: Workers | None = None
    ) -> None:
        self.spec = spec
        self.options = options or Options()
        self.budget = budget or Budget()
        self.workers: Workers = workers or WorkerPool(spec, self.budget, self.options.guard)
        self.oversight = Oversight(self, self._ask) if spec.is_user else None
        self.retired = 0  # workers
        self._last_placed: Case | None = None  # which the next `run` need not check again
        self.lost: list[str] = []  # how each worker ended whose death no case accounts for
        try:
            self.description = self.workers.describe()
            memory = self.options.memory or default_memory(spec.device, self.description.free_memory)
            page, makes, max_span = self.description.page, self.description.makes, self.description.max_span
            rules = self.description.domain.rules.values() if spec.is_user else ()
            alignment = max((rule.bytes for rule in rules), default=1)
            self.admission = Admission(spec.device, page, self.options.guard, memory, makes, alignment, max_span)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.workers.close()

    def confine(self, memory: int) -> None:
        """Sets the memory for its workers."""
        self.admission, self._last_placed = replace(self.admission, memory=memory), None

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.admission.spares, self.admission.memory if self.spec.device == "cpu" else math.inf)

    @property
    def is_fresh(self) -> bool:
        """Whether the next case will be its worker's first."""
        return self.workers.is_fresh()

    @property
    def out_of_faults(self) -> bool:
        """Whether no more may be launched: on a GPU, any launch may fault."""
        return self.spec.device == "cuda" and self.budget.faults >= self.budget.max_faults

    def estimate(self, case: Case) -> float:
        """The seconds that one run of a placed case takes, roughly."""
        slowness = self.description.term_seconds * case.k + (self.oversight.pace.seconds(case) if self.oversight else 0)
        return estimate_seconds(case, self.spec.device) + slowness

    def time_limit(self, case: Case) -> float:
        return self.options.timeout + SLOWEST_TARGET[self.spec.device] * self.estimate(case)

    def count_loss(self, *, is_a_fault: bool) -> None:
        self.retired += 1
        self.budget.faults += is_a_fault and self.spec.device == "cuda"

    def probe(self, case: Case) -> tuple[str, ...]:
        """The kernels that a placed case would launch, or none if the target cannot tell."""
        if not self.description.names_kernels:
            return ()
        answer: Verdict | tuple[str, ...] = self._ask("probe", case)
        if isinstance(answer, Verdict) and not answer.failed:  # a failure is the target's, and `run` will meet it
            self.lost.append(f"{answer.reason}, while naming the kernels of {casefile.to_line(case)}")
        return () if isinstance(answer, Verdict) else answer

    def algorithms(self, case: Case, *, exactly: bool = False) -> list[tuple[Algo, tuple[str, ...]]]:
        """The configurations that `Target.algorithms` gives for a placed case, each with its kernels."""
        answer = self._ask("algorithms", case, exactly)
        if isinstance(answer, Verdict):
            self.lost.append(f"{answer.reason}, while listing algorithms for {casefile.to_line(case)}")
            return []
        return list(answer)

    def recommends(self, case: Case) -> int | None:
        """What `Target.recommends` says of a placed case that names its algorithm."""
        answer: Verdict | int | None = self._ask("recommends", case)
        if isinstance(answer, Verdict):
            self.lost.append(f"{answer.reason}, while listing algorithms for {casefile.to_line(case)}")
            return None
        return answer

    def place(self, case: Case, *, exactly: bool = False) -> Case | Verdict:
        """The case with its placement, or why it cannot run. With `exactly`, a placement it has is never changed."""
        if case is self._last_placed:
            return case
        if objection := self.description.domain.objection(case):
            return Verdict("refused", f"{self.spec.short} was not called: {objection}")
        try:
            case = self.oversight.completed(case) if self.oversight else case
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

    def batch(
        self, cases: Sequence[Case], expected_to_fail: Container[int] = (), spares: int = 1
    ) -> Callable[[], list[Verdict | None]]:
        """Starts some admitted cases, at most MAX_BATCH. The function returned waits for their verdicts.

        The first case that costs the worker ends the batch, and those not judged by then get None. At most
        `spares` are then started besides its replacement.
        """
        pool, left_for = self.workers, self.admission.left_for
        assert isinstance(pool, WorkerPool)
        if self.out_of_faults:
            raise Stopped("max-faults")
        pool.submit([Item(x, left_for(x), at in expected_to_fail) for at, x in enumerate(cases)], self.bounds)

        def collect() -> list[Verdict | None]:
            bounds = self.bounds._replace(spares=min(spares, self.admission.spares))
            verdicts = pool.collect(cases, lambda index: self.time_limit(cases[index % len(cases)]), bounds)
            for index, verdict in enumerate(verdicts):
                if verdict and verdict.fatal:
                    verdicts[index] = self._after_a_loss("run", cases[index], verdict, True, 1)
                    return [self._again(case) if x == SEEN_ONCE else x for case, x in zip(cases, verdicts, strict=True)]
            return verdicts

        return collect

    def _again(self, case: Case) -> Verdict:
        """For a failure whose evidence was lost with the worker."""
        repeats = max(min(RETRIES, int(RETRY_SECONDS / self.estimate(case))), case.repeats)
        with suppress(Stopped):
            if (verdict := self.run(replace(case, repeats=repeats))).failed:
                return verdict
        return SEEN_ONCE

    def _launch(self, message: str, case: Case, fresh: bool, patience: float) -> Any:
        placed = self.place(case, exactly=True)
        if isinstance(placed, Verdict):
            return placed
        case = placed
        if self.out_of_faults:
            raise Stopped("max-faults")
        if fresh:
            self.retired += not self.is_fresh
            self.workers.renew(self.bounds)
        was_used = not self.is_fresh
        answer = self._ask(message, case, self.admission.left_for(case), seconds=patience * self.time_limit(case))
        if isinstance(answer, Verdict) and answer.fatal:
            return self._after_a_loss(message, case, answer, was_used, patience)
        return answer

    def _after_a_loss(self, message: str, case: Case, verdict: Verdict, was_used: bool, patience: float) -> Any:
        self.count_loss(is_a_fault=verdict.failed)
        if self.oversight and (excused := self.oversight.excuse(case, verdict)):
            return excused
        if verdict.failed or not was_used:
            return verdict
        again = self._launch(message, case, True, patience)  # an earlier case may have damaged the worker
        if verdict.kind == "error" and not (isinstance(again, Verdict) and again.kind == "error"):
            self.lost.append(verdict.reason)
        return again

    def _ask(self, message: str, case: Case, *arguments: object, seconds: float = 0) -> Any:
        self.budget.check()
        return self.workers.ask(message, case, arguments, seconds or self.options.timeout, self.bounds)
