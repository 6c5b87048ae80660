"""The loop of a diff: each case runs on both sides, and what differs goes to the ledger or to the bits."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from gemmfuzz.diff import offers
from gemmfuzz.diff.bits import Bits
from gemmfuzz.diff.ledger import NEW, OLD, Entry, Ledger
from gemmfuzz.diff.offers import Offer
from gemmfuzz.diff.side import Result, Side
from gemmfuzz.diff.tally import Tally
from gemmfuzz.generate.timeshare import TimeShare, is_novel
from gemmfuzz.rerun.algorithms import Variant
from gemmfuzz.space.bands import case_bands
from gemmfuzz.store.corpus import Corpus
from gemmharness.harness import Harness
from gemmharness.model import Call, Domain, Stopped

_MAX_IDLE = 5_000  # drawn cases in a row of which none could be compared
_MAX_ERRORS = 20
_CASES_PER_CRASH = {"cpu": 100, "cuda": 2_000}  # take a few times as long as replacing a worker
_FREE_CRASHES = 8


@dataclass(frozen=True)
class Plan:
    domain: Domain
    seed: int
    seconds: float = math.inf
    cases: float = math.inf
    only: dict[str, list[str]] = field(default_factory=dict)


class Comparison:
    def __init__(
        self, old: Harness, new: Harness, corpus: Corpus, plan: Plan, announce: Callable[[Entry], None]
    ) -> None:
        self.old, self.new, self._corpus, self._plan = old, new, corpus, plan
        self._timeshare = TimeShare("cuda" if old.spec.device == new.spec.device == "cuda" else "cpu")
        self._end, self._idle, self._tried, self._lost_to_looks = math.inf, 0, 0, 0
        self.tally = Tally()
        self.ledger = Ledger(corpus, announce)
        self.bits = Bits(old, new)

    def run(self, tick: Callable[[], None] = lambda: None) -> None:
        with TemporaryDirectory(prefix="gemmfuzz-") as scratch:
            old = Side(OLD, self.old, self.new, self._corpus, Path(scratch))
            new = Side(NEW, self.new, self.old, self._corpus, Path(scratch))
            try:
                self.tally.stop_reason = self._search(old, new, tick)
                self.bits.confirm()
            except Stopped as stop:
                self.tally.stop_reason = str(stop)
            finally:
                self.ledger.update(new)
                self.ledger.update(old)
                self.tally.pending += (self._corpus.add_pending(self.new.spec, case) for case in new.pending())

    def _search(self, old: Side, new: Side, tick: Callable[[], None]) -> str:
        """Returns the stop reason. Every stored finding is tried, however short the time."""
        plan = self._plan
        findings, stored = offers.of_findings(self._corpus), offers.stored(self._corpus, plan.only)
        self.tally.unreached = len(findings) + len(stored)
        for offer in findings:
            self._try(offer, old, new)
        self._end, others = time.monotonic() + plan.seconds, chain(stored, offers.drawn(plan.domain, plan.seed))
        while not (reason := self._limit()):
            self._try(next(others), old, new)
            tick()
        return reason

    def _try(self, offer: Offer, old: Side, new: Side) -> None:
        self.new.budget.check()
        started, judged, cases = time.monotonic(), self.ledger.judged, self.tally.cases
        if not offer.drawn or self._is_affordable(offer.case):
            self._compare(offer, old, new)
        self.tally.unreached -= not offer.drawn
        self._idle = 0 if self.tally.cases > cases else self._idle + offer.drawn
        if self.ledger.judged > judged:  # as in a campaign, the clock stands still while a new bug is shrunk
            self._end += time.monotonic() - started

    def _limit(self) -> str | None:
        if self.tally.cases >= self._plan.cases:
            return "cases"
        if time.monotonic() >= self._end:
            return "time"
        if self.tally.uncompared["error"] >= _MAX_ERRORS + self.tally.cases // 100:
            return "error"
        return "nothing-to-run" if self._idle >= _MAX_IDLE else None

    def _is_affordable(self, case: Call) -> bool:
        placed = self.new.place(case)
        if not isinstance(placed, Call):
            return True  # the comparison counts it
        seconds = placed.repeats * max(each.estimate(placed) for each in (self.old, self.new))
        novel = is_novel(case_bands(case), self.tally.bands)
        if allowed := self._timeshare.allows(seconds, novel):
            self._timeshare.charge(seconds, novel, 1)
        return allowed

    def _compare(self, offer: Offer, old: Side, new: Side) -> None:
        self._tried += 1
        after = new.check(offer)
        self.ledger.update(new)
        try:
            before = old.check(offer) if self._needs_old(offer, after, old) else Result()
            self.ledger.update(old)
            self.tally.count(offer, before.verdict, after.verdict)
            self._unmask(new, after, before)
        except Stopped:
            if NEW in self.ledger.masked:  # it is not known whether OLD fails too
                self.tally.pending += (self._corpus.add_pending(self.new.spec, each.case) for each in after.failures)
            raise
        self._unmask(old, before, after)
        if pair := _pair(offer, before, after):
            self.bits.compare(*pair, may_wait=offer.drawn)

    def _needs_old(self, offer: Offer, after: Result, old: Side) -> bool:
        """A case that NEW does not fail is no new failure, so there an OLD that keeps crashing can sit out."""
        if not offer.drawn or after.failures:
            return True
        return after.verdict is not None and after.verdict.kind != "skipped" and self._may_crash(old.crashes)

    def _may_crash(self, crashes: int) -> bool:
        devices = (self.old.spec.device, self.new.spec.device)
        return crashes < _FREE_CRASHES + self._tried // max(_CASES_PER_CRASH[device] for device in devices)

    def _unmask(self, side: Side, own: Result, other: Result) -> None:
        """Looks for a bug of one side alone, among the cases that a bug of both seems to account for."""
        if side.name not in self.ledger.masked:
            return
        for failure in own.failures if other.any_passed else ():
            side.suspect(failure)
        doubtful = own.avoided + [Variant(each.case, each.kernels) for each in own.failures if not other.runs]
        budget, lost = self.new.budget, self.old.retired + self.new.retired
        if doubtful and side.name == NEW and self._may_crash(self._lost_to_looks):
            if 2 * budget.faults <= budget.max_faults:
                side.look(doubtful[0])
            self._lost_to_looks += self.old.retired + self.new.retired - lost
        self.ledger.update(side)


def _pair(offer: Offer, before: Result, after: Result) -> tuple[Call, Call] | None:
    """The two calls whose bits can be compared: each library's own choice, or what is surely one algorithm."""
    old, new = before.passing, after.passing
    if not old or not new:
        return None
    is_same = old.kernels == new.kernels != () and old.case.algo == new.case.algo
    return (old.case, new.case) if is_same or "id" not in offer.case.algo else None
