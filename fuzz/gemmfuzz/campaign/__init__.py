"""The campaign: searches check batches of cases, and triage acts on their failures meanwhile.

A thread for each node takes tasks from `Schedule`, and the main thread saves what they bring and shows progress.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from gemmfuzz.campaign.minimiser import Minimiser
from gemmfuzz.campaign.nodes import Here, Node, OpenNode, Rig
from gemmfuzz.campaign.plan import Plan
from gemmfuzz.campaign.schedule import Schedule
from gemmfuzz.campaign.state import Progress, State
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.store.record import Record
from gemmfuzz.triage.triage import Triage
from gemmharness.harness import Harness
from gemmharness.model import Call, CannotTest, OutOfReach, Stopwatch

__all__ = ["Campaign", "Plan", "Progress"]

_TICK = 0.25
_SAVE_SECONDS = 2
_SAVING_SHARE = 0.02  # the most of the time, as the corpus grows
_MOST_LOSSES = 3  # of one node in a row, with no work done between


class Campaign:
    def __init__(
        self, harness: Harness, corpus: Corpus, triage: Triage, plan: Plan, nodes: Sequence[Node] = (),
        *, first: Iterable[Call] = (), aside: Rig | None = None,
    ) -> None:  # fmt: skip
        """Without nodes it searches through `harness`. With them, that harness only describes the target.

        The `first` cases run before any other. With a rig to set up `aside`, a lone search goes on during triage,
        and so do several on one GPU of this machine.
        """
        self._harness, self._corpus, self._nodes = harness, corpus, nodes or [Here(harness)]
        harness.budget.stopwatch = Stopwatch()
        self._record = Record.begin(harness.spec, harness.description, plan.domains, plan.seed)
        self._minimiser = Minimiser(corpus, harness)
        self._state = State(harness, corpus, triage, plan, self._minimiser, first)
        self._sharing = Counter(each.device for each in self._nodes)
        # With one search and a count of cases, a run must be the same each time, so the search waits for triage.
        if plan.cases < float("inf") or (nodes and not self._has_a_share_for_triage):
            aside = None
        self._sharing.update([nodes[0].device] if aside and nodes else [])
        self._schedule = Schedule(self._state, len(self._nodes), aside)
        self._memory = {harness.description.versions.get("device", ""): harness.admission.memory}  # by model
        self.tally, self.imported, self.cover = self._state.tally, self._state.imported, self._minimiser.cover
        self.kernels, self.rerun, self.first = self._minimiser.kernels, self._state.backlog.rerun, self._state.first
        self.checklist = self._state.checklist
        self.lost_nodes: list[str] = []

    @property
    def _has_a_share_for_triage(self) -> bool:
        """Of the memory of the one GPU that all the nodes use."""
        admission, first = self._harness.admission, self._nodes[0]
        is_one_gpu = not admission.device.is_host and len(self._sharing) == 1 and first.is_local
        return is_one_gpu and admission.memory // (len(self._nodes) + 1) >= admission.least

    def run(self, tick: Callable[[Progress], None] = lambda _: None) -> None:
        schedule, next_save = self._schedule, 0.0
        self._corpus.tidy()
        for number, node in enumerate(self._nodes):
            schedule.start_thread(self._serve, number, node)
        with self._minimiser:
            try:
                while schedule.wait(_TICK):
                    tick(progress := schedule.progress())
                    if progress.searching and time.monotonic() >= next_save:
                        began = time.thread_time()
                        self._save(progress)
                        next_save = time.monotonic() + max(_SAVE_SECONDS, (time.thread_time() - began) / _SAVING_SHARE)
            finally:
                schedule.close()
                self._record.stop_reason = self.tally.stop_reason
            if (progress := schedule.progress()).searching or self.checklist:
                self._save(progress)

    def _serve(self, number: int, node: Node) -> None:
        losses, why = 0, ""
        while losses < _MOST_LOSSES or (not node.is_local and self._schedule.progress().searches):
            slot = None
            try:
                slot = self._open(number, node)
                self._schedule.work(slot)
            except OutOfReach as error:
                why, losses = f"{node.name}: {error}", 1 if slot and slot.steps else losses + 1
                self.lost_nodes += [why] if slot or losses == _MOST_LOSSES else []
                time.sleep(_TICK)
            self._harness.budget.check()
        self._schedule.retire(why)

    def _open(self, number: int, node: Node) -> OpenNode:
        harness, search = node.open()
        ours, theirs = (each.description.versions for each in (self._harness, harness))
        same_domain = harness.description.domains == self._harness.description.domains
        if not same_domain or ours.get("version") != theirs.get("version"):
            raise CannotTest(f"{node.name} has {theirs.get('version')}, but the first has {ours.get('version')}")
        whole = self._memory.setdefault(theirs.get("device", ""), harness.admission.memory)
        harness.confine(whole // self._sharing[node.device])
        return OpenNode(number, harness, search, harness.admission.memory, self._sharing[node.device])

    def _save(self, progress: Progress) -> None:
        self._minimiser.flush()
        self._record.sample(progress.seconds, progress.cases, progress.features, progress.kernels, progress.failing)
        with self._schedule.lock:
            self._record.grid = self.tally.grid.copy()
        self._record.stages = {str(stage): x for stage, x in self._harness.budget.stopwatch.read().items()}
        self._record.checklist = self.checklist.items if self.checklist else []
        self._record.save(self._corpus.root)
