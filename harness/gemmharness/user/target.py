"""In the worker: calling a user's function."""

import sys
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from gemmharness.guard.windows import is_long
from gemmharness.model import (
    DEVICES,
    DTYPES,
    NO_ALGO,
    WRONG_SHAPE,
    BadInput,
    CannotTest,
    Domain,
    Form,
    HarnessError,
    Refused,
    Skipped,
    TargetFault,
    Trace,
)
from gemmharness.operators import blas
from gemmharness.operators.blas import NO_SCALARS
from gemmharness.operators.gemm import Case
from gemmharness.process.compiling import CompilerWatch
from gemmharness.process.status import MAX_BATCH, Status
from gemmharness.targets import arrays, gpu_present
from gemmharness.targets.base import Pointers, Target, digest, open_backend
from gemmharness.targets.exceptions import meaning
from gemmharness.targets.settings import STEERING, settings
from gemmharness.user import configs, loading, raised, tuners
from gemmharness.user.ahead import Ahead
from gemmharness.user.declaration import ATTRIBUTE, Declaration, parameters
from gemmharness.user.given import batch_stride, spelt_out
from gemmharness.user.lines import traced

_OURS = (BadInput, CannotTest, HarnessError, Refused, Skipped, TargetFault)


def _short_name(dtype: object) -> str:
    return next((each.name for each in DTYPES.values() if each.numpy == str(dtype).removeprefix("torch.")), "f32")


class UserTarget(Target[Case]):
    def __init__(self, path: str, name: str, device: str, status: Status) -> None:
        self._path, self._name = path, name
        self._function = loading.targets(self._path, self._name)[self._name]
        self._sources = loading.sources(self._path)
        self._declared: Declaration = getattr(self._function, ATTRIBUTE)
        interface, declared = self._declared.interface, self._declared.config
        if interface.device != device:
            raise CannotTest(f"{path}:{name} now asks for {interface.device}, and no longer for {device}")
        if tuner := tuners.autotuner(declared):
            held = {tuners.name_of(tuner): tuner}
        else:
            held = tuners.reached(self._function) if declared is None else {}
        self._configs = configs.Configs(declared, held) if held or declared is not None else None
        self.interface = self._interface = replace(interface, tuners=tuple(held))
        try:
            self.backend = open_backend(device)
        except CannotTest:
            if gpu_present():
                raise
            advice = "" if interface.arrays == "cupy" else '; to run it on the host, declare device="cpu"'
            raise CannotTest(f"{self._name} is declared for a GPU, and this machine shows none{advice}") from None
        self._arrays = None if interface.arrays == "pointers" else arrays.BY_NAME[interface.arrays](device)
        self.makes = "nothing" if "c" in interface.parameters else "output"
        self.term_seconds = 0 if DEVICES[device].is_host else 5e-8
        self._watch = CompilerWatch(status)
        self._ahead = Ahead.if_imported() if device == "cuda" else None
        self._traces: dict[Case, Trace] = {}  # of the latest cases

    def domains(self) -> list[Domain]:
        configs = self._configs.algos if self._configs else (NO_ALGO,)
        return [replace(self._declared.domain, configs=configs, constants=loading.constants(self._path))]

    def entry_point(self, form: Form) -> str:
        return self._name

    def versions(self) -> dict[str, str]:
        used = filter(None, map(sys.modules.get, (self._interface.arrays, "triton")))
        version = ", ".join(f"{each.__name__} {each.__version__}" for each in used)
        return ({"version": version} if version else {}) | digest(*self._sources) | settings(*STEERING)

    def workspace(self, case: Case) -> int:
        declared = self._declared.workspace
        if not callable(declared):
            return declared
        given = {
            "case": self._argument("case", case, {}),
            "config": self._configs.settings(case.algo) if self._configs else {},
        }
        try:
            size = declared(**{name: given[name] for name in parameters(declared, given)})
        except Exception as error:
            raise BadInput(f"the workspace's function failed: {loading.described(error, self._path)}") from None
        if not hasattr(size, "__index__") or not 0 <= size < 1 << 63:
            raise BadInput(f"the workspace's function returned {size!r}, which is no number of bytes")
        return int(size)

    def compiling_ahead(self) -> AbstractContextManager[None]:
        """Not before a call has finished, since the first may set up what later ones share."""
        return self._ahead.allowed() if self._ahead and self._traces else nullcontext()

    def trace(self, case: Case) -> Trace:
        return self._traces.get(case, Trace((), None))

    def call(self, case: Case, pointers: Pointers) -> None:
        given = {name: self._argument(name, case, pointers) for name in self._interface.parameters}
        if not self._arrays:
            self._call(case, given)
            return
        self._arrays.confine(self.backend.spare_memory() + case.output.span * (self.makes == "output"))
        try:
            if "c" in given:
                self._call(case, given)
            else:
                self._collect(self._arrays, case, pointers, given)
        except _OURS:
            raise
        except Exception as error:  # the framework's, while we copy
            raise meaning(error, loading.described(error, self._path), launches=False) from None
        self._arrays.release()

    def _argument(self, name: str, case: Case, pointers: Pointers) -> Any:
        if name == "case":
            return spelt_out(case, self._interface.max_int)
        if name == "config":
            return self._configs and self._configs.settings(case.algo)
        if name in NO_SCALARS:
            return (int if case.types.scalar.is_integer else float)(getattr(case, name))
        if not self._arrays:
            return pointers.get(name, 0)
        if name in ("bias", "workspace"):
            x = case.tensor(name) if name in pointers else blas.workspace(0)
            return self._arrays.view(x, pointers.get(name, pointers["a"]), (x.rows,), (1,))
        x = case.tensor(name)
        x = replace(x, dims=(*x.dims[:2], x.dims[2]._replace(stride=batch_stride(x, self._interface.max_int))))
        return self._arrays.matrix(x, pointers[name], batched=self._interface.batched)

    def _collect(self, kind: arrays.Arrays, case: Case, pointers: Pointers, given: dict[str, Any]) -> None:
        """Calls a function that returns its product, and copies that into the guarded C.

        An allocator hands out what was last freed. That must never hold a right result, and should hold what C does,
        so that an output that is never written is seen as such.
        """
        c = self._argument("c", case, pointers)
        is_recycled = self._interface.device == "cuda" or not is_long(case.output)  # malloc maps a long one afresh
        if is_recycled:
            kind.copy(c)
        self.backend.wait()
        result = self._call(case, given)
        if not kind.holds(result):
            raise BadInput(
                f"{self._name} returned {type(result).__name__}; it must return a {kind.name} array, or take c"
            )
        if result.dtype != c.dtype:
            raise BadInput(
                f"{self._name} returned {result.dtype} for {case.types}; declare the output's type as in "
                f"dtypes=[({case.dtype!r}, {_short_name(result.dtype)!r})]"
            )
        if tuple(result.shape) != tuple(c.shape):
            raise TargetFault(WRONG_SHAPE, fatal=False)
        c[...] = result
        if is_recycled and not any(0 <= kind.address(result) - pointers[x.name] < x.span for x in case.tensors):
            kind.spoil(result, case.output.dtype)

    def _call(self, case: Case, given: dict[str, Any]) -> Any:
        steps, unheld = set[int](), set[str]()
        started, sightings = time.perf_counter(), self._watch.sightings
        choices = self._configs.choices(case.algo) if self._configs else {}
        if self._ahead:
            self._ahead.begin_call()
        try:
            with tuners.pinned(choices, unheld), traced(steps, self._path):
                result = self._function(**given)
            self.backend.wait()  # for every stream
            return result
        except _OURS:
            raise
        except (Exception, SystemExit) as error:
            raise raised.outcome(error, self._path, on_gpu=self._interface.device == "cuda") from None
        finally:
            seconds = time.perf_counter() - started if self._watch.sightings == sightings else None
            self._traces[case] = Trace(tuple(sorted(steps)), seconds, tuple(unheld))
            if len(self._traces) > MAX_BATCH:
                del self._traces[next(iter(self._traces))]
