"""The worker process: the only place where a target is loaded. Each method of `Service` answers a message."""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import replace

from gemmharness import child, targets
from gemmharness.algo import Algo
from gemmharness.case import Case
from gemmharness.cpu import real
from gemmharness.cpu.crash import record_crashes
from gemmharness.domain import Description, entry_points
from gemmharness.errors import BadInput, CannotTest, HarnessError, Refused, Skipped, TargetFault
from gemmharness.measurement import Measurement
from gemmharness.observation import Fault, Observation
from gemmharness.status import Status
from gemmharness.targets.base import Pointers
from gemmharness.verdict import Verdict, judge

_CUT_SHORT = (Refused, Skipped, MemoryError, TargetFault)


class Service:
    def __init__(self, spec: targets.Spec, status: Status) -> None:
        self._spec, self._status = spec, status
        self._target = targets.load(spec)
        self._backend = self._target.backend
        self._has_run = False

    def describe(self) -> Description:
        domain = self._target.domain()
        return Description(
            device=self._spec.device,
            domain=domain,
            page=self._backend.page,
            free_memory=self._backend.free_memory(),
            names_kernels=self._target.names_kernels,
            term_seconds=self._target.term_seconds,
            copies=self._target.copies,
            entry_points=entry_points(domain.types, self._target.entry_point),
            versions=self._backend.versions() | self._target.versions(),
        )

    def probe(self, case: Case) -> tuple[str, ...]:
        def launch(bases: Sequence[int]) -> None:
            with self._status.target_running(bases):
                self._target.gemm(case, _pointers(case, bases))

        try:
            return self._backend.capture(case, launch) if self._target.names_kernels else ()
        except (Refused, Skipped, TargetFault, HarnessError):
            return ()  # `run` will meet the same, and judge it

    def algorithms(self, case: Case, exactly: bool) -> list[tuple[Algo, tuple[str, ...]]]:
        """Each with its kernels."""
        bases = self._backend.stand_ins(case)
        try:
            with self._status.target_running(bases):
                found = self._target.algorithms(case, _pointers(case, bases), exactly)
        except (Refused, TargetFault, HarnessError):
            return []  # the caller runs the case with no algorithm named, which asks again
        return [(algo, self.probe(replace(case, algo=algo))) for algo in found]

    def run(self, case: Case, allowance: int) -> Verdict:
        """The first verdict among the case's repeats that is not a pass."""
        # A worker's first case waits after each step, so that a fault is surely the target's. Findings are confirmed
        # that way. Later ones wait once, where the target can be captured and so must be on our stream.
        queued, self._has_run = self._has_run and self._target.names_kernels, True
        for _ in range(case.repeats):
            if not (verdict := self._run_once(case, allowance, queued)).passed:
                break
        return verdict

    def _run_once(self, case: Case, allowance: int, queued: bool) -> Verdict:
        try:
            with self._backend.prepare(case, allowance) as trial:
                if not queued:
                    trial.settle()
                with self._status.target_running(trial.bases):
                    try:
                        self._target.gemm(case, _pointers(case, trial.bases))
                        if queued:
                            trial.start_checks()
                    finally:
                        self._backend.wait()  # a lost device outranks whatever status the call returned
                return judge(trial.observe())
        except _CUT_SHORT as error:
            return _verdict(error)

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
        except _CUT_SHORT as error:
            return _verdict(error)
        return Measurement(first or b"", steady, quickest)

    def _timed(self, case: Case, bases: Sequence[int]) -> float:
        pointers = _pointers(case, bases)
        with self._status.target_running(bases):
            started = time.perf_counter()
            try:
                self._target.gemm(case, pointers)
            finally:
                self._backend.wait()
            return time.perf_counter() - started


def _verdict(error: Exception) -> Verdict:
    if isinstance(error, TargetFault):
        return judge(Observation(fault=Fault(str(error))), fatal=error.fatal)
    if isinstance(error, Refused):
        return Verdict("refused", str(error))
    return Verdict("skipped", str(error) or "out of memory")


def _pointers(case: Case, bases: Sequence[int]) -> Pointers:
    return {operand.name: base + operand.origin for operand, base in zip(case.operands, bases, strict=True)}


def main() -> None:
    connection, (status_descriptor,) = child.connect()
    status = Status(status_descriptor)
    try:
        service = Service(connection.recv(), status)
        record_crashes(status)
        connection.send(None)
        for message, *arguments in child.requests(connection):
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
