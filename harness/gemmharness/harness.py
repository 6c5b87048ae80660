"""The harness as its callers see it: cases go in, verdicts come out, and lost workers are replaced."""

import math
import os
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from gemmharness import targets
from gemmharness.guard import ADMISSIONS
from gemmharness.model import (
    ONLY_TARGET,
    BadInput,
    Budget,
    Call,
    Domain,
    Measurement,
    Side,
    Skipped,
    Stopped,
    Verdict,
    is_small,
    objection,
    requests,
    rounds,
)
from gemmharness.model.requests import RETRIES, RETRY_SECONDS, SEEN_ONCE, Answer, Choice, Item
from gemmharness.model.stopwatch import Seconds
from gemmharness.operators import casefile
from gemmharness.pool.executor import Bounds, Executor
from gemmharness.pool.handle import list_functions
from gemmharness.pool.oversight import Oversight
from gemmharness.pool.workers import WorkerPool
from gemmharness.targets import Spec, existing
from gemmharness.user.spec import user_file

DEFAULT_TIMEOUT = 10.0


@dataclass(frozen=True)
class Options:
    guard: str = "auto"
    memory: int | None = None
    timeout: float = DEFAULT_TIMEOUT


class Harness:
    def __init__(
        self, spec: Spec, options: Options | None = None, budget: Budget | None = None, executor: Executor | None = None
    ) -> None:
        self.spec = spec
        self.options = options or Options()
        self.budget = budget or Budget()
        self.executor: Executor = executor or WorkerPool(spec, self.budget, self.options.timeout)
        self._last_placed: Call | None = None  # which the next `run` need not check again
        self.lost: list[str] = []  # how each worker ended whose death no case accounts for
        try:
            self.description = self.executor.describe()
            target, admission = self.description, ADMISSIONS[spec.device]
            memory = self.options.memory or admission.default_memory(target.free_memory)
            alignment = target.interface.alignment if target.interface else 1
            self.admission = admission(
                self.options.guard, memory, target.page, target.max_span, target.makes, alignment
            )
            self.oversight = Oversight(self, self._ask, target.interface) if target.interface else None
            if self.oversight:
                self.oversight.vet()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.executor.close()

    def confine(self, memory: int) -> None:
        """Sets the memory for its workers."""
        self.admission, self._last_placed = replace(self.admission, memory=memory), None

    def focused(self, side: Side) -> "Harness":
        """The harness with which to look into a failure of that side. Only a pair of targets has another."""
        return self

    def side_of(self, case: Call) -> Side:
        return ONLY_TARGET

    def drain(self) -> list[Any]:
        """What it has noted besides its verdicts, for the harness that reports on the work to `absorb`."""
        lost, self.lost = self.lost, []
        return lost

    def absorb(self, notes: Iterable[Any]) -> None:
        self.lost += notes

    def spent(self) -> Seconds:
        """What its workers have been doing since the last time."""
        return self.executor.spent()

    @property
    def asks_to_place(self) -> bool:
        """Whether `place` needs the worker, and so must not be called during a batch."""
        return bool(self.description.interface and self.description.interface.has_workspace)

    def domain(self, case: Call) -> Domain:
        """Of the operator of a case that the target has taken."""
        return next(each for each in self.description.domains if each.operator is case.operator)

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.admission.spares, self.admission.memory if self.spec.device.is_host else math.inf)

    @property
    def search_memory(self) -> int:
        """The most for one search. Cases of the checklist may take more by default."""
        return self.options.memory or self.spec.device.search_memory

    @property
    def is_fresh(self) -> bool:
        """Whether the next case will be its worker's first."""
        return self.executor.is_fresh()

    @property
    def out_of_faults(self) -> bool:
        """Whether nothing more may be launched: on a GPU, any launch may fault."""
        return self.spec.device.costly_faults and self.budget.faults_left <= 0 and not self.budget.refills

    def wait_to_launch(self) -> None:
        if self.spec.device.costly_faults:
            self.budget.wait_for_a_fault()

    def estimate(self, case: Call) -> float:
        """The seconds that one run of a placed case takes, roughly."""
        target, pace = self.description, self.oversight.pace.seconds(case) if self.oversight else 0
        slowness = target.term_seconds * case.terms + target.product_seconds * case.work
        return self.admission.estimate(case) + slowness + pace

    def time_limit(self, case: Call) -> float:
        return self.options.timeout + self.spec.device.slowest * self.estimate(case)

    def count_fault(self, verdict: Verdict) -> None:
        self.budget.faults += verdict.fatal and verdict.failed and self.spec.device.costly_faults

    def probe(self, case: Call) -> tuple[str, ...]:
        """The kernels that a placed case would launch, or none if the target cannot tell."""
        if not self.description.names_kernels:
            return ()
        answer = self._ask(requests.Probe(case))
        if isinstance(answer, Verdict) and not answer.failed:  # a failure is the target's, and `run` will meet it
            self._note_loss(answer, "naming the kernels of", case)
        return () if isinstance(answer, Verdict) else answer

    def algorithms(self, case: Call, *, exactly: bool = False) -> list[Choice]:
        """The configurations that `Target.algorithms` gives for a placed case, each with its kernels."""
        answer = self._ask(requests.ListAlgorithms(case, exactly))
        if isinstance(answer, Verdict):
            self._note_loss(answer, "listing algorithms for", case)
            return []
        return list(answer)

    def survey(self, request: requests.Survey) -> list[list[Choice]]:
        if not (cases := request.cases) or not self.description.is_surveyed:
            return [[(case.algo, ())] for case in cases]
        if not isinstance(answer := self.executor.survey(request, self.bounds), Verdict):
            return answer
        if cases[1:]:  # one by one, to tell which costs the worker
            return [each for case in cases for each in self.survey(replace(request, cases=[case]))]
        if not answer.failed or self.domain(cases[0]).algorithms:  # or else its run will meet the same
            self._note_loss(answer, "naming the kernels of", cases[0])
        return [[] if "id" in cases[0].algo else [(cases[0].algo, ())]]

    def recommends(self, case: Call) -> int | None:
        """What `Target.recommends` says of a placed case that names its algorithm."""
        answer = self._ask(requests.Recommends(case))
        if isinstance(answer, Verdict):
            self._note_loss(answer, "asking the heuristic about", case)
            return None
        return answer

    def _note_loss(self, verdict: Verdict, doing: str, case: Call) -> None:
        self.lost.append(f"{verdict.reason}, while {doing} {casefile.to_line(case)}")

    def place(self, case: Call, *, exactly: bool = False, in_domain: bool = False) -> Call | Verdict:
        """The case with its placement, or why it cannot run. With `exactly`, a placement it has is never changed.

        The caller may vouch that it is `in_domain`.
        """
        if case is self._last_placed:
            return case
        if why := not in_domain and objection(self.description.domains, case):
            return Verdict("refused", f"{self.spec.short} was not called: {why}")
        try:
            case = self.oversight.completed(case) if self.oversight else case
            if exactly and case.placement:
                return self.admission.check(case)
            self._last_placed = self.admission.admit(case)
        except Skipped as skip:
            return Verdict("skipped", str(skip))
        return self._last_placed

    def run(self, case: Call, *, fresh: bool = False, patience: float = 1) -> Verdict:
        """Runs a case, under its own placement if it has one. Raises Stopped once the budget is spent."""
        verdict: Verdict = self._launch(requests.Run, case, fresh, patience)
        return verdict

    def measure(self, case: Call, *, fresh: bool = False) -> Measurement | Verdict:
        """Runs a case on real-valued data, as often as its `repeats` say. A verdict tells why there is no output."""
        if not rounds(case) or not is_small(case):
            return Verdict("skipped", "is too large for real-valued data" if rounds(case) else "has nothing to round")
        answer: Measurement | Verdict = self._launch(requests.Measure, case, fresh, 1)
        return answer

    def batch(
        self, cases: Sequence[Call], expected_to_fail: Container[int] = (), spares: int = 1,
        upcoming: requests.Survey | None = None,
    ) -> Callable[[], list[Verdict | None]]:  # fmt: skip
        """Starts some admitted cases, at most MAX_BATCH. The function returned waits for their verdicts.

        The first case that costs the worker ends the batch, and those not judged by then get None. At most
        `spares` are then started besides its replacement. The worker goes on to the `upcoming` survey.
        """
        items = [Item(x, self.admission.left_for(x), at in expected_to_fail) for at, x in enumerate(cases)]
        then = upcoming if upcoming and upcoming.cases and self.description.is_surveyed else None
        return self._start(requests.RunBatch(items, then), min(spares, self.admission.spares), 1)

    def run_while_passing(self, cases: Sequence[Call], *, patience: float = 1) -> list[Verdict]:
        """As `run` would for each admitted case in turn, up to the first that does not pass, but in one request."""
        items = [Item(case, self.admission.left_for(case)) for case in cases]
        verdicts = self._start(requests.RunBatch(items, in_order=True), self.admission.spares, patience)()
        return [each for each in verdicts if each]

    def _start(self, batch: requests.RunBatch, spares: int, patience: float) -> Callable[[], list[Verdict | None]]:
        self.wait_to_launch()
        self.executor.submit(batch, self.bounds)
        cases = [item.case for item in batch.items]
        seconds = [patience * self.time_limit(case) for case in cases]

        def collect() -> list[Verdict | None]:
            verdicts = self.executor.collect(cases, seconds, self.bounds._replace(spares=spares))
            for index, verdict in enumerate(verdicts):
                if verdict and verdict.fatal:
                    verdicts[index] = self._after_a_loss(requests.Run, cases[index], verdict, True, patience)
                    return [self._again(case) if x == SEEN_ONCE else x for case, x in zip(cases, verdicts, strict=True)]
            return verdicts

        return collect

    def _again(self, case: Call) -> Verdict:
        """For a failure whose evidence was lost with the worker."""
        repeats = max(min(RETRIES, int(RETRY_SECONDS / self.estimate(case))), case.repeats)
        with suppress(Stopped):
            if (verdict := self.run(case.but(repeats=repeats))).failed:
                return verdict
        return SEEN_ONCE

    def _launch(self, kind: type[requests.Run | requests.Measure], case: Call, fresh: bool, patience: float) -> Any:
        placed = self.place(case, exactly=True)
        if isinstance(placed, Verdict):
            return placed
        case = placed
        self.wait_to_launch()
        if fresh:
            self.executor.renew(self.bounds)
        was_used = not self.is_fresh
        request: requests.Request[Any] = kind(case, self.admission.left_for(case))
        answer = self._ask(request, patience * self.time_limit(case))
        if isinstance(answer, Verdict) and answer.fatal:
            return self._after_a_loss(kind, case, answer, was_used, patience)
        return answer

    def _after_a_loss(
        self, kind: type[requests.Run | requests.Measure], case: Call, verdict: Verdict, was_used: bool, patience: float
    ) -> Any:
        self.count_fault(verdict)
        if self.oversight and (excused := self.oversight.excuse(case, verdict)):
            return excused
        if verdict.failed or not was_used:
            return verdict
        again = self._launch(kind, case, True, patience)  # an earlier case may have damaged the worker
        if verdict.kind == "error" and not (isinstance(again, Verdict) and again.kind == "error"):
            self.lost.append(verdict.reason)
        return again

    def _ask(self, request: requests.Request[Answer], seconds: float = 0) -> Answer | Verdict:
        self.budget.check()
        return self.executor.ask(request, seconds or self.options.timeout, self.bounds)


def find_targets(text: str) -> list[Spec]:
    """As a user names them. A file of their own may hold several, and takes a worker to look into it."""
    if spec := user_file(text):
        return list_functions(replace(spec, argument=existing(spec.argument, "Python file")))
    return [targets.parse(text)]


def find_target(text: str) -> Spec:
    first, *others = found = find_targets(text)
    if others:
        file, names = os.path.basename(first.argument), [each.short for each in found]
        raise BadInput(f"{file} has {len(found)} targets, {', '.join(names)}; name one, as in {file}:{min(names)}")
    return first
