"""The worker process: the only place where a target is loaded. It answers `describe`, `probe` and `run`."""

import os
from collections.abc import Sequence

from gemmharness import child, targets
from gemmharness.case import Case
from gemmharness.cpu.crash import record_crashes
from gemmharness.domain import Description
from gemmharness.errors import BadInput, CannotTest, HarnessError, Refused, Skipped, TargetFault
from gemmharness.observation import Fault, Observation
from gemmharness.status import Status
from gemmharness.targets.base import Call
from gemmharness.verdict import Verdict, judge


class Service:
    def __init__(self, spec: targets.Spec, status: Status) -> None:
        self._spec, self._status = spec, status
        self._target = targets.load(spec)
        self._backend = self._target.backend

    def describe(self) -> Description:
        return Description(
            device=self._spec.device,
            domain=self._target.domain,
            page=self._backend.page,
            free_memory=self._backend.free_memory(),
            names_kernels=self._backend.names_kernels,
            entry_points=self._target.entry_points,
            versions=self._backend.versions() | self._target.versions(),
        )

    def probe(self, case: Case) -> tuple[str, ...]:
        def launch(addresses: Sequence[int]) -> None:
            with self._status.target_running(addresses):
                self._target.gemm(Call.of(case, addresses))

        try:
            return self._backend.capture(case, launch)
        except (Refused, TargetFault, HarnessError):
            return ()  # `run` will meet the same, and judge it

    def run(self, case: Case, allowance: int) -> Verdict:
        try:
            with self._backend.prepare(case, allowance) as trial:
                call = Call.of(case, trial.addresses)
                with self._status.target_running(trial.addresses):
                    try:
                        self._target.gemm(call)
                    finally:
                        self._backend.wait()  # a lost device outranks whatever status the call returned
                return judge(trial.observe())
        except Refused as refusal:
            return Verdict("refused", str(refusal))
        except (Skipped, MemoryError) as skip:
            return Verdict("skipped", str(skip) or "out of memory")
        except TargetFault as fault:
            return judge(Observation(fault=Fault(str(fault))), fatal=fault.fatal)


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
