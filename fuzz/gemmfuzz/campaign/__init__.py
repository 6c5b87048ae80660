"""The campaign: searches check batches of cases, and triage acts on their failures meanwhile.

A thread for each station takes tasks from `Schedule`, and the main thread saves what they bring and shows progress.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence

from gemmfuzz import files
from gemmfuzz.campaign.keeper import Keeper
from gemmfuzz.campaign.plan import Plan
from gemmfuzz.campaign.post import Here, Post, Station
from gemmfuzz.campaign.schedule import Schedule
from gemmfuzz.campaign.state import Progress, State
from gemmfuzz.corpus import Corpus
from gemmfuzz.record import Record
from gemmfuzz.triage import Triage
from gemmharness.errors import CannotTest, OutOfReach
from gemmharness.harness import Harness

__all__ = ["Campaign", "Plan", "Progress"]

_TICK = 0.25
_SAVE_SECONDS = 2
_MOST_LOSSES = 3  # of one station in a row, with no work done between


class Campaign:
    def __init__(
        self, harness: Harness, corpus: Corpus, triage: Triage, plan: Plan, stations: Sequence[Station] = ()
    ) -> None:
        """Without stations it searches through `harness`. With them, that harness only describes the target."""
        self._harness, self._corpus, self._stations = harness, corpus, stations or [Here(harness)]
        self._record = Record.begin(harness.spec, harness.description, plan.domain, plan.seed)
        self._keeper = Keeper(corpus, harness)
        self._state = State(harness, corpus, triage, plan, self._keeper)
        # With one search and a count of cases, a run must be the same each time, so the search waits for triage.
        aside = not stations and plan.cases == float("inf")
        self._schedule = Schedule(self._state, len(self._stations), examines_aside=aside)
        self._sharing = Counter(each.device for each in self._stations)
        self._memory = {harness.description.versions.get("device", ""): harness.admission.memory}  # by model
        self.tally, self.imported, self.cover = self._state.tally, self._state.imported, self._keeper.cover
        self.kernels = self._keeper.kernels
        self.lost_stations: list[str] = []

    def run(self, tick: Callable[[Progress], None] = lambda _: None) -> None:
        schedule, next_save = self._schedule, 0.0
        files.remove_leftovers(self._corpus.root)
        for number, station in enumerate(self._stations):
            schedule.start_thread(self._serve, number, station)
        with self._keeper:
            try:
                while schedule.wait(_TICK):
                    tick(progress := schedule.progress())
                    if progress.searching and time.monotonic() >= next_save:
                        self._save(progress)
                        next_save = time.monotonic() + _SAVE_SECONDS
            finally:
                schedule.close()
                self._record.stop_reason = self.tally.stop_reason
            if (progress := schedule.progress()).searching:
                self._save(progress)

    def _serve(self, number: int, station: Station) -> None:
        losses, why = 0, ""
        while losses < _MOST_LOSSES or (station.may_return and self._schedule.progress().searches):
            post = None
            try:
                post = self._open(number, station)
                self._schedule.work(post)
            except OutOfReach as error:
                why, losses = f"{station.name}: {error}", 1 if post and post.steps else losses + 1
                self.lost_stations += [why] * bool(post or losses == _MOST_LOSSES)
                time.sleep(_TICK)
            self._harness.budget.check()
        self._schedule.retire(why)

    def _open(self, number: int, station: Station) -> Post:
        harness, search = station.open()
        ours, theirs = (each.description.versions for each in (self._harness, harness))
        same_domain = harness.description.domain == self._harness.description.domain
        if not same_domain or ours.get("version") != theirs.get("version"):
            raise CannotTest(f"{station.name} has {theirs.get('version')}, but the first has {ours.get('version')}")
        whole = self._memory.setdefault(theirs.get("device", ""), harness.admission.memory)
        harness.confine(whole // self._sharing[station.device])
        return Post(number, harness, search, harness.admission.memory, self._sharing[station.device] > 1)

    def _save(self, progress: Progress) -> None:
        self._keeper.flush()
        self._record.sample(progress.seconds, progress.cases, progress.features, progress.kernels, progress.failing)
        with self._schedule.lock:
            self._record.grid = self.tally.grid.copy()
        self._record.save(self._corpus.root)
