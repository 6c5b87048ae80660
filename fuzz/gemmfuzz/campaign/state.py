"""What a campaign knows, from its corpus and from its searches' reports."""

import random
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gemmfuzz.campaign.backlog import Backlog
from gemmfuzz.campaign.keeper import Keeper
from gemmfuzz.campaign.messages import Orders, Report
from gemmfuzz.campaign.plan import Plan
from gemmfuzz.campaign.post import Post
from gemmfuzz.campaign.tally import Tally
from gemmfuzz.conditions import Conditions
from gemmfuzz.corpus import Corpus
from gemmfuzz.imported import Imported
from gemmfuzz.triage import Triage
from gemmharness import casefile
from gemmharness.harness import Harness

_MAX_IDLE = 20_000  # offers in a row of which none could be checked
_MAX_ERRORS = 20
_MOST_SEEDS = 20_000  # of the kept cases, for each search: libFuzzer slows as it holds more


class Progress(NamedTuple):
    seconds: float
    seconds_left: float  # infinite if no limit says
    searching: bool  # or else it is still reading the corpus
    activity: str
    searches: int
    cases: int
    cases_left: float
    refused: int
    skipped: int
    avoided: int
    features: int
    kernels: int
    cells: int
    new: int
    failing: int


class State:
    def __init__(self, harness: Harness, corpus: Corpus, triage: Triage, plan: Plan, keeper: Keeper) -> None:
        self.harness, self.triage, self.plan, self.keeper = harness, triage, plan, keeper
        self.tally, self.backlog = Tally(), Backlog(triage, on_gpu=harness.spec.device == "cuda")
        self.imported = Imported(corpus.imported, plan.domain, plan.seed)
        self.started, self.end = time.monotonic(), float("inf")
        self.lost: list[str] = []
        self._idle, self._searches = 0, 0
        given = []
        for path, case in corpus.pending.items():
            if path == corpus.pending_path(harness.spec, case):
                self.backlog.add_pending(case)
            else:
                given.append(case)
        given += [each.case for finding in triage.strangers for each in finding.every_instance]
        given += [*self.imported.cases, *map(casefile.from_line, keeper.given)]
        self._given = [casefile.to_line(case) for case in dict.fromkeys(given) if plan.domain.generates(case)]
        self.recalled: list[str] = []

    def orders(self, post: Post, stations: int) -> Orders:
        """Each search has its own seed, and its own part of the corpus."""
        plan, serial = self.plan, self._searches
        self._searches += 1
        seed = plan.seed if not serial else random.Random(f"{plan.seed} {serial}").getrandbits(31)
        own, foreign = (sorted(lines)[post.number :: stations] for lines in (self.recalled, self.keeper.foreign))
        kept = random.Random(seed).sample(own + foreign, min(len(own) + len(foreign), _MOST_SEEDS))
        theirs = set(foreign)
        kept = [line for line in kept if line not in theirs or plan.domain.generates(casefile.from_line(line))]
        return Orders(replace(plan, seed=seed), self._given[post.number :: stations], kept, self.imported.cases)

    def absorb(self, post: Post, report: Report, conditions: Sequence[Conditions]) -> list[int]:
        """Gives the features that are new to the campaign."""
        for met in report.failures:
            self.backlog.add_failure(met._replace(number=self.tally.cases + met.number), post.model)
        for index, number in report.accounted.items():
            conditions[index].failures += number
        for index, (hits, sample) in report.hits.items():
            self.backlog.add_hits(conditions[index], hits, sample, post.model)
        for case in report.flaky:
            self.triage.set_aside(case, self.triage.flaky)
        for case in report.errors:
            self.triage.set_aside(case)
        self.tally.add(report.tally)
        self.imported.checked(report.shapes, report.stretched)
        self.lost += report.lost
        self._idle = 0 if report.tally.cases or self.backlog else self._idle + report.offers
        post.parked = report.parked
        return [feature for reach in report.reached for feature in self.keeper.add(reach)]

    @property
    def cases_left(self) -> float:
        plan, tally = self.plan, self.tally
        return min(plan.cases, (tally.first_found or float("inf")) + plan.cases_after_finding) - tally.cases

    def limit(self) -> str | None:
        """Why the search is over. Failures that it has already met are still examined."""
        limits = {
            "cases": self.cases_left <= 0,
            "time": time.monotonic() >= self.end,
            "max-faults": self.harness.out_of_faults,
            "nothing-to-run": self._idle >= _MAX_IDLE,
            "error": self.tally.unchecked["error"] >= _MAX_ERRORS + self.tally.cases // 100,
        }
        return next((reason for reason, reached in limits.items() if reached), None)

    def progress(self, searching: bool, activity: str, searches: int) -> Progress:
        tally, now = self.tally, time.monotonic()
        left = min(self.end - now if searching else self.plan.seconds, self.harness.budget.seconds_left)
        return Progress(
            now - self.started, max(left, 0), searching, activity, searches, tally.cases, self.cases_left,
            tally.unchecked["refused"], tally.unchecked["skipped"], tally.avoided, len(self.keeper.cover),
            len(self.keeper.kernels), tally.cells, len(self.triage.new), len(self.triage.failing),
        )  # fmt: skip
