"""In the harness: what a user's function needs that a library does not."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from gemmharness.guard.admission import MAX_SECONDS
from gemmharness.model import (
    WRONG_SHAPE,
    Algo,
    BadInput,
    Call,
    CannotTest,
    Interface,
    Skipped,
    Trace,
    Verdict,
    requests,
)
from gemmharness.pool.ordinary import everyday, ordinary
from gemmharness.pool.pace import Pace, halvings

if TYPE_CHECKING:
    from gemmharness.harness import Harness

_NEAR_THE_LIMIT = 10  # a call is, if it takes this part of it


class Oversight:
    def __init__(self, harness: "Harness", ask: Callable[..., Any], interface: Interface) -> None:
        self._harness, self._ask, self._interface = harness, ask, interface
        self.pace = Pace()
        self.unheld: set[str] = set()  # the autotuners that ran with only their first configuration

    def vet(self) -> None:
        """Raises CannotTest for a function that its twins cannot judge. One that fails is left for a case to show."""
        harness = self._harness
        domain = harness.description.domains[0]
        for case in () if domain.operator.call.is_exact else everyday(domain):
            if not isinstance(placed := harness.place(case), Call):
                continue
            answer = self._ask(requests.Vet(placed, harness.admission.left_for(placed)), harness.time_limit(placed))
            if isinstance(answer, str) and answer:
                raise CannotTest(f"{harness.spec.short} cannot be judged: {answer}")
            if isinstance(answer, Verdict):
                harness.count_fault(answer)
                if (fault := answer.observation.fault) and fault.what == WRONG_SHAPE:
                    raise BadInput(f"{harness.spec.short} does not return what its outputs declare: {fault.detail}")
            if isinstance(answer, str) or answer.kind != "refused":
                return

    def completed(self, case: Call) -> Call:
        """With the configuration and the workspace that the function will be given. Raises Skipped."""
        algo = case.algo.without("workspace") or self._harness.domain(case).configs[0]
        if self._interface.has_workspace:
            size = self._ask(requests.SizeWorkspace(case.configured(algo)))
            if isinstance(size, Verdict):
                raise Skipped(f"its workspace could not be sized: {size.reason}")
            algo = Algo.trusted({**algo, "workspace": size}) if size else algo
        if (seconds := self.pace.seconds(case)) > MAX_SECONDS:
            raise Skipped(f"would take the function about {seconds:,.0f} s, and the limit is {MAX_SECONDS} s")
        return case.configured(algo)

    def steps(self, judged: Sequence[tuple[Call, Verdict]]) -> list[tuple[int, ...]]:
        """Those from line to line that the function took, for each case of the last batch."""
        traces = self._traces(*(case for case, _ in judged)) if judged else []
        for (case, verdict), trace in zip(judged, traces, strict=True):
            self.unheld.update(trace.unheld)
            if verdict.passed and self._harness.spec.device.is_host:
                self.pace.note(case, trace)
        return [trace.steps for trace in traces]

    def excuse(self, case: Call, fatal: Verdict) -> Verdict | None:
        """What a lost worker really shows, if that is no bug."""
        if (fault := fatal.observation.fault) and fault.is_an_assertion and not self._needs_a_boundary(case):
            return Verdict("refused", fault.output or "an assertion failed on the GPU", fatal=True)
        if fatal.kind == "hang" and (slow := self._shown_slow(case)):
            return Verdict("skipped", slow, fatal=True)
        return None

    def _needs_a_boundary(self, case: Call) -> bool:
        """Whether an assertion fires only past one. It is then an overflow that was caught, and no limit."""
        harness = self._harness
        try:
            twin = ordinary(case, harness.domain(case))
        except BadInput:
            return True
        if twin == case:
            return False
        if isinstance(placed := harness.place(twin), Verdict):
            return True
        verdict = self._ask(requests.Run(placed, harness.admission.left_for(placed)), harness.time_limit(placed))
        harness.count_fault(verdict)
        return not ((fault := verdict.observation.fault) and fault.is_an_assertion)

    def _shown_slow(self, case: Call) -> str | None:
        """Tells a slow function from one that hangs: on the way up to the case, its time nears the limit by degrees."""
        harness = self._harness
        for smaller in halvings(case, harness.domain(case)):
            if isinstance(placed := harness.place(harness.admission.spared(smaller)), Verdict):
                continue
            limit = harness.time_limit(placed)
            for _ in range(2):  # the first may be slow only for being the first
                if (verdict := self._ask(requests.Run(placed, harness.admission.left_for(placed)), limit)).fatal:
                    harness.count_fault(verdict)
                    return None
                if (seconds := self._traces(placed)[0].seconds) is not None and seconds < limit / _NEAR_THE_LIMIT:
                    break
            else:
                if seconds:
                    self.pace.note_slow(placed, seconds)
                    return f"the function is too slow for it: a smaller case takes {seconds:.2g} s; raise --timeout"
        return None

    def _traces(self, case: Call, *others: Call) -> list[Trace]:
        traces: list[Trace] | Verdict = self._ask(requests.LastTraces(case, others))
        return [Trace((), None)] * (1 + len(others)) if isinstance(traces, Verdict) else traces
