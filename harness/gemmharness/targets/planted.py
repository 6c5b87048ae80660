"""The planted kernels that `gemmfuzz selftest` hunts in: what each holds, and building it for the host."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from gemmharness import device
from gemmharness.errors import CannotTest
from gemmharness.targets import Spec


class Planted(NamedTuple):
    name: str
    defines: dict[str, int]
    shrinks_to: dict[str, int] | None  # None for a correct kernel

    @property
    def source(self) -> str:
        """Code that defines `planted_output`."""
        return "".join(f"#define {name} {value}\n" for name, value in self.defines.items()) + device.source("planted.h")


def _origin(depth: int, k: int, lda: int) -> Planted:
    return Planted(f"origin-{depth}", {"DEPTH": depth, "SIGNED_STAGGER": 1}, {"m": 1, "n": 65, "k": k, "lda": lda})


PLANTED = {
    row.name: row
    for row in (
        Planted("correct", {"DEPTH": 8, "SIGNED_STAGGER": 0}, None),
        _origin(8, k=32, lda=67_108_864),
        _origin(24, k=96, lda=22_369_622),
        _origin(32, k=128, lda=16_777_216),
    )
}


def build(name: str, source: str, on: str, folder: Path) -> Spec:
    """A target in `folder`: a CBLAS library for the host, or source code that a GPU worker compiles."""
    source = device.source("elements.h") + source
    if on == "cuda":
        path = folder / f"{name}.cu"
        path.write_text(source + device.source("planted.cu"), encoding="utf-8")
        return Spec("planted", str(path))
    path = folder / f"lib{name}.so"
    command = [*c_compiler(), "-x", "c", "-O2", "-shared", "-fPIC", "-o", str(path), "-"]
    try:
        done = subprocess.run(
            command, input=device.ON_HOST + source + device.source("planted.c"), text=True, capture_output=True
        )
    except OSError:
        raise CannotTest(f"the planted kernels need a C compiler, and {command[0]!r} cannot be run") from None
    if done.returncode:
        raise CannotTest(f"{command[0]} could not build the planted kernels: {' '.join(done.stderr.split())[:200]}")
    return Spec("blas", str(path))


def c_compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "")) or ["cc"]
