"""What works on this machine."""

import platform
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from gemmfuzz.findings.command import version
from gemmfuzz.generate import engines
from gemmfuzz.store import files
from gemmharness import targets
from gemmharness.backends.cpu.build import c_compiler
from gemmharness.harness import Harness
from gemmharness.model import BadInput, Budget, CannotTest, HarnessError, show_bytes
from gemmharness.operators.gemm import Case
from gemmharness.targets import Spec


class Diagnosis(NamedTuple):
    name: str
    state: str  # "ok", "absent" where gemmfuzz can do without, or "broken"
    detail: str


def checks(budget: Budget) -> Iterator[Diagnosis]:
    yield Diagnosis(
        "gemmfuzz", "ok", f"{version('gemmfuzz')} on Python {platform.python_version()}, {platform.machine()}"
    )
    for name in engines.NAMES:
        found = name in engines.select("both")
        yield Diagnosis(name, "ok" if found else "absent", version(name) if found else engines.NO_ATHERIS)
    yield _target(Spec("openblas"), budget)
    yield _target(Spec("cublas"), budget) if targets.gpu_present() else Diagnosis("cublas", "absent", "no NVIDIA GPU")
    for_cc = "selftest, C reproducers and quicker checks on the CPU"
    compilers = (("cc", c_compiler()[0], for_cc), ("nvcc", "nvcc", "CUDA reproducers"))
    for name, program, purpose in compilers:
        path = shutil.which(program)
        yield Diagnosis(name, "ok" if path else "absent", path or f"needed only for {purpose}")
    corpora = files.shipped_corpora()
    yield Diagnosis("corpora", "ok" if corpora.is_dir() else "absent", str(corpora))


def _target(spec: Spec, budget: Budget) -> Diagnosis:
    """Loads the target and checks one guarded case that spans gigabytes."""
    try:
        with Harness(spec, budget=budget) as harness:
            verdict = harness.run(Case(m=16, n=16, k=16, lda=1 << 24))
            versions = ", ".join(harness.description.versions.get(key, "unknown") for key in ("version", "device"))
            memory = show_bytes(harness.admission.memory)
    except (BadInput, CannotTest, HarnessError) as error:
        return Diagnosis(spec.name, "broken", str(error))
    if not verdict.passed:
        return Diagnosis(spec.name, "broken", f"a plain case gave {verdict.kind}: {verdict.reason}")
    return Diagnosis(spec.name, "ok", f"{versions}; --memory defaults to {memory}")
