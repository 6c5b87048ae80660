"""The campaign: engines offer cases, the harness judges them, and triage acts on the failures."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from gemmfuzz.boundaries import case_bands
from gemmfuzz.corpus import Corpus
from gemmfuzz.coverage import Coverage
from gemmfuzz.engines import Brief, Engine, start
from gemmfuzz.failure import Failure
from gemmfuzz.timeshare import TimeShare
from gemmfuzz.triage import Triage
from gemmharness.admission import estimate_seconds
from gemmharness.budget import Stopped
from gemmharness.case import Case
from gemmharness.domain import Domain
from gemmharness.harness import Harness
from gemmharness.verdict import Verdict

_MAX_IDLE = 20_000  # offers in a row of which none could be checked
_MAX_ERRORS = 20


@dataclass(frozen=True)
class Plan:
    domain: Domain
    engines: tuple[str, ...]
    seed: int
    seconds: float = math.inf
    cases: float = math.inf
    max_findings: float = math.inf


@dataclass
class Tally:
    cases: int = 0  # launched and judged
    boundary_cases: int = 0
    avoided: int = 0  # not launched, since they meet the conditions of a bug that kills the worker
    reasons: dict[str, str] = field(default_factory=dict)  # the first reason for each verdict in `unchecked`
    unchecked: Counter[str] = field(default_factory=Counter)  # refused, skipped and error
    checked_bands: Counter[str] = field(default_factory=Counter)
    skipped_bands: Counter[str] = field(default_factory=Counter)
    offered_bands: set[str] = field(default_factory=set)
    stop_reason: str = "error"

    def count(self, case: Case, verdict: Verdict) -> None:
        bands = case_bands(case)
        if verdict.passed or verdict.failed:
            self.cases += 1
            self.boundary_cases += bool(bands)
            self.checked_bands.update(bands)
            return
        self.unchecked[verdict.kind] += 1
        self.reasons.setdefault(verdict.kind, verdict.reason)
        self.offered_bands |= bands
        if verdict.kind == "skipped":
            self.skipped_bands.update(bands)

    @property
    def untested_bands(self) -> list[str]:
        """Boundaries that cases were made for, none of which was checked. The most often skipped come first."""
        never = self.offered_bands - self.checked_bands.keys()
        return sorted(never, key=lambda band: (-self.skipped_bands[band], band))


class Campaign:
    def __init__(self, harness: Harness, corpus: Corpus, triage: Triage, plan: Plan) -> None:
        self._harness, self._corpus, self._triage, self._plan = harness, corpus, triage, plan
        self._seeds = dict.fromkeys(case for case in (*corpus.pending, *corpus.cases) if plan.domain.generates(case))
        self._timeshare = TimeShare()
        self.tally = Tally()
        self.coverage = Coverage()

    def run(self, tick: Callable[[], None] = lambda: None) -> None:
        brief = Brief(self._plan.domain, self._plan.seed, list(self._seeds))
        try:
            with ExitStack() as stack:
                engines = [stack.enter_context(closing(each)) for each in start(self._plan.engines, brief)]
                self._harness.warm_spares()
                self._triage.recheck_corpus()
                self._recall()
                self._search(engines, tick)
        except Stopped as stop:
            self.tally.stop_reason = str(stop)

    def _search(self, engines: list[Engine], tick: Callable[[], None]) -> None:
        plan, tally = self._plan, self.tally
        end, idle = self._search_clock() + plan.seconds, 0
        for engine in itertools.cycle(engines):
            limits = {
                "max-findings": len(self._triage.failing) >= plan.max_findings,
                "cases": tally.cases >= plan.cases,
                "time": self._search_clock() >= end,
                "nothing-to-run": idle >= _MAX_IDLE,
                "error": tally.unchecked["error"] >= _MAX_ERRORS + tally.cases // 100,
            }
            if reason := next((reason for reason, reached in limits.items() if reached), None):
                raise Stopped(reason)
            self._harness.budget.check()
            before = tally.cases
            self._try(engine.next_case(self._harness.budget), engine)
            idle = idle + 1 if tally.cases == before else 0
            tick()

    def _search_clock(self) -> float:
        """It stands still while a new bug is shrunk, so that a target with many is searched as long as any other."""
        return time.monotonic() - self._triage.seconds_on_new_bugs

    def _try(self, case: Case, engine: Engine) -> None:
        launch = self._clear_for_launch(case)
        if launch is None:
            engine.credit([])
            return
        placed, kernels = launch
        features = self.coverage.features(case, kernels)
        engine.credit(features)  # before the run, so that the engine works on its next case meanwhile
        verdict = self._harness.run(placed)
        self.tally.count(case, verdict)
        if verdict.failed:
            self._triage.handle(Failure(placed, verdict, kernels))
        elif verdict.kind == "error":
            self._corpus.add_pending(placed)
        elif verdict.passed and self.coverage.add(features, kernels):
            self._corpus.add_case(case)

    def _clear_for_launch(self, case: Case) -> tuple[Case, tuple[str, ...]] | None:
        """The placed case and its kernels, unless it is too large, too costly just now, or a known crash."""
        placed = self._harness.place(case)
        if isinstance(placed, Verdict):
            self.tally.count(case, placed)
            return None
        if case not in self._seeds and not self._timeshare.allows(estimate_seconds(placed, self._harness.spec.device)):
            self.tally.offered_bands |= case_bands(case)
            return None
        kernels = self._harness.probe(placed)
        steered = self._triage.steer(placed, kernels)
        if steered is None:
            self.tally.avoided += 1
            return None
        return steered, kernels

    def _recall(self) -> None:
        """Learns what the corpus already covers, so that it grows only by what is new."""
        for case in self._seeds:
            self._harness.budget.check()
            if isinstance(placed := self._harness.place(case), Case):
                kernels = self._harness.probe(placed)
                self.coverage.add(self.coverage.features(case, kernels), kernels)
