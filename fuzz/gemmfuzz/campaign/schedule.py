"""Which task a free node takes next.

The stored findings are run again, then the checklist, and meanwhile the corpus's coverage is recalled. Then failures
are examined, one at a time, and every other node searches. A task whose node is lost goes to another.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace
from functools import partial

from gemmfuzz.campaign.backlog import Job
from gemmfuzz.campaign.messages import StepRequest
from gemmfuzz.campaign.nodes import OpenNode, Rig
from gemmfuzz.campaign.state import Progress, State
from gemmfuzz.store.caselines import CaseLine
from gemmharness.harness import Harness
from gemmharness.model import CannotTest, OutOfReach, Skipped, Stopped
from gemmharness.model.requests import Closed
from gemmharness.process.status import MAX_BATCH

Task = Callable[[], None]

_RECALLED_AT_ONCE = 500
_MOST_WAITING = 10_000  # failures
_MOST_WAITING_CRASHES = 8  # on a GPU, where each has cost a fault
_WAIT = 0.1


class Schedule:
    def __init__(self, state: State, nodes: int, aside: Rig | None) -> None:
        """With a rig to set up `aside`, searches go on during triage. A lone one lends it half its memory."""
        self._state, self._nodes, self._aside_rig = state, nodes, aside
        self._budget, self._backlog = state.harness.budget, state.backlog
        self.lock = threading.Condition()
        self._threads: list[threading.Thread] = []
        self._error: BaseException | None = None
        self._slots: list[OpenNode] = []
        self._standing = nodes  # those that have not been given up
        stored = state.minimiser.stored if state.plan.checklist != "only" else []
        chunks = (stored[at : at + _RECALLED_AT_ONCE] for at in range(0, len(stored), _RECALLED_AT_ONCE))
        self._preparations: list[Callable[[OpenNode], None]] = [
            self._recheck,
            *(partial(self._recall, x) for x in chunks),
        ]
        self._unprepared = len(self._preparations)
        self._stepping: dict[OpenNode, int] = {}  # with the cases that each may yet check
        self._listing = False  # whether the checklist is running
        self._aside = False  # whether triage has workers of its own just now

    def start_thread(self, function: Callable[..., None], *arguments: object) -> None:
        def guarded() -> None:
            try:
                function(*arguments)
            except Stopped as stop:
                self._halt(str(stop))
            except BaseException as error:
                self._error = self._error or error
                self._halt("error")

        with self.lock:
            self._threads = [each for each in self._threads if each.is_alive()]
            self._threads.append(threading.Thread(target=guarded))
            self._threads[-1].start()

    def wait(self, seconds: float) -> bool:
        """Whether the work goes on."""
        if self._threads:
            self._threads[0].join(seconds)
        with self.lock:
            over = None if self._unprepared else self._state.limit()
            self._budget.refills = self._budget.lasts and not over  # triage may use what is left, but not wait for more
            if over and not self._slots:
                self._halt(over)
            if not self._backlog.in_hand:
                self._state.triage.collect()
            self._threads = [each for each in self._threads if each.is_alive()]
            return bool(self._threads)

    def close(self) -> None:
        """Ends all work, and raises the first error of any thread."""
        self._halt("error")
        while self.wait(_WAIT):
            pass
        state = self._state
        wait([tried for _, tried in state.triage.unverified])  # while they can still see that work has stopped
        state.tally.stop_reason, self._budget.halted = self._budget.halted, ""
        self._budget.refills = self._budget.lasts
        state.harness.absorb(state.notes)
        try:
            self._backlog.abandon()
        finally:
            state.triage.collect(waiting=True)
        if self._error:
            raise self._error

    def retire(self, why: str) -> None:
        with self.lock:
            self._standing -= 1
            if not self._standing:
                raise CannotTest(f"no search is left; the last was {why}")

    def progress(self) -> Progress:
        with self.lock:
            activity = "shrinking" if self._state.triage.in_hand else ""
            activity = activity or ("reading the corpus" if self._unprepared and not self._listing else "")
            activity = activity or ("short of GPU faults" if self._state.is_cautious else "")
            return self._state.progress(not self._unprepared, activity, len(self._slots))

    def work(self, slot: OpenNode) -> None:
        """Until the campaign stops, or the node is lost."""
        with self.lock:
            self._slots.append(slot)
        try:
            with self._budget.stopwatch.stage("idle"):
                while True:
                    self._next(slot)()
        except Stopped as stop:
            self._halt(str(stop))  # before this slot goes, and another reason can be seen
            raise
        finally:
            with self.lock:
                self._slots.remove(slot)
                self._state.tally.avoided += slot.parked
                self._state.notes += slot.harness.drain()
            slot.search.end()

    def _halt(self, reason: str) -> None:
        with self.lock:
            self._budget.halted = self._budget.halted or reason
            self.lock.notify_all()

    def _next(self, slot: OpenNode) -> Task:
        with self.lock:
            self.lock.notify_all()
            while True:
                self._budget.check()
                if task := self._preparation(slot) if self._unprepared else self._task(slot):
                    return task
                self.lock.wait(_WAIT)

    def _preparation(self, slot: OpenNode) -> Task | None:
        def prepare(task: Callable[[OpenNode], None]) -> None:
            try:
                task(slot)
            except OutOfReach:
                with self.lock:
                    self._preparations.insert(0, task)
                raise
            with self.lock:
                self._unprepared -= 1
                if not self._unprepared:
                    self._state.end = time.monotonic() + self._state.plan.seconds
                    if self._has_room_to_verify:
                        self._state.triage.verify_in_background()

        return partial(prepare, self._preparations.pop(0)) if self._preparations else None

    @property
    def _has_room_to_verify(self) -> bool:
        """Beside triage, a reproducer could overstep a limit that the user has given."""
        has_no_limit = self._budget.lasts and math.isinf(self._state.plan.max_findings)
        return has_no_limit and self._aside_rig is not None and not self._aside_rig.options.memory

    def _recheck(self, slot: OpenNode) -> None:
        """With all the device's memory, since no search has begun."""
        state = self._state
        slot.harness.confine(slot.whole_memory)
        state.triage.use(slot.harness)
        with self._budget.stopwatch.stage("recall"):
            state.triage.recheck_corpus()
        self._check_findings()
        while job := self._take(lambda each: not _fits(slot.harness, each, slot.memory)):
            self._examine(job, slot.harness, alone=True)
        if state.checklist:
            self._listing = True
            with self._budget.stopwatch.stage("checklist"):
                state.checklist.run(slot.harness, leaves_time=state.plan.checklist != "only")
            self._listing = False
        slot.harness.confine(slot.memory)

    def _take(self, suits: Callable[[Job], bool]) -> Job | None:
        with self.lock:
            return self._backlog.take(suits)

    def _recall(self, lines: list[CaseLine], slot: OpenNode) -> None:
        with self._budget.stopwatch.stage("recall"):
            reached = slot.search.recall(lines, self._state.plan, slot.search_memory)
        with self.lock:
            for reach in reached:
                self._state.minimiser.add(reach, stored=True)
            usable = {reach.line for reach in reached}
            self._state.recalled += (line for line in lines if line.text in usable)

    def _task(self, slot: OpenNode) -> Task | None:
        state, over, lends = self._state, self._state.limit(), slot.sharing == 1
        if over:
            self._backlog.drop_samples()
        if not self._aside and (job := self._backlog.take(partial(self._suits, slot))):
            if not self._aside_rig or (lends and (over or not _fits(slot.harness, job, slot.memory // 2))):
                slot.harness.confine(slot.memory)
                return partial(self._examine, job, slot.harness, alone=len(self._slots) == 1)
            self._aside = True
            self.start_thread(self._examine_aside, job, self._aside_rig, slot.memory // 2 if lends else slot.memory)
        if over and not self._stepping and not self._backlog and not self._aside and not state.triage.unverified:
            raise Stopped(over)
        share = max(state.cases_left / len(self._slots), 1)
        most = min(state.cases_left - sum(self._stepping.values()), share, MAX_BATCH)
        if over or most <= 0 or not self._may_fault() or len(self._backlog) > _MOST_WAITING:
            return None
        self._stepping[slot] = int(most)
        request = StepRequest(
            most=int(most),
            seconds=state.end - time.monotonic(),
            memory=slot.search_memory,
            lent=max(slot.search_memory - slot.memory // 2, 0) if self._aside and lends else 0,
            spares=0 if slot.sharing > 1 else 1,  # starting one stalls the others, who keep the device busy
            conditions=state.triage.conditions,
            suspects=self._backlog.suspects,
            closed=Closed(state.triage.unpromised.closed, every=state.is_cautious),
            features=slot.unheard,
        )
        slot.unheard = []
        return partial(self._step, slot, request)

    def _suits(self, slot: OpenNode, job: Job) -> bool:
        return job.device == slot.model or all(job.device != each.model for each in self._slots)

    def _may_fault(self) -> bool:
        """A step ends at its first fault."""
        if not self._state.harness.spec.device.costly_faults:
            return True
        under_way = len(self._stepping) + (self._backlog.in_hand is not None)
        room = under_way < self._budget.faults_left
        return room and len(self._backlog.crashes) < _MOST_WAITING_CRASHES

    def _step(self, slot: OpenNode, request: StepRequest) -> None:
        try:
            with self._budget.stopwatch.stage("draw"):
                if not slot.steps:
                    with self.lock:
                        config = self._state.config(slot, self._nodes)
                    slot.search.begin(config)
                result = slot.search.step(request)
                with self.lock:
                    slot.steps += 1
                    reached = self._state.absorb(slot, result, request.conditions)
                    for other in self._slots:
                        other.unheard += reached if other is not slot else ()
            self._budget.stopwatch.reassign("draw", result.spent)
        finally:
            with self.lock:
                del self._stepping[slot]

    def _examine(self, job: Job, harness: Harness, *, alone: bool) -> None:
        """The clock stands still for a new bug if the search has waited for it: all of it, or the part most like it."""
        state, started, found, again = self._state, time.monotonic(), len(self._state.triage.bugs), False
        try:
            with self._budget.stopwatch.stage("triage"):
                self._backlog.examine(job, harness)
        except OutOfReach:
            again = True
            raise
        finally:
            with self.lock:
                self._backlog.finish(again=again)
                if len(state.triage.bugs) > found and (alone or (job.is_crash and harness.spec.device.costly_faults)):
                    state.end += time.monotonic() - started
                if state.triage.failing and job.failure:
                    state.tally.first_found = state.tally.first_found or job.number
                state.triage.collect()
        self._check_findings()

    def _examine_aside(self, job: Job | None, rig: Rig, memory: int) -> None:
        try:
            rig = replace(rig, options=replace(rig.options, memory=memory))
            with self._budget.beside_a_search(), rig.build(self._budget) as harness:
                while job:
                    current, job = job, None
                    self._examine(current, harness, alone=False)
                    with self.lock:
                        self._state.notes += harness.drain()
                    job = self._take(lambda each: _fits(harness, each, memory))
        finally:
            with self.lock:
                self._backlog.finish(again=job is not None)
                self._aside = False
                self.lock.notify_all()

    def _check_findings(self) -> None:
        if len(self._state.triage.new) >= self._state.plan.max_findings:
            raise Stopped("max-findings")


def _fits(harness: Harness, job: Job, memory: int) -> bool:
    with suppress(CannotTest, Skipped):
        replace(harness.admission, memory=memory).check(job.case)
        return True
    return False
