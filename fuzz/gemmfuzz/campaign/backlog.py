"""The failures that wait for triage, which takes one at a time so that one bug stays one finding."""

from collections import Counter, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

from gemmfuzz.campaign.messages import Met, Suspect
from gemmfuzz.findings.conditions import Conditions
from gemmfuzz.findings.failure import Failure
from gemmfuzz.rerun.algorithms import Configured
from gemmfuzz.rerun.contract import ConfigGroup
from gemmfuzz.rerun.stored import Ran, failure_of, run_again, worst
from gemmfuzz.space.bands import case_bands
from gemmfuzz.space.family import family
from gemmfuzz.triage.triage import Triage
from gemmharness.harness import Harness
from gemmharness.model import BOTH_SIDES, Call, Device, Verdict

_FIRST_GPU_SAMPLE = 1024  # avoided cases; each later sample waits for four times as many


class Job(NamedTuple):
    case: Call
    kernels: tuple[str, ...] | None  # None if they are not known
    device: str  # the model that it failed on
    failure: Failure | None = None  # None for a case that must be run first: a sample of a known bug, or a pending one
    number: int = 0  # of the case in the campaign
    doubted: bool = False  # it meets a bug's conditions, and is not that bug

    @property
    def is_crash(self) -> bool:
        return self.failure is not None and self.failure.verdict.fatal

    @property
    def is_sample(self) -> bool:
        return self.failure is None and self.kernels is not None


class Backlog:
    def __init__(self, triage: Triage, device: Device) -> None:
        self._triage, self._faults_cost = triage, device.costly_faults
        self.rerun: dict[Call, Ran] = {}  # what came of each case that was pending
        self._jobs: deque[Job] = deque()
        self._alike = Counter[Hashable]()
        self._applied: dict[int, Conditions] = {}  # to the waiting jobs, by identity
        self._avoided, self._next_sample = 0, _FIRST_GPU_SAMPLE
        self.in_hand: Job | None = None

    def __len__(self) -> int:
        return len(self._jobs) + (self.in_hand is not None)

    @property
    def crashes(self) -> list[Job]:
        return [job for job in (self.in_hand, *self._jobs) if job and job.is_crash]

    @property
    def suspects(self) -> frozenset[Suspect]:
        failures = filter(None, (job.failure for job in self.crashes))
        return frozenset(
            Suspect(ConfigGroup.of(Configured(x.case, x.kernels)), frozenset(case_bands(x.case))) for x in failures
        )

    def add_failure(self, met: Met, device: str) -> None:
        """The first of its kind goes to disk at once; each of the others, when its turn comes."""
        number, failure, doubted = met
        if not self._alike[_kind(failure)]:
            self._triage.set_aside(failure.case)
        self._alike[_kind(failure)] += 1
        self._jobs.append(Job(failure.case, failure.kernels, device, failure, number, doubted))

    def add_pending(self, case: Call) -> None:
        self._jobs.append(Job(case, None, ""))

    def add_hits(self, known: Conditions, hits: int, sample: Configured, device: str) -> None:
        """A sample of a GPU crash costs several faults, so all such bugs share one allowance."""
        rationed = self._faults_cost and known.fatal
        self._avoided += hits if rationed else 0
        if rationed and self._avoided < self._next_sample:
            known.hits += hits
        elif known.is_due_for_a_sample(hits):
            self._next_sample *= 4 if rationed else 1
            self._jobs.append(Job(*sample, device))

    def take(self, suits: Callable[[Job], bool]) -> Job | None:
        """The first that needs an experiment, if triage is free. `finish` must follow.

        On a GPU, crashes go first, since their like waits for them, and then those that are unlike any finding.
        """
        found = {_sort_of(bug.finding.case, bug.finding.kernels) for bug in self._triage.failing}

        def turn(job: Job) -> tuple[bool, bool]:
            return not job.is_crash, job.failure is None or _sort_of(job.case, job.failure.kernels) in found

        for job in [] if self.in_hand else sorted(self._jobs, key=turn) if self._faults_cost else list(self._jobs):
            if suits(job):
                self._remove(job)
                if not self._is_explained(job):
                    self.in_hand = job
                    return job
        return None

    def examine(self, job: Job, harness: Harness) -> None:
        self._triage.use(harness)
        if failure := job.failure or self._run(job, harness):
            self._triage.examine(failure, is_a_sample=job.is_sample and self._triage.explanation(failure) is not None)
            self._triage.note(failure)

    def finish(self, *, again: bool = False) -> None:
        if again and (job := self.in_hand):
            self._jobs.appendleft(job)
            self._alike.update([_kind(job.failure)] if job.failure else [])
        self.in_hand = None
        self._drop_explained()

    def drop_samples(self) -> None:
        self._jobs = deque(job for job in self._jobs if not job.is_sample)

    def abandon(self) -> None:
        """When work stops, one failure of each kind that is still unexplained stays on disk."""
        kinds = set()
        for job in self._jobs:
            if job.failure and not self._is_explained(job, sampling=False):
                if _kind(job.failure) not in kinds:
                    self._triage.set_aside(job.case, self._triage.unexamined)
                kinds.add(_kind(job.failure))
        self._jobs.clear()

    def _drop_explained(self) -> None:
        """They would wait behind every new bug, until there were enough to stall the search."""
        if not (learnt := [each for each in self._triage.conditions if id(each) not in self._applied]):
            return
        self._applied |= {id(each): each for each in learnt}
        met = [job for job in self._jobs if job.failure and any(each.explains(job.failure) for each in learnt)]
        gone = {id(job): _kind(job.failure) for job in met if job.failure and self._is_explained(job)}
        self._jobs = deque(job for job in self._jobs if id(job) not in gone)
        self._alike.subtract(gone.values())

    def _remove(self, job: Job) -> None:
        del self._jobs[next(index for index, each in enumerate(self._jobs) if each is job)]
        self._alike.subtract([_kind(job.failure)] if job.failure else [])

    def _is_explained(self, job: Job, *, sampling: bool = True) -> bool:
        """By conditions that were learnt while it waited. A mark turns a run green, so there that is not enough."""
        if not job.failure or job.doubted or not (known := self._triage.explanation(job.failure)):
            return False
        if self._triage.owner(known).status == "known":
            return False
        known.failures += 1
        self._triage.note(job.failure)
        self._triage.settle(job.case)
        if sampling:
            self.add_hits(known, 1, Configured(job.case, job.failure.kernels), job.device)
        return True

    def _run(self, job: Job, harness: Harness) -> Failure | None:
        def run(placed: Call) -> Verdict:
            name = family(harness.probe(placed))
            known = (each for each in self._triage.conditions if each.side != BOTH_SIDES)  # OLD may pass this one
            if job.is_sample or not any(each.avoids(placed, name) for each in known):
                return harness.run(placed)
            self._triage.settle(job.case)
            return Verdict("avoided")

        ran = worst(run_again(harness, job.case, job.kernels or (), run=run))
        if not job.is_sample:
            self.rerun[job.case] = ran
            if ran.verdict.kind in ("skipped", "error"):
                self._triage.leave_pending(job.case, ran.verdict.reason)
        return failure_of(harness, ran) if ran.verdict.failed else None


def _sort_of(case: Call, kernels: tuple[str, ...]) -> Hashable:
    return case.operator.name, family(kernels), bool(case_bands(case))


def _kind(failure: Failure) -> Hashable:
    return _sort_of(failure.case, failure.kernels), failure.symptom, failure.side
