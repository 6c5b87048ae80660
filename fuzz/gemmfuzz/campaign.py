"""The campaign: engines offer cases, the harness judges them, and triage acts on the failures."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace

from gemmfuzz.algorithms import Variant
from gemmfuzz.boundaries import case_bands
from gemmfuzz.corpus import Corpus
from gemmfuzz.coverage import Coverage
from gemmfuzz.engines import Brief, Engine, start
from gemmfuzz.failure import Failure
from gemmfuzz.imported import Imported
from gemmfuzz.timeshare import TimeShare
from gemmfuzz.triage import Triage
from gemmharness.algo import NO_ALGO
from gemmharness.budget import Stopped
from gemmharness.case import Case
from gemmharness.domain import Domain
from gemmharness.harness import Harness
from gemmharness.verdict import Verdict

_MAX_IDLE = 20_000  # offers in a row of which none could be checked
_MAX_ERRORS = 20
_IMPORTED_EVERY = 4  # after this many offers of the engines comes an imported shape
_NOVEL = 3  # a boundary is novel until this many cases have been checked at it


@dataclass(frozen=True)
class Plan:
    domain: Domain
    engines: tuple[str, ...]
    seed: int
    seconds: float = math.inf
    cases: float = math.inf
    max_findings: float = math.inf
    cases_after_finding: float = math.inf
    feedback: bool = True  # whether atheris is told what its cases reach


@dataclass
class Tally:
    cases: int = 0  # launched and judged
    boundary_cases: int = 0
    first_found: int | None = None  # the number of the case that gave the first finding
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
        self.imported = Imported(corpus.imported, plan.domain, plan.seed)
        stored = (*corpus.pending, *self.imported.cases, *corpus.cases)
        self._seeds = dict.fromkeys(case for case in stored if plan.domain.generates(case))
        self._timeshare = TimeShare(harness.spec.device)
        self._end, self._idle = math.inf, 0
        self.tally = Tally()
        self.coverage = Coverage()

    def run(self, tick: Callable[[], None] = lambda: None) -> None:
        brief = Brief(self._plan.domain, self._plan.seed, list(self._seeds))
        try:
            with ExitStack() as stack:
                engines = [stack.enter_context(closing(each)) for each in start(self._plan.engines, brief)]
                self._triage.recheck_corpus()
                self._recall()
                self._search(engines, tick)
        except Stopped as stop:
            self.tally.stop_reason = str(stop)

    def _search(self, engines: list[Engine], tick: Callable[[], None]) -> None:
        self._end = self._search_clock() + self._plan.seconds
        turns = itertools.cycle([each for each in engines for _ in range(each.turns)])
        for number, engine in enumerate(turns, 1):
            self._check_limits()
            self._idle += 1
            self._try(engine.next_case(self._harness.budget), engine)
            if self.imported.cases and number % _IMPORTED_EVERY == 0:
                self._check_limits()
                self._try(self.imported.next_case(), None)
            tick()

    def _check_limits(self) -> None:
        plan, tally = self._plan, self.tally
        limits = {
            "max-findings": len(self._triage.new) >= plan.max_findings,
            "cases": tally.cases >= min(plan.cases, (tally.first_found or math.inf) + plan.cases_after_finding),
            "time": self._search_clock() >= self._end,
            "nothing-to-run": self._idle >= _MAX_IDLE,
            "error": tally.unchecked["error"] >= _MAX_ERRORS + tally.cases // 100,
        }
        if reason := next((reason for reason, reached in limits.items() if reached), None):
            raise Stopped(reason)
        self._harness.budget.check()

    def _search_clock(self) -> float:
        """It stands still while a new bug is shrunk, so that a target with many is searched as long as any other."""
        return time.monotonic() - self._triage.seconds_on_new_bugs

    def _try(self, case: Case, engine: Engine | None) -> None:
        launches = [(each, self.coverage.features(*each)) for each in self._variants(case)]
        if engine:  # before the runs, so that it works on its next case meanwhile
            engine.credit([number for _, features in launches for number in features] if self._plan.feedback else [])
        for index, (variant, features) in enumerate(launches):
            if index:
                self._check_limits()
            self._launch(variant, features)

    def _variants(self, case: Case) -> list[Variant]:
        """The case under each algorithm to try. None, if it is too large or too costly just now."""
        harness, placed = self._harness, self._place(case)
        if placed is None:
            return []
        seconds = placed.repeats * harness.estimate(placed)
        bands = case_bands(case)
        novel = any(self.tally.checked_bands[band] < _NOVEL for band in bands)
        in_share = self._timeshare.allows(seconds, novel)
        if not in_share and not self._runs_anyway(case, seconds):
            self.tally.offered_bands |= bands
            return []
        found = harness.algorithms(placed) if self._plan.domain.algorithms else []
        if not found and "id" in case.algo:
            return self._variants(replace(case, algo=NO_ALGO))
        variants = [Variant(replace(case, algo=algo), kernels) for algo, kernels in found]
        variants = variants or [Variant(case, harness.probe(placed))]  # if it has none, the run gives the reason
        if in_share or not self.imported.holds(case):
            self._timeshare.charge(seconds, novel, len(variants))
        self.imported.charge(case, seconds * len(variants), in_share=in_share)
        return variants

    def _runs_anyway(self, case: Case, seconds: float) -> bool:
        if self.imported.holds(case):
            return self.imported.has_time and seconds <= self._end - self._search_clock()
        return case in self._seeds

    def _launch(self, variant: Variant, features: list[int]) -> None:
        (case, kernels), tally = variant, self.tally
        if (meant := self._place(case)) is None:
            return
        if (placed := self._triage.steer(meant, kernels)) is None:
            tally.avoided += 1
            return
        verdict = self._harness.run(placed)
        tally.count(case, verdict)
        if verdict.failed or verdict.passed:
            self._idle = 0
            self.imported.checked(case)
        if verdict.failed:
            self._triage.handle(Failure(placed, verdict, kernels))
            tally.first_found = tally.first_found or (tally.cases if self._triage.failing else None)
        elif verdict.kind == "error":
            self._corpus.add_pending(placed)
        elif verdict.passed and self.coverage.add(features, kernels):
            self._corpus.add_case(case if placed == meant else placed)  # it would crash under its own placement

    def _place(self, case: Case) -> Case | None:
        placed = self._harness.place(case)
        if isinstance(placed, Verdict):
            self.tally.count(case, placed)
            return None
        return placed

    def _recall(self) -> None:
        """Learns what the corpus already covers, so that it grows only by what is new."""
        for case in self._seeds:
            self._harness.budget.check()
            if isinstance(placed := self._harness.place(case), Case):
                kernels = self._harness.probe(placed)
                self.coverage.add(self.coverage.features(case, kernels), kernels)
