"""The worker process: the only place where a target is loaded."""

import itertools
import os
import sys
import traceback
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache

from gemmharness import targets
from gemmharness.backends.base import ChecksInBulk, FastCheck
from gemmharness.backends.cpu.crash import record_crashes
from gemmharness.guard import data
from gemmharness.model import (
    NO_ALGO,
    BadInput,
    Call,
    CannotTest,
    Description,
    HarnessError,
    Refused,
    Skipped,
    TargetFault,
    Verdict,
    entry_points,
    requests,
)
from gemmharness.model.requests import ALL_OPEN, Choice, Closed
from gemmharness.operators.declared import DeclaredCall
from gemmharness.process import child, interpreter
from gemmharness.process.compiling import CompilerWatch
from gemmharness.process.status import MAX_BATCH, Status
from gemmharness.targets.base import pointers
from gemmharness.twins import vetting
from gemmharness.twins.running import Runner
from gemmharness.user.lines import last_line
from gemmharness.worker import measuring, trial
from gemmharness.worker.batch import Batch


@lru_cache(4 * MAX_BATCH)
def _interned(case: Call) -> Call:
    """The copy that came first, whose tensors are already worked out."""
    return case


class Service:
    def __init__(self, spec: targets.Spec, status: Status) -> None:
        self._spec, self._status = spec, status
        self._target = spec.load(status)
        self._backend = self._target.backend
        self._names_kernels = self._target.names_kernels and self._backend.names_kernels
        if self._target.compiles:
            CompilerWatch(status)
        if self._target.is_on_our_stream:  # elsewhere, garbage may hold a framework's arrays
            interpreter.tune()
        self._has_run = False
        self._poisons = itertools.cycle((data.NAN_POISON, data.FINITE_POISON))  # a batch starts with what the last left

    def answer(self, request: object) -> object:
        match request:
            case requests.Describe():
                return self._describe()
            case requests.Run(case, allowance):
                return self._run(case, allowance)
            case requests.RunBatch(items, in_order=True):
                return Batch(self._target, self._status, None, items).while_passing()
            case requests.RunBatch(items):
                items = [x._replace(case=_interned(x.case)) for x in items] if self._names_kernels else items
                return Batch(self._target, self._status, self._fast_check, items).run(next(self._poisons))
            case requests.Survey(cases, exactly, closed):
                return [self._choices(index, case, exactly, closed) for index, case in enumerate(cases)]
            case requests.Measure(case, allowance):
                return trial.unless_cut_short(measuring.measure, Runner(self._target, self._status, allowance), case)
            case requests.Vet(DeclaredCall() as case, allowance):
                return trial.unless_cut_short(vetting.objection, Runner(self._target, self._status, allowance), case)
            case requests.Probe(case):
                return self._probe(case)
            case requests.ListAlgorithms(case, exactly):
                return self._algorithms(case, exactly, ALL_OPEN)
            case requests.Recommends(case):
                return self._recommends(case)
            case requests.SizeWorkspace(case):
                return self._target.workspace(case)
            case requests.LastTraces(_, others):
                return [self._target.trace(case) for case in (request.case, *others)]
        raise HarnessError(f"a worker cannot answer {request!r}")

    def _describe(self) -> Description:
        most = self._backend.max_span
        domains = tuple(replace(x, max_span=min(x.max_span, most or x.max_span)) for x in self._target.domains())
        return Description(
            device=self._spec.device,
            domains=domains,
            page=self._backend.page,
            free_memory=self._backend.free_memory(),
            names_kernels=self._names_kernels,
            term_seconds=self._target.term_seconds,
            product_seconds=self._target.product_seconds,
            makes=self._target.makes,
            entry_points=entry_points(domains, self._target.entry_point),
            versions=self._backend.versions() | self._target.versions(),
            interface=self._target.interface,
            max_span=self._backend.max_span,
        )

    def _probe(self, case: Call) -> tuple[str, ...]:
        if not self._names_kernels:
            return ()
        case = _interned(case)
        bases = self._backend.stand_ins(case)
        try:
            with self._status.target_running(bases):
                return self._target.kernels(case, pointers(case, bases))
        except (Refused, Skipped, TargetFault, HarnessError):
            return ()  # `run` will meet the same, and judge it

    def _algorithms(self, case: Call, exactly: bool, closed: Closed) -> list[Choice]:
        bases = self._backend.stand_ins(case)
        try:
            with self._status.target_running(bases):
                found = self._target.algorithms(case, at := pointers(case, bases), exactly)
                if any(map(closed.covers, found)):
                    offered = self._target.algorithms(case.configured(NO_ALGO) if "id" in case.algo else case, at, True)
                    found = [each for each in found if each in offered or not closed.covers(each)]
        except (Refused, TargetFault, HarnessError):
            return []  # the caller runs the case with no algorithm named, which asks again
        return [(algo, self._probe(case.configured(algo))) for algo in found]

    def _choices(self, index: int, case: Call, exactly: bool, closed: Closed) -> list[Choice]:
        """If it has no algorithm and names none, its run gives the reason."""
        self._status.take_up(index % MAX_BATCH)
        if self._target.lists_algorithms:
            if "id" in case.algo:
                return self._algorithms(case, exactly, closed)
            if not exactly and (found := self._algorithms(case, False, closed)):
                return found
        return [(case.algo, self._probe(case))]

    def _recommends(self, case: Call) -> int | None:
        bases = self._backend.stand_ins(case)
        with suppress(Refused, TargetFault), self._status.target_running(bases):
            return self._target.recommends(case, pointers(case, bases))
        return None

    def _run(self, case: Call, allowance: int) -> Verdict:
        # A worker's first case waits after each step, so that a fault is surely the target's. Findings are confirmed
        # that way. Later ones wait once, if the target is on our stream.
        queued, self._has_run = self._has_run and self._target.is_on_our_stream, True
        return trial.run(self._target, self._status, case, allowance, queued=queued)

    @cached_property
    def _fast_check(self) -> FastCheck | None:
        return self._backend.fast_check(self._status) if isinstance(self._backend, ChecksInBulk) else None


def main() -> None:
    connection, (status_descriptor,) = child.connect()
    status = Status(status_descriptor)
    try:
        spec, loads = connection.recv()  # or else it is only asked what the spec leaves open
        if not loads:
            connection.send(spec.functions())
            os._exit(0)
        service = Service(spec, status)
        record_crashes(status, lambda: last_line(reversed([*traceback.walk_stack(sys._getframe())])))
        connection.send(None)
        for request in child.requests(connection):
            for each in filter(None, (request, getattr(request, "then", None))):
                status.take_up(0)
                with status.answering(is_a_survey=isinstance(each, requests.Survey)):
                    answer = service.answer(each)
                connection.send(answer)
    except EOFError:
        pass
    except (BadInput, CannotTest, HarnessError) as error:
        connection.send(error)
    except Exception as error:
        connection.send(HarnessError(f"{type(error).__name__}: {error}".splitlines()[0]))
    os._exit(0)


if __name__ == "__main__":
    main()
