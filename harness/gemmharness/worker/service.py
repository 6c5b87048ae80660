"""The worker process: the only place where a target is loaded. Each method of `Service` answers a message."""

import itertools
import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from gemmharness import targets
from gemmharness.backends.base import ChecksInBulk, FastCheck
from gemmharness.backends.cpu import real
from gemmharness.backends.cpu.crash import record_crashes
from gemmharness.guard import data
from gemmharness.model.algo import Algo
from gemmharness.model.call import Case
from gemmharness.model.domain import Description, entry_points
from gemmharness.model.errors import BadInput, CannotTest, HarnessError, Refused, Skipped, TargetFault
from gemmharness.model.measurement import Measurement
from gemmharness.model.verdict import Verdict
from gemmharness.pool.pace import Trace
from gemmharness.process import child
from gemmharness.process.compiling import CompilerWatch
from gemmharness.process.status import Status
from gemmharness.user.target import UserTarget, survey
from gemmharness.worker import trial
from gemmharness.worker.batch import Batch, Item


class Service:
    def __init__(self, spec: targets.Spec, status: Status, *, warm: bool) -> None:
        self._spec, self._status = spec, status
        self._target = UserTarget(spec, status) if spec.is_user else targets.load(spec)
        self._backend = self._target.backend
        self._names_kernels = self._target.names_kernels and self._backend.names_kernels
        if warm:
            self._backend.warm_up()
        if self._target.compiles:
            CompilerWatch(status)
        self._has_run = False
        self._poisons = itertools.cycle((data.NAN_POISON, data.FINITE_POISON))  # a batch starts with what the last left

    def describe(self) -> Description:
        domain = self._target.domain()
        return Description(
            device=self._spec.device,
            domain=replace(domain, max_span=min(domain.max_span, self._backend.max_span or domain.max_span)),
            page=self._backend.page,
            free_memory=self._backend.free_memory(),
            names_kernels=self._names_kernels,
            term_seconds=self._target.term_seconds,
            makes=self._target.makes,
            entry_points=entry_points(domain.types, self._target.entry_point),
            versions=self._backend.versions() | self._target.versions(),
            interface=self._target.interface,
            max_span=self._backend.max_span,
        )

    def probe(self, case: Case) -> tuple[str, ...]:
        def launch(bases: Sequence[int]) -> None:
            with self._status.target_running(bases):
                self._target.gemm(case, trial.pointers(case, bases))

        try:
            return self._backend.capture(case, launch) if self._names_kernels else ()
        except (Refused, Skipped, TargetFault, HarnessError):
            return ()  # `run` will meet the same, and judge it

    def algorithms(self, case: Case, exactly: bool) -> list[tuple[Algo, tuple[str, ...]]]:
        """Each with its kernels."""
        bases = self._backend.stand_ins(case)
        try:
            with self._status.target_running(bases):
                found = self._target.algorithms(case, trial.pointers(case, bases), exactly)
        except (Refused, TargetFault, HarnessError):
            return []  # the caller runs the case with no algorithm named, which asks again
        return [(algo, self.probe(case.configured(algo))) for algo in found]

    def recommends(self, case: Case) -> int | None:
        bases = self._backend.stand_ins(case)
        with suppress(Refused, TargetFault), self._status.target_running(bases):
            return self._target.recommends(case, trial.pointers(case, bases))
        return None

    def workspace(self, case: Case) -> int:
        return self._target.workspace(case)

    def trace(self, case: Case) -> Trace:
        return self._target.trace(case)

    def run(self, case: Case, allowance: int) -> Verdict:
        # A worker's first case waits after each step, so that a fault is surely the target's. Findings are confirmed
        # that way. Later ones wait once, where the target can be captured and so must be on our stream.
        queued, self._has_run = self._has_run and self._target.names_kernels, True
        return trial.run(self._target, self._status, case, allowance, queued=queued)

    def batch(self, items: Sequence[Item]) -> list[Verdict | None]:
        return Batch(self._target, self._status, self._fast_check, items).run(next(self._poisons))

    @cached_property
    def _fast_check(self) -> FastCheck | None:
        return self._backend.fast_check(self._status) if isinstance(self._backend, ChecksInBulk) else None

    def measure(self, case: Case, allowance: int) -> Measurement | Verdict:
        """Runs the case on real-valued data, once for each of its repeats."""
        first, steady, quickest = None, True, math.inf
        try:
            with self._backend.buffers(case, allowance) as buffers:
                held = {operand: real.initial(case, operand) for operand in case.operands if operand.role != "scratch"}
                for _ in range(case.repeats):
                    for operand, numbers in held.items():
                        if first is None or operand.role == "output":
                            buffers.write(operand, numbers)
                    quickest = min(quickest, self._timed(case, buffers.bases))
                    output = buffers.read(case.output)
                    first = output if first is None else first
                    steady &= output == first
        except trial.CUT_SHORT as error:
            return trial.verdict_of(error)
        return Measurement(first or b"", steady, quickest)

    def _timed(self, case: Case, bases: Sequence[int]) -> float:
        pointers = trial.pointers(case, bases)
        with self._status.target_running(bases):
            started = time.perf_counter()
            try:
                self._target.gemm(case, pointers)
            finally:
                self._backend.wait()
            return time.perf_counter() - started


def main() -> None:
    connection, (status_descriptor,) = child.connect()
    status = Status(status_descriptor)
    try:
        spec, warm = connection.recv()
        if spec.is_user and not spec.on:
            connection.send(survey(spec))
            os._exit(0)
        service = Service(spec, status, warm=warm)
        record_crashes(status)
        connection.send(None)
        for message, *arguments in child.requests(connection):
            status.take_up(0)
            connection.send(getattr(service, message)(*arguments))
    except EOFError:
        pass
    except (BadInput, CannotTest, HarnessError) as error:
        connection.send(error)
    except Exception as error:
        connection.send(HarnessError(f"{type(error).__name__}: {error}".splitlines()[0]))
    os._exit(0)


if __name__ == "__main__":
    main()
